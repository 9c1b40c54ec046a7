"""ROUGE-L and CIDEr-D of each caption: pycocoevalcap's numbers, in a fraction of its time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from math import exp, hypot, log

from rapidfuzz.distance import LCSseq

type Grams = list[Counter[tuple[str, ...]]]
"""A text's n-grams, counted for each n from 1 to 4."""

_ROUGE_BETA = 1.2
_LENGTH_SIGMA = 6.0


def rouge_l(caption: str, references: Sequence[str]) -> float:
    """From 0 to 1: the F-measure of the best precision and the best recall, each against any reference."""
    words = caption.split(" ")
    others = [text.split(" ") for text in references]
    common = [LCSseq.similarity(words, other) for other in others]
    if not caption or not any(common):
        return 0.0
    precision = max(common) / len(words)
    recall = max(length / len(other) for length, other in zip(common, others, strict=True))
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


def cider_d(captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[tuple[float, float]]:
    """Each caption's score from 0 to 10, with the penalty on a difference in length and without it."""
    grams = {text: _grams(text) for text in {*captions, *chain(*references)}}
    documents: Counter[tuple[str, ...]] = Counter()
    for texts in references:
        documents.update(set().union(*(counts for text in texts for counts in grams[text])))
    rarest = log(len(references))
    rarity = {gram: rarest - log(count) for gram, count in documents.items()}
    norms = {
        text: [hypot(*[count * rarity.get(gram, rarest) for gram, count in counts.items()]) for counts in each]
        for text, each in grams.items()
    }
    scores = []
    for caption, texts in zip(captions, references, strict=True):
        penalised = 0.0
        unpenalised = 0.0
        for text in texts:
            sizes = zip(grams[caption], grams[text], norms[caption], norms[text], strict=True)
            cosines = sum(_product(ours, theirs, rarity) / (a * b) for ours, theirs, a, b in sizes if a and b)
            gap = grams[caption][1].total() - grams[text][1].total()  # pycocoevalcap counts lengths in bigrams
            penalised += cosines * exp(-(gap**2) / (2 * _LENGTH_SIGMA**2))
            unpenalised += cosines
        scale = 10 / 4 / len(texts)
        scores.append((scale * penalised, scale * unpenalised))
    return scores


def _grams(text: str) -> Grams:
    words = text.split()
    shifted = [words[start:] for start in range(4)]
    return [Counter(zip(*shifted[:n], strict=False)) for n in range(1, 5)]


def _product(ours: Counter, theirs: Counter, rarity: Mapping[tuple[str, ...], float]) -> float:
    """Of two weighted counts, with the caption's clipped at the reference's."""
    return sum([min(ours[gram], theirs[gram]) * theirs[gram] * rarity[gram] ** 2 for gram in ours if gram in theirs])
