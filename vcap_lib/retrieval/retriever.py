"""From events' features to the captions of similar bank entries, and the order of those captions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from vcap_lib.base.settings import Settings
from vcap_lib.features.events import EventFeatures
from vcap_lib.retrieval.auxiliary import CAPTIONS_KEPT, AuxiliaryText, Orders, Pool
from vcap_lib.retrieval.bank import Bank, query_vectors
from vcap_lib.retrieval.expectation import Expectation
from vcap_lib.retrieval.search import Hits, find_neighbours
from vcap_lib.retrieval.words import TellingWords
from vcap_lib.text.cider import Cider
from vcap_lib.text.wmd import WordMover

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

_POOL_TEMPERATURE = 0.1


class RetrievalSettings(Settings):
    stream: str | None = None
    query: Literal["middle", "mean"] = "middle"
    pool: int = Field(default=10, ge=1, le=100)
    captions: Literal["all", "one"] = "all"  # of each entry, for ordering; the thesis's images have one
    order: Literal["truth", "consensus", "random"] = "truth"
    break_ties: bool = False
    centre: bool = False


def weighted_pool(bank: Bank, hits: Hits) -> Pool:
    """A softmax over the cosines weighs the entries, and an entry's captions share its weight."""
    weights = np.exp(np.nan_to_num([cosine for _, cosine in hits]) / _POOL_TEMPERATURE)  # a random hit has no cosine
    pool: Pool = {}
    for (row, _), weight in zip(hits, weights / weights.sum(), strict=True):
        captions = bank[row].captions
        for caption in captions:
            pool[caption] = pool.get(caption, 0) + weight / len(captions)
    return pool


def random_neighbour(bank: Bank, video: str, chance: np.random.Generator) -> list[int]:
    """The control: one entry drawn at random, from another video."""
    rows = (int(row) for row in chance.choice(len(bank), min(len(bank), 50), replace=False))
    return next(([row] for row in rows if bank[row].id != video), [])


def order_by_truth(captions: Sequence[str], sentences: Sequence[str], mover: WordMover) -> list[list[str]]:
    """For each true sentence, the captions from nearest to farthest. For training events only."""
    if not captions:
        return [[] for _ in sentences]
    return [_ordered(captions, distances) for distances in mover.between(sentences, captions)]


def order_by_consensus(captions: Sequence[str], mover: WordMover) -> list[str]:
    """The captions by their summed distance to each other, which needs no true sentence."""
    return _ordered(captions, mover.consensus(captions))


def _ordered(captions: Sequence[str], distances: np.ndarray) -> list[str]:
    # Rounded, equal distances stay in the order of retrieval on every machine.
    return [captions[at] for at in np.argsort(distances.round(6), kind="stable")]


@dataclass(frozen=True)
class Retriever:
    bank: Bank
    settings: RetrievalSettings
    word_vectors: Callable[[], "KeyedVectors"]

    def search(self, features: EventFeatures, videos: Sequence[str], tie_seed: int | None = None) -> list[Hits]:
        """`videos` names each event's video, whose own entries are never found."""
        settings = self.settings
        queries = query_vectors(features, settings.query, settings.centre)
        return find_neighbours(self.bank, queries, videos, settings.pool, tie_seed, settings.centre)

    def captions_of(self, hits: Hits) -> list[str]:
        """Those that are ordered: all of each entry's, or its first."""
        count = 1 if self.settings.captions == "one" else None
        return [caption for row, _ in hits for caption in self.bank[row].captions[:count]]

    @cached_property
    def telling_words(self) -> TellingWords:
        return TellingWords(self.bank)

    @cached_property
    def expectation(self) -> Callable[[Cider], Expectation]:
        return cache(partial(Expectation, self.bank))

    @cached_property
    def mover(self) -> WordMover:
        return WordMover(self.word_vectors())


@dataclass(frozen=True)
class Neighbours:
    """What a retriever has found for some events, whose `features` were the queries."""

    retriever: Retriever
    features: EventFeatures
    hits: Sequence[Hits]  # by the event's number

    def captions(self, event: int) -> list[str]:
        """Up to ten, the most central first."""
        retrieved = self.retriever.captions_of(self.hits[event])
        return order_by_consensus(retrieved, self.retriever.mover)[:CAPTIONS_KEPT]

    def pool(self, event: int) -> Pool:
        return weighted_pool(self.retriever.bank, self.hits[event])

    def telling_words(self, event: int) -> list[tuple[str, float]]:
        return self.retriever.telling_words.of(self.hits[event])

    def auxiliary(self, words: Sequence[str]) -> AuxiliaryText:
        """All events' `captions` with their phrases, for a network that knows these words."""
        orders: Orders = {(event, None): self.captions(event) for event in range(len(self.hits))}
        return AuxiliaryText.of(orders, words, self.retriever.word_vectors())

    @cached_property
    def _centred_queries(self) -> np.ndarray:
        return query_vectors(self.features, self.retriever.settings.query, centre=True)

    def expected_cider(
        self, cider: Cider, events: Sequence[int], videos: Sequence[str], sentences: Sequence[Sequence[str]]
    ) -> list[np.ndarray]:
        """For each of these events, the CIDEr-D that the banks predict for its sentences, without its own video's."""
        expectation = self.retriever.expectation(cider)
        weights = expectation.weights(self._centred_queries[list(events)], videos)
        return list(map(expectation.of, sentences, weights))
