"""The one path from videos to their sentences. A study caches its parts, and a saved model stores them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vcap_lib.captioning.footage import Footage
from vcap_lib.data.model import Event
from vcap_lib.data.predictions import Predictions
from vcap_lib.decoding.paragraphs import Decoder, Watcher
from vcap_lib.decoding.scorers import Judges
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.decoding.turns import Captioner, DecodingSettings
from vcap_lib.text.cider import Cider


@dataclass(frozen=True)
class Narrator:
    """events ─ streams ─ retriever (the footage) ─ captioner ─ candidates ─ selector ─ sentences"""

    captioner: Captioner
    selector: SelectorSettings = field(default_factory=lambda: SelectorSettings(search="greedy"))
    decoding: DecodingSettings = field(default_factory=DecodingSettings)
    seed: int = 0
    discriminators: Mapping[str, Any] = field(default_factory=dict)
    cider: Cider | None = None

    def decoder(self, footage: Footage) -> Decoder:
        backbones = {name: stream.backbone for name, stream in footage.reading.streams.items()}
        judges = Judges(self.discriminators, self.cider, footage.pool, backbones, self.seed, footage.expected)
        selector = self.selector
        per_token = selector.search == "beam" and self.decoding.normalise
        weights = selector.weights or ({"likelihood": 1.0} if per_token else {})
        scorers = {name: judges.scorer(name) for name in weights}
        lender = judges.lender(selector.borrow, footage.vocabulary, footage.max_words)
        return Decoder(self.captioner, selector.search, self.decoding, scorers, weights, self.seed, lender)

    def describe(self, footage: Footage, videos: Mapping[str, range], watch: Watcher | None = None) -> Predictions:
        """`videos` gives each id its events' numbers in the footage."""
        said = self.decoder(footage).describe(footage, videos, watch)
        return {
            name: [
                Event((sentence,), event.start, event.end)
                for sentence, event in zip(said[name], footage.places[numbers[0]][0].events, strict=True)
            ]
            for name, numbers in videos.items()
        }
