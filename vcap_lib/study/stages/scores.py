"""Scoring a split: the study's own captions, or a file of captions that were made elsewhere."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import pandas as pd

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.data.model import Video
from vcap_lib.data.predictions import Predictions
from vcap_lib.evaluation.scoring import Result, beyond_the_standard, find_metric, pair, score, with_metric
from vcap_lib.study.cache import digest
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.captions import PredictionStage
from vcap_lib.study.stages.material import Material
from vcap_lib.study.stages.sources import Sources


class Scores(Stage):
    """The standard metrics. Each of `added` is a stage of its own, so that this one's key never depends on them."""

    name = "scores"
    protocol: str
    added: Sequence["MetricStage"] = ()

    def texts(self) -> tuple[Predictions, Sequence[Video]]:
        raise NotImplementedError

    def with_metrics(self, metrics: Sequence[str]) -> Self:
        self.added = [MetricStage(self, name) for name in beyond_the_standard(metrics)]
        return self

    def make(self, folder: Path) -> None:
        result = score(*self.texts(), self.protocol)
        _write_statistics(folder, result.statistics)
        figures = {name: value for name, value in vars(result).items() if name != "statistics"}
        write_json(folder / "result.json", {"format": 1, **figures})

    def result(self) -> Result:
        stored = read_json(self.folder / "result.json")
        statistics = pd.read_parquet(self._folder / "statistics.parquet")
        result = Result(stored["scores"], stored["coverage"], stored["signature"], stored["warnings"], statistics)
        for stage in self.added:
            result = with_metric(result, stage.metric, pd.read_parquet(stage.folder / "statistics.parquet"))
        return result

    def stale_stages(self) -> dict[Stage, set[str]]:
        found = super().stale_stages()
        return found | {stage: files for stage in self.added if (files := stage.stale_stages().get(stage))}

    def forget(self) -> None:
        for stage in self.added:
            stage.forget()
        # Metrics that the study does not list just now would otherwise outlive the captions that they scored.
        for folder in self._folder.parent.glob(f"{self.key}-*"):
            shutil.rmtree(folder)
        super().forget()


class ScoreStage(Scores):
    """The references are those of `truth`, whichever events were described."""

    def __init__(self, predictions: PredictionStage, truth: Material, protocol: str) -> None:
        super().__init__(predictions.cache, protocol, predictions)
        self.predictions, self.truth, self.protocol, self.label = predictions, truth, protocol, predictions.label

    def texts(self) -> tuple[Predictions, Sequence[Video]]:
        references = [video for video in self.truth.videos if video.split == self.predictions.split]
        return self.predictions.predictions(), references


class OutsideScoreStage(Scores):
    def __init__(
        self, sources: Sources, predictions: Predictions, references: Sequence[Video], protocol: str, label: str
    ) -> None:
        said = {
            name: [[event.sentences, event.start, event.end] for event in each] for name, each in predictions.items()
        }
        depends_on = [protocol, sources.annotations, digest([video.id for video in references]), digest(said)]
        super().__init__(sources.cache, depends_on, sources.demo)
        self.predictions, self.references, self.protocol, self.label = predictions, references, protocol, label

    def texts(self) -> tuple[Predictions, Sequence[Video]]:
        return self.predictions, self.references


class MetricStage(Stage):
    name = "scores"

    def __init__(self, scores: Scores, name: str) -> None:
        self.scores, self.metric = scores, find_metric(name)
        super().__init__(scores.cache, [name, self.metric.signature], scores)
        self.key, self.label = f"{scores.key}-{self.key}", f"by {self.metric.name} {scores.label}"
        self._folder = self._folder.with_name(self.key)

    def modules(self) -> list[str]:
        with suppress(InputError):  # a notebook's class that uses a loaded model cannot be written out as code
            return super().modules()
        return [__name__]

    def make(self, folder: Path) -> None:
        _write_statistics(folder, pair(*self.scores.texts(), self.scores.protocol).statistics(self.metric))


def _write_statistics(folder: Path, statistics: pd.DataFrame) -> None:
    statistics.attrs["format"] = 1
    statistics.to_parquet(folder / "statistics.parquet")
