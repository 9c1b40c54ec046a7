"""The frozen captioner's samples, and the discriminators that learn against them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vcap_lib.base.files import read_json, write_json
from vcap_lib.cache.stage import Chunk, Stage
from vcap_lib.captioners.base import Sizes
from vcap_lib.data.model import Video
from vcap_lib.decoding.decoder import Decoder
from vcap_lib.decoding.searches import DecodingSettings
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.event_set import EventSet
from vcap_lib.models.discriminators import Discriminator, DiscriminatorSettings, build_discriminator
from vcap_lib.models.inputs import Words
from vcap_lib.study.stages.captioner import CaptionerStage, TrainedStage, with_file_parts
from vcap_lib.study.stages.events import EventStages
from vcap_lib.study.stages.fitted import FittedStage
from vcap_lib.training.defaults import OF_DISCRIMINATORS, TrainingSize, discriminator_defaults
from vcap_lib.training.discriminating import discriminator_task
from vcap_lib.training.loop import kept_epoch
from vcap_lib.training.networks import new_network, parameter_shapes, require_size, with_weights

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder


class SampleStage(Stage):
    """Rounds of one sample at temperature 1 for each training event; the first round covers validation too."""

    name = "samples"

    def __init__(self, captioner: CaptionerStage, rounds: int) -> None:
        self.captioner = captioner
        self.rounds = rounds
        settings = {"options": with_file_parts(captioner.captioner.writing_key()), "rounds": rounds}
        super().__init__(captioner.cache, settings, [captioner])

    def chunks(self, builder: "Builder") -> list[Chunk]:
        # A network draws one sample. Of a function's sentences, one is drawn.
        selector = SelectorSettings(weights={"random": 1})
        decoder = Decoder(self.captioner.load(builder), selector, DecodingSettings(samples=1, temperature=1))
        events = self.captioner.open_events(builder)
        return self.numbered_chunks(".json", (partial(self._sample, decoder, events, at) for at in range(self.rounds)))

    def _sample(self, decoder: Decoder, events: EventSet, number: int, path: Path) -> None:
        decoder = replace(decoder, seed=1000 * (self.captioner.seed + 1) + number)
        sentences: dict[int, list[int]] = {}
        for split in ("train", "val") if number == 0 else ("train",):
            videos = events.split(split)
            for name, described in decoder.describe(events, videos).items():
                for event, said in zip(videos[name], described, strict=True):
                    sentences[event] = events.vocabulary.encode(said.sentences[0])[: events.max_words]
        write_json(path, {"format": 1, "sentences": sentences}, indent=None)

    def samples(self) -> list[dict[int, Words]]:
        parts = (read_json(part)["sentences"] for part in sorted(self.folder.glob("part-*.json")))
        return [{int(event): tuple(words) for event, words in part.items()} for part in parts]


class DiscriminatorStage(TrainedStage, FittedStage):
    name = "discriminator"

    def __init__(
        self,
        kind: str,
        captioner: CaptionerStage,
        events: EventStages,
        training: DiscriminatorSettings,
        fits_defaults: bool,
    ) -> None:
        self.kind = kind
        self.captioner = captioner
        self.events = events
        self.training = training
        self.leave_to_the_data(training, OF_DISCRIMINATORS if fits_defaults else ())
        self.seed = captioner.seed
        self.label = f"({kind})"
        self.samples = SampleStage(captioner, min(training.rounds, training.epochs))
        used = training.model_dump(exclude={"head"} if kind in ("visual", "language") else None)
        settings = {"kind": kind, "training": used, "fitted": self.fitted, "events": events.in_keys()}
        super().__init__(captioner.cache, settings, [self.samples, events.pooled, *events.stages])

    def rule(self, videos: Sequence[Video]) -> dict[str, Any]:
        return discriminator_defaults(TrainingSize.of(videos), self.training)

    def _build(self, settings: DiscriminatorSettings, sizes: Sizes) -> Discriminator:
        return build_discriminator(self.kind, settings, sizes.stream_widths, sizes.vocabulary)

    def validate(self) -> None:
        least = partial(self._build, self.training, Sizes(dict.fromkeys(self.events.streams, 1), 5, 1))
        require_size(str(self), parameter_shapes(least))

    def open_events(self, builder: "Builder") -> EventSet:
        return self.captioner.open_events(builder, self.events)

    def untrained(self, events: EventSet) -> Discriminator:
        settings = self.chosen(events.videos)
        return new_network(str(self), partial(self._build, settings, Sizes.of(events)), events, self.seed)

    def make(self, builder: "Builder") -> None:
        events = self.open_events(builder)
        settings = self.chosen(events.videos)
        self.store_chosen(settings)
        network = self.untrained(events)
        samples = self.samples.samples()
        task = discriminator_task(self.kind, network, events, samples, settings.batch_size, settings.negative_weight)
        history = self.training_loop(builder, self.kind)(network, task, settings)
        accuracy = (kept_epoch(history) or {})["accuracy"]
        at_chance = None if accuracy > 0.55 else f"it prefers the true sentence {accuracy:.0%} of the time"
        self.save(network.state_dict(), history, at_chance=at_chance)

    def load(self, builder: "Builder") -> Discriminator:
        network = self._build(builder.built(self).chosen(), Sizes.of(self.open_events(builder)))
        return with_weights(str(self), network, self.weights())
