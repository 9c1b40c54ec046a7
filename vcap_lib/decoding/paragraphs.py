"""Describing videos event by event: search, select, and hand the winner's state on."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
import torch
from pydantic import Field, PositiveInt

from vcap_lib.base.device import mixed_precision
from vcap_lib.base.settings import Settings
from vcap_lib.decoding.searches import Candidates, beam, greedy, sample, with_sentences
from vcap_lib.decoding.selectors import Choice, Scorer, weighted_scores, winners
from vcap_lib.models.interface import Captioner, Inputs, State, Words
from vcap_lib.text.vocabulary import START, Vocabulary


class DecodingSettings(Settings):
    samples: PositiveInt = 100
    temperature: float = Field(default=0.2, ge=0)
    beam: PositiveInt = 3


class EventSource(Protocol):
    """Events by number, without their true sentences."""

    vocabulary: Vocabulary
    max_words: int

    def inputs(self, events: Sequence[int]) -> Inputs: ...

    def retrieved(self, event: int) -> list[Words]: ...


@dataclass(frozen=True)
class Decoder:
    model: Captioner
    search: Literal["greedy", "beam", "sample"] = "greedy"
    settings: DecodingSettings = field(default_factory=DecodingSettings)
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    lender: Callable[[int], list[Words]] | None = None  # more candidates, by an event's number

    def describe(
        self,
        source: EventSource,
        videos: Mapping[str, Sequence[int]],
        watch: Callable[[Choice], object] | None = None,
    ) -> dict[str, list[Words]]:
        """A sentence for each event of each video, which is given as its events' numbers."""
        self.model.eval()
        chosen: dict[str, list[Words]] = {}
        for batch in self._batches(videos):
            with torch.inference_mode(), mixed_precision(self.model.output.weight.device):
                chosen |= self._describe_batch(source, batch, watch)
        return {name: chosen[name] for name in videos}

    def _batches(self, videos: Mapping[str, Sequence[int]]) -> Iterator[dict[str, Sequence[int]]]:
        # Longest first, so that the videos that have ended are always a batch's last rows.
        names = sorted(videos, key=lambda name: -len(videos[name]))
        rows_an_event = {"greedy": 1, "beam": self.settings.beam, "sample": self.settings.samples}[self.search]
        size = min(256, max(1, 2400 // rows_an_event)) * (8 if self.model.output.weight.is_cuda else 1)
        for start in range(0, len(names), size):
            yield {name: videos[name] for name in names[start : start + size]}

    def _describe_batch(
        self, source: EventSource, videos: dict[str, Sequence[int]], watch: Callable[[Choice], object] | None
    ) -> dict[str, list[Words]]:
        chosen: dict[str, list[Words]] = {name: [] for name in videos}
        context = None
        for position in range(max(map(len, videos.values()))):
            names = [name for name, events in videos.items() if position < len(events)]
            events = [videos[name][position] for name in names]
            inputs = source.inputs(events)
            state = self.model.start(self.model.encode(inputs), None if context is None else context[: len(names)])
            candidates = self._candidates(state, names, position, source.max_words)
            if self.lender:
                candidates = with_sentences(candidates, self.model, state, list(map(self.lender, events)))
            earlier = [list(chosen[name]) for name in names]
            retrieved = list(map(source.retrieved, events))
            choice = Choice(candidates, inputs, earlier, retrieved, source.vocabulary, events)
            if watch:
                watch(choice)
            best = winners(candidates, weighted_scores(choice, self.scorers, self.weights))
            for name, row in zip(names, best.tolist(), strict=True):
                chosen[name].append(candidates.words[row])
            context = candidates.hidden[best]
        return chosen

    def _candidates(self, state: State, names: list[str], position: int, max_words: int) -> Candidates:
        if self.search == "greedy":
            return greedy(self.model, state, max_words)
        if self.search == "beam":
            return beam(self.model, state, self.settings.beam, max_words)
        draws = event_draws(self.seed, names, position, (self.settings.samples, max_words + 1))
        return sample(self.model, state, draws.to(state["hidden"].device), self.settings.temperature)


def event_draws(seed: int, videos: Sequence[str], position: int, shape: tuple[int, int]) -> torch.Tensor:
    """Each event has its own random numbers, so its caption does not depend on its batch or shard."""
    generators = [np.random.default_rng([seed, zlib.crc32(name.encode()), position]) for name in videos]
    return torch.from_numpy(np.stack([generator.random(shape, np.float32) for generator in generators]))


@torch.inference_mode()
def attention_maps(
    model: Captioner, source: EventSource, events: Sequence[int], sentences: Sequence[Words]
) -> list[np.ndarray]:
    """For each sentence of one video, the weights (words, slots) under which its words were written."""
    model.eval()
    maps, context = [], None
    for event, words in zip(events, sentences, strict=True):
        inputs = source.inputs([event])
        state, weights = model.start(model.encode(inputs), context), []
        for word in (START, *words):
            state = model.step(inputs.event.new_tensor([word]), state)
            weights.append(state["attention"][0])
        maps.append(torch.stack(weights[:-1]).cpu().numpy())
        context = state["hidden"]
    return maps
