"""Finding a video's events without learning: its blank stretches, the changes in its features, and its scenes."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

import numpy as np
from PIL import Image

from vcap_lib.captioning.cuts import SOFT
from vcap_lib.features.events import Span
from vcap_lib.features.frames import Frames
from vcap_lib.features.streams import Rows

# Blank stretches

_SIDE = 64  # noise averages out at this size, and a line of text does not
_FLAT = 10  # of 255 levels
_SHORTEST = 1.0  # seconds; less than this beside a blank stretch is a fade


def is_blank(picture: Image.Image, of_any_colour: bool = True) -> bool:
    small = picture.reduce([max(1, side // _SIDE) for side in picture.size])  # type: ignore[arg-type]
    return bool(np.ptp(np.asarray(small), axis=(0, 1) if of_any_colour else None).max() <= _FLAT)


@dataclass
class Blanks:
    """It learns from the frames that are looked at anyway, so it costs no pass over the video."""

    of_any_colour: bool = True  # or else only black, white and grey
    seen: dict[float, bool] = field(default_factory=dict)

    def noting(self, frames: Frames) -> Frames:
        for time, frame in frames:
            self.seen[time] = is_blank(stored := frame.picture(False), self.of_any_colour)
            yield time, replace(frame, picture=lambda square, shown=stored: shown)  # type: ignore[misc]

    def filled(self, span: Span) -> list[Span]:
        """What is left of the span without the blank stretches."""
        start, end = span
        if not (inside := [(first, last) for first, last in self._stretches() if first < end and start < last]):
            return [span]
        edges = [start, *(edge for stretch in inside for edge in stretch), end]
        return [(first, last) for first, last in list(pairwise(edges))[::2] if last - first >= _SHORTEST]

    def _stretches(self) -> Sequence[Span]:
        """One blank frame among others is only a cut. A stretch reaches halfway to the frames beside it."""
        times = sorted(self.seen)
        edges = [-np.inf, *((earlier + later) / 2 for earlier, later in pairwise(times)), np.inf]
        runs = (list(run) for blank, run in groupby(range(len(times)), lambda at: self.seen[times[at]]) if blank)
        return [(edges[run[0]], edges[run[-1] + 1]) for run in runs if len(run) >= min(2, len(times))]


# Changes in the features

SHORT_CLIP, SHORTEST_EVENT = 16, 6  # seconds
PENALTY = 1.0  # chosen on the validation videos of charades-1k


def find_events(
    rows: Rows,
    duration: float,
    scale: float,
    penalty: float = PENALTY,
    shortest: float = SHORTEST_EVENT,
    whole_up_to: float = SHORT_CLIP,
) -> list[Span]:
    """Cut where the features' mean shifts, by penalised least squares (Killick, Fearnhead and Eckley, 2012).

    Errors are summed over seconds and measured in the training videos' spread, `scale`. So one penalty serves any
    backbone and rate, and a video in which nothing changes stays whole.
    """
    from ruptures import KernelCPD

    assert rows.times is not None
    gap = duration / len(rows.vectors)
    least = max(2, round(shortest / gap))
    if duration <= whole_up_to or len(rows.vectors) < 2 * least:
        return [(0.0, duration)]
    signal = (rows.vectors - rows.vectors.mean(0)) * (math.sqrt(gap / rows.vectors.shape[1]) / scale)
    *changes, _ = KernelCPD("linear", min_size=least).fit(signal.astype(np.float64)).predict(pen=penalty)
    cuts = [float(rows.times[row - 1] + rows.times[row]) / 2 for row in changes]
    return list(pairwise([0.0, *cuts, duration]))


# Shots joined into scenes, and long takes divided by their features

SHORTEST_SCENE = 2.5  # seconds
VARIETY = 2.5  # a border's penalty over the video's variance; docs/dense.md says how it was chosen
_RIVALS = 3
_HALF_TRANSITION = 0.5  # seconds

type Look = Callable[[Sequence[float]], np.ndarray]
"""The features of the frames at these times, which are in order."""


def find_scenes(
    span: Span, cuts: Mapping[float, float], rows: Callable[[], Rows], look: Look, scale: float
) -> list[Span]:
    """`cuts` gives each cut's time its score. A short span without any stays whole, and asks for no features."""
    start, end = span
    cuts = {time: cuts[time] for time in cuts if start + SHORTEST_SCENE <= time <= end - SHORTEST_SCENE}
    if not cuts and end - start <= SHORT_CLIP:
        return [span]
    times, vectors = _during(rows(), span)
    # A frame of a fade or a dissolve is like neither scene, and two black ones would make their scenes alike.
    soft = np.array([time for time, score in cuts.items() if score == SOFT])
    clear = (np.abs(times[:, None] - soft) >= _HALF_TRANSITION).all(1)
    times, vectors = times[clear], vectors[clear]
    before: dict[int, list[float]] = defaultdict(list)  # by row, the cuts since the row before it; the sharpest first
    for time in sorted(cuts, key=cuts.__getitem__, reverse=True):
        if 0 < (row := int(times.searchsorted(time))) < len(times):
            before[row].append(time)
    shots = {0: start, **{row: before[row][0] for row in sorted(before)}, len(times): end}
    borders, penalty = [], PENALTY
    if before:
        # Among very different scenes, two angles on one of them are too alike to count as two.
        penalty = max(PENALTY, VARIETY * float(vectors.var(0).mean()) / scale**2)
        firsts = _first_rows(vectors * (np.sqrt((end - start) / vectors.size) / scale), shots, penalty)
        means = [scene.mean(0) for scene in np.split(vectors, firsts)]
        borders = _between([sorted(before[row][:_RIVALS]) for row in firsts], means, look)
    for first, last in pairwise([start, *sorted(cuts), end]):
        times, vectors = _during(rows(), (first, last))
        if len(times):
            changes = find_events(Rows(vectors, times - first), last - first, scale, penalty)
            borders += [first + time for time, _ in changes[1:]]
    return list(pairwise([start, *sorted(borders), end]))


