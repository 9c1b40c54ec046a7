"""Which videos a study can use, their events' pooled features, and the `EventSet` that is filled from these."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from PIL import Image

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.progress import progress, say
from vcap_lib.cache.keys import UNREADABLE
from vcap_lib.cache.stage import Stage
from vcap_lib.data.model import Remarks, Video
from vcap_lib.event_set import EventSet, LazyFeatures, Noise
from vcap_lib.features.events import EventFeatures, write_event_features
from vcap_lib.features.frames import UNREAD, length_of, pictures_of_event, timed_frames
from vcap_lib.features.imported import check_rows, check_widths, import_features
from vcap_lib.features.streams import Rows, StreamSettings, label_rows
from vcap_lib.study.stages.features import FeatureStage
from vcap_lib.study.stages.sources import Sources
from vcap_lib.text.vectors import load_vectors
from vcap_lib.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder
    from vcap_lib.retrieval.retriever import Neighbours
    from vcap_lib.study.stages.retrieval import NeighbourStage, PhraseStage, SpokenPhraseStage
    from vcap_lib.study.stages.speech import SpeechStage
    from vcap_lib.study.stages.text import VocabularyStage


class StreamSource:
    """Where a stream's rows come from: labels, a file if it exists, or else the backbone."""

    def __init__(self, sources: Sources, name: str, settings: StreamSettings) -> None:
        self.sources = sources
        self.name = name
        self.settings = settings
        self.imported = settings.file if sources.has(settings.file) or not settings.backbone else None
        self.is_extracted = not (settings.from_label or self.imported)
        self.rule_for_absent = f"videos without features in the stream '{name}', skipped"

    @cached_property
    def stage(self) -> FeatureStage | None:
        return FeatureStage(self.sources, self.settings) if self.is_extracted else None

    def in_keys(self) -> list[object]:
        return [self.name, self.settings.model_dump(exclude={"file"}), self.sources.content(self.imported)]

    @cached_property
    def _imported_rows(self) -> Callable[[str], Rows | None]:
        return import_features(self.sources.path(str(self.imported)))

    @cached_property
    def _labels(self) -> list[str]:
        return sorted({video.label for video in self.sources.dataset.split("train") if video.label})

    def _read(self, video: Video) -> Rows | str | None:
        if self.settings.from_label:
            return label_rows(video, self._labels)
        return self.stage.read(video.id) if self.stage else self._imported_rows(video.id)

    def rows(self, video: Video) -> Rows | None:
        rows = self._read(video)
        return rows if isinstance(rows, Rows) else None

    def survey(self, videos: Sequence[Video], remarks: Remarks) -> list[str]:
        """The ids without features. Arrays that do not fit each other or the stream's settings are refused."""
        absent = []
        shapes = []
        for video in progress(videos, f"reading {self.name}"):
            rows = self._read(video)
            if not isinstance(rows, Rows):
                absent.append(video.id)
                remarks.add("unreadable videos, skipped", *filter(None, [rows]))
                continue
            shapes.append((video, *rows.vectors.shape))
            if rows.lost:
                rule = f"videos with damaged packets in the stream '{self.name}', decoded past them"
                remarks.add(rule, f"{video.id}: {rows.lost:,} lost")
        try:
            check_widths(shapes)
            if self.imported and not self.settings.from_label:
                check_rows(shapes, self.settings)
        except InputError as error:
            raise InputError(f"the stream '{self.name}' ({self.imported or self.settings.backbone}): {error}") from None
        remarks.add(self.rule_for_absent, *absent)
        return absent


class VideoList(Stage):
    """A stage that says which videos there are. Their events are numbered in this order, the training videos' first."""

    sources: Sources

    @cached_property
    def videos(self) -> list[Video]:
        kept = set(read_json(self.folder / "videos.json")["ids"])
        return [video for video in self.sources.dataset.videos if video.id in kept]

    def remarks(self) -> Remarks:
        return Remarks(read_json(self.folder / "videos.json")["remarks"])

    def _write_list(self, videos: Sequence[Video], remarks: Remarks) -> None:
        for line in remarks.lines():
            say(f"  {line}")
        listed = {"format": 1, "ids": [video.id for video in videos], "remarks": remarks.names}
        write_json(self.folder / "videos.json", listed)


