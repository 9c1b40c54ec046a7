"""One pass over a video for each stream. Frames are embedded as they come, so memory stays flat."""

from collections import deque
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path

from vcap_lib.base.progress import progress, say
from vcap_lib.captioning.blanks import Blanks
from vcap_lib.captioning.events import SHORT_CLIP
from vcap_lib.features.backbones import Backbone
from vcap_lib.features.extraction import embed_frames
from vcap_lib.features.frames import Frames, frames_by_rate, timed_frames
from vcap_lib.features.streams import Rows, StreamSettings

_SHORT_RATE, _LONG_RATE = 1.0, 0.5  # frames a second
_SKIMMING_RATE = 2.0


def watch(path: Path, settings: StreamSettings, backbone: Backbone, blanks: Blanks) -> tuple[Rows, float]:
    """The video's rows, and its length."""

    def embed(frames: Frames) -> Rows:
        chosen = blanks.noting(_chosen(frames, settings, backbone.window))
        return embed_frames(progress(chosen, f"watching {path.name}"), backbone)

    return _one_pass(path, settings.folder_fps, embed)


def skim(path: Path, folder_rate: float, blanks: Blanks) -> float:
    """The video's length, where no features are needed."""
    return _one_pass(path, folder_rate, lambda each: deque(blanks.noting(frames_by_rate(each, _SKIMMING_RATE)), 0))[1]


def is_short(path: Path, folder_rate: float) -> bool:
    return all(frame.end <= SHORT_CLIP for _, frame in timed_frames(path, folder_rate))


def _one_pass[T](path: Path, folder_rate: float, take: Callable[[Frames], T]) -> tuple[T, float]:
    """The length is as the frames give it, since a header may be silent or wrong."""
    length = 0.0
    damage: list[int] = []

    def every_frame() -> Frames:
        nonlocal length
        for time, frame in timed_frames(path, folder_rate, damage.append):
            length = frame.end
            yield time, frame

    taken = take(every_frame())
    for lost in damage:
        say(f"{path}: decoded past {lost:,} damaged packet{'s' * (lost > 1)}")
    return taken, length


def _chosen(frames: Frames, settings: StreamSettings, window: int) -> Frames:
    """A stream with a rate keeps it. One that was trained on a few frames of each clip or event gets a sparse one."""
    if window > 1 or not (settings.frames or settings.rows == "events" or settings.pooling != "spans"):
        yield from frames_by_rate(frames, settings.fps)
        return
    sparse = frames_by_rate(frames, _SHORT_RATE)
    start = list(islice(sparse, SHORT_CLIP + 1))
    yield from start if len(start) <= SHORT_CLIP else frames_by_rate(chain(start, sparse), _LONG_RATE)
