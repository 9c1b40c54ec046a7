"""A study's insides, for the chapters that take a method through by hand."""

import random
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.captioners.network import NetworkCaptioner
from vcap_lib.event_set import Batch
from vcap_lib.study.chapter import Chapter, unit_with
from vcap_lib.study.loading import packaged
from vcap_lib.study.unit import Unit
from vcap_lib.text.vocabulary import split_words

POCKET_MODEL = packaged("notebooks") / "pocket_model"  # scripts/pocket_model.py makes it


def require(kind: str, value: object, known: Sequence[str]) -> None:
    """Refuse a mistyped parameter before any work is done."""
    if value not in known:
        raise unknown(kind, str(value), known)


def require_network(unit: Unit) -> None:
    if "loss" not in unit._pipeline.model.needs:
        raise InputError(f"this chapter needs a word-by-word network, and the variant {unit.variant} has none")


def require_fewer_clusters(unit: Unit, clusters: int | None) -> None:
    """Refuse a chapter's parameter that would put each word into a cluster of its own."""
    words = len(unit.vocabulary().words)
    if clusters is not None and clusters >= words:
        raise InputError(f"clusters = {clusters}: the vocabulary has only {words} words, so choose fewer")


def first_batch(unit: Unit, videos: int = 8, split: str = "train", with_context: bool = False) -> Batch:
    """A row for each event of the split's first videos, with one true sentence. Context is the sentence before."""
    examples, chance = unit._events(), random.Random(0)
    chosen = islice(examples.split(split).values(), videos)
    return examples.batch([examples.paragraphs(events, 1, chance)[0] for events in chosen], with_context)


def references(unit: Unit, batch: Batch) -> list[Sequence[str]]:
    """All true sentences of each row's event."""
    texts = unit._events().texts
    return [texts[event] for event in batch.events]


def bank_vectors(unit: Unit, most: int = 5000) -> np.ndarray:
    """Of the bank's first entries, (entries, width)."""
    return next(unit._built(unit._pipeline.neighbours).retriever.bank.blocks())[:most]


def offered_phrases(unit: Unit, split: str, most: int = 5000) -> pd.DataFrame:
    """A row for each phrase of the split's first events: its text, kind, `read as` and `useful`.

    A phrase is useful if one of the event's true sentences has its last word, as a network reads that.
    """
    auxiliary = unit._built(unit._pipeline.phrases).auxiliary
    described = unit._built(unit._pipeline.pooled).videos
    events = [(video.split, event) for video in described for event in video.events]
    numbers = [number for number, (own, _) in enumerate(events) if own == split]
    rows = []
    for number in numbers[:most]:
        said = set(split_words(" ".join(events[number][1].sentences)))
        for phrase in auxiliary.phrases(number, unit.settings.k_aux):
            read = auxiliary.in_known_words(phrase.text)
            rows.append((phrase.text, phrase.kind, read, read.rpartition(" ")[2] in said))
    return pd.DataFrame(rows, columns=["phrase", "kind", "read as", "useful"])


def by_order(chapter: Chapter) -> dict[str, Unit]:
    """The variants that differ only in the order of their captions, and the one without phrases. It trains nothing.

    They are those that have been run with the chapter's seed, and none unless both orders have.
    """
    rows = [row for row in chapter.study.finished() if row.seed == chapter.unit.seed and row.split == "val"]
    finished = {row.variant: row.unit for row in rows}
    if not finished.keys() >= {"attention-k1", "attention-k1-consensus"}:
        print("Run the variants attention-k1 and attention-k1-consensus to see this comparison.")
        return {}
    return {name: finished[name] for name in ("advinf", "attention-k1", "attention-k1-consensus") if name in finished}


def untrained(unit: Unit, discriminator: str | None = None) -> nn.Module:
    """The captioner, or that kind of discriminator, as its training finds it. Dropout is off."""
    if discriminator:
        return unit._pipeline.discriminator(discriminator).untrained(unit._events()).eval()
    stage = unit._pipeline.captioner
    captioner = stage.captioner_with(stage.chosen(unit.videos("train")))
    assert isinstance(captioner, NetworkCaptioner)
    return captioner.untrained(unit._events()).eval()


def shapes(tensors: Mapping[str, Tensor | np.ndarray]) -> None:
    """Print each name with its shape."""
    for name, tensor in tensors.items():
        print(f"{name:<{max(map(len, tensors))}}  {tuple(tensor.shape)}")


def cached_score(chapter: Chapter, overrides: Mapping[str, Any]) -> float:
    """Validation CIDEr-D under further settings, over the seeds that the cache has, or NaN. It trains nothing."""
    study, seeds = chapter.study, {chapter.unit.seed, *chapter.study.settings.seeds}
    units = [unit_with(study, chapter.unit.variant, seed, chapter._overrides | dict(overrides)) for seed in seeds]
    scored = (unit for unit in units if unit._pipeline.scores(unit.settings.selector, "val").is_finished())
    return float(pd.Series([unit.result("val").scores["CIDEr-D"] for unit in scored], dtype=float).mean())
