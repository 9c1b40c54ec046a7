"""An edited video's events: its shots joined into scenes, and its long takes divided by their features."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from vcap_lib.captioning.events import PENALTY, SHORT_CLIP, find_events
from vcap_lib.features.events import Span
from vcap_lib.features.streams import Rows

SHORTEST_SCENE = 2.5  # seconds
VARIETY = 2.5  # a border's penalty over the video's variance; docs/dense.md says how it was chosen
_RIVALS = 3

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
