"""A video file as footage."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from vcap_lib.base.errors import InputError
from vcap_lib.captioning.blanks import Blanks
from vcap_lib.captioning.events import Span, find_events
from vcap_lib.captioning.footage import Footage, Reading
from vcap_lib.captioning.reel import Reel
from vcap_lib.captioning.watching import is_short, skim, watch
from vcap_lib.data.model import Event, Video
from vcap_lib.features.backbones import Backbone, load_backbone
from vcap_lib.features.events import EventFeatures
from vcap_lib.features.frames import MAX_PICTURES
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
        self._reel, are_given = Reel(path, rate), bool(spans)
        self._blanks = Blanks(of_any_colour=not are_given)  # whoever names an event may mean its field of colour
        first = next(iter(eyes.streams), None) if looking or not (spans or is_short(path, rate)) else None
        self.duration = self._watched(first)[1] if first else skim(path, rate, self._blanks)
        if not spans and first in eyes.moments:
            spans = find_events(self._watched(first)[0], self.duration, eyes.moments[str(first)][1])
        if late := [span for span in spans or () if min(span) >= self.duration]:
            raise InputError(
                f"{path}: an event starts at {min(late[0]):g} s, but the video ends at {self.duration:.2f} s"
            )
        self.times = self.spans = sorted(Event((), *span).span(self.duration) for span in spans or [(0, self.duration)])
        if without_blanks:
            self._leave_out_blanks(are_given)

    def _leave_out_blanks(self, are_given: bool) -> None:
        """A found event is cut to what it shows. A given one keeps its times, and its longest such part is seen."""
        parts = [(span, filled) for span in self.spans if (filled := self._blanks.filled(span))]
        if are_given:
            self.times = [span for span, _ in parts]
            self.spans = [max(filled, key=lambda part: part[1] - part[0]) for _, filled in parts]
        else:
            self.times = self.spans = [part for _, filled in parts for part in filled]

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
        settings = self.eyes.streams[stream]
        return watch(self.path, settings, self.eyes.backbone(str(settings.backbone), settings.size), self._blanks)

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
