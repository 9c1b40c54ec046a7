"""Word Mover's Distance between captions, over the words that are not stop words."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, pairwise
from typing import TYPE_CHECKING

import numpy as np

from vcap_lib.base.arrays import unit_length
from vcap_lib.text.vocabulary import split_words

if TYPE_CHECKING:
    from gensim.models import KeyedVectors


class WordMover:
    """The distances of gensim's `wmdistance`. One cost matrix serves all pairs of a set of captions."""

    def __init__(self, vectors: "KeyedVectors") -> None:
        # The solver behind ot.emd2, which spends ten times as long on checking its arguments as on problems this small.
        from ot.lp.emd_wrap import emd_c
        from spacy.lang.en.stop_words import STOP_WORDS

        self._vectors = vectors
        self._solve = emd_c
        self._stop_words = STOP_WORDS
        self._bag = lru_cache(maxsize=2**16)(self._make_bag)

    def content_words(self, caption: str) -> list[str]:
        return [word for word in split_words(caption) if word not in self._stop_words and word in self._vectors]

    def _make_bag(self, caption: str) -> tuple[np.ndarray, np.ndarray]:
        counts = Counter(self._vectors.key_to_index[word] for word in sorted(self.content_words(caption)))
        return np.array(list(counts), int), np.array(list(counts.values()), float) / max(counts.total(), 1)

    def _distances(self, captions: Sequence[str], pairs: Sequence[tuple[int, int]]) -> list[float]:
        words, weights = zip(*map(self._bag, captions), strict=True)
        distinct, places = np.unique(np.concatenate(words), return_inverse=True)
        points = unit_length(self._vectors.vectors[distinct]).astype(float)
        lengths = np.square(points).sum(1)
        costs = np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * points @ points.T, 0))
        np.fill_diagonal(costs, 0)
        costs = costs[places][:, places]  # each caption's words are now side by side, so a pair's costs are a slice
        blocks = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, words)]).tolist())]
        return [
            self._solve(weights[a], weights[b], costs[blocks[a], blocks[b]].copy(), 100_000, 1)[1]
            if len(words[a]) and len(words[b])
            else math.inf
            for a, b in pairs
        ]

    def between(self, sentences: Sequence[str], captions: Sequence[str]) -> np.ndarray:
        """(sentences, captions) distances; infinite where either side has no known word."""
        pairs = [(a, len(sentences) + b) for a in range(len(sentences)) for b in range(len(captions))]
        return np.reshape(self._distances([*sentences, *captions], pairs), (len(sentences), len(captions)))

    def consensus(self, captions: Sequence[str]) -> np.ndarray:
        """Each caption's summed distance to the others; infinite for a caption with no known word."""
        known = [at for at, caption in enumerate(captions) if len(self._bag(caption)[0])]
        sums = np.full(len(captions), math.inf)
        sums[known] = 0
        pairs = list(combinations(known, 2))
        if pairs:
            np.add.at(sums, np.array(pairs), np.array(self._distances(captions, pairs))[:, None])
        return sums
