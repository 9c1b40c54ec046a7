"""The vocabulary, its word clusters, and n-gram frequencies. All come from training sentences alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.progress import progress
from vcap_lib.data.model import Event, Video
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.features import Events
from vcap_lib.study.stages.sources import Sources
from vcap_lib.text.cider import Frequencies
from vcap_lib.text.vectors import cosine_kmeans, load_vectors, vectors_with_fallback
from vcap_lib.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from gensim.models import KeyedVectors


@dataclass(frozen=True)
class WordVectors:
    sources: Sources
    file: str | None

    def fingerprint(self) -> str | None:
        return self.sources.fingerprint(self.file)

    def load(self) -> "KeyedVectors":
        return load_vectors(self.sources.path(self.file) if self.file else None)


def _training_events(videos: Sequence[Video]) -> list[Event]:
    return [event for video in videos if video.split == "train" for event in video.events]


class FrequencyStage(Stage):
    name = "frequencies"

    def __init__(self, events: Events) -> None:
        super().__init__(events.cache, None, events)
        self.events = events

    def make(self, folder: Path) -> None:
        events = progress(_training_events(self.events.videos), "counting n-grams")
        Frequencies.of(event.sentences for event in events).write(folder / "frequencies.h5")

    @property
    def file(self) -> Path:
        return self.folder / "frequencies.h5"


class VocabularyStage(Stage):
    name = "vocabulary"

    def __init__(self, sources: Sources, min_count: int, supervision: Events | None = None) -> None:
        super().__init__(sources.cache, [sources.annotations, min_count], sources.demo, supervision)
        self.sources, self.min_count, self.supervision = sources, min_count, supervision

    def make(self, folder: Path) -> None:
        videos = self.supervision.videos if self.supervision else self.sources.dataset.videos
        sentences = (text for event in _training_events(videos) for text in event.sentences)
        words = Vocabulary.from_sentences(sentences, self.min_count).words
        if not words:
            raise InputError(f"no word occurs {self.min_count} times in the training captions. Lower text.min_count")
        write_json(folder / "vocabulary.json", {"format": 1, "words": words})

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(read_json(self.folder / "vocabulary.json")["words"])


class ClusterStage(Stage):
    name = "clusters"

    def __init__(self, vocabulary: VocabularyStage, vectors: WordVectors, count: int, seed: int) -> None:
        super().__init__(vocabulary.cache, [vectors.fingerprint(), count, seed], vocabulary)
        self.vocabulary, self.vectors, self.count, self.seed = vocabulary, vectors, count, seed

    def make(self, folder: Path) -> None:
        words = self.vocabulary.vocabulary.words
        points, borrowed = vectors_with_fallback(words, self.vectors.load())
        clusters, cosines = cosine_kmeans(points, self.count, self.seed)
        table = pd.DataFrame({"word": words, "cluster": clusters, "cosine": cosines})
        table = table.assign(
            borrowed_from=[borrowed.get(word, "") for word in words], vector=list(points.astype(np.float32))
        )
        table.attrs["format"] = 1
        table.to_parquet(folder / "clusters.parquet")

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "clusters.parquet")
