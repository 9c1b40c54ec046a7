"""Proposers: from a video's timeline to the spans of its events. Each built-in one is its own settings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, TypeAdapter
from torch import Tensor, nn

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import PartName, look_up, require_callable, short_name
from vcap_lib.base.settings import Settings, validated
from vcap_lib.captioners.base import seed_everything
from vcap_lib.captioning.scenes import PENALTY, SHORT_CLIP, SHORTEST_EVENT, find_events
from vcap_lib.data.model import Event
from vcap_lib.evaluation.protocols import MAX_DENSE_PREDICTIONS
from vcap_lib.features.events import Span, Timeline
from vcap_lib.features.streams import Rows
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.models.spans import SpanNetwork, SpanSettings, pick_spans
from vcap_lib.training.loop import Task
from vcap_lib.training.proposing import Annotated, predict, proposing_task, span_chances

type State = dict[str, Tensor]
type Propose = Callable[[Timeline], Iterable[Sequence[float]]]


@dataclass(frozen=True)
class ProposerData:
    """What a proposer may learn from. `scale` is the spread of the training events' features."""

    train: Sequence[Annotated]
    val: Sequence[Annotated]
    scale: float
    seed: int
    fit: Callable[[nn.Module, Task, TrainingSettings], object]


class Proposer(Settings):
    looks: ClassVar[bool] = True  # whether it reads features
    learns: ClassVar[bool] = False  # whether it needs the training videos' spans
    seeded: ClassVar[bool] = False

    def learn(self, data: ProposerData) -> State:
        """All that is stored of it."""
        return {}

    def load(self, state: State) -> Propose:
        raise NotImplementedError


class Equal(Proposer):
    looks: ClassVar[bool] = False
    parts: int = Field(default=3, ge=1, le=MAX_DENSE_PREDICTIONS)

    def load(self, state: State) -> Propose:
        return lambda video: pairwise(np.linspace(0, video.duration, self.parts + 1))


class Changes(Proposer):
    penalty: PositiveFloat = PENALTY
    shortest: PositiveFloat = SHORTEST_EVENT
    whole_up_to: NonNegativeFloat = SHORT_CLIP

    def learn(self, data: ProposerData) -> State:
        return {"scale": torch.tensor(data.scale)}

    def load(self, state: State) -> Propose:
        scale = float(state["scale"])

        def propose(video: Timeline) -> list[Span]:
            times, vectors = video.features()
            return find_events(Rows(vectors, times), video.duration, scale, **dict(self))

        return propose


class _ByChances(Proposer):
    """It gives every span of a grid a chance, and expects a number of events. `surplus` times as many are picked."""

    learns: ClassVar[bool] = True
    steps: int = Field(default=24, ge=2, le=64)
    surplus: float = Field(default=1.0, gt=0, le=100)

    def expectations(self, state: State) -> Callable[[Timeline], tuple[np.ndarray, float]]:
        raise NotImplementedError

    def load(self, state: State) -> Propose:
        expect = self.expectations(state)

        def propose(video: Timeline) -> Iterable[Sequence[float]]:
            for start, window in _windows(video, float(state["durations"].max())):
                chances, count = expect(window)
                yield from start + window.duration * pick_spans(
                    chances, max(1, round(self.surplus * count)), self.steps
                )

        return propose


def _windows(video: Timeline, longest: float) -> Iterable[tuple[float, Timeline]]:
    """A video far longer than any that was learnt from is taken piece by piece. Each comes with its start."""
    features = cache(video.features)

    def rows(start: float, end: float) -> Rows:
        times, vectors = features()
        near = slice(max(0, int(times.searchsorted(start)) - 1), int(times.searchsorted(end)) + 1)
        return Rows(vectors[near], times[near] - start)

    for start, end in pairwise(np.linspace(0, video.duration, max(1, round(video.duration / longest)) + 1).tolist()):
        yield start, Timeline(video.video, end - start, partial(rows, start, end))


