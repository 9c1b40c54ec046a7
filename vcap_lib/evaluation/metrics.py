"""What a metric is, and the standard ones: BLEU, METEOR, ROUGE-L, CIDEr-D and diversity.

The statistics are pycocoevalcap's. Turning their sums into scores is done here, on arrays,
so that a thousand resamples cost one matrix product.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

from vcap_lib.base.progress import progress
from vcap_lib.evaluation.items import Item
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.evaluation.word_matches import cider_d, rouge_l

type Sums = Mapping[str, Any]
"""Each statistic's sum, and the number of `items`. The standard metrics also take arrays of sums."""

NONSENSE = "abc123!@#"  # the dense protocol's reference for a prediction that overlaps no event
ACCURACY = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D")
_BLEU = ["length", "reference_length", *(f"{kind}_{n}" for kind in ("guessed", "correct") for n in range(1, 5))]
_METEOR = ["weight", "reference_weight", "matched", "reference_matched", "chunks", "aligned"]
# METEOR 1.5's parameters for English, and the weights of exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
DIVERSITY = ("Div-1", "Div-2", "RE-4")


class Metric:
    """An item is a caption with its references. A subclass gets intervals, tables and the cache from two methods.

    Those are `score`, and `statistics` or `measure`.
    """

    needs: Collection[str] = ("references",)  # what it reads of an item; also "pictures" and "features"
    backbone: str | None = None  # of an item's features. In a study, None stands for the first stream
    tokenised = True  # whether it reads the protocol's tokens with spaces between them, or the texts as written
    reads_corpus = False  # whether an item's statistics depend on the other items
    english_only = False  # whether references in another language are refused
    higher_is_better = True
    signature = ""  # what else its scores depend on, such as a model

    @property
    def name(self) -> str:
        return type(self).__name__

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Mapping[str, Any]:
        """Each statistic's name, with a number for each item. A caption that is missing is empty."""
        raise NotImplementedError

    def measure(self, items: Sequence[Item]) -> Mapping[str, Any]:
        """The same from whole items, for a metric that reads more than their texts."""
        return self.statistics([item.caption for item in items], [item.references for item in items])

    def marks(self, items: Sequence[Item]) -> Sequence[Any]:
        """For the page of videos, what it found in each item, as JSON can hold it. Most metrics have nothing."""
        return []

    def score(self, sums: Sums) -> Any:
        """The score on the scale of the tables, or several as `{name: score}`."""
        raise NotImplementedError


def named_scores(metric: Metric, sums: Sums) -> dict[str, Any]:
    scores = metric.score(sums)
    return dict(scores) if isinstance(scores, Mapping) else {metric.name: scores}


def ratio(numerator: Any, denominator: Any) -> np.ndarray:
    """The quotient, and 0 where there is nothing to divide by."""
    return np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator != 0)


class Bleu(Metric):
    name = "BLEU"

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Sums:
        rows = []
        for caption, texts in zip(progress(captions, self.name), references, strict=True):
            counts = cook_test(caption, cook_refs(texts), eff="closest")
            rows.append([counts["testlen"], counts["reflen"], *counts["guess"], *counts["correct"]])
        return dict(zip(_BLEU, np.transpose(rows), strict=True))

    def score(self, sums: Sums) -> dict[str, np.ndarray]:
        # The tiny constants are pycocoevalcap's.
        shortness = (sums["reference_length"] + 1e-9) / (sums["length"] + 1e-15)
        brevity = np.exp(np.minimum(0, 1 - shortness))
        product = 1.0
        scores = {}
        for n in range(1, 5):
            product = product * (sums[f"correct_{n}"] + 1e-15) / (sums[f"guessed_{n}"] + 1e-9)
            scores[f"BLEU-{n}"] = 100 * (brevity * product ** (1 / n))
        return scores


class Meteor(Metric):
    name = "METEOR"

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Sums:
        with shared_meteor() as java:
            rows = [_meteor_row(each) for each in java.statistics(captions, references)]
        return dict(zip(_METEOR, np.transpose(rows), strict=True))

    def score(self, sums: Sums) -> np.ndarray:
        precision = ratio(sums["matched"], sums["weight"])
        recall = ratio(sums["reference_matched"], sums["reference_weight"])
        mean = ratio(precision * recall, _ALPHA * precision + (1 - _ALPHA) * recall)
        return 100 * (mean * (1 - _GAMMA * ratio(sums["chunks"], sums["aligned"]) ** _BETA))


def _meteor_row(values: list[float]) -> list[float]:
    lengths, function_words = np.array(values[:2]), np.array(values[2:4])  # each (hypothesis, reference)
    matches = np.array(values[4:20]).reshape(4, 2, 2)  # (matcher, content or function word, side)
    chunks = values[20]
    aligned = np.array(values[21:23])
    weights = _DELTA * (lengths - function_words) + (1 - _DELTA) * function_words
    matched = _MATCHER_WEIGHTS @ (_DELTA * matches[:, 0] + (1 - _DELTA) * matches[:, 1])
    whole = chunks == 1 and (aligned == lengths).all()  # a perfect match is not fragmented
    return [*weights, *matched, 0 if whole else chunks, aligned.mean()]


class Rouge(Metric):
    name = "ROUGE-L"

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Sums:
        return {"rouge": list(map(rouge_l, progress(captions, self.name), references))}

    def score(self, sums: Sums) -> np.ndarray:
        return 100 * ratio(sums["rouge"], sums["items"])


class CiderD(Metric):
    name = "CIDEr-D"
    reads_corpus = True

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Sums:
        return dict(zip(["cider", "cider_unpenalised"], np.transpose(cider_d(captions, references)), strict=True))

    def score(self, sums: Sums) -> np.ndarray:
        return 100 * ratio(sums["cider"], sums["items"])


STANDARD: tuple[Metric, ...] = (Bleu(), Rouge(), CiderD(), Meteor())  # METEOR comes last, where `standard` drops it


def standard(with_meteor: bool) -> tuple[Metric, ...]:
    return STANDARD if with_meteor else STANDARD[:-1]


def accuracy(sums: Sums) -> dict[str, np.ndarray]:
    """The standard metrics' scores, in the order of the tables. Without references there are none."""
    if "cider" not in sums:
        return {}
    scores = {name: value for each in standard("matched" in sums) for name, value in named_scores(each, sums).items()}
    return {name: scores[name] for name in ACCURACY if name in scores}


def plain_words(sentence: str) -> list[str]:
    """English words as MART's script for diversity finds them."""
    return sentence.lower().strip().removesuffix(".").replace(",", " ").split()


def video_diversity(sentences: Sequence[Sequence[str]]) -> dict[str, float]:
    """The statistics of one video's sentences, each given as its words."""
    unigrams, bigrams, fourgrams = (
        [tuple(words[at : at + n]) for words in sentences for at in range(len(words) - n + 1)] for n in (1, 2, 4)
    )
    return {
        "predicted": float(bool(sentences)),
        "sentences": len(sentences),
        "words": len(unigrams),
        "div_1": len(set(unigrams)) / max(len(unigrams), 1),
        "div_2": len(set(bigrams)) / max(len(unigrams), 1),
        "re_4": (len(fourgrams) - len(set(fourgrams))) / max(len(fourgrams), 1),
    }


def diversity(sums: Sums) -> dict[str, np.ndarray]:
    scores = {name: ratio(sums[name.lower().replace("-", "_")], sums["predicted"]) for name in DIVERSITY}
    return scores | {"Length": ratio(sums["words"], sums["sentences"])}
