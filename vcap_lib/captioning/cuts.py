"""Where an edited video cuts from one shot to the next, by FFmpeg's scene score."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from vcap_lib.features.events import Span
from vcap_lib.features.frames import Frame, Frames

_WIDTH, _HEIGHT = 64, 36  # grain and small motion average out
_THRESHOLD = 6.0  # of 100. It is low, for dark shots: the features decide which cuts become borders
_MOMENT = 0.3  # seconds
_ABOVE_FLICKER = 3.0
_NEAR = 1.0  # seconds


@dataclass
class Cuts:
    """It has to see every frame, and shares the pass with whatever else looks at them."""

    scores: dict[float, float] = field(default_factory=dict)

    def noting(self, frames: Frames) -> Frames:
        score = _scene_score()
        for time, frame in frames:
            self.scores[time] = score(frame)
            if frame.held:  # it stood still, so the change that brought it is no motion to set against the next
                score(frame)
            yield time, frame

    def found(self) -> dict[float, float]:
        """The time of each new shot's first frame, with its score. It stands out from the frames of that moment."""
        times, scores = np.reshape(sorted(self.scores.items()), (-1, 2)).T
        cuts = {}
        for at in np.flatnonzero(scores >= _THRESHOLD):
            first, last = times.searchsorted([times[at] - _MOMENT, times[at] + _MOMENT])
            around = np.delete(scores[first:last], at - first)
            if not len(around) or scores[at] >= max(around.max(), _ABOVE_FLICKER * np.median(around)):
                cuts[float(times[at])] = float(scores[at])
        return cuts


def _scene_score() -> Callable[[Frame], float]:
    """Of each frame in turn: how much it differs from the one before, beyond the motion that there was already."""
    import av
    from av.video.reformatter import VideoReformatter

    graph, scaler = av.filter.Graph(), VideoReformatter()
    source = graph.add("buffer", f"video_size={_WIDTH}x{_HEIGHT}:pix_fmt=rgb24:time_base=1")
    graph.link_nodes(source, graph.add("scdet", "threshold=100"), graph.add("buffersink")).configure()

    def shrunk(frame: av.VideoFrame) -> np.ndarray:
        return scaler.reformat(frame, _WIDTH, _HEIGHT, "rgb24", interpolation="AREA").to_ndarray()

    def score(frame: Frame) -> float:
        try:
            pixels = shrunk(frame.decoded or av.VideoFrame.from_image(frame.picture(False)))
        except av.FFmpegError:  # its colours need the care that its picture gets
            pixels = shrunk(av.VideoFrame.from_image(frame.picture(False)))
        graph.vpush(av.VideoFrame.from_ndarray(pixels, "rgb24"))
        return float(graph.vpull().metadata["lavfi.scd.score"])

    return score


def on_cuts(spans: Iterable[Span], cuts: Mapping[float, float], duration: float) -> list[Span]:
    """Each border inside the video moves to the nearest cut within a second, unless that would leave no span."""

    def moved(time: float) -> float:
        nearest = min(cuts, key=lambda cut: abs(cut - time), default=time)
        return nearest if abs(nearest - time) <= _NEAR and 0 < time < duration else time

    both = ((span, (moved(span[0]), moved(span[1]))) for span in spans)
    return sorted({new if new[0] < new[1] else old for old, new in both})