class VideoStage(VideoList):
    """The videos that have imported features, and a file that opens where one is needed. Nothing is extracted."""

    name = "videos"

    def __init__(self, sources: Sources, streams: Sequence[StreamSource], needs_files: bool, missing: str) -> None:
        self.sources = sources
        self.streams = streams
        self.needs_files = needs_files
        self.missing = missing
        settings = {
            "annotations": sources.annotations,
            "streams": [stream.in_keys() for stream in streams if not stream.is_extracted],
            "files": sources.media if needs_files else None,
            "missing": missing,
        }
        super().__init__(sources.cache, settings, [sources.demo], modules=sources.reader_modules)
        self.reads = self.inputs

    def survey(self, remarks: Remarks) -> set[str]:
        """The ids of the videos that cannot be used."""
        dataset = self.sources.dataset
        absent: set[str] = set()
        for stream in self.streams:
            if not stream.is_extracted and (stream.settings.from_label or self.sources.has(stream.imported)):
                absent.update(stream.survey(dataset.videos, remarks))
        if self.needs_files:
            absent.update(video.id for video in dataset.videos if video.id not in dataset.media)
            for name, path in progress(dataset.media.items(), "opening videos"):
                try:
                    next(timed_frames(path))[1].picture(False)
                except InputError as error:
                    if f": {UNREAD} (" in str(error) and self.sources.video_contents[name].hash != UNREADABLE:
                        raise InputError(f"{error}. Run again to go on") from None  # the disk's fault, which may pass
                    remarks.add("unreadable videos, skipped", str(error))
                    absent.add(name)
        return absent

    def without(self, absent: Collection[str]) -> list[Video]:
        """The other videos. It refuses where too few are left for a score to mean anything."""
        dataset = self.sources.dataset
        if self.needs_files and not dataset.media:
            files = [
                self.sources.path(each.settings.file)
                for each in self.streams
                if each.is_extracted and each.settings.file
            ]
            lacking = "".join(f"{file} does not exist, and " for file in files)
            folder = self.sources.path(self.sources.settings.videos) if self.sources.settings.videos else "data.videos"
            raise InputError(f"{lacking}{folder} holds no file of a captioned video, such as '{dataset.videos[0].id}'")
        if absent and self.missing == "error":
            raise InputError(f"{some(sorted(absent))} would have no features, and the study says `missing: error`")
        for split in self.sources.settings.splits:
            listed = dataset.split(split)
            lost = [video.id for video in listed if video.id in absent]
            if 2 * len(lost) > len(listed):
                raise InputError(
                    f"the split '{split}' keeps {len(listed) - len(lost):,} of its {len(listed):,} videos, as "
                    f"{some(lost, 2)} have no readable file or no features. "
                    f"If a subset is meant, list its ids in data.{split}.ids"
                )
        return [video for video in dataset.videos if video.id not in absent]

    def make(self, builder: "Builder") -> None:
        for stream in self.streams:
            if stream.imported and not self.sources.has(stream.imported):
                raise InputError(f"{self.sources.path(stream.imported)}: no such file or folder")
        remarks = Remarks()
        self._write_list(self.without(self.survey(remarks)), remarks)


class EventStage(VideoList):
    """Videos with their events' features in each stream."""

    stream_names: Sequence[str]

    @cached_property
    def features(self) -> dict[str, EventFeatures]:
        return {name: EventFeatures.read(self.folder / f"stream-{at}.h5") for at, name in enumerate(self.stream_names)}

    @property
    def text_count(self) -> int:
        """How many of the first events are captions without a video."""
        return 0


