"""Where one shot gives way to the next: by a hard cut, a change of slide, a fade or a dissolve."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from scipy.ndimage import maximum_filter1d

from vcap_lib.features.events import Span
from vcap_lib.features.frames import Frame, Frames

SOFT = math.inf  # the score of a fade or a dissolve

_WIDTH, _HEIGHT = 64, 36  # grain and small motion average out
_NEAR = 1.0  # seconds

# Hard cuts
_THRESHOLD = 6.0  # of 100. It is low, for dark shots: the features decide which cuts become borders
_MOMENT = 0.3  # seconds
_STANDS_OUT = 3.0  # times its neighbours

# Slides
_MOVED = 8  # of 255 levels; compression changes a pixel by less
_NEW_SHARE = 0.005  # of the pixels: a few words, and more than a pointer
_BUSY_SHARE = 0.1  # so many pixels may keep moving, as in a speaker's inset

# Fades and dissolves
_RATE = 8  # samples a second
_FLAT = 2.0  # the standard deviation of a picture of one colour
_DIMMED = 0.2  # of the contrast within a second before, and after
_HALF_LENGTHS = (2, 4, 8)  # of a dissolve, in samples
_LEAST_CHANGE = 3.0  # root mean square, of 255 levels
_UNLIKE = 0.8  # times their contrast: so much do the pictures of two scenes differ
_ABOVE_MOTION, _ABOVE_MOTION_IF_ALIKE = 1.15, 5.0  # times the change before and after
_LARGEST_STEP = 0.7  # of the whole change. A larger one is a hard cut
_OFF_BLEND = 0.35  # 0 for a blend of still pictures, 0.5 for a hard cut, and up to 0.87 for motion


@dataclass
class Slides:
    """A slide changes where pixels that stood still change all at once, however few they are."""

    shares: dict[float, tuple[float, float]] = field(default_factory=dict)  # that moved; and that did so after a rest
    _levels: np.ndarray | None = None  # of each pixel when it last moved, so that a slow drift counts as motion too
    _last_moved: np.ndarray = field(default_factory=lambda: np.zeros((_HEIGHT, _WIDTH)))

    def note(self, time: float, pixels: np.ndarray) -> None:
        grey = pixels @ np.array([0.3, 0.6, 0.1], np.float32)
        if self._levels is None:
            self._levels = grey
        moved = np.abs(grey - self._levels) > _MOVED
        self.shares[time] = moved.mean(), (moved & (time - self._last_moved > _NEAR)).mean()
        self._last_moved[moved] = time
        self._levels[moved] = grey[moved]

    def found(self) -> list[float]:
        times = np.array(list(self.shares))
        moved, new = np.reshape(list(self.shares.values()), (-1, 2)).T
        changes = []
        for at in np.flatnonzero(new >= _NEW_SHARE).tolist():
            around = _around(times, at, _NEAR + 0.01)
            if moved[around].max(initial=0) <= _BUSY_SHARE and new[at] >= _STANDS_OUT * new[around].max(initial=0):
                changes.append(float(times[at]))
        return changes


@dataclass
class SoftTransitions:
    """Fades and dissolves, from `_RATE` samples a second. It keeps only the last two seconds of pictures."""

    times: list[float] = field(default_factory=list)
    contrasts: list[float] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)  # how each sample differs from the one before
    # By half length, for each middle sample: how the two ends differ, and how far the middle is from their mean.
    blends: dict[int, list[tuple[float, float]]] = field(default_factory=lambda: {half: [] for half in _HALF_LENGTHS})
    _recent: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=2 * max(_HALF_LENGTHS) + 1))

    def note(self, time: float, end: float, pixels: np.ndarray) -> None:
        """Of a frame that is on screen from `time` to `end`."""
        while len(self.times) / _RATE < end - 1e-3:
            channels = pixels.reshape(-1, 3).T.astype(np.float32, order="C")
            self.steps.append(_distance(self._recent[-1], channels) if self._recent else 0.0)
            self._recent.append(channels)
            self.times.append(time)
            self.contrasts.append(float(channels.std(1).mean()))
            for half, blends in self.blends.items():
                if len(self._recent) > 2 * half:
                    first, middle = self._recent[-1 - 2 * half], self._recent[-1 - half]
                    blends.append((_distance(first, channels), _distance(middle, (first + channels) / 2)))

    def fades(self) -> list[float]:
        """Where the picture is dimmest between two shots. If it stays so for half a second, also where that ends."""
        contrasts = np.array(self.contrasts)
        reach = _RATE + 1
        before, after = (maximum_filter1d(contrasts, reach, origin=side * (reach // 2)) for side in (1, -1))
        is_dim = contrasts <= np.maximum(_FLAT, _DIMMED * np.minimum(before, after))
        borders = []
        for dim, samples in groupby(range(len(contrasts)), is_dim.__getitem__):
            run = np.array(list(samples))
            if dim and run[0] > 0 and run[-1] < len(contrasts) - 1:
                dimmest = run[contrasts[run] <= contrasts[run].min() + _FLAT / 2]
                borders.append(self.times[dimmest[0]])
                if len(dimmest) >= _RATE / 2:
                    borders.append(self.times[dimmest[-1] + 1])
        return borders

    def dissolves(self) -> list[float]:
        """Their middles. There, the picture is a blend of two that differ more than those before or after them do."""
        margins = []
        for half, blends in self.blends.items():
            change, off_blend = np.reshape(blends, (-1, 2)).T
            padded = np.pad(change, 2 * half, constant_values=np.inf)
            motion = np.maximum(padded[: len(change)], padded[4 * half :])
            for first in np.flatnonzero((change >= _LEAST_CHANGE) & (off_blend <= _OFF_BLEND * change)):
                last = first + 2 * half
                is_unlike = change[first] >= _UNLIKE * max(self.contrasts[first], self.contrasts[last])
                least = motion[first] * (_ABOVE_MOTION if is_unlike else _ABOVE_MOTION_IF_ALIKE)
                if change[first] >= max(least, max(self.steps[first + 1 : last + 1]) / _LARGEST_STEP):
                    margins.append((change[first] - motion[first] - off_blend[first], self.times[first + half]))
        middles: list[float] = []
        for _, time in sorted(margins, reverse=True):
            if not _is_near(time, middles, 2 * _NEAR):
                middles.append(time)
        return middles


@dataclass
class Cuts:
    """It has to see every frame, and shares the pass with whatever else looks at them."""

    scores: dict[float, float] = field(default_factory=dict)
    slides: Slides = field(default_factory=Slides)
    soft: SoftTransitions = field(default_factory=SoftTransitions)

    def noting(self, frames: Frames) -> Frames:
        shrunk = _shrinker()
        score = _scene_score()
        for time, frame in frames:
            pixels = shrunk(frame)
            self.scores[time] = score(pixels)
            if frame.held:  # it stood still, so the change that brought it is no motion to set against the next
                score(pixels)
            self.slides.note(time, pixels)
            self.soft.note(time, frame.end, pixels)
            yield time, frame

    def found(self) -> dict[float, float]:
        """The time of each new shot's first frame, or of the middle of a fade or a dissolve, with its score."""
        hard = [*self._hard_cuts(), *self.slides.found()]
        fades = self.soft.fades()
        # Half of a fade can pass for a dissolve, as can a flash before a cut.
        dissolves = [time for time in self.soft.dissolves() if not _is_near(time, fades, 2 * _NEAR)]
        soft = fades + [time for time in dissolves if not _is_near(time, hard, 1.5 / _RATE)]
        # The first step of a soft transition can pass for a cut.
        scores = {time: self.scores[time] for time in hard if not _is_near(time, soft, _NEAR)}
        scores |= dict.fromkeys(soft, SOFT)
        return dict(sorted(scores.items()))

    def _hard_cuts(self) -> list[float]:
        """By FFmpeg's scene score, where it stands out from the frames of that moment."""
        times, scores = np.reshape(sorted(self.scores.items()), (-1, 2)).T
        cuts = []
        for at in np.flatnonzero(scores >= _THRESHOLD).tolist():
            around = scores[_around(times, at, _MOMENT)]
            if not len(around) or scores[at] >= max(around.max(), _STANDS_OUT * np.median(around)):
                cuts.append(float(times[at]))
        return cuts


