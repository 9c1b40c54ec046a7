"""The frozen captioner's samples, and the discriminators that learn against them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from torch import nn

from vcap_lib.base.files import read_json, write_json
from vcap_lib.captioning.narrator import Narrator
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.decoding.turns import DecodingSettings
from vcap_lib.models.discriminators import Discriminator, DiscriminatorSettings, build_discriminator
from vcap_lib.models.inputs import Words
from vcap_lib.study.stage import PartedStage
from vcap_lib.study.stages.captioner import CaptionerStage
from vcap_lib.study.stages.material import Material
from vcap_lib.study.stages.trained import TrainedStage
from vcap_lib.training.discriminating import discriminator_task


class SampleStage(PartedStage):
    """Rounds of one sample at temperature 1 for each training event; the first round covers validation too."""

    name = "samples"
    suffix = ".json"
    sharded = False  # too little work to be worth a round of waiting

    def __init__(self, captioner: CaptionerStage, rounds: int) -> None:
        super().__init__(captioner.cache, rounds, captioner)
        self.captioner, self.rounds = captioner, rounds

    def parts(self) -> Sequence[Callable[[Path], None]]:
        return [partial(self._sample, number) for number in range(self.rounds)]

    def _sample(self, number: int, path: Path) -> None:
        material, seed = self.captioner.material, 1000 * (self.captioner.seed + 1) + number
        # A network draws one sample. Of a function's sentences, one is drawn.
        selector, decoding = SelectorSettings(weights={"random": 1}), DecodingSettings(samples=1, temperature=1)
        narrator = Narrator(self.captioner.captioner(), selector, decoding, seed)
        sentences: dict[int, Words] = {}
        for split in ("train", "val") if number == 0 else ("train",):
            videos = material.split(split)
            for name, said in narrator.describe(material, videos).items():
                encoded = (tuple(material.vocabulary.encode(each.sentences[0])[: material.max_words]) for each in said)
                sentences |= zip(videos[name], encoded, strict=True)
        write_json(path, {"format": 1, "sentences": sentences}, indent=None)

    def samples(self) -> list[dict[int, Words]]:
        parts = (read_json(part)["sentences"] for part in sorted(self.folder.glob("part-*.json")))
        return [{int(event): tuple(words) for event, words in part.items()} for part in parts]


class DiscriminatorStage(TrainedStage):
    name = "discriminator"

    def __init__(
        self, kind: str, captioner: CaptionerStage, material: Material, settings: DiscriminatorSettings
    ) -> None:
        self.kind, self.material, self.settings, self.seed = kind, material, settings, captioner.seed
        self.samples, self.label = SampleStage(captioner, min(settings.rounds, settings.epochs)), f"({kind})"
        used = settings.model_dump(exclude={"head"} if kind in ("visual", "language") else None, exclude_defaults=True)
        super().__init__(captioner.cache, [kind, used], self.samples, material.events, material.words, material.phrases)

    def build(self, stream_widths: dict[str, int], vocabulary_size: int) -> nn.Module:
        return build_discriminator(self.kind, self.settings, stream_widths, vocabulary_size)

    def make(self, folder: Path) -> None:
        model, settings, examples = self.fresh(), self.settings, self.material.examples
        assert isinstance(model, Discriminator)
        task = discriminator_task(
            self.kind, model, examples, self.samples.samples(), settings.batch_size, settings.negative_weight
        )
        self.train(folder, model, task, settings)

    def at_chance(self, kept: dict[str, float]) -> str | None:
        return None if kept["accuracy"] > 0.55 else f"it prefers the true sentence {kept['accuracy']:.0%} of the time"
