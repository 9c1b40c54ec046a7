"""The stretches of a video in which there is nothing to see."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

import numpy as np
from PIL import Image

from vcap_lib.features.events import Span
from vcap_lib.features.frames import Frames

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
