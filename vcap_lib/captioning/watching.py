"""One pass over a video for each stream. Frames are embedded as they come, so memory stays flat."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from vcap_lib.base.progress import progress
from vcap_lib.captioning.events import SHORT_CLIP
from vcap_lib.features.backbones import Backbone
from vcap_lib.features.extraction import embed_frames
from vcap_lib.features.frames import Frame, frames_by_rate, timed_frames
from vcap_lib.features.streams import Rows, StreamSettings

_SHORT_RATE, _LONG_RATE = 1.0, 0.5  # frames a second


def watch(path: Path, settings: StreamSettings, backbone: Backbone) -> tuple[Rows, float]:
    """The video's rows, and its length as the frames give it, since a header may be silent or wrong."""
    last, length = 0.0, 0.0

    def every_frame() -> Iterator[tuple[float, Frame]]:
        nonlocal last, length
        for time, frame in timed_frames(path, settings.folder_fps):
            if time > last or not length:
                last, length = time, time + (time - last or _shown_for(frame, settings))
            yield time, frame

    frames = progress(_chosen(every_frame(), settings, backbone.window), f"watching {path.name}")
    return embed_frames(frames, backbone), length


def _shown_for(frame: Frame, settings: StreamSettings) -> float:
    if isinstance(frame, Path):
        return 1 / settings.folder_fps
    return float(frame.duration * (frame.time_base or 0)) or 1 / 25


def _chosen(
    frames: Iterator[tuple[float, Frame]], settings: StreamSettings, window: int
) -> Iterator[tuple[float, Frame]]:
    """A stream with a rate keeps it. One that was trained on a few frames of each clip or event gets a sparse one."""
    if window > 1 or not (settings.frames or settings.rows == "events" or settings.pooling != "spans"):
        yield from frames_by_rate(frames, settings.fps)
        return
    sparse = frames_by_rate(frames, _SHORT_RATE)
    start = list(islice(sparse, SHORT_CLIP + 1))
    yield from start if len(start) <= SHORT_CLIP else frames_by_rate(chain(start, sparse), _LONG_RATE)