def _during(rows: Rows, span: Span) -> tuple[np.ndarray, np.ndarray]:
    assert rows.times is not None
    inside = slice(*rows.times.searchsorted(span))
    return rows.times[inside], rows.vectors[inside]


def _first_rows(signal: np.ndarray, shots: Mapping[int, float], penalty: float) -> list[int]:
    """Of each scene but the first. `shots` gives each shot's first row its time, and ends with the end of both.

    It is the penalised least squares of `find_events`, with borders only on cuts. Errors are summed over seconds, so
    short shots are joined more readily than long ones.
    """
    rows, times = np.array(list(shots)), np.array(list(shots.values()))
    sums = np.pad((signal - signal.mean(0)).cumsum(0, dtype=float), [(1, 0), (0, 0)])[rows]
    squares = np.square(sums).sum(1)
    cost, previous = np.zeros(len(rows)), np.zeros(len(rows), int)
    for end in range(1, len(rows)):
        # A scene's error is its rows' squares, which all divisions share, less |their sum|² / their number.
        saved = (squares[end] + squares[:end] - 2 * sums[:end] @ sums[end]) / (rows[end] - rows[:end])
        options = np.where(times[end] - times[:end] >= SHORTEST_SCENE, cost[:end] - saved + penalty, np.inf)
        cost[end], previous[end] = options.min(), options.argmin()
    firsts, at = [], previous[-1]
    while at:
        firsts.append(int(rows[at]))
        at = previous[at]
    return firsts[::-1]


def _between(rivals: Sequence[Sequence[float]], means: Sequence[np.ndarray], look: Look) -> list[float]:
    """Where several cuts lie between two scenes' rows, the shots between them are looked at, and join the nearer."""
    middles = [[(earlier + later) / 2 for earlier, later in pairwise(cuts)] for cuts in rivals]
    asked = [time for each in middles for time in each]
    seen = dict(zip(asked, look(asked) if asked else (), strict=True))
    borders = []
    for cuts, times, (earlier, later) in zip(rivals, middles, pairwise(means), strict=True):
        errors = (np.square(seen[time] - earlier).sum() - np.square(seen[time] - later).sum() for time in times)
        borders.append(cuts[int(np.cumsum([0, *errors]).argmin())])
    return borders
