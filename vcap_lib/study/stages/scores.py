"""Scoring a split: the study's own captions, or captions that were made elsewhere."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import PartName
from vcap_lib.cache.keys import digest
from vcap_lib.cache.stage import Stage
from vcap_lib.data.model import Video
from vcap_lib.data.predictions import Predictions
from vcap_lib.evaluation.scoring import Result, beyond_the_standard, find_metric, pair, score, with_metric
from vcap_lib.study.stages.events import VideoList
from vcap_lib.study.stages.predictions import PredictionStage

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
        self.added = [MetricStage(self, name) for name in beyond_the_standard(metrics)]

    def texts(self) -> tuple[Predictions, list[Video]]:
        predictions = self.captions.predictions() if isinstance(self.captions, Stage) else self.captions
        return predictions, [video for video in self.truth.videos if video.split == self.split]

    def make(self, builder: "Builder") -> None:
        result = score(*self.texts(), self.protocol)
        _write_statistics(self, result.statistics)
        figures = {name: value for name, value in vars(result).items() if name != "statistics"}
        write_json(self.folder / "result.json", {"format": 1, **figures})

    def result(self, builder: "Builder") -> Result:
        builder.build([self, *self.added])
        stored = read_json(self.folder / "result.json")
        result = Result(
            stored["scores"], stored["coverage"], stored["signature"], stored["warnings"], _statistics(self)
        )
        for stage in self.added:
            result = with_metric(result, stage.metric, _statistics(stage))
        builder.say_once(f"warning: {line}" for line in result.warnings)
        return result

    def forget(self) -> None:
        """With all its added metrics. Those that the study does not list just now would outlive their captions."""
        for entry in self.cache.entries(f"{self.name}/*"):
            if self.entry.name in (entry.record() or {}).get("inputs", ()):
                entry.remove()
        super().forget()


class MetricStage(Stage):
    name = "scores"

    def __init__(self, scores: ScoreStage, name: PartName) -> None:
        self.scores = scores
        self.metric = find_metric(name)
        self.label = f"by {self.metric.name} {scores.label}"
        settings = {"metric": name, "signature": self.metric.signature}
        modules = [each.__module__ for each in type(self.metric).__mro__]
        super().__init__(scores.cache, settings, [*scores.inputs, scores], modules=modules)

    def make(self, builder: "Builder") -> None:
        _write_statistics(self, pair(*self.scores.texts(), self.scores.protocol).statistics(self.metric))


def _write_statistics(stage: Stage, statistics: pd.DataFrame) -> None:
    statistics.attrs["format"] = 1
    statistics.to_parquet(stage.folder / "statistics.parquet")


def _statistics(stage: Stage) -> pd.DataFrame:
    return pd.read_parquet(stage.folder / "statistics.parquet")
