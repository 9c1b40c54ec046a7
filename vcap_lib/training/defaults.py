"""The defaults that are fitted to the size of the training set. docs/settings.md has the same rule as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

from vcap_lib.data.model import Video
from vcap_lib.models.settings import TrainingSettings

_LONGEST_PERIOD = 20  # in epochs
_SCHEDULE = ("batch_size", "epochs", "decay_every", "validate_every", "patience")
OF_DISCRIMINATORS = ("width", "dropout", "learning_rate", *_SCHEDULE)
OF_NETWORKS = (*OF_DISCRIMINATORS, "decay", "captions_per_event", "choose_by", "context_from")


@dataclass(frozen=True)
class TrainingSize:
    videos: int
    events: int
    captions: int

    @classmethod
    def of(cls, videos: Sequence[Video]) -> "TrainingSize":
        """Of those in the training split."""
        training = [video for video in videos if video.split == "train"]
        events = [event for video in training for event in video.events]
        return cls(len(training), len(events), sum(len(event.sentences) for event in events))


def fitted_min_count(size: TrainingSize) -> int:
    if size.captions < 1000:
        return 1
    return 2 if size.captions < 10_000 else 3


def network_defaults(size: TrainingSize, given: TrainingSettings) -> dict[str, Any]:
    """A value for each of `OF_NETWORKS`. What the study sets in `given` bears on the values that follow from it."""
    width = _given_or(given, "width", 128 if size.captions < 30_000 else 256)
    schedule = _schedule(size, given, updates=40, periods=20)
    return schedule | {
        "width": width,
        "dropout": 0.1,
        "learning_rate": min(0.004, 0.512 / width),
        "decay": 0.8,
        "captions_per_event": min(5, ceil(size.captions / size.events)),
        "choose_by": "CIDEr-D",
        "context_from": schedule["decay_every"],
    }


def discriminator_defaults(size: TrainingSize, given: TrainingSettings) -> dict[str, Any]:
    """The same for `OF_DISCRIMINATORS`."""
    width = _given_or(given, "width", 64 if size.captions < 30_000 else 128)
    schedule = _schedule(size, given, updates=120, periods=10)
    return schedule | {"width": width, "dropout": 0.3, "learning_rate": min(0.004, 0.256 / width)}


def _schedule(size: TrainingSize, given: TrainingSettings, updates: int, periods: int) -> dict[str, Any]:
    """A period is the fewest epochs that give so many `updates`."""
    batch_size = _given_or(given, "batch_size", 8 if size.videos < 200 else 16)
    period = min(_LONGEST_PERIOD, ceil(updates / ceil(size.videos / batch_size)))
    return {
        "batch_size": batch_size,
        "epochs": periods * period,
        "decay_every": period,
        "validate_every": period,
        "patience": 5,
    }


def _given_or(given: TrainingSettings, name: str, fitted: int) -> int:
    return getattr(given, name) if name in given.model_fields_set else fitted
