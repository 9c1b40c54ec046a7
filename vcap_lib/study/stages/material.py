"""A study's events as footage, read from its stages."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from PIL import Image

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.progress import progress
from vcap_lib.captioning.footage import Footage, Reading
from vcap_lib.data.model import Video
from vcap_lib.features.events import EventFeatures
from vcap_lib.features.frames import pictures_of_event, timed_frames
from vcap_lib.retrieval.auxiliary import AuxiliaryText
from vcap_lib.retrieval.retriever import Retriever
from vcap_lib.retrieval.search import Hits
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.features import Events, EventStage
from vcap_lib.study.stages.retrieval import NeighbourStage, PhraseStage
from vcap_lib.study.stages.sources import Sources
from vcap_lib.study.stages.text import VocabularyStage
from vcap_lib.text.vocabulary import Vocabulary
from vcap_lib.training.examples import Noise, event_numbers


@dataclass(frozen=True)
class Material(Footage):
    sources: Sources
    events: Events
    words: VocabularyStage
    reading: Reading
    search: Callable[[], NeighbourStage]  # not every study has a bank
    phrases: PhraseStage | None = None
    text_noise: float = 0.0  # on the vectors of captions without a video
    on_request: bool = False  # whether features are made only if they are asked for

    @property
    def stages(self) -> list[Stage | None]:
        return [None if self.on_request else self.events, self.words, self.phrases]

    @property
    def depends_on(self) -> list[object]:
        return [list(self.reading.streams), self.max_words, self.reading.k_aux, self.text_noise]

    @cached_property
    def videos(self) -> list[Video]:
        """Those with features or, where none have been extracted, those that would get them."""
        events = self.events
        streams = list(events.streams.values()) if self.on_request and isinstance(events, EventStage) else []
        if all(each.stage.is_finished() for each in streams if each.stage):
            return events.videos
        stored = [each for each in streams if not each.stage]
        videos = (video for video in self.sources.dataset.videos if all(each.rows(video) for each in stored))
        return [video for video in progress(videos, "opening videos") if self._opens(video)] or events.videos

    def _opens(self, video: Video) -> bool:
        with suppress(InputError):
            return bool((file := self.sources.dataset.media.get(video.id)) and next(timed_frames(file)))
        return False

    def split(self, name: str) -> dict[str, range]:
        return event_numbers(self.videos, name)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.words.vocabulary

    @cached_property
    def _features(self) -> dict[str, EventFeatures]:
        if lost := {video.id for video in self.videos} - {video.id for video in self.events.videos}:
            raise InputError(f"{some(sorted(lost))} opened, but gave no features. Run again to go on without")
        return self.events.features

    def features(self, stream: str) -> EventFeatures:
        return self._features[stream]

    def pictures(self, video: Video, position: int, count: int) -> list[Image.Image]:
        if (file := self.sources.dataset.media.get(video.id)) is None:
            raise InputError(f"pictures are asked for, and the video '{video.id}' has no file under `data.videos`")
        stream = next(iter(self.reading.streams.values()))
        return pictures_of_event(file, video, position, count, stream.folder_fps, stream.rows == "events")

    @property
    def retriever(self) -> Retriever:
        return self.search().retriever

    @cached_property
    def neighbours(self) -> list[Hits]:
        self.features((stage := self.search()).stream)  # which says if the events are numbered otherwise there
        return stage.neighbours

    @cached_property
    def auxiliary(self) -> AuxiliaryText:
        assert self.phrases
        return self.phrases.auxiliary

    @property
    def noise(self) -> Noise:
        return Noise(self.events.text_count, self.text_noise)
