"""Search, reordering and phrase extraction, for every event."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vcap_lib.base.progress import progress
from vcap_lib.cache.stage import Stage
from vcap_lib.retrieval.auxiliary import CAPTIONS_KEPT, AuxiliaryText, Orders, read_orders, write_orders
from vcap_lib.retrieval.bank import Bank
from vcap_lib.retrieval.retriever import (
    Neighbours,
    RetrievalSettings,
    Retriever,
    order_by_truth,
    random_neighbour,
)
from vcap_lib.retrieval.spoken import spoken_text
from vcap_lib.study.stages.banks import BankStage, refuse_held_out_captions
from vcap_lib.study.stages.events import EventStage, VideoList
from vcap_lib.study.stages.speech import SpeechStage
from vcap_lib.study.stages.text import VocabularyStage
from vcap_lib.text.vectors import load_vectors, require_spacy_model

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder

_SCHEMA = pa.schema({"rows": pa.list_(pa.int64()), "cosines": pa.list_(pa.float32())}, metadata={"format": "1"})


class NeighbourStage(Stage):
    """`retrieval` names its stream. `vectors` names the study's file of word vectors, which order the captions."""

    name = "neighbours"

    def __init__(
        self,
        events: EventStage,
        banks: Sequence[BankStage],
        retrieval: RetrievalSettings,
        vectors: str | None,
        seed: int,
    ) -> None:
        self.events = events
        self.banks = banks
        self.retrieval = retrieval
        self.vectors = vectors
        self.is_random = retrieval.order == "random"
        self.seed = seed if self.is_random or retrieval.break_ties else None
        settings = retrieval.model_dump(exclude={"order"})
        settings |= {"random": self.is_random, "seed": self.seed, "vectors": events.sources.content(vectors)}
        super().__init__(events.cache, settings, [events, *banks])
        self.reads = self.inputs

    @cached_property
    def retriever(self) -> Retriever:
        bank = Bank([stage.folder for stage in self.banks])
        return Retriever(bank, self.retrieval, partial(load_vectors, self.events.sources.file(self.vectors)))

    def make(self, builder: "Builder") -> None:
        bank = self.retriever.bank
        refuse_held_out_captions(bank, self.events.videos)
        owners = [video.id.removeprefix("text:") for video in self.events.videos for _ in video.events]
        if self.is_random:
            chance = np.random.default_rng(self.seed)
            found = [[(row, np.nan) for row in random_neighbour(bank, video, chance)] for video in owners]
        else:
            found = self.retriever.search(self.events.features[str(self.retrieval.stream)], owners, self.seed)
        rows = [{"rows": [row for row, _ in hits], "cosines": [cosine for _, cosine in hits]} for hits in found]
        pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), self.folder / "neighbours.parquet")

    @cached_property
    def neighbours(self) -> Neighbours:
        rows = pq.read_table(self.folder / "neighbours.parquet").to_pylist()
        hits = [list(zip(row["rows"], row["cosines"], strict=True)) for row in rows]
        return Neighbours(self.retriever, self.events.features[str(self.retrieval.stream)], hits)


class OrderStage(Stage):
    """Each event's retrieved captions in order: by each true sentence in training, if so set, and else by consensus."""

    name = "orders"

    def __init__(self, search: NeighbourStage) -> None:
        self.search = search
        self.order = search.retrieval.order
        self.label = f"({self.order})"
        super().__init__(search.cache, {"order": self.order}, [search])

    def make(self, builder: "Builder") -> None:
        neighbours = self.search.neighbours
        retriever = self.search.retriever
        events = [(video.split, event) for video in self.search.events.videos for event in video.events]
        orders: Orders = {}
        for number, (split, event) in enumerate(progress(events, "reordering")):
            if split == "train" and self.order == "truth":
                captions = retriever.captions_of(neighbours.hits[number])
                for at, ordered in enumerate(order_by_truth(captions, event.sentences, retriever.mover)):
                    orders[number, at] = ordered[:CAPTIONS_KEPT]
            else:
                orders[number, None] = neighbours.captions(number)
        write_orders(self.folder, orders)


class PhraseStage(Stage):
    name = "phrases"

    def __init__(self, orders: OrderStage, vocabulary: VocabularyStage) -> None:
        self.orders = orders
        self.vocabulary = vocabulary
        super().__init__(orders.cache, {}, [orders, vocabulary])
        self.reads = [orders]

    def validate(self) -> None:
        require_spacy_model()

    def make(self, builder: "Builder") -> None:
        vectors = load_vectors(self.vocabulary.sources.file(self.orders.search.vectors))
        words = self.vocabulary.vocabulary.words
        AuxiliaryText.of(read_orders(self.orders.folder), words, vectors).write_phrases(self.folder)

    @cached_property
    def auxiliary(self) -> AuxiliaryText:
        return AuxiliaryText.read(self.orders.folder, self.folder)


class SpokenPhraseStage(Stage):
    """The phrases of what is said in each event. `vectors` names the study's file of word vectors."""

    name = "phrases"
    label = "(of speech)"

    def __init__(
        self, speech: SpeechStage, events: VideoList, vocabulary: VocabularyStage, vectors: str | None
    ) -> None:
        self.speech = speech
        self.events = events
        self.vocabulary = vocabulary
        self.vectors = vectors
        super().__init__(speech.cache, {"vectors": events.sources.content(vectors)}, [speech, events, vocabulary])

    def validate(self) -> None:
        require_spacy_model()

    def make(self, builder: "Builder") -> None:
        vectors = load_vectors(self.events.sources.file(self.vectors))
        text = spoken_text(self.speech.lines(self.events.videos), self.vocabulary.vocabulary.words, vectors)
        write_orders(self.folder, text.orders)
        text.write_phrases(self.folder)

    @cached_property
    def auxiliary(self) -> AuxiliaryText:
        return AuxiliaryText.read(self.folder, self.folder)
