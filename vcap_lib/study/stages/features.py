"""From videos to features, and from features to each event's steps."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, cached_property, partial
from itertools import batched
from pathlib import Path

from filelock import Timeout

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, replacing, write_json
from vcap_lib.base.progress import progress, say
from vcap_lib.data.dataset import SPLITS
from vcap_lib.data.model import Remarks, Video
from vcap_lib.features.backbones import Backbone, load_backbone
from vcap_lib.features.events import EventFeatures, write_event_features
from vcap_lib.features.extraction import Clip, ExtractionJob, chosen_frames, extract_together
from vcap_lib.features.frames import UNREAD
from vcap_lib.features.imported import check_rows, check_widths, import_features
from vcap_lib.features.store import FeatureStore, write_part
from vcap_lib.features.streams import Rows, StreamSettings, label_rows
from vcap_lib.study.cache import digest
from vcap_lib.study.stage import PartedStage, Stage
from vcap_lib.study.stages.sources import Sources

_VIDEOS_A_PART = 32


class FeatureStage(PartedStage):
    """A video that an earlier stage has extracted with the same settings is copied from there.

    `beside` are the stages of the study's other streams. Their parts are made with this one's, from one decoding.
    """

    name = "features"
    suffix = ".h5"
    beside: Sequence["FeatureStage"] = ()

    def __init__(self, sources: Sources, settings: StreamSettings) -> None:
        self.sources, self.settings, self.label = sources, settings, f"({settings.backbone})"
        # Only this pooling chooses its frames by the annotated spans.
        spans = sources.annotations if settings.pooling == "start-middle-end" else None
        used = settings.model_dump(exclude={"file", "seconds_per_row"}, exclude_defaults=True)
        depends_on: list[object] = [used, sources.media, spans]
        self._listings, self._retries = f"extracted-{digest(used)}", f"unread-{digest(depends_on)}"
        if self._retries not in sources.attempts:
            sources.attempts[self._retries] = self._attempt()
        attempt = sources.attempts[self._retries]
        super().__init__(sources.cache, depends_on + [attempt] * bool(attempt), sources.demo)
        if self._folder.exists():  # the release that made it may have kept no listing
            self._list_videos()

    def _attempt(self) -> int:
        """Goes up once a video that could not be read can be. That gives a new key, here and in all that follows."""
        note = self.sources.notes.read(self._retries) or {"attempt": 0, "ids": []}
        for name in note["ids"]:
            with suppress(InputError, ImportError):  # a machine that only trains may lack PyAV
                for _, frame in chosen_frames(self._clips[name], self.settings):
                    frame.picture(False)
                self.sources.notes.write(self._retries, {"attempt": note["attempt"] + 1, "ids": []})
                return note["attempt"] + 1
        return note["attempt"]

    @cached_property
    def _clips(self) -> dict[str, Clip]:
        spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for video in self.sources.dataset.videos if self.settings.pooling == "start-middle-end" else []:
            spans[video.id] += [event.span(video.duration) for event in video.events]
        return {name: Clip(name, path, tuple(spans[name])) for name, path in sorted(self.sources.dataset.media.items())}

    def _mark(self, clip: Clip) -> str:
        return digest([self.sources.contents[clip.id], clip.spans])

    def _list_videos(self) -> None:
        listing = f"{self._listings}/{self.key}"
        if not self.sources.demo and not (self.sources.notes.folder / f"{listing}.json").exists():
            self.sources.notes.write(listing, {self._mark(clip): name for name, clip in self._clips.items()})

    def _earlier(self) -> Callable[[Clip], Rows | None]:
        notes, store = self.sources.notes, cache(lambda key: FeatureStore(self._folder.with_name(key)))
        keys = [] if self.sources.demo else [file.stem for file in (notes.folder / self._listings).glob("[!.]*.json")]
        listings = {key: notes.read(f"{self._listings}/{key}") or {} for key in sorted(keys) if key != self.key}

        def find(clip: Clip) -> Rows | None:
            for key, names in listings.items():
                with suppress(InputError, OSError, KeyError, RuntimeError):  # not there, or damaged or deleted since
                    name = names[self._mark(clip)]
                    if rows := store(key)(name):
                        return rows
            return None

        return find

    def parts(self) -> Sequence[Callable[[Path], None]]:
        dataset = self.sources.dataset
        if not dataset.media:
            absent = f"{self.sources.path(self.settings.file)} does not exist, and " if self.settings.file else ""
            folder = self.sources.path(self.sources.settings.videos) if self.sources.settings.videos else "data.videos"
            raise InputError(f"{absent}{folder} holds no file of a captioned video, such as '{dataset.videos[0].id}'")
        if self.settings.file:
            say(f"{self.sources.path(self.settings.file)} does not exist, so the features are extracted")
        others = {each.key: each for each in self.beside if each.key != self.key and not each.is_finished()}
        for stage in others.values():
            stage._begin()
        stages = [self, *others.values()]
        for stage in stages:
            stage._list_videos()
        earlier = {stage: stage._earlier() for stage in stages}
        backbone = cache(FeatureStage.backbone)  # for as long as the parts are being made
        groups = enumerate(batched(self._clips, _VIDEOS_A_PART))
        return [partial(self._extract, earlier, backbone, number, names) for number, names in groups]

    def videos_left(self) -> int:
        return max(0, len(self._clips) - _VIDEOS_A_PART * len(list(self._folder.glob("part-*"))))

    def backbone(self) -> Backbone:
        assert self.settings.backbone
        return load_backbone(self.settings.backbone, self.settings.size, self.settings.precision)

    def _extract(
        self,
        earlier: Mapping["FeatureStage", Callable[[Clip], Rows | None]],
        backbone: Callable[["FeatureStage"], Backbone],
        number: int,
        names: Sequence[str],
        path: Path,
    ) -> None:
        with ExitStack() as locks:
            kept, orders = {}, {}
            for stage in (each for each in earlier if each is self or each._claim(number, path.name, locks)):
                clips = [stage._clips[name] for name in names]
                kept[stage] = {clip.id: rows for clip in clips if (rows := earlier[stage](clip))}
                if new := [clip for clip in clips if clip.id not in kept[stage]]:
                    orders[stage] = ExtractionJob(new, backbone(stage), stage.settings)
            extracted = dict(zip(orders, extract_together(list(orders.values())), strict=True))
            for stage in kept:
                made, faults = extracted.get(stage, ({}, {}))
                with replacing(stage._folder / path.name) as scratch:
                    write_part(scratch, kept[stage] | made, faults)

    def _claim(self, number: int, file: str, locks: ExitStack) -> bool:
        """Whether that part is neither made nor being made. It then stays locked."""
        with suppress(Timeout):
            locks.enter_context(self._lock(f"-{number}").acquire(timeout=0))
            return not (self._folder / file).exists()
        return False

    def make(self, folder: Path) -> None:
        unread = [name for name, fault in FeatureStore(folder).faults.items() if f": {UNREAD} (" in fault]
        if not self.sources.demo and (unread or self.sources.notes.read(self._retries)):
            self.sources.notes.write(self._retries, {"attempt": self.sources.attempts[self._retries], "ids": unread})

    def forget(self) -> None:
        super().forget()
        shutil.rmtree(self.sources.notes.folder / self._listings, ignore_errors=True)  # or they would be copied back


class StreamSource:
    """Where a stream's rows come from: labels, a file if it exists, or else the backbone."""

    def __init__(self, sources: Sources, settings: StreamSettings) -> None:
        self.sources, self.settings = sources, settings
        self.imported = settings.file if sources.has(settings.file) or not settings.backbone else None
        self.stage = None if settings.from_label or self.imported else FeatureStage(sources, settings)

    @cached_property
    def _stored(self) -> Callable[[str], Rows | None]:
        if self.stage:
            return FeatureStore(self.stage.folder)
        return import_features(self.sources.path(str(self.imported)))

    @cached_property
    def _labels(self) -> list[str]:
        return sorted({video.label for video in self.sources.dataset.split("train") if video.label})

    def rows(self, video: Video) -> Rows | None:
        return label_rows(video, self._labels) if self.settings.from_label else self._stored(video.id)

    def faults(self) -> list[str]:
        return list(FeatureStore(self.stage.folder).faults.values()) if self.stage else []

    def survey(self, videos: Sequence[Video], name: str, remarks: Remarks) -> list[str]:
        """The ids without features. Arrays that do not fit each other or the stream's settings are refused."""
        absent, shapes, damaged = [], [], {}
        for video in progress(videos, f"reading {name}"):
            if (rows := self.rows(video)) is None:
                absent.append(video.id)
                continue
            shapes.append((video, len(rows.vectors), rows.vectors.shape[1]))
            if rows.lost:
                damaged[video.id] = f"{video.id}: {rows.lost:,} lost"
        try:
            check_widths(shapes)
            if self.imported and not self.settings.from_label:
                check_rows(shapes, self.settings)
        except InputError as error:
            raise InputError(f"the stream '{name}' ({self.imported or self.settings.backbone}): {error}") from None
        remarks.add(f"videos with damaged packets in the stream '{name}', decoded past them", *damaged.values())
        return absent


