"""From videos to features, and from features to each event's steps."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, replacing, write_json
from vcap_lib.base.progress import progress, say
from vcap_lib.data.dataset import SPLITS
from vcap_lib.data.model import Remarks, Video
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.events import EventFeatures, write_event_features
from vcap_lib.features.extraction import Clip, extract
from vcap_lib.features.store import FeatureStore, import_features, write_part
from vcap_lib.features.streams import Rows, StreamSettings, label_rows
from vcap_lib.study.cache import PartedStage, Stage
from vcap_lib.study.stages.sources import Sources

_VIDEOS_A_PART = 32


class FeatureStage(PartedStage):
    name = "features"
    suffix = ".h5"

    def __init__(self, sources: Sources, settings: StreamSettings) -> None:
        # Only this pooling chooses its frames by the annotated spans.
        spans = sources.annotations if settings.pooling == "start-middle-end" else None
        used = settings.model_dump(exclude={"file", "seconds_per_row"}, exclude_defaults=True)
        super().__init__(sources.cache, [used, sources.media, spans], sources.demo)
        self.sources, self.settings, self.label = sources, settings, f"({settings.backbone})"

    def parts(self) -> Sequence[Callable[[Path], None]]:
        dataset = self.sources.dataset
        if not dataset.media:
            absent = f"{self.sources.path(self.settings.file)} does not exist, and " if self.settings.file else ""
            folder = self.sources.path(self.sources.settings.videos) if self.sources.settings.videos else "data.videos"
            raise InputError(f"{absent}{folder} holds no file of a captioned video, such as '{dataset.videos[0].id}'")
        if self.settings.file:
            say(f"{self.sources.path(self.settings.file)} does not exist, so the features are extracted")
        spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for video in dataset.videos:
            spans[video.id] += [event.span(video.duration) for event in video.events]
        clips = [Clip(name, path, tuple(spans[name])) for name, path in sorted(dataset.media.items())]
        return [partial(self._extract, group) for group in batched(clips, _VIDEOS_A_PART)]

    def _extract(self, clips: Sequence[Clip], path: Path) -> None:
        assert self.settings.backbone
        rows, faults = extract(clips, load_backbone(self.settings.backbone, self.settings.size), self.settings)
        with replacing(path) as scratch:
            write_part(scratch, rows, faults)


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
        return FeatureStore(self.stage.folder).faults if self.stage else []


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
        stages = [each.stage for each in self.streams.values()]
        super().__init__(sources.cache, [sources.annotations, files, steps, missing], sources.demo, *stages)

    def make(self, folder: Path) -> None:
        remarks, videos = Remarks(), self.sources.dataset.videos
        for name, stream in self.streams.items():
            remarks.add("unreadable videos", *stream.faults())
            absent = {video.id: None for video in progress(videos, f"reading {name}") if stream.rows(video) is None}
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
