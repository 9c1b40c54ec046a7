"""Extracting a stream's features. They are stored for each video by its content, so no video is extracted twice."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import replacing
from vcap_lib.base.progress import say
from vcap_lib.cache.keys import UNREADABLE, digest
from vcap_lib.cache.stage import Chunk, Stage
from vcap_lib.features.backbones import Backbone, load_backbone
from vcap_lib.features.extraction import Clip, DecodingWorkers, ExtractionJob, extract_together
from vcap_lib.features.frames import UNREAD
from vcap_lib.features.streams import Rows, StreamSettings
from vcap_lib.study.stages.sources import Sources

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder

_VIDEOS_A_CHUNK = 32


def write_rows(file: Path, rows: Rows | str) -> None:
    """A video's rows, or why it cannot be decoded."""
    with replacing(file) as scratch:
        if isinstance(rows, str):
            np.savez(scratch, fault=rows)
        else:
            np.savez(scratch, vectors=rows.vectors.astype(np.float32), times=np.asarray(rows.times), lost=rows.lost)


class FeatureStage(Stage):
    """All studies with these settings share its folder. It is finished once that has a file for each of their videos.

    `beside` are the stages of the study's other streams, which are extracted with this one, from one decoding.
    """

    name = "features"
    beside: Sequence["FeatureStage"] = ()

    def __init__(self, sources: Sources, stream: StreamSettings) -> None:
        assert stream.backbone
        self.sources = sources
        self.stream = stream
        self.label = f"({stream.backbone})"
        settings = stream.model_dump(exclude={"file", "seconds_per_row"})
        super().__init__(sources.cache, settings | {"backbone": sources.backbone(stream.backbone)}, [sources.demo])
        self.reads = self.inputs
        # The folder keeps its name, and this tells the stage from one of other videos.
        self.key += digest(repr([sources.media, sources.annotations if self._goes_by_spans else None]))

    @property
    def _goes_by_spans(self) -> bool:
        """Only this pooling chooses its frames by the annotated spans."""
        return self.stream.pooling == "start-middle-end"

    @cached_property
    def clips(self) -> dict[str, Clip]:
        """Of the videos whose files can be read."""
        spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for video in self.sources.dataset.videos if self._goes_by_spans else []:
            spans[video.id] += [event.span(video.duration) for event in video.events]
        contents = self.sources.video_contents.items()
        return {name: Clip(name, each.path, tuple(spans[name])) for name, each in contents if each.hash != UNREADABLE}

    def file_of(self, video: str) -> Path:
        return self.folder / f"{digest([self.sources.video_contents[video].hash, self.clips[video].spans])}.npz"

    def missing(self) -> list[str]:
        """The videos that are not extracted, or whose stored file was cut short."""
        return [video for video in self.clips if not zipfile.is_zipfile(self.file_of(video))]

    def is_finished(self) -> bool:
        has_videos = self.sources.demo.is_finished() if self.sources.demo else isinstance(self.sources.media, str)
        return has_videos and super().is_finished() and not self.missing()

    def checked_files(self) -> list[Path]:
        """None, as other studies add to them. Each file has its own checksum."""
        return []

    def backbone(self) -> Backbone:
        return load_backbone(str(self.stream.backbone), self.stream.size, self.stream.precision)

    def chunks(self, builder: "Builder") -> list[Chunk]:
        if self.stream.file:
            say(f"{self.sources.path(self.stream.file)} does not exist, so the features are extracted")
        stages = list({stage.entry: stage for stage in [self, *self.beside]}.values())
        for stage in stages:
            if stage.entry.record() is None:
                stage.entry.begin(stage.record())
            for video in stage.missing():
                file = stage.file_of(video)
                if file.exists() and not zipfile.is_zipfile(file):  # another job may have written it just now
                    file.unlink(missing_ok=True)

        backbone = cache(FeatureStage.backbone)  # for as long as the chunks are being made
        workers = DecodingWorkers()

        def write(videos: Sequence[str], lock: str) -> None:
            with ExitStack() as held:
                for stage in stages:  # which tells `vcap cache --remove` that a run is making it
                    held.enter_context(stage.entry.lock(f"{stage.folder.name}-{lock}"))
                self._extract(stages, backbone, videos, workers)

        chunks = []
        for videos in batched(self.clips, _VIDEOS_A_CHUNK):
            # All streams take the same lock for these videos, so that two jobs never decode them side by side.
            lock = digest([self.sources.video_contents[video].hash for video in videos])
            chunks.append(Chunk(lock, list(map(self.file_of, videos)), partial(write, videos, lock)))
        return chunks

    def _extract(
        self,
        stages: Sequence["FeatureStage"],
        backbone: Callable[["FeatureStage"], Backbone],
        videos: Sequence[str],
        workers: DecodingWorkers | None = None,
    ) -> None:
        jobs = {}
        for stage in stages:
            if clips := [stage.clips[video] for video in videos if not stage.file_of(video).exists()]:
                jobs[stage] = ExtractionJob(clips, backbone(stage), stage.stream)
        for stage, (rows, faults) in zip(jobs, extract_together(list(jobs.values()), workers), strict=True):
            results: dict[str, Rows | str] = {**rows, **faults}
            for video, result in results.items():
                content = self.sources.video_contents[video]
                if self.cache.checksums.of(content.path) != content:
                    raise InputError(f"{content.path} has changed since the study was opened. Open it again")
                if isinstance(result, str) and f": {UNREAD} (" in result:  # the disk's fault, which may pass
                    raise InputError(f"{result}. Run again to go on")
                write_rows(stage.file_of(video), result)

    def read(self, video: str) -> Rows | str | None:
        """The video's rows, or why it cannot be decoded. None if it has no readable file."""
        if video not in self.clips:
            return None
        try:
            return _read_rows(self.file_of(video))
        except (zipfile.BadZipFile, KeyError, ValueError):
            say(f"{self.file_of(video)} is damaged, so the video '{video}' is extracted again")
            self.file_of(video).unlink()
            self._extract([self], FeatureStage.backbone, [video])
            return _read_rows(self.file_of(video))


def _read_rows(file: Path) -> Rows | str:
    with np.load(file) as stored:
        if "fault" in stored:
            return str(stored["fault"])
        return Rows(stored["vectors"], stored["times"], int(stored["lost"]))
