"""A video file as footage."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from vcap_lib.base.errors import InputError
from vcap_lib.captioning.blanks import Blanks
from vcap_lib.captioning.cuts import Cuts, on_cuts
from vcap_lib.captioning.footage import Footage, Reading
from vcap_lib.captioning.proposers import Propose, within
from vcap_lib.captioning.scenes import find_scenes
from vcap_lib.captioning.watching import glance, is_short, skim, watch
from vcap_lib.data.model import Event, Video
from vcap_lib.features.backbones import Backbone, load_backbone
from vcap_lib.features.events import EventFeatures, Span, Timeline
from vcap_lib.features.frames import MAX_PICTURES, FrameReader
from vcap_lib.features.streams import Rows, StreamSettings, event_steps
from vcap_lib.retrieval.retriever import Retriever
from vcap_lib.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Eyes:
    """How videos are looked at. `moments` holds each stream's mean and scale over the training events."""

    streams: Mapping[str, StreamSettings]
    steps: int
    moments: Mapping[str, tuple[np.ndarray, float]] = field(default_factory=dict)
    from_text: bool = False
    # `load_backbone` itself remembers only the last.
    backbone: Callable[[str, int | None], Backbone] = field(default_factory=lambda: cache(load_backbone))
    propose: Propose | None = None
    proposer_stream: str | None = None


class WatchedFootage(Footage):
    """Without `spans`, the events are found. `looking` says that features will be needed, which saves a pass.

    `spans` are what is looked at, and `times` what each sentence is said of. They differ only `without_blanks`.
    """

    def __init__(
        self,
        path: Path,
        spans: Sequence[Span] | None,
        eyes: Eyes,
        reading: Reading,
        vocabulary: Vocabulary,
        retriever: Retriever | None,
        looking: bool = True,
        without_blanks: bool = False,
    ) -> None:
        self.path, self.eyes, self.reading, self._vocabulary, self._retriever = (
            path,
            eyes,
            reading,
            vocabulary,
            retriever,
        )
        self._watched, self._features = cache(self._watch), cache(self._pool)
        rate = next((stream.folder_fps for stream in eyes.streams.values()), 1.0)
        self._reel, self._without_blanks = FrameReader(path, rate), without_blanks
        self._blanks = Blanks(of_any_colour=not spans)  # whoever names an event may mean its field of colour
        self._cuts = None if spans else Cuts()
        needs_features = looking or not (spans or eyes.propose or is_short(path, rate))
        first = next(iter(eyes.streams), None) if needs_features else None
        self.duration = self._watched(first)[1] if first else skim(path, rate, self._blanks, self._cuts)
        if late := [span for span in spans or () if min(span) >= self.duration]:
            raise InputError(
                f"{path}: an event starts at {min(late[0]):g} s, but the video ends at {self.duration:.2f} s"
            )
        cuts = self._cuts.found() if self._cuts else {}
        self._cuts = None  # another stream's pass need not look for them again
        self.times = self.spans = sorted(Event((), *span).span(self.duration) for span in spans or self._found(cuts))
        if spans and without_blanks:  # a given event keeps its times, and its longest part that is not blank is seen
            parts = [(span, filled) for span in self.spans if (filled := self._blanks.filled(span))]
            self.times = [span for span, _ in parts]
            self.spans = [max(filled, key=lambda part: part[1] - part[0]) for _, filled in parts]

    def _found(self, cuts: Mapping[float, float]) -> list[Span]:
        """By the model's own proposer, or else scene by scene."""

        def shown(spans: list[Span]) -> list[Span]:
            if not self._without_blanks:
                return spans
            return on_cuts((part for span in spans for part in self._blanks.filled(span)), cuts, self.duration)

        eyes, stream = self.eyes, self.eyes.proposer_stream or next(iter(self.eyes.streams), "")

        def rows() -> Rows:
            return self._watched(stream)[0]

        def look(times: Sequence[float]) -> np.ndarray:
            return glance(self.path, eyes.streams[stream], self._backbone(stream), times)

        if eyes.propose:
            video = Timeline(self.path.stem, self.duration, rows)
            return shown(within(video, eyes.propose(video)))
        parts = shown([(0.0, self.duration)])
        if stream not in eyes.moments:
            return parts
        return [scene for part in parts for scene in find_scenes(part, cuts, rows, look, eyes.moments[stream][1])]

    @cached_property
    def videos(self) -> list[Video]:
        return [Video(self.path.stem, tuple(Event((), *span) for span in self.spans), self.duration)]

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @property
    def retriever(self) -> Retriever:
        if self._retriever is None:
            raise InputError("this model was saved without a bank, as it asked for no retrieved caption in its study")
        return self._retriever

    def features(self, stream: str) -> EventFeatures:
        return self._features(stream)

    def pictures(self, video: Video, position: int, count: int) -> list[Image.Image]:
        if not isinstance(count, int) or not 1 <= count <= MAX_PICTURES:
            raise InputError(f"{count} pictures of an event are asked for, where 1 to {MAX_PICTURES:,} are allowed")
        start, end = self.spans[position]
        return [self._reel.at(start + (at + 0.5) / count * (end - start)) for at in range(count)]

    def _watch(self, stream: str) -> tuple[Rows, float]:
        return watch(self.path, self.eyes.streams[stream], self._backbone(stream), self._blanks, self._cuts)

    def _backbone(self, stream: str) -> Backbone:
        settings = self.eyes.streams[stream]
        return self.eyes.backbone(str(settings.backbone), settings.size)

    def _pool(self, stream: str) -> EventFeatures:
        settings, (rows, _) = self.eyes.streams[stream], self._watched(stream)
        mean, scale = self.eyes.moments.get(stream, (np.zeros(rows.vectors.shape[1]), 1.0))
        if rows.vectors.shape[1] != len(mean):
            raise InputError(
                f"the model learnt from features that are {len(mean)} wide, "
                f"but its backbone '{settings.backbone}' gives {rows.vectors.shape[1]}"
            )
        pooled = event_steps(rows, self.videos[0], settings.model_copy(update={"rows": "time"}), self.eyes.steps)
        if settings.rows == "events" and settings.pooling == "spans":  # it learnt from one still an event
            pooled = [(middle[None], middle) for _, middle in pooled]
        features = EventFeatures.of_steps(pooled, mean, scale)
        return EventFeatures.of_directions(features.directions()) if self.eyes.from_text else features
