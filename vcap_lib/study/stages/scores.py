"""Scoring a split: the study's own captions, or captions that were made elsewhere."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import PartName
from vcap_lib.cache.keys import digest
from vcap_lib.cache.stage import Stage
from vcap_lib.data.model import Video
from vcap_lib.data.predictions import Predictions
from vcap_lib.evaluation.protocols import looks_at_videos
from vcap_lib.evaluation.scoring import Result, beyond_the_standard, find_metric, pair, score, with_metric
from vcap_lib.features.spans import SpanReader
from vcap_lib.study.stages.events import StreamSource, VideoList, frame_layout
from vcap_lib.study.stages.predictions import PredictionStage
from vcap_lib.study.stages.spans import FrameStage, StreamReader

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder


class ScoreStage(Stage):
    """The standard metrics, against the annotations of `truth`, whichever events were described.

    Each of `metrics` is a stage of its own, in `added`, so that this one's key never depends on them.
    """

    name = "scores"

    def __init__(
        self,
        captions: PredictionStage | Predictions,
        truth: VideoList,
        split: str,
        protocol: str,
        metrics: Sequence[PartName],
        label: str,
        streams: Sequence[StreamSource] = (),
    ) -> None:
        self.captions = captions
        self.truth = truth
        self.split = split
        self.protocol = protocol
        self.label = f"({label}, {split})"
        if isinstance(captions, Stage):
            super().__init__(truth.cache, {"protocol": protocol}, [captions, truth])
        else:
            settings = {"protocol": protocol, "split": split, "captions": digest(repr(captions))}
            super().__init__(truth.cache, settings, [truth])
        self.added = [MetricStage(self, name, streams) for name in beyond_the_standard(metrics)]

    def texts(self) -> tuple[Predictions, list[Video]]:
        predictions = self.captions.predictions() if isinstance(self.captions, Stage) else self.captions
        return predictions, [video for video in self.truth.videos if video.split == self.split]

    def make(self, builder: "Builder") -> None:
        result = score(*self.texts(), self.protocol)
        _write_statistics(self, result.statistics)
        figures = {name: value for name, value in vars(result).items() if name not in ("statistics", "marks")}
        write_json(self.folder / "result.json", {"format": 1, **figures})

    def result(self, builder: "Builder") -> Result:
        builder.build([self, *self.added])
        stored = read_json(self.folder / "result.json")
        result = Result(
            stored["scores"], stored["coverage"], stored["signature"], stored["warnings"], _statistics(self)
        )
        for stage in self.added:
            result = with_metric(result, stage.metric, _statistics(stage), stage.marks(), stage.frames_read)
        builder.say_once(f"warning: {line}" for line in result.warnings)
        return result

    def forget(self) -> None:
        """With all its added metrics. Those that the study does not list just now would outlive their captions."""
        for entry in self.cache.entries(f"{self.name}/*"):
            if self.entry.name in (entry.record() or {}).get("inputs", ()):
                entry.remove()
        super().forget()


class MetricStage(Stage):
    """One added metric. If it looks at the videos, its key holds their files, or the stream that has its features."""

    name = "scores"

    def __init__(self, scores: ScoreStage, name: PartName, streams: Sequence[StreamSource]) -> None:
        self.scores = scores
        self.metric = find_metric(name)
        self.label = f"by {self.metric.name} {scores.label}"
        self.sources = scores.truth.sources
        self.layout = frame_layout({stream.name: stream.settings for stream in streams})
        self.stream = None
        self.frames = None
        backbone = self.metric.backbone
        if "features" in self.metric.needs:
            self.stream = next((each for each in streams if backbone in (None, each.settings.backbone)), None)
            if backbone and not self.stream:
                self.frames = FrameStage(self.sources, backbone)
        self.frames_read = f"stream-{self.stream.name}" if self.stream else SpanReader.description
        self.reads_files = bool(self.frames) or "pictures" in self.metric.needs

        settings: dict[str, Any] = {"metric": name, "signature": self.metric.signature}
        if self.stream:
            settings["stream"] = self.stream.in_keys()
        if self.reads_files:
            settings["files"] = [self.sources.media, self.layout]
        inputs = [*scores.inputs, scores, self.frames, self.stream.stage if self.stream else None]
        modules = [each.__module__ for each in type(self.metric).__mro__]
        super().__init__(scores.cache, settings, inputs, modules=[*modules, StreamReader.__module__])

    def validate(self) -> None:
        if self.reads_files and not (self.sources.settings.videos or self.sources.demo):
            other = f", or a stream with the backbone {self.metric.backbone}" if self.frames else ""
            raise InputError(f"the metric {self.metric.name} looks at the videos. Give the study data.videos{other}")

    def _reader(self) -> SpanReader:
        if self.stream:
            return StreamReader(self.stream, self.layout)
        return SpanReader(self.sources.dataset.media, self.layout, self.frames.folder if self.frames else None)

    def make(self, builder: "Builder") -> None:
        paired = pair(*self.scores.texts(), self.scores.protocol)
        reader = self._reader() if looks_at_videos(self.metric) else None
        _write_statistics(self, paired.statistics(self.metric, reader))
        if marks := paired.marks(self.metric, reader):
            write_json(self.folder / "marks.json", {"format": 1, "marks": marks}, indent=None)

    def marks(self) -> dict[str, list[Any]]:
        file = self.folder / "marks.json"
        return read_json(file)["marks"] if file.exists() else {}


def _write_statistics(stage: Stage, statistics: pd.DataFrame) -> None:
    statistics.attrs["format"] = 1
    statistics.to_parquet(stage.folder / "statistics.parquet")


def _statistics(stage: Stage) -> pd.DataFrame:
    return pd.read_parquet(stage.folder / "statistics.parquet")