class AnnotatedStage(EventStage):
    """The annotated events, each cut into at most `steps` spans."""

    name = "events"

    def __init__(self, usable: VideoStage, steps: int) -> None:
        self.sources = usable.sources
        self.usable = usable
        self.steps = steps
        self.streams = {stream.name: stream for stream in usable.streams}
        self.stream_names = list(self.streams)
        self.extractions = [stream.stage for stream in usable.streams if stream.stage]
        for stage in self.extractions:
            stage.beside = self.extractions
        settings = {"streams": [stream.in_keys() for stream in usable.streams], "steps": steps}
        super().__init__(usable.cache, settings, [usable, *self.extractions])
        self.reads = usable.reads

    def make(self, builder: "Builder") -> None:
        remarks = self.usable.remarks()
        absent = {video.id for video in self.sources.dataset.videos} - {video.id for video in self.usable.videos}
        for stream in self.streams.values():
            if stream.is_extracted:
                absent.update(stream.survey(self.usable.videos, remarks))
        videos = self.usable.without(absent)
        for number, stream in enumerate(self.streams.values()):
            write_event_features(self.folder / f"stream-{number}.h5", videos, stream.rows, stream.settings, self.steps)
        self._write_list(videos, remarks)


@dataclass(frozen=True)
class EventStages:
    """The stages that an `EventSet` is filled from. Unless `pooled` is also `listing`, it is built only on request."""

    listing: VideoList
    pooled: EventStage | None  # None in a study without streams
    streams: Mapping[str, StreamSettings]  # those that are read
    vocabulary: "VocabularyStage | None"  # None in a study without training captions
    neighbours: Callable[[], "NeighbourStage"] = field(repr=False)  # it refuses in a study without a bank
    speech: Callable[[], "SpeechStage"] = field(repr=False)  # it refuses in a study without speech
    borrow_from: Literal["banks", "speech"] = "banks"
    phrases: "PhraseStage | SpokenPhraseStage | None" = None
    k_aux: int | None = None
    noise: float = 0.0  # on the vectors of captions without a video
    word_vectors: str | None = None  # the study's file of them

    @property
    def stages(self) -> list[Stage | None]:
        return [self.listing, self.vocabulary, self.phrases]

    def in_keys(self) -> dict[str, object]:
        return {"streams": list(self.streams), "k_aux": self.k_aux, "noise": self.noise}

    def open(self, builder: "Builder", max_words: int) -> EventSet:
        builder.build(self.stages)
        text_count = self.listing.text_count if isinstance(self.listing, EventStage) else 0
        return EventSet(
            self.listing.videos,
            LazyFeatures(self.streams, lambda stream: self._pooled(builder).features[stream]),
            self.vocabulary.vocabulary if self.vocabulary else Vocabulary([]),
            max_words,
            auxiliary=self.phrases.auxiliary if self.phrases else None,
            k_aux=self.k_aux or 1,
            device=best_device(),
            noise=Noise(text_count, self.noise),
            backbones={name: stream.backbone for name, stream in self.streams.items()},
            with_pictures=self.listing.sources.dataset.media,
            load_pictures=self._pictures,
            load_duration=self._duration,
            load_neighbours=partial(self._neighbours, builder),
            load_speech=lambda: builder.built(self.speech()).lines(self.listing.videos),
            load_word_vectors=lambda: load_vectors(self.listing.sources.file(self.word_vectors)),
            borrow_from=self.borrow_from,
        )

    def _pooled(self, builder: "Builder") -> EventStage:
        assert self.pooled
        builder.build([self.pooled])
        if lost := {video.id for video in self.listing.videos} - {video.id for video in self.pooled.videos}:
            raise InputError(f"the files of {some(sorted(lost))} open, but give no features. Mend or remove them")
        return self.pooled

    def _neighbours(self, builder: "Builder") -> "Neighbours":
        stage = builder.built(self.neighbours())
        self._pooled(builder)  # which refuses if the events are numbered otherwise there
        return stage.neighbours

    def _pictures(self, video: Video, position: int, count: int) -> list[Image.Image]:
        file = self.listing.sources.dataset.media.get(video.id)
        if file is None:
            raise InputError(f"pictures are asked for, and the video '{video.id}' has no file under `data.videos`")
        return pictures_of_event(file, video, position, count, *frame_layout(self.streams))

    def _duration(self, video: Video) -> float:
        return length_of(self.listing.sources.dataset.media[video.id], frame_layout(self.streams)[0])


def frame_layout(streams: Mapping[str, StreamSettings]) -> tuple[float, bool]:
    """Of videos that are folders of frames: their rate, and whether they hold one picture an event."""
    first = next(iter(streams.values()), None)
    return (first.folder_fps, first.rows == "events") if first else (1.0, False)
