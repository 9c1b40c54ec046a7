"""Captioning a split under one selector, and scoring the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

import pandas as pd

from vcap_lib.base.files import read_json, write_json
from vcap_lib.data.predictions import Predictions, as_submission, read_predictions
from vcap_lib.decoding.paragraphs import Decoder, DecodingSettings
from vcap_lib.decoding.scorers import Judges
from vcap_lib.evaluation.scoring import Result, score
from vcap_lib.study.cache import PartedStage, Stage
from vcap_lib.study.settings import SelectorSettings
from vcap_lib.study.stages.captioner import CaptionerStage, Material
from vcap_lib.study.stages.discriminators import DiscriminatorStage
from vcap_lib.study.stages.retrieval import NeighbourStage
from vcap_lib.study.stages.text import FrequencyStage
from vcap_lib.text.cider import Cider, Frequencies

_VIDEOS_A_PART = 256


@dataclass(frozen=True)
class Jury:
    """The stages behind one selector's scorers."""

    discriminators: Mapping[str, DiscriminatorStage]
    frequencies: FrequencyStage | None
    neighbours: NeighbourStage | None
    backbones: Mapping[str, str | None]

    @property
    def stages(self) -> list[Stage | None]:
        return [*self.discriminators.values(), self.frequencies, self.neighbours]

    def judges(self) -> Judges:
        networks = {kind: stage.network for kind, stage in self.discriminators.items()}
        cider = Cider(Frequencies.read(self.frequencies.file)) if self.frequencies else None
        return Judges(networks, cider, self.neighbours.pool if self.neighbours else None, self.backbones)


class PredictionStage(PartedStage):
    name = "predictions"
    suffix = ".json"

    def __init__(
        self,
        captioner: CaptionerStage,
        material: Material,
        selector: SelectorSettings,
        decoding: DecodingSettings,
        jury: Jury,
        split: str,
        label: str,
    ) -> None:
        self.captioner, self.material, self.jury = captioner, material, jury
        self.selector, self.split, self.label = selector, split, f"({label}, {split})"
        own = {} if selector.temperature is None else {"temperature": selector.temperature}
        self.decoding = decoding.model_copy(update=own)
        search = {"greedy": None, "beam": decoding.beam, "sample": [decoding.samples, self.decoding.temperature]}
        depends_on = [selector.search, search[selector.search], selector.weights, selector.borrow, split]
        super().__init__(captioner.cache, depends_on, captioner, *material.stages, *jury.stages)

    @cached_property
    def decoder(self) -> Decoder:
        judges = self.jury.judges()
        scorers = {name: judges.scorer(name) for name in self.selector.weights}
        model, seed = self.captioner.model, self.captioner.seed
        lender = judges.lender(self.selector.borrow, self.material.vocabulary.vocabulary, self.material.max_words)
        return Decoder(model, self.selector.search, self.decoding, scorers, self.selector.weights, seed, lender)

    def parts(self) -> Sequence[Callable[[Path], None]]:
        videos = self.material.examples.split(self.split)
        return [partial(self._describe, dict(group)) for group in batched(videos.items(), _VIDEOS_A_PART)]

    def _describe(self, videos: Mapping[str, range], path: Path) -> None:
        chosen = self.decoder.describe(self.material.examples, videos)
        write_json(path, as_submission(self.material.as_predictions(chosen, self.split)))

    def predictions(self) -> Predictions:
        parts = map(read_predictions, sorted(self.folder.glob("part-*.json")))
        return {name: events for part in parts for name, events in part.items()}


class ScoreStage(Stage):
    name = "scores"

    def __init__(self, predictions: PredictionStage, protocol: str) -> None:
        super().__init__(predictions.cache, protocol, predictions)
        self.predictions, self.protocol, self.label = predictions, protocol, predictions.label

    def make(self, folder: Path) -> None:
        references = [
            video for video in self.predictions.material.events.videos if video.split == self.predictions.split
        ]
        result = score(self.predictions.predictions(), references, self.protocol)
        result.statistics.attrs["format"] = 1
        result.statistics.to_parquet(folder / "statistics.parquet")
        figures = {name: value for name, value in vars(result).items() if name != "statistics"}
        write_json(folder / "result.json", {"format": 1, **figures})

    def result(self) -> Result:
        stored = read_json(self.folder / "result.json")
        statistics = pd.read_parquet(self.folder / "statistics.parquet")
        return Result(stored["scores"], stored["coverage"], stored["signature"], stored["warnings"], statistics)
