"""Numbered events, and all that a captioner may know of them. Each thing is made when it is first asked for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import unknown
from vcap_lib.data.model import Video
from vcap_lib.features.events import EventFeatures
from vcap_lib.features.streams import StreamSettings
from vcap_lib.models.inputs import Inputs, Words
from vcap_lib.retrieval.auxiliary import AuxiliaryText, Orders, Pool
from vcap_lib.retrieval.bank import query_vectors
from vcap_lib.retrieval.retriever import Retriever, weighted_pool
from vcap_lib.retrieval.search import Hits
from vcap_lib.text.cider import Cider
from vcap_lib.text.vocabulary import Vocabulary
from vcap_lib.training.examples import Examples, Noise


@dataclass(frozen=True)
class Reading:
    """What networks are given of an event."""

    streams: Mapping[str, StreamSettings]
    max_words: int
    k_aux: int | None = None  # None for no retrieved text at all


class Footage(ABC):
    """A study's comes from its cache, and a saved model's from a video file."""

    reading: Reading

    @property
    @abstractmethod
    def videos(self) -> Sequence[Video]: ...

    @property
    @abstractmethod
    def vocabulary(self) -> Vocabulary: ...

    @property
    @abstractmethod
    def retriever(self) -> Retriever: ...

    @abstractmethod
    def features(self, stream: str) -> EventFeatures: ...

    @abstractmethod
    def pictures(self, video: Video, position: int, count: int) -> list[Image.Image]: ...

    @property
    def max_words(self) -> int:
        return self.reading.max_words

    @property
    def noise(self) -> Noise | None:
        return None

    @cached_property
    def places(self) -> list[tuple[Video, int]]:
        """Each event's video, and its position there."""
        return [(video, position) for video in self.videos for position in range(len(video.events))]

    def steps(self, event: int, stream: str | None = None) -> np.ndarray:
        if (name := stream or next(iter(self.reading.streams), "")) not in self.reading.streams:
            raise unknown("stream", name, self.reading.streams)
        features = self.features(name)
        return np.array(features.steps[event, : features.lengths[event]])

    @cached_property
    def neighbours(self) -> list[Hits]:
        features = self.features(str(self.retriever.settings.stream))
        return self.retriever.search(features, [""] * len(self.places))  # a new video has no entries of its own

    def pool(self, event: int) -> Pool:
        return weighted_pool(self.retriever.bank, self.neighbours[event])

    @cached_property
    def _centred_queries(self) -> np.ndarray:
        settings = self.retriever.settings
        return query_vectors(self.features(str(settings.stream)), settings.query, centre=True)

    def expected(self, cider: Cider, sentences: Mapping[int, Sequence[str]]) -> list[np.ndarray]:
        """For each of some events, the CIDEr-D that the banks foretell for its sentences."""
        expectation, videos = self.retriever.expectation(cider), (self.places[event][0] for event in sentences)
        owners = [video.id if video.split == "train" else "" for video in videos]  # a new file's name proves nothing
        weights = expectation.weights(self._centred_queries[list(sentences)], owners)
        return list(map(expectation.of, sentences.values(), weights))

    def captions(self, event: int) -> list[str]:
        return self.retriever.captions(self.neighbours[event])

    @cached_property
    def auxiliary(self) -> AuxiliaryText:
        orders: Orders = {(event, None): self.captions(event) for event in range(len(self.places))}
        return AuxiliaryText.of(orders, self.vocabulary.words, self.retriever.word_vectors())

    @cached_property
    def examples(self) -> Examples:
        features, k_aux = {name: self.features(name) for name in self.reading.streams}, self.reading.k_aux
        text = self.vocabulary, self.max_words, self.auxiliary if k_aux else None, k_aux or 1
        return Examples(self.videos, features, *text, best_device(), self.noise)

    def inputs(self, events: Sequence[int]) -> Inputs:
        return self.examples.inputs(events)

    def retrieved(self, event: int) -> list[Words]:
        return self.examples.retrieved(event) if self.reading.k_aux else []
