"""A new video file: its length, cuts and blank stretches, its features, and its events as an `EventSet`."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import progress, say
from vcap_lib.captioning.cuts import Cuts
from vcap_lib.captioning.scenes import SHORT_CLIP, Blanks
from vcap_lib.data.model import Event, Video
from vcap_lib.event_set import EventSet, LazyFeatures
from vcap_lib.features.backbones import Backbone, load_backbone
from vcap_lib.features.events import EventFeatures, Span
from vcap_lib.features.extraction import embed_frames
from vcap_lib.features.frames import (
    MAX_PICTURES,
    FrameReader,
    Frames,
    frames_at,
    frames_by_rate,
    timed_frames,
    with_frames,
)
from vcap_lib.features.streams import Rows, StreamSettings, event_steps
from vcap_lib.retrieval.retriever import Neighbours, Retriever
from vcap_lib.text.vocabulary import Vocabulary

_SHORT_RATE, _LONG_RATE = 1.0, 0.5  # frames a second
_SCANNING_RATE = 2.0


@dataclass(frozen=True)
class FeatureExtractor:
    """From a video's frames to each event's steps. `moments` holds each stream's mean and scale in training."""

    streams: Mapping[str, StreamSettings]
    steps: int
    moments: Mapping[str, tuple[np.ndarray, float]] = field(default_factory=dict)
    from_text: bool = False
    # `load_backbone` itself remembers only the last.
    _load_backbone: Callable[[str, int | None], Backbone] = field(default_factory=lambda: cache(load_backbone))
    _loading: Lock = field(default_factory=Lock, compare=False)  # videos in several threads share one backbone

    def backbone(self, stream: str) -> Backbone:
        with self._loading:
            return self._load_backbone(str(self.streams[stream].backbone), self.streams[stream].size)

    def choose_frames(self, stream: str, frames: Frames) -> Frames:
        """A stream with a rate keeps it. One that was trained on a few frames of each event gets a sparse one."""
        settings = self.streams[stream]
        takes_few = settings.frames or settings.rows == "events" or settings.pooling != "spans"
        if self.backbone(stream).window > 1 or not takes_few:
            yield from frames_by_rate(frames, settings.fps)
            return
        sparse = frames_by_rate(frames, _SHORT_RATE)
        start = list(islice(sparse, SHORT_CLIP + 1))
        yield from start if len(start) <= SHORT_CLIP else frames_by_rate(chain(start, sparse), _LONG_RATE)

    def pool(self, stream: str, rows: Rows, video: Video) -> EventFeatures:
        settings = self.streams[stream]
        width = rows.vectors.shape[1]
        mean, scale = self.moments.get(stream, (np.zeros(width), 1.0))
        if width != len(mean):
            raise InputError(
                f"the model learnt from features that are {len(mean)} wide, "
                f"but its backbone '{settings.backbone}' gives {width}"
            )
        pooled = event_steps(rows, video, settings.model_copy(update={"rows": "time"}), self.steps)
        if settings.rows == "events" and settings.pooling == "spans":  # it learnt from one still an event
            pooled = [(middle[None], middle) for _, middle in pooled]
        features = EventFeatures.of_steps(pooled, mean, scale)
        return EventFeatures.of_directions(features.directions()) if self.from_text else features


