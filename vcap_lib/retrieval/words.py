"""The most telling words of an event's retrieved captions, which a network may copy."""

import math
from collections import Counter, defaultdict
from functools import lru_cache

from vcap_lib.retrieval.bank import Bank
from vcap_lib.retrieval.search import Hits
from vcap_lib.text.vocabulary import split_words


class TellingWords:
    """Tf-idf, where a document is a bank's entry with all its captions."""

    def __init__(self, bank: Bank) -> None:
        self._bank = bank
        self._entries_with = Counter(word for each in bank.captions() for word in set(split_words(" ".join(each))))
        self._shares = lru_cache(maxsize=20_000)(self._shares_of_captions)

    def _shares_of_captions(self, row: int) -> dict[str, float]:
        captions = self._bank[row].captions
        counts = Counter(word for caption in captions for word in set(split_words(caption)))
        return {word: count / len(captions) for word, count in counts.items()}

    def of(self, hits: Hits) -> list[tuple[str, float]]:
        """The words of these entries, the most telling first, with the root of the share of captions that have each."""
        shares: dict[str, float] = defaultdict(float)
        for row, _ in hits:
            for word, share in self._shares(row).items():
                shares[word] += share / len(hits)

        def rank(word: str) -> tuple[float, str]:
            return -shares[word] * math.log((1 + len(self._bank)) / self._entries_with[word]), word

        return [(word, math.sqrt(shares[word])) for word in sorted(shares, key=rank)]
