"""Grounded: how well each sentence of a caption matches the frames of its span, by SigLIP. It needs no references."""

import math
from collections.abc import Iterable, Sequence
from itertools import batched

import numpy as np
import regex
from scipy.special import expit

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.base.hub import SIGLIP, hub_commit
from vcap_lib.base.progress import progress
from vcap_lib.evaluation.items import Item
from vcap_lib.evaluation.metrics import Metric, Sums, ratio
from vcap_lib.features.backbones import load_backbone

DOUBTFUL = 50.0  # a sentence that scores less is marked
_MIDDLE, _SPREAD = 0.06, 0.025
_MOST_WORDS = 35  # of a text that surely fits SigLIP's 64 tokens
_ITEMS_AT_ONCE = 16
_MOST_REMEMBERED = 100_000
# Captions are often in lower case, so any stop before a space ends a sentence, but for that of an initial or a title.
_BETWEEN_SENTENCES = regex.compile(
    r"""(?<=(?<!\b(?:\p{L}|Mr|Mrs|Ms|Dr|St|vs)|^\s*\d+)[.!?]["'”)]*)\s+|\s*\n\s*""", regex.IGNORECASE
)


class Grounded(Metric):
    name = "Grounded"
    needs = ("features",)
    backbone = SIGLIP
    tokenised = False
    english_only = True

    def __init__(self) -> None:
        self.vectors: dict[str, np.ndarray] = {}  # by text, as the systems of a study share many sentences

    @property
    def signature(self) -> str:  # type: ignore[override]
        return f"{SIGLIP}@{str(hub_commit(SIGLIP))[:8]}"

    def measure(self, items: Sequence[Item]) -> Sums:
        return {"match": [np.mean(scores) if scores else 0.0 for scores in self.sentence_scores(items)]}

    def score(self, sums: Sums) -> np.ndarray:
        return ratio(sums["match"], sums["items"])

    def sentence_scores(self, items: Sequence[Item]) -> list[list[float]]:
        """For each item, a score from 0 to 100 for each of `sentences_of` its caption."""
        if len(self.vectors) > _MOST_REMEMBERED:
            self.vectors.clear()
        scores = []
        for batch in progress(list(batched(items, _ITEMS_AT_ONCE)), self.name):
            self._embed(text for item in batch for text in texts_of(item.caption))
            for item in batch:
                sentences = sentences_of(item.caption)
                frames = item.features() if sentences else np.zeros(0)
                scores.append([float(self._match(_pieces(each), frames).mean()) for each in sentences])
        return scores

    def _embed(self, texts: Iterable[str]) -> None:
        if new := sorted(set(texts) - self.vectors.keys()):
            self.vectors.update(zip(new, load_backbone(SIGLIP).embed_texts(new), strict=True))

    def _match(self, texts: Sequence[str], frames: np.ndarray) -> np.ndarray:
        vectors = unit_length(np.stack([self.vectors[text] for text in texts]))
        if frames.shape[1] != vectors.shape[1]:
            raise InputError(f"{self.name} needs features of {SIGLIP}, and the stream's are {frames.shape[1]} wide")
        cosines = vectors @ unit_length(frames).T
        return 100 * expit((cosines.mean(1) - _MIDDLE) / _SPREAD)


def sentences_of(caption: str) -> list[str]:
    """Those that have a letter or a digit."""
    readable = caption.encode(errors="replace").decode()  # JSON can hold half a surrogate pair
    return [text for text in _BETWEEN_SENTENCES.split(readable.strip()) if any(map(str.isalnum, text))]


def texts_of(caption: str) -> list[str]:
    """What is embedded of a caption."""
    return [piece for sentence in sentences_of(caption) for piece in _pieces(sentence)]


def _pieces(sentence: str) -> list[str]:
    """The sentence, or equal parts of one that SigLIP would cut off."""
    words = sentence.split()
    size = math.ceil(len(words) / math.ceil(len(words) / _MOST_WORDS))
    return [" ".join(part) for part in batched(words, size)]
