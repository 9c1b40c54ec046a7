"""One pass over a video for each stream. Frames are embedded as they come, so memory stays flat."""

from itertools import chain, islice
from pathlib import Path

from vcap_lib.base.progress import progress, say
from vcap_lib.captioning.events import SHORT_CLIP
from vcap_lib.features.backbones import Backbone
from vcap_lib.features.extraction import embed_frames
from vcap_lib.features.frames import Frames, frames_by_rate, timed_frames
from vcap_lib.features.streams import Rows, StreamSettings

_SHORT_RATE, _LONG_RATE = 1.0, 0.5  # frames a second


def watch(path: Path, settings: StreamSettings, backbone: Backbone) -> tuple[Rows, float]:
    """The video's rows, and its length as the frames give it, since a header may be silent or wrong."""
    length = 0.0
    damage: list[int] = []

    def every_frame() -> Frames:
        nonlocal length
        for time, frame in timed_frames(path, settings.folder_fps, damage.append):
            length = frame.end
            yield time, frame

    frames = progress(_chosen(every_frame(), settings, backbone.window), f"watching {path.name}")
    rows = embed_frames(frames, backbone)
    for lost in damage:
        say(f"{path}: decoded past {lost:,} damaged packet{'s' * (lost > 1)}")
    return rows, length


def _chosen(frames: Frames, settings: StreamSettings, window: int) -> Frames:
    """A stream with a rate keeps it. One that was trained on a few frames of each clip or event gets a sparse one."""
    if window > 1 or not (settings.frames or settings.rows == "events" or settings.pooling != "spans"):
        yield from frames_by_rate(frames, settings.fps)
        return
    sparse = frames_by_rate(frames, _SHORT_RATE)
    start = list(islice(sparse, SHORT_CLIP + 1))
    yield from start if len(start) <= SHORT_CLIP else frames_by_rate(chain(start, sparse), _LONG_RATE)
