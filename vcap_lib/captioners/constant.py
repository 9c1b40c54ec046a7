"""The captioner `constant`, which sees nothing: it gives every event the same training caption."""

from collections.abc import Callable, Sequence
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np
import torch

from vcap_lib.base.errors import InputError
from vcap_lib.captioners.base import Captioner, Sizes, Training, Weights
from vcap_lib.decoding.searches import Search
from vcap_lib.event_set import EventSet
from vcap_lib.text.cider import Cider, CiderIndex, Frequencies

if TYPE_CHECKING:
    from vcap_lib.training.loop import History

_CAPTIONS_AT_ONCE = 2000


class ConstantCaptioner(Captioner):
    caption: str

    def fit(self, events: EventSet, training: Training) -> "History":
        captions = [event.sentences for video in events.videos if video.split == "train" for event in video.events]
        if not captions:
            raise InputError("the captioner constant needs training captions, and the study gives no data.train.files")
        self.caption = best_against_the_others(captions)
        return []

    def save(self) -> Weights:
        return {"caption": torch.tensor(list(self.caption.encode()), dtype=torch.uint8)}

    def load(self, weights: Weights, sizes: Callable[[], Sizes]) -> None:
        self.caption = bytes(weights["caption"].tolist()).decode()

    def write(
        self, events: EventSet, numbers: Sequence[int], earlier: Sequence[Sequence[str]], search: Search
    ) -> list[list[str]]:
        return [[self.caption] for _ in numbers]


def best_against_the_others(events: Sequence[Sequence[str]]) -> str:
    """Given each event's captions, the caption with the highest mean CIDEr-D on the events other than its own."""
    cider = Cider(Frequencies.of(events))
    captions = [caption for own in events for caption in own]
    weights = np.array([1 / len(own) for own in events for _ in own])
    index = CiderIndex(cider, captions)
    on_all = np.concatenate([index.against(some, weights) for some in batched(captions, _CAPTIONS_AT_ONCE)])
    on_own = np.concatenate([cider.between(own, own).mean(1) for own in events])
    return captions[int(np.argmax(on_all - on_own))]