class Commonest(_ByChances):
    """The baseline that sees nothing: the spans of that `share` of the training videos which is nearest in length."""

    looks: ClassVar[bool] = False
    share: float = Field(default=0.2, gt=0, le=1)

    def learn(self, data: ProposerData) -> State:
        return {
            "durations": torch.tensor([video.duration for video, _ in data.train]),
            "counts": torch.tensor([len(spans) for _, spans in data.train]),
            "spans": torch.cat([torch.tensor(spans) / video.duration for video, spans in data.train]),
        }

    def expectations(self, state: State) -> Callable[[Timeline], tuple[np.ndarray, float]]:
        durations, counts = state["durations"].numpy(), state["counts"].numpy()
        chances = np.stack([span_chances(spans.numpy(), self.steps) for spans in state["spans"].split(counts.tolist())])

        def expect(video: Timeline) -> tuple[np.ndarray, float]:
            gaps = np.abs(np.log(durations / video.duration))
            alike = gaps <= np.quantile(gaps, self.share)
            return chances[alike].mean(0), counts[alike].mean()

        return expect


class Learnt(SpanSettings, _ByChances):
    seeded: ClassVar[bool] = True

    def learn(self, data: ProposerData) -> State:
        torch.manual_seed(data.seed)
        network = SpanNetwork(self, data.train[0][0].steps(1).shape[1]).to(best_device())
        nn.init.constant_(network.count.bias, np.log(np.mean([len(spans) for _, spans in data.train])))
        data.fit(network, proposing_task(network, data.train, data.val, self, data.scale), self)
        longest = max(video.duration for video, _ in data.train)
        return network.state_dict() | {"scale": torch.tensor(data.scale), "durations": torch.tensor([longest])}

    def expectations(self, state: State) -> Callable[[Timeline], tuple[np.ndarray, float]]:
        network = SpanNetwork(self, state["looks.1.weight"].shape[1])
        network.load_state_dict({name: state[name] for name in network.state_dict()})
        network.eval()

        @torch.inference_mode()
        def expect(video: Timeline) -> tuple[np.ndarray, float]:
            logits, log_counts = predict(network, [video], self.steps, float(state["scale"]))
            return logits[0].softmax(0).numpy(), log_counts.exp().item()

        return expect


class FunctionProposer(Proposer):
    """A user's function of a timeline. `options` are its keyword arguments."""

    seeded: ClassVar[bool] = True
    name: PartName
    options: dict[str, Any]

    def function(self) -> Callable[..., Any]:
        function = look_up("proposer", self.name, dict.fromkeys(["annotated", *PROPOSERS]))
        if isinstance(function, type) or not callable(function):
            raise InputError(f"the proposer {short_name(self.name)} should be a function of a video's timeline")
        require_callable(function, self.name, "a timeline", self.options)
        return function

    def learn(self, data: ProposerData) -> State:
        return {"seed": torch.tensor(data.seed)}

    def load(self, state: State) -> Propose:
        function = self.function()

        def propose(video: Timeline) -> list[Span]:
            seed_everything(f"{int(state['seed'])}/{video.video}")
            where = f"{short_name(self.name)} should return pairs of start and end, and for the video '{video.video}'"
            return validated(_SPANS, function(video, **self.options), where)

        return propose


_SPANS: TypeAdapter[list[Span]] = TypeAdapter(list[Span], config={"allow_inf_nan": False})
PROPOSERS: dict[str, type[Proposer]] = {"equal": Equal, "changes": Changes, "commonest": Commonest, "learnt": Learnt}


class ProposerSettings(Settings):
    """A built-in proposer has the section of its name, and a user's own has `options`."""

    stream: str | None = None
    equal: Equal = Equal()
    changes: Changes = Changes()
    commonest: Commonest = Commonest()
    learnt: Learnt = Learnt()
    options: dict[str, JsonValue] = {}

    def of(self, name: PartName) -> dict[str, Any]:
        return getattr(self, str(name)).model_dump() if name in PROPOSERS else self.options


def named_proposer(name: PartName, options: Mapping[str, Any]) -> Proposer:
    if name in PROPOSERS:
        return validated(TypeAdapter(PROPOSERS[str(name)]), dict(options), f"the options of {name}")
    own = FunctionProposer(name=name, options=dict(options))
    own.function()
    return own


def within(video: Timeline, spans: Iterable[Sequence[float]]) -> list[Span]:
    """In order of time and cut to the video. An empty span is dropped, and a repeated one counts once."""
    cut = (Event((), round(float(start), 3), round(float(end), 3)).span(video.duration) for start, end in spans)
    kept = sorted({(start, end) for start, end in cut if start < end})
    if len(kept) > MAX_DENSE_PREDICTIONS:
        raise InputError(
            f"{len(kept):,} events are proposed for '{video.video}', and the limit is {MAX_DENSE_PREDICTIONS:,}"
        )
    return kept
