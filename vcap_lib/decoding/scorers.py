"""The built-in scorers. Each gives one number for each candidate, and higher is better."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import look_up
from vcap_lib.decoding.selectors import Choice, Scorer
from vcap_lib.features.backbones import load_backbone
from vcap_lib.models.inputs import SentenceContext, Words
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.retrieval.auxiliary import Pool
from vcap_lib.text.cider import Cider
from vcap_lib.text.vocabulary import UNKNOWN, Vocabulary, split_words

if TYPE_CHECKING:
    from vcap_lib.models.discriminators import Discriminator

SCORERS = (*DISCRIMINATORS, "consensus", "agreement", "expected", "length", "likelihood", "repeat", "siglip", "random")

_REMEMBERED_SENTENCES = 10  # in a long video, every common phrase has been said at some time
_REPEATED_GRAM = 3

type Foreteller = Callable[[Cider, Mapping[int, Sequence[str]]], Sequence[np.ndarray]]
"""From some events' sentences, by the events' numbers, to their expected CIDEr-D."""


def likelihood(choice: Choice) -> Tensor:
    """Log-probability per token. The total would simply pick the shortest sample."""
    total = choice.candidates.log_probability
    return total / total.new_tensor([len(words) + 1 for words in choice.candidates.words])


def length(choice: Choice) -> list[float]:
    """A control: a judge that only prefers long sentences does no better than this."""
    return [float(len(split_words(sentence))) for sentence in choice.sentences]


def repeat(choice: Choice) -> list[float]:
    """Minus the share of a candidate's word triples that it or the last sentences have used already."""

    def triples(sentence: str) -> list[tuple[str, ...]]:
        words = tuple(split_words(sentence))
        return [words[at : at + _REPEATED_GRAM] for at in range(max(1, len(words) - _REPEATED_GRAM + 1))]

    remembered = [each[-_REMEMBERED_SENTENCES:] for each in choice.earlier_sentences]
    said = [{gram for sentence in each for gram in triples(sentence)} for each in remembered]
    pairs = zip(map(triples, choice.sentences), choice.candidates.event.tolist(), strict=True)
    return [len(set(grams) - said[event]) / len(grams) - 1 for grams, event in pairs]


def _by_event(choice: Choice) -> Iterator[tuple[int, np.ndarray, list[str]]]:
    """Each event's row in the batch, its candidates' rows, and their sentences."""
    events = choice.candidates.event.cpu().numpy()
    for event in range(len(choice.earlier)):
        rows = np.flatnonzero(events == event)
        yield event, rows, [choice.sentences[row] for row in rows]


def random_scorer(seed: int) -> Scorer:
    """The winner is one of the samples, drawn at random."""

    def score(choice: Choice) -> list[float]:
        counts = choice.candidates.count.cpu().numpy()
        scores = np.zeros(len(counts))
        for event, rows, _ in _by_event(choice):
            draws = np.random.default_rng([seed, choice.numbers[event]]).random(len(rows))
            scores[rows] = draws ** (1 / np.maximum(counts[rows], 1e-9))  # as the largest of so many draws is spread
        return scores.tolist()

    return score


def consensus_scorer(cider: Cider) -> Scorer:
    """A candidate's mean CIDEr-D against all samples of its event: the choice of least expected loss."""

    def score(choice: Choice) -> list[float]:
        counts = choice.candidates.count.cpu().numpy()
        scores = np.zeros(len(counts))
        for _, rows, sentences in _by_event(choice):
            scores[rows] = cider.between(sentences, sentences) @ counts[rows] / counts[rows].sum()
        return scores.tolist()

    return score


def _agreement(cider: Cider, sentences: Sequence[str], pool: Pool) -> np.ndarray:
    return cider.between(sentences, list(pool)) @ np.array(list(pool.values()))


def agreement_scorer(cider: Cider, pools: Callable[[int], Pool]) -> Scorer:
    """A candidate's CIDEr-D against the retrieved captions, each by its weight."""

    def score(choice: Choice) -> list[float]:
        scores = np.zeros(len(choice.candidates.words))
        for event, rows, sentences in _by_event(choice):
            scores[rows] = _agreement(cider, sentences, pools(choice.numbers[event]))
        return scores.tolist()

    return score


