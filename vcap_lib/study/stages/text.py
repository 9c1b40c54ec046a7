"""The vocabulary, its word clusters, and n-gram frequencies. All come from training sentences alone."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.progress import progress
from vcap_lib.cache.stage import Stage
from vcap_lib.data.model import Event, Video
from vcap_lib.study.stages.events import EventStages, VideoList
from vcap_lib.study.stages.fitted import FittedStage
from vcap_lib.study.stages.sources import Sources
from vcap_lib.text.cider import Frequencies
from vcap_lib.text.vectors import cosine_kmeans, load_vectors, require_spacy_model, vectors_with_fallback
from vcap_lib.text.vocabulary import Vocabulary
from vcap_lib.training.defaults import TrainingSize, fitted_min_count

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder
    from vcap_lib.study.settings import TextSettings


def training_events(videos: Sequence[Video]) -> list[Event]:
    return [event for video in videos if video.split == "train" for event in video.events]


class FrequencyStage(Stage):
    name = "frequencies"

    def __init__(self, events: EventStages) -> None:
        self.events = events
        super().__init__(events.listing.cache, {}, [events.listing])

    def make(self, builder: "Builder") -> None:
        events = progress(training_events(self.events.listing.videos), "counting n-grams")
        Frequencies.of(event.sentences for event in events).write(self.file)

    @property
    def file(self) -> Path:
        return self.folder / "frequencies.h5"


class VocabularyStage(FittedStage):
    name = "vocabulary"

    def __init__(
        self, sources: Sources, text: "TextSettings", supervision: VideoList | None, fits_defaults: bool
    ) -> None:
        self.sources = sources
        self.text = text
        self.leave_to_the_data(text, ["min_count"] if fits_defaults else [])
        self.supervision = supervision
        settings = {"annotations": sources.annotations, "min_count": text.min_count, "fitted": self.fitted}
        super().__init__(sources.cache, settings, [sources.demo, supervision], modules=sources.reader_modules)

    def rule(self, videos: Sequence[Video]) -> dict[str, int]:
        return {"min_count": fitted_min_count(TrainingSize.of(videos))}

    def make(self, builder: "Builder") -> None:
        videos = self.supervision.videos if self.supervision else self.sources.dataset.videos
        settings = self.chosen(videos)
        self.store_chosen(settings)
        sentences = (text for event in training_events(videos) for text in event.sentences)
        words = Vocabulary.from_sentences(sentences, settings.min_count).words
        if not words:
            raise InputError(
                f"no word occurs {settings.min_count} times in the training captions. Lower text.min_count"
            )
        write_json(self.folder / "vocabulary.json", {"format": 1, "words": words})

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(read_json(self.folder / "vocabulary.json")["words"])


class ClusterStage(Stage):
    """`vectors` names the study's file of word vectors, if it has one."""

    name = "clusters"

    def __init__(self, vocabulary: VocabularyStage, vectors: str | None, count: int, seed: int) -> None:
        self.sources = vocabulary.sources
        self.vocabulary = vocabulary
        self.vectors = vectors
        self.count = count
        self.seed = seed
        settings = {"vectors": self.sources.content(vectors), "clusters": count, "seed": seed}
        super().__init__(vocabulary.cache, settings, [vocabulary])

    def validate(self) -> None:
        if not self.vectors:
            require_spacy_model()

    def make(self, builder: "Builder") -> None:
        words = self.vocabulary.vocabulary.words
        points, borrowed = vectors_with_fallback(words, load_vectors(self.sources.file(self.vectors)))
        clusters, cosines = cosine_kmeans(points, self.count, self.seed)
        table = pd.DataFrame({"word": words, "cluster": clusters, "cosine": cosines})
        table["borrowed_from"] = [borrowed.get(word, "") for word in words]
        table["vector"] = list(points.astype(np.float32))
        table.attrs["format"] = 1
        table.to_parquet(self.folder / "clusters.parquet")

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "clusters.parquet")
