"""One pass over a video for each stream. Frames are embedded as they come, so memory stays flat."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from vcap_lib.base.progress import progress, say
from vcap_lib.captioning.blanks import Blanks
from vcap_lib.captioning.cuts import Cuts
from vcap_lib.captioning.events import SHORT_CLIP
from vcap_lib.features.backbones import Backbone
from vcap_lib.features.extraction import embed_frames
from vcap_lib.features.frames import Frames, frames_at, frames_by_rate, timed_frames, with_frames
from vcap_lib.features.streams import Rows, StreamSettings

_SHORT_RATE, _LONG_RATE = 1.0, 0.5  # frames a second
_SKIMMING_RATE = 2.0


def watch(
    path: Path, settings: StreamSettings, backbone: Backbone, blanks: Blanks, cuts: Cuts | None = None
) -> tuple[Rows, float]:
    """The video's rows, and its length."""

    def embed(frames: Frames) -> Rows:
        chosen = blanks.noting(_chosen(frames, settings, backbone.window))
        return embed_frames(progress(chosen, f"watching {path.name}"), backbone)

    return _one_pass(path, settings.folder_fps, cuts, embed)


def glance(path: Path, settings: StreamSettings, backbone: Backbone, times: Sequence[float]) -> np.ndarray:
    """(times, width): the features of single frames."""

    def embed(frames: Callable[[], Frames]) -> np.ndarray:
        return np.concatenate([embed_frames([each], backbone).vectors for each in frames_at(frames(), times)])

    return with_frames(path, settings.folder_fps, embed)


def skim(path: Path, folder_rate: float, blanks: Blanks, cuts: Cuts | None = None) -> float:
    """The video's length, where no features are needed."""

    def note(frames: Frames) -> None:
        deque(blanks.noting(frames_by_rate(frames, _SKIMMING_RATE)), 0)

    return _one_pass(path, folder_rate, cuts, note)[1]


def is_short(path: Path, folder_rate: float) -> bool:
    return all(frame.end <= SHORT_CLIP for _, frame in timed_frames(path, folder_rate))


def _one_pass[T](path: Path, folder_rate: float, cuts: Cuts | None, take: Callable[[Frames], T]) -> tuple[T, float]:
    """The length is as the frames give it, since a header may be silent or wrong."""
    length = 0.0
    damage: list[int] = []

    def every_frame() -> Frames:
        nonlocal length
        for time, frame in timed_frames(path, folder_rate, damage.append):
            length = frame.end
            yield time, frame

    taken = take(cuts.noting(every_frame()) if cuts else every_frame())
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