class VideoFile:
    """Each stream takes one pass over the file, and frames are embedded as they come, so memory stays flat.

    The first pass also notes the duration and the blank frames and, with `finds_events`, the cuts.
    """

    duration: float  # as the frames give it, since a header may be silent or wrong

    def __init__(self, path: Path, extractor: FeatureExtractor, finds_events: bool) -> None:
        self.path = path
        self.extractor = extractor
        self.blanks = Blanks(of_any_colour=finds_events)  # whoever names an event may mean its field of colour
        self.cuts = Cuts()
        self.embed_video = cache(self._embed_video)
        self._wants_cuts = finds_events
        self._folder_rate = next((stream.folder_fps for stream in extractor.streams.values()), 1.0)

    def is_short(self) -> bool:
        return all(frame.end <= SHORT_CLIP for _, frame in timed_frames(self.path, self._folder_rate))

    def _all_frames(self, folder_rate: float) -> Frames:
        damage: list[int] = []
        frames = timed_frames(self.path, folder_rate, damage.append)
        for time, frame in self.cuts.noting(frames) if self._wants_cuts else frames:
            self.duration = frame.end
            yield time, frame
        self._wants_cuts = False
        for lost in damage:
            say(f"{self.path}: decoded past {lost:,} damaged {'packet' if lost == 1 else 'packets'}")

    def scan(self) -> None:
        """The first pass, where no features are needed."""
        deque(self.blanks.noting(frames_by_rate(self._all_frames(self._folder_rate), _SCANNING_RATE)), 0)

    def _embed_video(self, stream: str) -> Rows:
        frames = self.extractor.choose_frames(stream, self._all_frames(self.extractor.streams[stream].folder_fps))
        shown = progress(self.blanks.noting(frames), f"embedding {self.path.name}")
        return embed_frames(shown, self.extractor.backbone(stream))

    def embed_frames(self, stream: str, times: Sequence[float]) -> np.ndarray:
        """(times, width): the features of single frames."""
        backbone = self.extractor.backbone(stream)

        def embed(frames: Callable[[], Frames]) -> np.ndarray:
            return np.concatenate([embed_frames([each], backbone).vectors for each in frames_at(frames(), times)])

        return with_frames(self.path, self.extractor.streams[stream].folder_fps, embed)

    def within(self, spans: Sequence[Span]) -> list[Span]:
        """Spans that a user gave, in order and cut to the video."""
        if late := [min(span) for span in spans if min(span) >= self.duration]:
            raise InputError(
                f"{self.path}: an event starts at {late[0]:g} s, but the video ends at {self.duration:.2f} s"
            )
        return sorted(Event((), *span).span(self.duration) for span in spans)

    def events(
        self,
        spans: Sequence[Span],
        streams: Sequence[str],
        vocabulary: Vocabulary,
        max_words: int,
        retriever: Retriever | None = None,
        k_aux: int | None = None,
    ) -> EventSet:
        """The events with these spans. `streams` are those that the captioner reads; with `k_aux`, it reads phrases."""
        video = Video(self.path.stem, tuple(Event((), *span) for span in spans), self.duration)
        reader = FrameReader(self.path, self._folder_rate)

        @cache
        def features(stream: str) -> EventFeatures:
            return self.extractor.pool(stream, self.embed_video(stream), video)

        @cache
        def neighbours() -> Neighbours:
            if retriever is None:
                raise InputError(
                    "this model was saved without a bank, as it asked for no retrieved caption in its study"
                )
            queries = features(str(retriever.settings.stream))
            hits = retriever.search(queries, [""] * len(spans))  # a new video has no entries of its own
            return Neighbours(retriever, queries, hits)

        return EventSet(
            [video],
            LazyFeatures(streams, features),
            vocabulary,
            max_words,
            auxiliary=neighbours().auxiliary(vocabulary.words) if k_aux else None,
            k_aux=k_aux or 1,
            device=best_device(),
            backbones={name: self.extractor.streams[name].backbone for name in streams},
            with_pictures=[video.id],
            load_pictures=partial(_pictures, reader),
            load_neighbours=neighbours,
        )


def _pictures(reader: FrameReader, video: Video, position: int, count: int) -> list[Image.Image]:
    if not isinstance(count, int) or not 1 <= count <= MAX_PICTURES:
        raise InputError(f"{count} pictures of an event are asked for, where 1 to {MAX_PICTURES:,} are allowed")
    event = video.events[position]
    return [reader.at(event.start + (at + 0.5) / count * (event.end - event.start)) for at in range(count)]
