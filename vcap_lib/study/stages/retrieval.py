"""Search, reordering and phrase extraction, for every event."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vcap_lib.base.progress import progress
from vcap_lib.retrieval.auxiliary import CAPTIONS_KEPT, AuxiliaryText, Orders, read_orders, write_orders
from vcap_lib.retrieval.bank import Bank
from vcap_lib.retrieval.retriever import RetrievalSettings, Retriever, captions_of, order_by_truth, random_neighbour
from vcap_lib.retrieval.search import Hits
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.banks import refuse_held_out_captions
from vcap_lib.study.stages.features import Events
from vcap_lib.study.stages.text import VocabularyStage, WordVectors

_SCHEMA = pa.schema({"rows": pa.list_(pa.int64()), "cosines": pa.list_(pa.float32())}, metadata={"format": "1"})


class NeighbourStage(Stage):
    name = "neighbours"

    def __init__(
        self,
        events: Events,
        banks: Sequence[Stage],
        stream: str,
        settings: RetrievalSettings,
        vectors: WordVectors,
        seed: int,
    ) -> None:
        self.events, self.banks, self.stream, self.settings = events, banks, stream, settings
        self.vectors = vectors
        self.random = settings.order == "random"
        self.seed = seed if self.random or settings.break_ties else None
        depends_on = [stream, settings.query, settings.pool, self.random, self.seed, settings.centre]
        super().__init__(events.cache, depends_on, events, *banks)

    @cached_property
    def bank(self) -> Bank:
        return Bank([stage.folder for stage in self.banks])

    @cached_property
    def retriever(self) -> Retriever:
        return Retriever(self.bank, self.settings.model_copy(update={"stream": self.stream}), self.vectors.load)

    def make(self, folder: Path) -> None:
        refuse_held_out_captions(self.bank, self.events.videos)
        owners = [video.id for video in self.events.videos for _ in video.events]
        if self.random:
            chance = np.random.default_rng(self.seed)
            found = [[(row, np.nan) for row in random_neighbour(self.bank, video, chance)] for video in owners]
        else:
            found = self.retriever.search(self.events.features[self.stream], owners, self.seed)
        rows = [{"rows": [row for row, _ in hits], "cosines": [cosine for _, cosine in hits]} for hits in found]
        pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), folder / "neighbours.parquet")

    @cached_property
    def neighbours(self) -> list[Hits]:
        rows = pq.read_table(self.folder / "neighbours.parquet").to_pylist()
        return [list(zip(row["rows"], row["cosines"], strict=True)) for row in rows]


class OrderStage(Stage):
    name = "orders"

    def __init__(self, neighbours: NeighbourStage, order: str) -> None:
        vectors = neighbours.vectors
        super().__init__(neighbours.cache, [order, vectors.fingerprint()], neighbours)
        self.neighbours, self.vectors, self.order, self.label = neighbours, vectors, order, f"({order})"

    def make(self, folder: Path) -> None:
        retriever = self.neighbours.retriever
        events = [(video.split, event) for video in self.neighbours.events.videos for event in video.events]
        orders: Orders = {}
        for number, (split, event) in enumerate(progress(events, "reordering")):
            hits = self.neighbours.neighbours[number]
            if split == "train" and self.order == "truth":
                captions = captions_of(retriever.bank, hits)
                for at, ordered in enumerate(order_by_truth(captions, event.sentences, retriever.mover)):
                    orders[number, at] = ordered[:CAPTIONS_KEPT]
            else:
                orders[number, None] = retriever.captions(hits)
        write_orders(folder, orders)


class PhraseStage(Stage):
    name = "phrases"

    def __init__(self, orders: OrderStage, vocabulary: VocabularyStage) -> None:
        super().__init__(orders.cache, None, orders, vocabulary)
        self.orders, self.vocabulary = orders, vocabulary

    def make(self, folder: Path) -> None:
        orders, words = read_orders(self.orders.folder), self.vocabulary.vocabulary.words
        AuxiliaryText.of(orders, words, self.orders.vectors.load()).write_phrases(folder)

    @cached_property
    def auxiliary(self) -> AuxiliaryText:
        return AuxiliaryText.read(self.orders.folder, self.folder)