class Events(Stage):
    """Events are numbered through `videos` in order, here and in every later stage. The training videos come first."""

    @property
    def videos(self) -> list[Video]:
        raise NotImplementedError

    @property
    def features(self) -> dict[str, EventFeatures]:
        raise NotImplementedError

    @property
    def text_count(self) -> int:
        """How many of the first events are captions without a video."""
        return 0

    def remarks(self) -> Remarks:
        raise NotImplementedError


class EventStage(Events):
    name = "events"

    def __init__(self, sources: Sources, streams: Mapping[str, StreamSettings], steps: int, missing: str) -> None:
        self.sources, self.steps, self.missing = sources, steps, missing
        self.streams = {name: StreamSource(sources, settings) for name, settings in streams.items()}
        files = [(name, each.settings, sources.fingerprint(each.imported)) for name, each in self.streams.items()]
        stages = [each.stage for each in self.streams.values() if each.stage]
        for stage in stages:
            stage.beside = stages
        super().__init__(sources.cache, [sources.annotations, files, steps, missing], sources.demo, *stages)

    def make(self, folder: Path) -> None:
        remarks, videos = Remarks(), self.sources.dataset.videos
        for name, stream in self.streams.items():
            remarks.add("unreadable videos", *stream.faults())
            absent = dict.fromkeys(stream.survey(videos, name, remarks))
            videos = [video for video in videos if video.id not in absent]
            emptied = [split for split in SPLITS if not any(video.split == split for video in videos)]
            if emptied or (absent and self.missing == "error"):
                cause = "".join(f" ({fault})" for fault in stream.faults()[:1])
                left = f", which leaves the split '{emptied[0]}' empty" if emptied else ""
                raise InputError(f"the stream '{name}' has no features for {some(absent)}{left}{cause}")
            remarks.add(f"videos without features in the stream '{name}', skipped", *absent)
        for number, stream in enumerate(self.streams.values()):
            write_event_features(folder / f"stream-{number}.h5", videos, stream.rows, stream.settings, self.steps)
        for line in remarks.lines():
            say(f"  {line}")
        write_json(
            folder / "videos.json", {"format": 1, "ids": [video.id for video in videos], "remarks": remarks.names}
        )

    @cached_property
    def videos(self) -> list[Video]:
        kept = set(read_json(self.folder / "videos.json")["ids"])
        return [video for video in self.sources.dataset.videos if video.id in kept]

    @cached_property
    def features(self) -> dict[str, EventFeatures]:
        return {name: EventFeatures.read(self.folder / f"stream-{at}.h5") for at, name in enumerate(self.streams)}

    def remarks(self) -> Remarks:
        return Remarks(read_json(self.folder / "videos.json")["remarks"])
