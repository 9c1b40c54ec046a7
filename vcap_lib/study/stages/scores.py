"""Scoring a split: the study's own captions, or a file of captions that were made elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from vcap_lib.base.files import read_json, write_json
from vcap_lib.data.model import Video
from vcap_lib.data.predictions import Predictions
from vcap_lib.evaluation.scoring import Result, score
from vcap_lib.study.cache import Stage, digest
from vcap_lib.study.stages.captions import PredictionStage
from vcap_lib.study.stages.sources import Sources


class Scores(Stage):
    name = "scores"

    def write(self, folder: Path, result: Result) -> None:
        result.statistics.attrs["format"] = 1
        result.statistics.to_parquet(folder / "statistics.parquet")
        figures = {name: value for name, value in vars(result).items() if name != "statistics"}
        write_json(folder / "result.json", {"format": 1, **figures})

    def result(self) -> Result:
        stored = read_json(self.folder / "result.json")
        statistics = pd.read_parquet(self._folder / "statistics.parquet")
        return Result(stored["scores"], stored["coverage"], stored["signature"], stored["warnings"], statistics)


class ScoreStage(Scores):
    def __init__(self, predictions: PredictionStage, protocol: str) -> None:
        super().__init__(predictions.cache, protocol, predictions)
        self.predictions, self.protocol, self.label = predictions, protocol, predictions.label

    def make(self, folder: Path) -> None:
        stage = self.predictions
        self.write(folder, score(stage.predictions(), stage.references, self.protocol))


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

    def make(self, folder: Path) -> None:
        self.write(folder, score(self.predictions, self.references, self.protocol))
