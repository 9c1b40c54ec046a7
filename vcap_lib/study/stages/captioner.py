"""The captioner: a network, which is trained under any loss, or a function, which is not."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch
from torch import nn

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import look_up, short_name
from vcap_lib.captioning.answers import Answers
from vcap_lib.captioning.blueprint import Blueprint
from vcap_lib.captioning.narrator import Narrator
from vcap_lib.decoding.stepping import NetworkCaptioner
from vcap_lib.decoding.turns import Captioner
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.evaluation.scoring import score
from vcap_lib.models.catalogue import name_in_keys
from vcap_lib.models.network import Network
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.continued import Continuation
from vcap_lib.study.stages.material import Material
from vcap_lib.study.stages.text import ClusterStage
from vcap_lib.study.stages.trained import TrainedStage
from vcap_lib.text.phrases import dangling_share
from vcap_lib.training.captioning import captioning_task, chance_cross_entropy, validation_cross_entropy
from vcap_lib.training.loop import History
from vcap_lib.training.losses import LOSSES, ClusterLoss, Loss, LossSettings, cross_entropy, scaled_cross_entropy


class NetworkStage(TrainedStage):
    name = kind = "captioner"
    collective = True

    def __init__(
        self,
        blueprint: Blueprint,
        material: Material,
        loss: LossSettings,
        clusters: ClusterStage,
        protocol: str,
        seed: int,
        continuation: Continuation | None = None,
    ) -> None:
        self.continuation = continuation
        self.blueprint, self.material, self.loss, self.protocol, self.seed = blueprint, material, loss, protocol, seed
        look_up("loss", loss.name, dict.fromkeys(LOSSES))
        self.clusters = clusters if loss.name in ("cluster", "soft") else None
        self.imitated = None
        if loss.name == "control":
            published = loss.model_copy(update={"name": "cluster"})
            self.imitated = NetworkStage(blueprint, material, published, clusters, protocol, seed, continuation)
        phrases = " with phrases" if material.phrases else ""
        aim = f"then {short_name(continuation.objective.name)}" if continuation else f"loss {short_name(loss.name)}"
        self.label = f"({short_name(blueprint.name)}{phrases}, {aim}, seed {seed})"
        network = name_in_keys(blueprint.name, blueprint.settings), blueprint.options
        depends_on: list[object] = [material.depends_on, *network, loss if self.clusters else loss.name, protocol, seed]
        depends_on += [continuation.objective] if continuation else []
        inputs = *material.stages, self.clusters, self.imitated, *(continuation.stages if continuation else ())
        super().__init__(material.events.cache, depends_on, *inputs)

    def foresee(self) -> None:
        super().foresee()
        if self.continuation:
            self.continuation.require_fit(self)

    def modules(self) -> list[str]:
        return [*super().modules(), *(each.__module__ for each in self.blueprint.part.__mro__)]

    def build(self, stream_widths: dict[str, int], vocabulary_size: int) -> Network:
        return self.blueprint.network(stream_widths, vocabulary_size)

    def captioner(self) -> Captioner:
        assert isinstance(self.network, Network)
        return NetworkCaptioner(self.network)

    def has_asked(self, what: str) -> bool:
        return what == "steps" or (what == "retrieved" and self.material.phrases is not None)

    def _loss(self) -> Loss:
        if self.clusters:
            clusters = self.clusters.table["cluster"]
            if self.loss.shuffled:
                clusters = clusters.sample(frac=1, random_state=self.seed)
            return ClusterLoss(torch.tensor(clusters.tolist()), self.loss.lam, self.loss.name == "soft")
        if self.imitated:
            return scaled_cross_entropy(fmean(epoch["factor"] for epoch in self.imitated.history()))
        return look_up("loss", self.loss.name, dict.fromkeys(LOSSES, cross_entropy))

    def make(self, folder: Path) -> None:
        model, settings = self.fresh(), self.blueprint.settings
        assert isinstance(model, Network)
        examples, loss, objective = self.material.examples, self._loss(), None
        if self.continuation:
            self.continuation.take_weights(model)
            objective = self.continuation.sums(model, loss, examples)
        task = captioning_task(model, examples, loss, settings, lambda: self._validate(model), objective)
        with shared_meteor():
            self.train(folder, model, task, settings)

    def at_chance(self, kept: dict[str, float]) -> str | None:
        reached, chance = kept["validation cross-entropy"], chance_cross_entropy(self.material.examples)
        if reached < 0.95 * chance or "cross-entropy" not in kept:  # a reward can raise it, and rightly
            return None
        return f"its validation cross-entropy is {reached:.2f}, and word frequencies alone give {chance:.2f}"

    def _validate(self, model: Network) -> dict[str, float]:
        material, metric = self.material, self.blueprint.settings.choose_by
        loss = validation_cross_entropy(model, material.examples)
        if metric == "cross-entropy":
            return {"validation cross-entropy": loss, "selection_score": -loss}
        predictions = Narrator(NetworkCaptioner(model)).describe(material, material.split("val"))
        references = [video for video in material.videos if video.split == "val"]
        value = score(predictions, references, self.protocol, meteor=metric == "METEOR").scores[metric]
        figures = {"validation cross-entropy": loss, f"validation {metric}": value, "selection_score": value}
        sentences = (event.sentences[0] for events in predictions.values() for event in events)
        return figures | ({"dangling share": dangling_share(sentences)} if self.continuation else {})


class FunctionStage(Stage):
    """Its folder gathers the function's answers. `may_read` are the stages that the function could ask for."""

    name = "captioner"

    def __init__(
        self, blueprint: Blueprint, material: Material, may_read: Sequence[Stage], given: object, seed: int
    ) -> None:
        self.blueprint, self.material, self.on_request, self.seed = blueprint, material, may_read, seed
        self.label = f"({short_name(blueprint.name)}, seed {seed})"
        super().__init__(material.events.cache, [blueprint.name, blueprint.options, given, seed], material.sources.demo)

    def make(self, folder: Path) -> None:
        """Nothing is known until it is asked."""

    @property
    def _answers(self) -> Answers:
        return Answers(self.folder / "answers")

    def captioner(self) -> Captioner:
        return self.blueprint.function(self.seed, self._answers)

    def has_asked(self, what: str) -> bool:
        return self._answers.has_asked(what)

    @property
    def network(self) -> nn.Module:
        raise InputError(f"{short_name(self.blueprint.name)} is a function, and has no network")

    def history(self) -> History:
        return []


type CaptionerStage = NetworkStage | FunctionStage
