"""Captions that were made elsewhere, as rows of a study."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from vcap_lib.base.errors import InputError, some
from vcap_lib.data.model import Video
from vcap_lib.data.predictions import Predictions, read_predictions, with_ids_of
from vcap_lib.evaluation.scoring import Result
from vcap_lib.study.pipeline import REPORTED_SPLITS
from vcap_lib.study.stages.scores import OutsideScoreStage
from vcap_lib.study.unit import Unit


class System:
    """One file of `systems`. It answers as a `Unit` does, on the videos of the unit `beside` it."""

    def __init__(self, name: str, seed: int, file: Path, beside: Unit) -> None:
        self.variant, self.seed, self.settings = name, seed, beside.settings
        self._file, self._beside = file, beside

    @cached_property
    def _said(self) -> Predictions:
        dataset = self._beside._pipeline.sources.dataset
        said = read_predictions(self._file, [video.id for video in dataset.split("test")])
        said = with_ids_of(said, dict.fromkeys(video.id for video in dataset.videos))
        if not any(video.id in said for split in REPORTED_SPLITS for video in dataset.split(split)):
            raise InputError(
                f"{self._file}: holds no caption of a validation or test video, such as "
                f"{some((video.id for video in dataset.split('test')), 2)}. It has {some(said, 2) or 'none'}"
            )
        return said

    def coverage(self) -> str:
        videos = {split: self._beside._pipeline.sources.dataset.split(split) for split in REPORTED_SPLITS}
        counts = (f"{len(self._of(each)):,} of {len(each):,} {split} videos" for split, each in videos.items())
        return f"system {self.variant} ({self._file.name}): captions of {' and '.join(counts)}"

    def _of(self, videos: Sequence[Video]) -> Predictions:
        return {video.id: self._said[video.id] for video in videos if self._said.get(video.id)}

    def predictions(self, split: str = "val", selector: str | None = None) -> Predictions:
        return self._of(self._beside.videos(split))

    def scores(self, split: str) -> OutsideScoreStage:
        if not (said := self.predictions(split)):
            raise InputError(f"{self._file}: holds no caption of a {split} video")
        given = said, self._beside.videos(split), self.settings.protocol, f"({self.variant}, {split})"
        return OutsideScoreStage(self._beside._pipeline.sources, *given).with_metrics(self.settings.metrics)

    def result(self, split: str = "val", selector: str | None = None) -> Result:
        return self.scores(split).result()

    def discriminators(self) -> list[str]:
        return []

    def history(self) -> pd.DataFrame:
        return pd.DataFrame()
