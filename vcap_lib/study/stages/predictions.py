"""Captioning a split under one selector."""

from collections.abc import Mapping
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

from vcap_lib.base.files import write_json
from vcap_lib.cache.stage import Chunk, Stage
from vcap_lib.data.predictions import Predictions, as_submission, read_predictions
from vcap_lib.decoding.decoder import Decoder
from vcap_lib.decoding.searches import DecodingSettings
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.event_set import EventSet
from vcap_lib.study.stages.captioner import CaptionerStage, with_file_parts
from vcap_lib.study.stages.discriminators import DiscriminatorStage
from vcap_lib.study.stages.events import EventStages
from vcap_lib.study.stages.text import FrequencyStage
from vcap_lib.text.cider import Cider, Frequencies

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder

_VIDEOS_A_CHUNK = 256


class PredictionStage(Stage):
    """`discriminators` and `frequencies` are the stages behind the selector's scorers."""

    name = "predictions"

    def __init__(
        self,
        captioner: CaptionerStage,
        events: EventStages,
        selector: SelectorSettings,
        decoding: DecodingSettings,
        discriminators: Mapping[str, DiscriminatorStage],
        frequencies: FrequencyStage | None,
        split: str,
        label: str,
    ) -> None:
        self.captioner = captioner
        self.events = events
        self.selector = selector
        self.decoding = decoding
        if selector.temperature is not None:
            self.decoding = decoding.model_copy(update={"temperature": selector.temperature})
        self.discriminators = discriminators
        self.frequencies = frequencies
        self.neighbours = events.neighbours() if selector.reads_pool else None
        self.split = split
        self.label = f"({label}, {split})"

        read = {"greedy": set(), "beam": {"beam", "normalise"}, "sample": {"samples", "temperature"}}[selector.search]
        text_tower = next((stream.backbone for stream in events.streams.values()), None)
        settings = {
            "options": with_file_parts(captioner.captioner.writing_key()),
            "events": events.in_keys(),
            "search": {"name": selector.search, **self.decoding.model_dump(include=read)},
            "weights": selector.weights,
            "borrow": selector.borrow,
            "interpolate": selector.interpolate,
            "siglip": events.listing.sources.backbone(text_tower)
            if text_tower and "siglip" in selector.weights
            else None,
            "split": split,
        }
        inputs = [captioner, *events.stages, *discriminators.values(), frequencies, self.neighbours]
        is_proposed = events.listing is not captioner.events.listing
        if is_proposed and "retrieved" in captioner.needs:
            inputs.append(events.neighbours())
        super().__init__(captioner.cache, settings, inputs, on_request=[events.pooled])

    def decoder(self, builder: "Builder") -> Decoder:
        builder.build(self.inputs)
        discriminators = {kind: stage.load(builder) for kind, stage in self.discriminators.items()}
        cider = Cider(Frequencies.read(self.frequencies.file)) if self.frequencies else None
        captioner = self.captioner.load(builder)
        return Decoder(captioner, self.selector, self.decoding, self.captioner.seed, discriminators, cider)

    def open_events(self, builder: "Builder") -> EventSet:
        return self.captioner.open_events(builder, self.events, self.selector.reads_pool)

    def chunks(self, builder: "Builder") -> list[Chunk]:
        decoder = self.decoder(builder)
        events = self.open_events(builder)

        def describe(videos: Mapping[str, range], path: Path) -> None:
            write_json(path, as_submission(decoder.describe(events, videos)))

        groups = batched(events.split(self.split).items(), _VIDEOS_A_CHUNK)
        return self.numbered_chunks(".json", (partial(describe, dict(group)) for group in groups))

    def predictions(self) -> Predictions:
        parts = map(read_predictions, sorted(self.folder.glob("part-*.json")))
        return {name: events for part in parts for name, events in part.items()}
