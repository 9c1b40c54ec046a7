"""Choosing among candidate sentences by a weighted sum of scores (Eq. 21-23)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from pydantic import Field
from torch import Tensor

from vcap_lib.base.plugins import PartName, short_name
from vcap_lib.base.settings import Settings
from vcap_lib.decoding.searches import Candidates, SearchName
from vcap_lib.models.inputs import Inputs, Words
from vcap_lib.text.vocabulary import Vocabulary


class SelectorSettings(Settings):
    search: SearchName = "sample"
    weights: dict[PartName, float] = {}
    temperature: float | None = Field(default=None, ge=0)
    borrow: int = Field(default=0, ge=0, le=100)
    interpolate: float = Field(default=0.0, ge=0, lt=1)  # the weight of the retrieved captions' n-grams

    @property
    def _scores_by_pool(self) -> bool:
        return bool(self.borrow or self.weights.get("agreement") or self.weights.get("expected"))

    @property
    def reads_pool(self) -> bool:
        return self._scores_by_pool or bool(self.interpolate)

    @property
    def needs_frequencies(self) -> bool:
        return self._scores_by_pool or "consensus" in self.weights


@dataclass(frozen=True)
class Choice:
    """What a scorer may look at. The lists have a row an event, as `candidates.event` counts them."""

    candidates: Candidates
    inputs: Inputs
    earlier: list[list[Words]]  # the sentences chosen so far in the event's video
    retrieved: list[list[Words]]  # the event's retrieved captions, the closest first
    vocabulary: Vocabulary
    numbers: Sequence[int] = ()  # each event's number among all that are being described
    earlier_sentences: Sequence[Sequence[str]] = ()  # `earlier` as text

    @cached_property
    def sentences(self) -> list[str]:
        """The candidates as text."""
        return list(self.candidates.sentences or map(self.vocabulary.decode, self.candidates.words))


type Scorer = Callable[[Choice], Tensor | Sequence[float]]
"""One number for each candidate; higher is better."""


def weighted_scores(choice: Choice, scorers: Mapping[PartName, Scorer], weights: Mapping[PartName, float]) -> Tensor:
    """Without weights, as in a beam, the sentence's own log-probability."""
    if not weights:
        return choice.candidates.log_probability
    total = torch.zeros_like(choice.candidates.log_probability)
    for name, weight in weights.items():
        total += weight * torch.as_tensor(scorers[name](choice), device=total.device)
    return total


def score_table(
    choice: Choice, scorers: Mapping[PartName, Scorer], weights: Mapping[PartName, float]
) -> dict[str, list]:
    """The candidates and their scores as columns, for people to read."""
    return {
        "sentence": choice.sentences,
        "drawn": choice.candidates.count.tolist(),
        **{short_name(name): torch.as_tensor(scorers[name](choice)).tolist() for name in weights},
        "total": weighted_scores(choice, scorers, weights).tolist(),
    }


def winners(candidates: Candidates, scores: Tensor) -> Tensor:
    """Each event's best candidate. Of equals, the one that was sampled most often."""
    order = candidates.count.argsort(descending=True, stable=True)
    order = order[scores[order].argsort(descending=True, stable=True)]
    order = order[candidates.event[order].argsort(stable=True)]
    sizes = candidates.event.bincount()
    return order[sizes.cumsum(0) - sizes]
