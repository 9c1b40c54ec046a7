"""Describing videos event by event: the captioner proposes, the scorers choose, and the winner is handed on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import batched
from typing import TYPE_CHECKING, Any, Protocol, cast

import torch
from torch import Tensor

from vcap_lib.base.device import best_device, mixed_precision
from vcap_lib.base.kernels import fast_kernels
from vcap_lib.base.plugins import PartName, look_up
from vcap_lib.data.model import Event
from vcap_lib.decoding import scorers
from vcap_lib.decoding.searches import Candidates, DecodingSettings, Search
from vcap_lib.decoding.selectors import Choice, Scorer, SelectorSettings, weighted_scores, winners
from vcap_lib.event_set import EventSet
from vcap_lib.models.inputs import Inputs, Words, earlier_tokens
from vcap_lib.text.cider import Cider

if TYPE_CHECKING:
    from vcap_lib.models.discriminators import Discriminator

type Watcher = Callable[[Choice], object]


class ProposesCandidates(Protocol):
    """The part of a `Captioner` that decoding uses."""

    def videos_at_once(self, search: Search) -> int: ...

    def propose(
        self,
        events: EventSet,
        numbers: Sequence[int],
        earlier: Sequence[Sequence[str]],
        extra: Sequence[Sequence[Words]],
        context: Tensor | None,
        search: Search,
    ) -> Candidates: ...


@dataclass(frozen=True)
class Decoder:
    """A captioner with its selector, and with the discriminators and n-gram weights that the selector's scorers use."""

    captioner: ProposesCandidates
    selector: SelectorSettings = field(default_factory=lambda: SelectorSettings(search="greedy"))
    settings: DecodingSettings = field(default_factory=DecodingSettings)
    seed: int = 0
    discriminators: Mapping[str, "Discriminator"] = field(default_factory=dict)
    cider: Cider | None = None

    @property
    def search(self) -> Search:
        selector = self.selector
        return Search(name=selector.search, seed=self.seed, interpolate=selector.interpolate, **dict(self.settings))

    @property
    def weights(self) -> Mapping[PartName, float]:
        if not self.selector.weights and self.selector.search == "beam" and self.settings.normalise:
            return {"likelihood": 1.0}
        return self.selector.weights

    def scorers(self, events: EventSet) -> dict[PartName, Scorer]:
        built_in: dict[str, Scorer] = {
            "consensus": partial(scorers.consensus, self.cider),
            "agreement": partial(scorers.agreement, self.cider, events),
            "expected": partial(scorers.expected, self.cider, events),
            "siglip": partial(scorers.siglip, events),
            "random": partial(scorers.at_random, self.seed),
            "length": scorers.length,
            "likelihood": scorers.likelihood,
            "repeat": scorers.repeat,
        }
        for kind, discriminator in self.discriminators.items():
            built_in[kind] = partial(scorers.by_discriminator, discriminator)
        return {name: look_up("scorer", name, built_in) for name in self.weights}

    def describe(
        self, events: EventSet, videos: Mapping[str, Sequence[int]], watch: Watcher | None = None
    ) -> dict[str, list[Event]]:
        """Each video's events with a sentence each. `videos` gives each id its events' numbers.

        `watch` is shown every choice before it is made.
        """
        # Longest first, so that the videos that have ended are always a batch's last rows.
        longest_first = sorted(videos.values(), key=len, reverse=True)
        sentences: dict[int, str] = {}
        with fast_kernels():
            for batch in batched(longest_first, self.captioner.videos_at_once(self.search)):
                sentences |= self._describe_batch(events, batch, watch)

        def described(number: int) -> Event:
            event = events.video_of[number].events[events.position_of[number]]
            return Event((sentences[number],), event.start, event.end)

        return {name: list(map(described, numbers)) for name, numbers in videos.items()}

    def _describe_batch(
        self, events: EventSet, videos: Sequence[Sequence[int]], watch: Watcher | None
    ) -> dict[int, str]:
        search = self.search
        scorer_of = self.scorers(events)
        sentences: dict[int, str] = {}
        words: dict[int, Words] = {}
        context = None
        for position in range(len(videos[0])):
            going_on = [video for video in videos if position < len(video)]
            numbers = [video[position] for video in going_on]
            earlier = [[sentences[number] for number in video[:position]] for video in going_on]
            earlier_words = [[words[number] for number in video[:position]] for video in going_on]
            extra = [scorers.extra_candidates(self.cider, events, each, self.selector.borrow) for each in numbers]
            if context is not None:
                context = context[: len(numbers)]

            candidates = self.captioner.propose(events, numbers, earlier, extra, context, search)
            inputs = cast(Inputs, _LazyInputs(partial(inputs_after, events, numbers, earlier_words)))
            retrieved = list(map(events.retrieved, numbers))
            choice = Choice(candidates, inputs, earlier_words, retrieved, events.vocabulary, numbers, earlier)
            with torch.inference_mode(), mixed_precision(best_device()):
                if watch:
                    watch(choice)
                best = winners(candidates, weighted_scores(choice, scorer_of, self.weights))

            for number, row in zip(numbers, best.tolist(), strict=True):
                sentences[number] = choice.sentences[row]
                words[number] = candidates.words[row]
            context = None if candidates.hidden is None else candidates.hidden[best]
        return sentences


def inputs_after(
    events: EventSet, numbers: Sequence[int], earlier: Sequence[Sequence[Words]], copy_words: int = 0
) -> Inputs:
    """A network's inputs for these events, each after the `earlier` sentences of its video."""
    return replace(events.inputs(numbers, copy_words=copy_words), earlier=earlier_tokens(earlier, events.device))


class _LazyInputs:
    """A function need not look at features, and then none are extracted unless a scorer does."""

    def __init__(self, make: Callable[[], Inputs]) -> None:
        self._make = cache(make)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._make(), name)
