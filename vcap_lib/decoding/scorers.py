"""The built-in scorers. Each gives one number for each candidate of a `Choice`, and higher is better."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.decoding.selectors import Choice
from vcap_lib.event_set import EventSet
from vcap_lib.features.backbones import load_backbone
from vcap_lib.models.inputs import SentenceContext, Words
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.text.cider import Cider
from vcap_lib.text.vocabulary import UNKNOWN, split_words

if TYPE_CHECKING:
    from vcap_lib.models.discriminators import Discriminator

SCORERS = (*DISCRIMINATORS, "consensus", "agreement", "expected", "length", "likelihood", "repeat", "siglip", "random")

_REMEMBERED_SENTENCES = 10  # in a long video, every common phrase has been said at some time
_REPEATED_GRAM = 3


def by_discriminator(discriminator: "Discriminator", choice: Choice) -> Tensor:
    """A candidate's probability of being a true sentence."""
    candidates = choice.candidates
    events = candidates.event.tolist()
    context = SentenceContext(
        streams=lambda: (choice.inputs.streams, choice.inputs.event[candidates.event]),
        previous=[choice.earlier[event][-1] if choice.earlier[event] else None for event in events],
        retrieved=[choice.retrieved[event][0] if choice.retrieved[event] else None for event in events],
    )
    return discriminator.probabilities(candidates.words, context)


def likelihood(choice: Choice) -> Tensor:
    """Log-probability per token. The total would simply pick the shortest sample."""
    total = choice.candidates.log_probability
    return total / total.new_tensor([len(words) + 1 for words in choice.candidates.words])


def length(choice: Choice) -> list[float]:
    """A control: a discriminator that only prefers long sentences does no better than this."""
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
    """Each event's number, its candidates' rows, and their sentences."""
    events = choice.candidates.event.cpu().numpy()
    for event, number in enumerate(choice.numbers):
        rows = np.flatnonzero(events == event)
        yield number, rows, [choice.sentences[row] for row in rows]


def at_random(seed: int, choice: Choice) -> list[float]:
    """The winner is one of the samples, drawn at random."""
    counts = choice.candidates.count.cpu().numpy()
    scores = np.zeros(len(counts))
    for number, rows, _ in _by_event(choice):
        draws = np.random.default_rng([seed, number]).random(len(rows))
        scores[rows] = draws ** (1 / np.maximum(counts[rows], 1e-9))  # as the largest of so many draws is spread
    return scores.tolist()


def consensus(cider: Cider | None, choice: Choice) -> list[float]:
    """A candidate's mean CIDEr-D against all samples of its event: the choice of least expected loss."""
    assert cider
    counts = choice.candidates.count.cpu().numpy()
    scores = np.zeros(len(counts))
    for _, rows, sentences in _by_event(choice):
        scores[rows] = cider.between(sentences, sentences) @ counts[rows] / counts[rows].sum()
    return scores.tolist()


def _agreement(cider: Cider | None, events: EventSet, number: int, sentences: Sequence[str]) -> np.ndarray:
    assert cider
    pool = events.neighbours.pool(number)
    return cider.between(sentences, list(pool)) @ np.array(list(pool.values()))


def agreement(cider: Cider | None, events: EventSet, choice: Choice) -> list[float]:
    """A candidate's CIDEr-D against the retrieved captions, each by its weight."""
    scores = np.zeros(len(choice.candidates.words))
    for number, rows, sentences in _by_event(choice):
        scores[rows] = _agreement(cider, events, number, sentences)
    return scores.tolist()


def expected(cider: Cider | None, events: EventSet, choice: Choice) -> list[float]:
    """A candidate's CIDEr-D against all captions of the banks, each by the weight that a regression gives it."""
    assert cider
    numbers, rows, sentences = zip(*_by_event(choice), strict=True)
    videos = [events.video_of[number] for number in numbers]
    owners = [video.id if video.split == "train" else "" for video in videos]  # a new file's name proves nothing
    scores = np.zeros(len(choice.candidates.words))
    scores[np.concatenate(rows)] = np.concatenate(events.neighbours.expected_cider(cider, numbers, owners, sentences))
    return scores.tolist()


def siglip(events: EventSet, choice: Choice) -> list[float]:
    """The cosine of a candidate's text vector and the mean of its event's frames in the first stream."""
    stream, backbone = next(iter(events.backbones.items()), ("", None))
    if backbone is None:
        raise InputError("the scorer siglip needs the first stream to name its SigLIP backbone")
    seen = choice.inputs.streams[stream]
    frames = (seen.steps * seen.mask[..., None]).sum(1)[choice.inputs.event[choice.candidates.event]]
    sentences, rows = np.unique(choice.sentences, return_inverse=True)
    texts = load_backbone(backbone).embed_texts(sentences.tolist())
    return (unit_length(texts)[rows] * unit_length(frames.cpu().numpy())).sum(1).tolist()


def extra_candidates(cider: Cider | None, events: EventSet, number: int, count: int) -> list[Words]:
    """The event's `count` retrieved captions that agree best with the rest, of those that the vocabulary can spell."""
    if not count:
        return []
    vocabulary = events.vocabulary
    distinct = dict.fromkeys(tuple(vocabulary.encode(caption)) for caption in events.neighbours.pool(number))
    known = [words for words in distinct if 0 < len(words) <= events.max_words and UNKNOWN not in words]
    if not known:
        return []
    scores = _agreement(cider, events, number, list(map(vocabulary.decode, known)))
    return [known[at] for at in np.argsort(-scores, kind="stable")[:count]]
