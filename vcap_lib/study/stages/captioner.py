"""Training a captioner: the generator or S2VT, under any loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import load_file
from torch import nn

from vcap_lib.base.device import best_device
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import look_up
from vcap_lib.data.model import Event
from vcap_lib.data.predictions import Predictions
from vcap_lib.decoding.paragraphs import Decoder
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.evaluation.scoring import score
from vcap_lib.models.attention import StreamProjection
from vcap_lib.models.building import build_captioner
from vcap_lib.models.interface import Captioner, Words
from vcap_lib.study.cache import Stage
from vcap_lib.study.settings import GeneratorSettings, LossSettings, S2vtSettings
from vcap_lib.study.stages.features import Events
from vcap_lib.study.stages.retrieval import PhraseStage
from vcap_lib.study.stages.text import ClusterStage, VocabularyStage
from vcap_lib.training.captioning import captioning_task, validation_cross_entropy
from vcap_lib.training.examples import Examples, Noise
from vcap_lib.training.loop import History, fit, save_weights
from vcap_lib.training.losses import ClusterLoss, Loss, cross_entropy, scaled_cross_entropy

LOSSES = ("cross-entropy", "cluster", "soft", "control")


@dataclass(frozen=True)
class Material:
    """What a model reads. `streams` are those of the events' streams that it looks at."""

    events: Events
    vocabulary: VocabularyStage
    streams: tuple[str, ...]
    max_words: int
    phrases: PhraseStage | None = None
    k_aux: int = 1
    noise: float = 0.0  # on the vectors of captions without a video

    @property
    def stages(self) -> list[Stage | None]:
        return [self.events, self.vocabulary, self.phrases]

    @property
    def depends_on(self) -> list[object]:
        return [self.streams, self.max_words, self.phrases and self.k_aux, self.noise]

    @cached_property
    def examples(self) -> Examples:
        features = {name: self.events.features[name] for name in self.streams}
        auxiliary = self.phrases.auxiliary if self.phrases else None
        text = self.vocabulary.vocabulary, self.max_words, auxiliary, self.k_aux
        return Examples(self.events.videos, features, *text, best_device(), Noise(self.events.text_count, self.noise))

    def as_predictions(self, chosen: Mapping[str, list[Words]], split: str) -> Predictions:
        return {
            video.id: [
                Event((self.vocabulary.vocabulary.decode(words),), event.start, event.end)
                for event, words in zip(video.events, chosen[video.id], strict=True)
            ]
            for video in self.events.videos
            if video.split == split and video.id in chosen
        }


class TrainedStage(Stage):
    """A stage that leaves a network's weights and a row of figures for each epoch."""

    material: Material
    seed: int

    def build(self) -> nn.Module:
        raise NotImplementedError

    def fresh(self) -> nn.Module:
        torch.manual_seed(self.seed)
        model = self.build()
        projections = [module for module in model.modules() if isinstance(module, StreamProjection)]
        for projection, stream in zip(projections, self.material.examples.features.values(), strict=False):
            projection.mean.copy_(torch.from_numpy(stream.mean))
            projection.scale.fill_(stream.scale)
        return model.to(best_device())

    def save(self, folder: Path, model: nn.Module, history: History) -> None:
        save_weights(model.state_dict(), folder / "weights.safetensors")
        write_json(folder / "history.json", {"format": 1, "epochs": history})

    @cached_property
    def network(self) -> nn.Module:
        weights = load_file(self.folder / "weights.safetensors")
        model = self.build()
        model.load_state_dict(weights)
        return model.to(best_device()).eval()

    def history(self) -> History:
        return read_json(self.folder / "history.json")["epochs"]


class CaptionerStage(TrainedStage):
    name = "captioner"
    collective = True

    def __init__(
        self,
        material: Material,
        settings: GeneratorSettings | S2vtSettings,
        loss: LossSettings,
        clusters: ClusterStage,
        protocol: str,
        seed: int,
    ) -> None:
        self.material, self.settings, self.loss, self.protocol, self.seed = material, settings, loss, protocol, seed
        self.clusters = clusters if loss.name in ("cluster", "soft") else None
        self.imitated = None
        if loss.name == "control":
            published = loss.model_copy(update={"name": "cluster"})
            self.imitated = CaptionerStage(material, settings, published, clusters, protocol, seed)
        self.fusion = settings.fusion if isinstance(settings, GeneratorSettings) else None
        kind = f"generator, fusion {Path(self.fusion).name}" if self.fusion else "S2VT"
        self.label = f"({kind}, loss {Path(loss.name).name}, seed {seed})"
        depends_on = [material.depends_on, self.fusion, settings, loss if self.clusters else loss.name, protocol, seed]
        super().__init__(material.events.cache, depends_on, *material.stages, self.clusters, self.imitated)

    def build(self) -> Captioner:
        examples, settings = self.material.examples, self.settings
        sizes = examples.stream_widths, len(examples.vocabulary), settings.width, settings.dropout
        return build_captioner(self.fusion, *sizes)

    @property
    def model(self) -> Captioner:
        assert isinstance(self.network, Captioner)
        return self.network

    def _loss(self) -> Loss:
        if self.clusters:
            return ClusterLoss(
                torch.tensor(self.clusters.table["cluster"].tolist()), self.loss.lam, self.loss.name == "soft"
            )
        if self.imitated:
            return scaled_cross_entropy(fmean(epoch["factor"] for epoch in self.imitated.history()))
        return look_up("loss", self.loss.name, dict.fromkeys(LOSSES, cross_entropy))

    def make(self, folder: Path) -> None:
        model, settings = self.fresh(), self.settings
        assert isinstance(model, Captioner)
        task = captioning_task(
            model,
            self.material.examples,
            self._loss(),
            settings.batch_size,
            settings.captions_per_event,
            settings.context_from if isinstance(settings, GeneratorSettings) else 0,
            lambda: self._validate(model),
        )
        with shared_meteor():
            history = fit(model, task, settings, self.seed, folder, self.cache.processes)
        if self.cache.processes.rank == 0:
            self.save(folder, model, history)

    def _validate(self, model: Captioner) -> dict[str, float]:
        examples, metric = self.material.examples, self.settings.choose_by
        loss = validation_cross_entropy(model, examples)
        if metric == "cross-entropy":
            return {"validation cross-entropy": loss, "merit": -loss}
        predictions = self.material.as_predictions(Decoder(model).describe(examples, examples.split("val")), "val")
        references = [video for video in examples.videos if video.split == "val"]
        merit = score(predictions, references, self.protocol, meteor=metric == "METEOR").scores[metric]
        return {"validation cross-entropy": loss, f"validation {metric}": merit, "merit": merit}