def expected_scorer(cider: Cider, foretell: Foreteller) -> Scorer:
    """A candidate's CIDEr-D against all captions of the banks, each by the weight that a regression gives it."""

    def score(choice: Choice) -> list[float]:
        scores, events = np.zeros(len(choice.candidates.words)), list(_by_event(choice))
        foretold = foretell(cider, {choice.numbers[event]: sentences for event, _, sentences in events})
        for (_, rows, _), each in zip(events, foretold, strict=True):
            scores[rows] = each
        return scores.tolist()

    return score


def siglip_scorer(stream: str, embed: Callable[[Sequence[str]], np.ndarray]) -> Scorer:
    """The cosine of a candidate's text vector and the mean of its event's frames."""

    def score(choice: Choice) -> list[float]:
        seen, candidates = choice.inputs.streams[stream], choice.candidates
        frames = (seen.steps * seen.mask[..., None]).sum(1)[choice.inputs.event[candidates.event]]
        sentences, rows = np.unique(choice.sentences, return_inverse=True)
        return (unit_length(embed(sentences.tolist()))[rows] * unit_length(frames.cpu().numpy())).sum(1).tolist()

    return score


def discriminator_scorer(discriminator: "Discriminator") -> Scorer:
    """A candidate's probability of being a true sentence."""

    def score(choice: Choice) -> Tensor:
        candidates = choice.candidates
        events = candidates.event.tolist()
        context = SentenceContext(
            streams=lambda: (choice.inputs.streams, choice.inputs.event[candidates.event]),
            previous=[choice.earlier[event][-1] if choice.earlier[event] else None for event in events],
            retrieved=[choice.retrieved[event][0] if choice.retrieved[event] else None for event in events],
        )
        return discriminator.probabilities(candidates.words, context)

    return score


@dataclass(frozen=True)
class Judges:
    """What the scorers draw on. Only what the named scorers need has to be there."""

    discriminators: Mapping[str, "Discriminator"] = field(default_factory=dict)
    cider: Cider | None = None
    pools: Callable[[int], Pool] | None = None  # by an event's number
    backbones: Mapping[str, str | None] = field(default_factory=dict)  # by stream
    seed: int = 0
    foretell: Foreteller | None = None

    def scorer(self, name: str) -> Scorer:
        if name in self.discriminators:
            return discriminator_scorer(self.discriminators[name])
        if name == "consensus" and self.cider:
            return consensus_scorer(self.cider)
        if name == "agreement" and self.cider and self.pools:
            return agreement_scorer(self.cider, self.pools)
        if name == "expected" and self.cider and self.foretell:
            return expected_scorer(self.cider, self.foretell)
        if name == "siglip":
            stream, backbone = next(iter(self.backbones.items()))
            if backbone is None:
                raise InputError(f"the scorer siglip needs the stream '{stream}' to name its SigLIP backbone")
            return siglip_scorer(stream, load_backbone(backbone, None).embed_texts)
        plain = {"length": length, "likelihood": likelihood, "repeat": repeat, "random": random_scorer(self.seed)}
        return look_up("scorer", name, plain)

    def lender(self, count: int, vocabulary: Vocabulary, max_words: int) -> Callable[[int], list[Words]] | None:
        """For each event, the `count` retrieved captions that agree best with the rest, of those the model can say."""
        cider, pools = self.cider, self.pools
        if not (count and cider and pools):
            return None

        def lend(event: int) -> list[Words]:
            pool = pools(event)
            distinct = dict.fromkeys(tuple(vocabulary.encode(caption)) for caption in pool)
            known = [words for words in distinct if 0 < len(words) <= max_words and UNKNOWN not in words]
            if not known:
                return []
            agreement = _agreement(cider, list(map(vocabulary.decode, known)), pool)
            return [known[at] for at in np.argsort(-agreement, kind="stable")[:count]]

        return lend
