"""The frozen generator's samples, and the discriminators that learn against them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from torch import nn

from vcap_lib.base.files import read_json, write_json
from vcap_lib.decoding.paragraphs import Decoder, DecodingSettings
from vcap_lib.models.building import build_discriminator
from vcap_lib.models.interface import Words
from vcap_lib.study.cache import PartedStage
from vcap_lib.study.settings import DiscriminatorSettings
from vcap_lib.study.stages.captioner import CaptionerStage, Material, TrainedStage
from vcap_lib.training.discriminating import discriminator_task
from vcap_lib.training.loop import fit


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
        examples = self.captioner.material.examples
        seed = 1000 * (self.captioner.seed + 1) + number
        decoder = Decoder(self.captioner.model, "sample", DecodingSettings(samples=1, temperature=1), seed=seed)
        sentences: dict[int, Words] = {}
        for split in ("train", "val") if number == 0 else ("train",):
            videos = examples.split(split)
            for name, chosen in decoder.describe(examples, videos).items():
                sentences |= zip(videos[name], chosen, strict=True)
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
        super().__init__(captioner.cache, [kind, used], self.samples, *material.stages)

    def build(self) -> nn.Module:
        examples, settings = self.material.examples, self.settings
        sizes = examples.stream_widths, len(examples.vocabulary), settings.width, settings.dropout
        return build_discriminator(self.kind, settings.head, *sizes)

    def make(self, folder: Path) -> None:
        model, settings, examples = self.fresh(), self.settings, self.material.examples
        task = discriminator_task(
            self.kind, model, examples, self.samples.samples(), settings.batch_size, settings.negative_weight
        )
        self.save(folder, model, fit(model, task, settings, self.seed, folder))
