"""Describing videos event by event: the captioner proposes, the scorers choose, and the winner is handed on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, cast

import torch

from vcap_lib.base.device import best_device, mixed_precision
from vcap_lib.base.kernels import fast_kernels
from vcap_lib.decoding.selectors import Choice, Scorer, Search, weighted_scores, winners
from vcap_lib.decoding.turns import Captioner, DecodingSettings, EventSource, Turn
from vcap_lib.models.inputs import Inputs, Words

type Watcher = Callable[[Choice], object]


@dataclass(frozen=True)
class Decoder:
    captioner: Captioner
    search: Search = "greedy"
    settings: DecodingSettings = field(default_factory=DecodingSettings)
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    lender: Callable[[int], list[Words]] | None = None  # more candidates, by an event's number

    def describe(
        self, source: EventSource, videos: Mapping[str, Sequence[int]], watch: Watcher | None = None
    ) -> dict[str, list[str]]:
        """A sentence for each event of each video, which is given as its events' numbers."""
        # Longest first, so that the videos that have ended are always a batch's last rows.
        longest_first = sorted(videos.items(), key=lambda video: -len(video[1]))
        said: dict[str, list[str]] = {}
        with fast_kernels():
            for batch in batched(longest_first, self.captioner.videos_at_once(self.search, self.settings)):
                said |= self._describe_batch(source, dict(batch), watch)
        return {name: said[name] for name in videos}

    def _describe_batch(
        self, source: EventSource, videos: dict[str, Sequence[int]], watch: Watcher | None
    ) -> dict[str, list[str]]:
        chosen: dict[str, list[Words]] = {name: [] for name in videos}
        said: dict[str, list[str]] = {name: [] for name in videos}
        context = None
        for position in range(max(map(len, videos.values()))):
            names = [name for name, events in videos.items() if position < len(events)]
            events = [videos[name][position] for name in names]
            turn = Turn(
                source,
                names,
                position,
                events,
                earlier=[list(chosen[name]) for name in names],
                earlier_sentences=[list(said[name]) for name in names],
                context=None if context is None else context[: len(names)],
                borrowed=[self.lender(event) if self.lender else [] for event in events],
                search=self.search,
                settings=self.settings,
                seed=self.seed,
            )
            choice, best = self._choose(turn, watch)
            for name, row in zip(names, best.tolist(), strict=True):
                chosen[name].append(choice.candidates.words[row])
                said[name].append(choice.sentences[row])
            context = choice.candidates.hidden[best]
        return said

    def _choose(self, turn: Turn, watch: Watcher | None) -> tuple[Choice, torch.Tensor]:
        candidates, source = self.captioner.propose(turn), turn.source
        inputs = vars(turn).get("inputs") or cast(Inputs, _InputsOnRequest(turn))
        retrieved = list(map(source.retrieved, turn.events))
        choice = Choice(
            candidates, inputs, turn.earlier, retrieved, source.vocabulary, turn.events, turn.earlier_sentences
        )
        with torch.inference_mode(), mixed_precision(best_device()):
            if watch:
                watch(choice)
            return choice, winners(candidates, weighted_scores(choice, self.scorers, self.weights))


@dataclass(frozen=True)
class _InputsOnRequest:
    """A function need not look at features, and then none are extracted unless a scorer does."""

    turn: Turn

    def __getattr__(self, name: str) -> Any:
        return getattr(self.turn.inputs, name)
