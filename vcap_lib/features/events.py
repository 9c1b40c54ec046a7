"""A stream's features as models read them: pooled into steps for each event, or along a whole video's time."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vcap_lib.base.arrays import create_hdf5, mapped, open_hdf5, unit_length
from vcap_lib.base.progress import progress
from vcap_lib.data.model import Video
from vcap_lib.features.streams import Rows, StreamSettings, event_steps


def write_event_features(
    path: Path,
    videos: Sequence[Video],
    rows_of: Callable[[Video], Rows | None],
    settings: StreamSettings,
    steps: int,
    moments: tuple[np.ndarray, float] | None = None,
) -> None:
    """Two passes: the first finds the sizes and, unless given, the training events' moments. The second writes."""

    def steps_of(video: Video) -> list[tuple[np.ndarray, np.ndarray]]:
        rows = rows_of(video)
        assert rows, "videos without features are skipped before this"
        return event_steps(rows, video, settings, steps)

    lengths = []
    width = count = 0
    total, squares = np.zeros(1), np.zeros(1)
    for video in progress(videos, "measuring events"):
        for pooled, _ in steps_of(video):
            width = pooled.shape[1]
            lengths.append(len(pooled))
            if video.split == "train":
                values = pooled.astype(float)
                total = total + values.sum(0)
                squares = squares + (values**2).sum(0)
                count += len(values)
    if not moments and not count:  # a study that trains nothing
        moments = np.zeros(width), 1.0
    if not moments:
        mean = total / count
        moments = mean, np.sqrt(np.maximum(squares / count - mean**2, 0).mean()) or 1.0
    with create_hdf5(path) as file:
        file["lengths"] = lengths
        file["mean"], file["scale"] = moments
        all_steps = file.create_dataset("steps", (len(lengths), max(lengths), width), np.float32)
        middles = file.create_dataset("middles", (len(lengths), width), np.float32)
        row = 0
        for video in progress(videos, "pooling events"):
            events = steps_of(video)
            all_steps[row : row + len(events)] = _padded(events, all_steps.shape[1])
            middles[row : row + len(events)] = [middle for _, middle in events]
            row += len(events)


def _padded(events: Sequence[tuple[np.ndarray, np.ndarray]], steps: int) -> np.ndarray:
    return np.stack([np.pad(pooled, [(0, steps - len(pooled)), (0, 0)]) for pooled, _ in events])


@dataclass(frozen=True)
class EventFeatures:
    """`steps` is (events, steps, width), zero beyond each event's length. `mean` and `scale` are of training events."""

    steps: np.ndarray
    lengths: np.ndarray
    middles: np.ndarray
    mean: np.ndarray
    scale: float

    @classmethod
    def read(cls, path: Path) -> "EventFeatures":
        with open_hdf5(path) as file:
            moments = file["mean"][:], float(file["scale"][()])
            return cls(mapped(path, "steps"), file["lengths"][:], mapped(path, "middles"), *moments)

    @classmethod
    def of_steps(
        cls, events: Sequence[tuple[np.ndarray, np.ndarray]], mean: np.ndarray, scale: float
    ) -> "EventFeatures":
        """In memory, from what `event_steps` gives."""
        lengths = np.array([len(pooled) for pooled, _ in events])
        return cls(_padded(events, lengths.max()), lengths, np.stack([middle for _, middle in events]), mean, scale)

    @classmethod
    def of_directions(cls, vectors: np.ndarray) -> "EventFeatures":
        """One step an event, from unit vectors that are centred already."""
        count, width = vectors.shape
        return cls(vectors[:, None], np.ones(count, int), vectors, np.zeros(width), width**-0.5)

    @property
    def width(self) -> int:
        return self.steps.shape[-1]

    def only(self, events: np.ndarray) -> "EventFeatures":
        return replace(self, steps=self.steps[events], lengths=self.lengths[events], middles=self.middles[events])

    def means(self) -> np.ndarray:
        """(events, width): the mean of each event's steps."""
        return (self.steps.sum(1) / self.lengths[:, None]).astype(np.float32)

    def directions(self) -> np.ndarray:
        """(events, width): which way each event lies from the training events' mean."""
        return unit_length(self.means() - self.mean)


type Span = tuple[float, float]


class Timeline:
    """`video` is the id, and `duration` is in seconds. The features are read only if they are asked for."""

    def __init__(self, video: str, duration: float, rows: Callable[[], Rows]) -> None:
        self.video = video
        self.duration = duration
        self._rows = rows

    def __repr__(self) -> str:
        return f"Timeline({self.video!r}, {self.duration})"

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's time in seconds (rows), and the vectors (rows, width)."""
        rows = self._rows()
        assert rows.times is not None
        return rows.times, rows.vectors.astype(np.float32)

    def steps(self, count: int) -> np.ndarray:
        """(count, width): the features of so many equal stretches, interpolated or averaged as need be."""
        times, vectors = self.features()
        points = count * math.ceil(len(times) / count)
        places = np.interp((np.arange(points) + 0.5) / points * self.duration, times, np.arange(len(times)))
        before = places.astype(int)
        beyond = (places % 1)[:, None].astype(np.float32)
        mixed = (1 - beyond) * vectors[before] + beyond * vectors[np.ceil(places).astype(int)]
        return mixed.reshape(count, points // count, -1).mean(1)


def lanes(spans: Iterable[Span]) -> list[int]:
    """For drawing spans that come in order of their start: the first lane, from 0, in which each overlaps no other."""
    ends: dict[int, float] = {}
    found = []
    for start, end in spans:
        found.append(next((lane for lane in ends if ends[lane] <= start), len(ends)))
        ends[found[-1]] = end
    return found
