"""What a sampled sentence earns: a weighted sum of metrics, discriminators and the user's own functions.

Metrics count in hundreds of points, so that they lie near a discriminator's probability.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import PartName, look_up, short_name
from vcap_lib.evaluation.metrics import Bleu, Meteor, Metric, Rouge
from vcap_lib.evaluation.sbert import Sbert
from vcap_lib.evaluation.statistics import scores_of_rows
from vcap_lib.event_set import EventSet
from vcap_lib.models.inputs import SentenceContext
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.text.cider import Cider, Frequencies
from vcap_lib.text.vocabulary import split_words
from vcap_lib.training.captioning import Sampled

if TYPE_CHECKING:
    from vcap_lib.models.discriminators import Discriminator

# Without a word for the end, n-gram metrics pay for stopping in mid-phrase, at "with a".
_END = " endofsentence"
_METRICS = {f"BLEU-{n}": Bleu for n in range(1, 5)} | {"METEOR": Meteor, "ROUGE-L": Rouge, "SBERT": Sbert}


def find_reward(name: PartName) -> Any:
    return look_up("reward", name, dict.fromkeys(["CIDEr-D", *DISCRIMINATORS]) | _METRICS)


class Reward:
    """`discriminators` holds each that the weights name, with the examples that it learnt from."""

    def __init__(
        self,
        weights: Mapping[PartName, float],
        examples: EventSet,
        discriminators: Mapping[str, tuple["Discriminator", EventSet]],
        copy_words: int = 0,
    ) -> None:
        self._examples = examples
        self._vocabulary_of = partial(examples.vocabulary_of, copy_words=copy_words)
        self._discriminators = discriminators
        self._parts = [(weight, self._part(name)) for name, weight in weights.items() if weight]

    @torch.no_grad()
    def __call__(self, drawn: Sequence[Sampled]) -> Tensor:
        total = np.zeros(len(drawn))
        for weight, part in self._parts:
            total += weight * part(drawn)
        return torch.from_numpy(total).float()

    def _part(self, name: PartName) -> Callable[[Sequence[Sampled]], np.ndarray]:
        if name in DISCRIMINATORS:
            return partial(_probabilities, *self._discriminators[name])
        if name == "CIDEr-D":
            return self._cider_scores
        found = find_reward(name)
        if isinstance(found, type):
            found = found()
        if isinstance(found, Metric):
            return partial(self._measured, name, found)
        return partial(self._called, name, found)

    def _texts(self, drawn: Sequence[Sampled]) -> tuple[list[str], list[Sequence[str]]]:
        sentences = [self._vocabulary_of(each.event).decode(each.words) for each in drawn]
        return sentences, [self._examples.texts[each.event] for each in drawn]

    @cached_property
    def _cider(self) -> Cider:
        events = (event for video in self._examples.split("train").values() for event in video)
        return Cider(Frequencies.of([text + _END for text in self._examples.texts[event]] for event in events))

    def _cider_scores(self, drawn: Sequence[Sampled]) -> np.ndarray:
        scores = []
        for _, own in groupby(drawn, lambda each: each.event):
            sentences, (references, *_) = self._texts(list(own))
            scores.append(self._cider.between(*([text + _END for text in each] for each in (sentences, references))))
        return np.concatenate([each.mean(1) for each in scores])

    def _measured(self, name: PartName, metric: Metric, drawn: Sequence[Sampled]) -> np.ndarray:
        sentences, references = self._texts(drawn)
        end = _END if isinstance(metric, Bleu | Rouge) else ""
        if metric.tokenised:
            sentences = [" ".join(self._vocabulary_of(each.event).words_of(each.words)) + end for each in drawn]
            references = [[" ".join(split_words(text)) + end for text in texts] for texts in references]
        scores = scores_of_rows(metric, pd.DataFrame(dict(metric.statistics(sentences, references))).assign(items=1))
        return scores.get(name, scores.iloc[:, 0]).to_numpy() / (100 if metric.higher_is_better else -100)

    def _called(self, name: PartName, function: Callable[..., Any], drawn: Sequence[Sampled]) -> np.ndarray:
        scores = np.array([function(*pair) for pair in zip(*self._texts(drawn), strict=True)], float)
        if scores.ndim > 1 or not np.isfinite(scores).all():
            raise InputError(f"the reward {short_name(name)} should return one finite number")
        return scores


def _probabilities(discriminator: "Discriminator", examples: EventSet, drawn: Sequence[Sampled]) -> np.ndarray:
    events = [each.event for each in drawn]
    closest = {event: next(iter(examples.retrieved(event)), ()) for event in set(events)}
    context = SentenceContext(
        streams=lambda: examples.streams(events),
        previous=[examples.vocabulary.known(each.earlier) or None for each in drawn],
        retrieved=[closest[event] or None for event in events],
    )
    return (
        discriminator.probabilities([examples.vocabulary.known(each.words) for each in drawn], context)
        .float()
        .cpu()
        .numpy()
    )
