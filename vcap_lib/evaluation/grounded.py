"""Grounded: how well each sentence of a caption matches the frames of its span, by SigLIP. It needs no references.

Some frames are near to all texts, and some texts to all frames. So each side first loses half of its kind's mean.
"""

import math
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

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

DOUBTFUL = 100 / 3  # a sentence that scores less is marked. It stands for a rating of 2
# The packaged model's mean of MSR-VTT's training frames, at the length 0.7, which is about that of a mean unit vector.
MEAN_FRAME = np.load(Path(__file__).with_name("mean_frame.npy")).astype(np.float32)
COMMON_SENTENCES = (
    "A man is talking.",
    "A woman is cooking in a kitchen.",
    "Children are playing outside.",
    "A dog runs across a field.",
    "People are walking down a street.",
    "Someone is holding an object.",
    "A car drives along a road.",
    "Two people are playing a game.",
)
# A logistic curve from the cosine to Flickr8k-Expert's ratings of 1 to 4, as 0 to 100. Fitted on the design half.
_MIDDLE, _SPREAD = 0.14, 0.065
_MOST_WORDS = 35  # of a text that surely fits SigLIP's 64 tokens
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
        texts = {*COMMON_SENTENCES, *(text for item in items for text in texts_of(item.caption))}
        if new := sorted(texts - self.vectors.keys()):
            self.vectors.update(zip(new, load_backbone(SIGLIP).embed_texts(new), strict=True))
        scores = []
        for item in progress(items, self.name):
            sentences = sentences_of(item.caption)
            frames = item.features() if sentences else np.zeros(0)
            scores.append([float(self._match(_pieces(each), frames).mean()) for each in sentences])
        return scores

    def _match(self, texts: Sequence[str], frames: np.ndarray) -> np.ndarray:
        """Each text's score. It may describe the whole span or one moment, so the best frame counts for half."""
        if frames.shape[1] != len(MEAN_FRAME):
            raise InputError(f"{self.name} needs features of {SIGLIP}, and the stream's are {frames.shape[1]} wide")
        text_vectors = unit_length(self._directions(texts) - self._directions(COMMON_SENTENCES).mean(0) / 2)
        frame_vectors = unit_length(unit_length(frames) - MEAN_FRAME / 2)
        cosines = text_vectors @ frame_vectors.T
        cosine = (cosines.mean(1) + cosines.max(1)) / 2
        return 100 * expit((cosine - _MIDDLE) / _SPREAD)

    def _directions(self, texts: Sequence[str]) -> np.ndarray:
        return unit_length(np.stack([self.vectors[text] for text in texts]))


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
