"""The stages of a pretrained captioner: its tower's output, its adapter, and the captioner that reads both."""

import random
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import short_name
from vcap_lib.captioning.blueprint import Blueprint
from vcap_lib.captioning.vlm.captioner import VlmCaptioner
from vcap_lib.captioning.vlm.tuning import tuning_task
from vcap_lib.decoding.turns import Captioner
from vcap_lib.models.vlm import Vlm, VlmSettings
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.captioner import FunctionStage
from vcap_lib.study.stages.material import Material
from vcap_lib.study.stages.sources import Sources
from vcap_lib.study.stages.trained import TrainedStage
from vcap_lib.training.loop import History

_OF_THE_MODEL = {"model", "revision"}  # the tower's key stands for these
_OF_WRITING = {"one_sentence", "brevity", "max_tokens"}  # tuning does not depend on these


class TowerStage(Stage):
    """Its folder gathers what the frozen tower makes of each event, for all prompts, adapters and seeds."""

    name = "captioner"

    def __init__(self, sources: Sources, settings: VlmSettings) -> None:
        self.sources, self.label = sources, f"(the tower of {short_name(settings.model)})"
        model = sources.fingerprint(settings.model) if Path(settings.model).is_dir() else settings.model
        super().__init__(sources.cache, [model, settings.pinned, settings.precision])

    def foresee(self) -> None:
        if not (self.sources.settings.videos or self.sources.demo):
            raise InputError("the captioner vlm looks at pictures, and the study names no `data.videos`")

    def make(self, folder: Path) -> None:
        """Nothing is seen until it is asked for."""

    @property
    def outputs(self) -> Path:
        return self.folder / "outputs"


class LoraStage(TrainedStage):
    name = kind = "captioner"
    collective = True

    def __init__(self, settings: VlmSettings, material: Material, tower: TowerStage, key: object, seed: int) -> None:
        self.settings, self.material, self.tower, self.seed = settings, material, tower, seed
        self.label, self.on_request = f"(LoRA on {short_name(settings.model)}, seed {seed})", [material.events]
        searched = material.search() if settings.retrieved != "none" else None
        used = settings.model_dump(exclude=_OF_THE_MODEL | _OF_WRITING, exclude_defaults=True)
        super().__init__(tower.cache, [used, key, seed], tower, material.sources.demo, searched)

    def foresee(self) -> None:
        """No limit on the size applies, as the model itself is not trained."""

    def make(self, folder: Path) -> None:
        lora = self.settings.lora
        assert lora
        _loaded.cache_clear()
        torch.manual_seed(self.seed)
        vlm, training = Vlm(self.settings, self.tower.outputs), self._events("train")
        chosen = random.Random(self.seed).sample(training, min(len(training), lora.events or len(training)))
        self.train(folder, vlm.adapter, tuning_task(vlm, self.material, chosen, self._events("val"), lora), lora)

    def _events(self, split: str) -> Sequence[int]:
        """Those with pictures and captions."""
        found = [
            event
            for event, (video, position) in enumerate(self.material.places)
            if video.split == split and video.events[position].sentences
            if video.id in self.material.sources.dataset.media
        ]
        if not found:
            raise InputError(f"LoRA needs captioned videos, and the split '{split}' has none under `data.videos`")
        return found

    def at_chance(self, kept: dict[str, float]) -> None:
        """A pretrained model does not start there."""


class VlmStage(FunctionStage):
    """As for a function, no features are made for it. `key` stands for the files that it reads."""

    def __init__(self, blueprint: Blueprint, material: Material, key: object, seed: int) -> None:
        self.blueprint, self.material, self.seed, settings = blueprint, material, seed, blueprint.part
        self.tower = TowerStage(material.sources, settings)
        self.lora = LoraStage(settings, material, self.tower, key, seed) if settings.lora else None
        self.label, self.on_request = f"({short_name(settings.model)}, seed {seed})", [material.events]
        searched = material.search() if blueprint.reads_captions else None
        used = settings.model_dump(exclude=_OF_THE_MODEL, exclude_defaults=True)
        inputs = self.tower, self.lora, material.sources.demo, searched
        Stage.__init__(self, self.tower.cache, [used, key, seed], *inputs)

    def warnings(self) -> list[str]:
        return [self.blueprint.caveat]

    def captioner(self) -> Captioner:
        return VlmCaptioner(partial(_loaded, self))

    def has_asked(self, what: str) -> bool:
        return what == "retrieved" and self.blueprint.reads_captions

    def adapter(self) -> dict[str, Tensor]:
        return load_file(self.lora.folder / "weights.safetensors") if self.lora else {}

    @property
    def network(self) -> nn.Module:
        raise InputError("vlm is a pretrained model, and no word-by-word network")

    def history(self) -> History:
        return self.lora.history() if self.lora else []


@lru_cache(maxsize=1)  # a run of several variants holds one model at a time
def _loaded(stage: VlmStage) -> Vlm:
    return Vlm(stage.blueprint.part, stage.tower.outputs, stage.adapter())
