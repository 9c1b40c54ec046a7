"""A small network that says where in a video events are likely and how many it holds, and the choice of spans."""

from functools import cache

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import gelu

from vcap_lib.models.settings import TrainingSettings

_USUAL_VIDEO, _USUAL_EVENT = 30.0, 8.0  # seconds; they only centre two inputs
_LOOKS = 0.3  # how much a step's looks count at first, beside its motion
_PRECISION = 0.5  # the weight of being right, beside that of finding something new
_SAME = 0.7  # the IoU above which two spans are one event. Proposing it twice would raise F1, and tell nothing


class SpanSettings(TrainingSettings):
    steps: int = Field(default=24, ge=2, le=64)
    width: int = Field(default=32, ge=2, le=1024)
    dropout: float = Field(default=0.8, ge=0, lt=1)  # of the features
    epochs: PositiveInt = 6
    learning_rate: PositiveFloat = 3e-3
    decay_every: PositiveInt = 1
    clip: PositiveFloat | None = None


@cache
def span_grid(steps: int) -> np.ndarray:
    """(spans, 2): every start and end among the borders of so many steps, as shares of the video."""
    return np.stack(np.triu_indices(steps + 1, 1), 1) / steps


def overlaps(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(some, others): intersection over union."""
    shared = (np.minimum(some[:, 1:], others[:, 1]) - np.maximum(some[:, :1], others[:, 0])).clip(0)
    return shared / (np.diff(some) + np.diff(others).T - shared)


class SpanNetwork(nn.Module):
    """score(i, j) = starts(i) + ends(j) + the mean of inside(i … j) + prior(place, length)"""

    def __init__(self, settings: SpanSettings, stream_width: int) -> None:
        super().__init__()
        width = settings.width
        self.looks = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(stream_width, width))
        self.motion = nn.Linear(3, width)
        self.context = nn.Sequential(nn.Dropout(0.2), nn.Conv1d(width, width, 5, padding=2), nn.GELU())
        # An even kernel, so that there is an output for each border between steps.
        self.borders = nn.Sequential(nn.Dropout(0.2), nn.Conv1d(width, 3, 4, padding=2))
        self.prior = nn.Sequential(nn.Linear(6, width), nn.GELU(), nn.Linear(width, 1))
        self.count = nn.Linear(width, 1)

    def forward(self, steps: Tensor, durations: Tensor) -> tuple[Tensor, Tensor]:
        """From (videos, steps, width) and seconds to a logit for each span of the grid, and the log of the count."""
        length = (durations / _USUAL_VIDEO).log()[:, None]  # (videos, 1)
        steps = steps - steps.mean(1, keepdim=True)  # the room and the person are the same throughout
        moves = _size(steps.diff(dim=1, prepend=steps[:, :1], append=steps[:, -1:]))  # (videos, borders)
        change = moves[:, :-1] + moves[:, 1:]
        change = change / (change.mean(1, keepdim=True) + 1e-6)
        motion = torch.stack([change - 1, 2 * _size(steps) - 1, length.expand_as(change)], -1)

        hidden = gelu(self.motion(motion) + _LOOKS * self.looks(steps)).transpose(1, 2)  # (videos, width, steps)
        hidden = hidden + self.context(hidden)
        starts, ends, inside = self.borders(hidden).unbind(1)  # each (videos, borders)

        count = steps.shape[1]
        i, j = torch.triu_indices(count + 1, count + 1, 1, device=steps.device)  # each (spans)
        seconds = durations[:, None] * (j - i) / count
        place = 2 * i / count - 1, 2 * j / count - 1, 1.0 * (i == 0), 1.0 * (j == count)
        shape = torch.stack(
            [each.expand_as(seconds) for each in (*place, 2 * (seconds / _USUAL_EVENT).log(), length)], -1
        )
        within = (inside.cumsum(1)[:, j] - inside.cumsum(1)[:, i]) / (j - i)
        return starts[:, i] + ends[:, j] + within + 3 * self.prior(shape)[..., 0], self.count(hidden.mean(2))[:, 0]


def _size(vectors: Tensor) -> Tensor:
    return vectors.square().mean(-1).sqrt()


@cache
def _pairs(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Each (spans, spans): their IoU, and the share of the dense protocol's thresholds that it passes, softened."""
    between = overlaps(span_grid(steps), span_grid(steps))
    return between, np.mean([1 / (1 + np.exp((threshold - between) / 0.04)) for threshold in (0.3, 0.5, 0.7, 0.9)], 0)


def pick_spans(chances: np.ndarray, count: int, steps: int) -> np.ndarray:
    """Up to (count, 2), as shares of the video. Each adds the most expected recall and precision, and may overlap."""
    between, credits = _pairs(steps)
    precision = credits @ chances
    found = np.zeros(len(chances))
    is_new = np.ones(len(chances), bool)
    picked: list[int] = []
    while len(picked) < count and is_new.any():
        worth = (credits - found).clip(0) @ chances + _PRECISION * precision
        best = int(np.where(is_new, worth, -np.inf).argmax())
        picked.append(best)
        found = np.maximum(found, credits[best])
        is_new &= between[best] <= _SAME
    return span_grid(steps)[picked]