def _around(times: np.ndarray, at: int, seconds: float) -> np.ndarray:
    """The places of the other frames within so many seconds of this one."""
    first, last = times.searchsorted([times[at] - seconds, times[at] + seconds])
    return np.delete(np.arange(first, last), at - first)


def _is_near(time: float, others: Iterable[float], seconds: float) -> bool:
    return any(abs(time - other) < seconds for other in others)


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sqrt(np.square(first - second).mean()))


def _shrinker() -> Callable[[Frame], np.ndarray]:
    """Gives a frame's pixels, (_HEIGHT, _WIDTH, 3)."""
    import av
    from av.video.reformatter import VideoReformatter

    scaler = VideoReformatter()

    def scaled(frame: av.VideoFrame) -> np.ndarray:
        return scaler.reformat(frame, _WIDTH, _HEIGHT, "rgb24", interpolation="AREA").to_ndarray()

    def shrunk(frame: Frame) -> np.ndarray:
        try:
            return scaled(frame.decoded or av.VideoFrame.from_image(frame.picture(False)))
        except av.FFmpegError:  # its colours need the care that its picture gets
            return scaled(av.VideoFrame.from_image(frame.picture(False)))

    return shrunk


def _scene_score() -> Callable[[np.ndarray], float]:
    """Of each frame in turn: how much it differs from the one before, beyond the motion that there was already."""
    import av

    graph = av.filter.Graph()
    source = graph.add("buffer", f"video_size={_WIDTH}x{_HEIGHT}:pix_fmt=rgb24:time_base=1")
    graph.link_nodes(source, graph.add("scdet", "threshold=100"), graph.add("buffersink")).configure()

    def score(pixels: np.ndarray) -> float:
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
