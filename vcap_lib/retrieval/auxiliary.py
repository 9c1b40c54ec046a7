"""What retrieval hands to a model: each event's ordered captions and their phrases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from vcap_lib.base.files import read_json, write_json
from vcap_lib.text.phrases import Phrase, extract_phrases, pool_phrases
from vcap_lib.text.vectors import stand_ins
from vcap_lib.text.vocabulary import split_words

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

CAPTIONS_KEPT = 10  # of an order; the largest k_aux

type Orders = dict[tuple[int, int | None], list[str]]
"""Ordered captions by (event, true sentence). The sentence is None where the order used no true sentence."""

type Pool = dict[str, float]
"""An event's retrieved captions, with weights that add up to 1."""

_ORDER_SCHEMA = pa.schema(
    {"event": pa.int64(), "sentence": pa.int64(), "captions": pa.list_(pa.string())}, metadata={"format": "1"}
)


def write_orders(folder: Path, orders: Orders) -> None:
    rows = [{"event": event, "sentence": sentence, "captions": texts} for (event, sentence), texts in orders.items()]
    pq.write_table(pa.Table.from_pylist(rows, _ORDER_SCHEMA), folder / "orders.parquet")


def read_orders(folder: Path) -> Orders:
    rows = pq.read_table(folder / "orders.parquet").to_pylist()
    return {(row["event"], row["sentence"]): row["captions"] for row in rows}


@dataclass(frozen=True)
class AuxiliaryText:
    orders: Orders
    phrases_of: Mapping[str, Sequence[Phrase]]
    stand_ins: Mapping[str, str]  # for bank words that the vocabulary lacks, the nearest word that it has

    @classmethod
    def of(cls, orders: Orders, known: Sequence[str], vectors: "KeyedVectors") -> "AuxiliaryText":
        """Tag the captions, and find stand-ins among the `known` words."""
        captions = sorted({caption for ordered in orders.values() for caption in ordered})
        phrases = dict(zip(captions, extract_phrases(captions), strict=True))
        texts = [*captions, *(phrase.text for found in phrases.values() for phrase in found)]
        return cls(orders, phrases, stand_ins({word for text in texts for word in split_words(text)}, known, vectors))

    def write_phrases(self, folder: Path) -> None:
        listed = {caption: [[each.text, each.kind] for each in found] for caption, found in self.phrases_of.items()}
        write_json(folder / "phrases.json", {"format": 1, "phrases": listed, "stand_ins": self.stand_ins})

    @classmethod
    def read(cls, orders: Path, phrases: Path) -> "AuxiliaryText":
        stored = read_json(phrases / "phrases.json")
        by_caption = {caption: [Phrase(*pair) for pair in found] for caption, found in stored["phrases"].items()}
        return cls(read_orders(orders), by_caption, stored["stand_ins"])

    def captions(self, event: int, sentence: int | None = None) -> list[str]:
        """The order for this true sentence if there is one; else the event's only order, or its first."""
        return next(self.orders[key] for key in [(event, sentence), (event, None), (event, 0)] if key in self.orders)

    def phrases(self, event: int, k_aux: int, sentence: int | None = None) -> list[Phrase]:
        return pool_phrases(self.phrases_of[caption] for caption in self.captions(event, sentence)[:k_aux])

    def in_known_words(self, text: str) -> str:
        return " ".join(self.stand_ins.get(word, word) for word in split_words(text))
