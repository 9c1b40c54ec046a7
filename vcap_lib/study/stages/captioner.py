"""The one stage that fits any captioner, and what it shares with the other stages that train."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from safetensors.torch import load_file
from torch import nn

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import REFERENCE, FilePart, look_up, short_name
from vcap_lib.base.settings import map_values
from vcap_lib.base.weights import save_weights
from vcap_lib.cache.stage import Stage
from vcap_lib.captioners.base import NETWORKS, Captioner, Sizes, Training, Weights
from vcap_lib.data.model import Video
from vcap_lib.event_set import EventSet, LazyFeatures
from vcap_lib.models.settings import MAX_WORDS, NetworkSettings, TrainingSettings
from vcap_lib.study.stages.events import EventStages
from vcap_lib.study.stages.fitted import FittedStage
from vcap_lib.study.stages.text import ClusterStage, training_events
from vcap_lib.text.vectors import require_spacy_model
from vcap_lib.text.vocabulary import split_words
from vcap_lib.training.defaults import OF_NETWORKS, TrainingSize, network_defaults
from vcap_lib.training.loop import History, Task, fit, kept_epoch
from vcap_lib.training.losses import LOSSES, ClusterLoss, Loss, LossSettings, cross_entropy, scaled_cross_entropy
from vcap_lib.training.networks import require_size

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder
    from vcap_lib.study.stages.discriminators import DiscriminatorStage
    from vcap_lib.training.captioning import ObjectiveSettings

_SIZES = ("width", "max_words")  # a network that goes on from another takes these over


class TrainedStage(Stage):
    """A stage that leaves weights, and a row of figures for each epoch."""

    seed: int

    def training_loop(self, builder: "Builder", kind: str) -> Callable[[nn.Module, Task, TrainingSettings], History]:
        """It keeps its checkpoint in the stage's folder. `kind` names its curves."""
        curves = builder.curves and builder.curves / builder.title(self) / kind
        return partial(fit, seed=self.seed, folder=self.folder, processes=builder.processes_for(self), curves=curves)

    def save(self, weights: Mapping[str, torch.Tensor], history: History, **facts: object) -> None:
        save_weights(weights, self.folder / "weights.safetensors")
        write_json(self.folder / "history.json", {"format": 1, "epochs": history, **facts})

    def weights(self) -> Weights:
        return load_file(self.folder / "weights.safetensors")

    def history(self) -> History:
        return read_json(self.folder / "history.json")["epochs"]

    def warnings(self) -> list[str]:
        reason = read_json(self.folder / "history.json").get("at_chance")
        return [f"{self} is still at chance: {reason}"] if reason else []


@dataclass(frozen=True)
class LossStages:
    """A study's loss and objective, with the stages that they read."""

    loss: LossSettings
    objective: "ObjectiveSettings"
    protocol: str
    clusters: ClusterStage | None = None
    imitated: "CaptionerStage | None" = None  # the network with the cluster loss whose size the control takes
    start: "CaptionerStage | None" = None  # what `init_from` names
    discriminators: Mapping[str, "DiscriminatorStage"] = field(default_factory=dict)  # of the reward

    @property
    def stages(self) -> list[Stage | None]:
        return [self.clusters, self.imitated, self.start, *self.discriminators.values()]

    def in_keys(self) -> dict[str, object]:
        """Without the settings that this loss and objective do not read."""
        return {
            "loss": self.loss if self.clusters else self.loss.name,
            "objective": self.objective.name if self.objective.name == "teacher-forcing" else self.objective,
            "protocol": self.protocol,
        }

    def __str__(self) -> str:
        if self.objective.name != "teacher-forcing":
            return f"then {short_name(self.objective.name)}"
        return f"loss {short_name(self.loss.name)}"

    def _loss(self, seed: int) -> Loss:
        if self.clusters:
            clusters = self.clusters.table["cluster"]
            if self.loss.shuffled:
                clusters = clusters.sample(frac=1, random_state=seed)
            return ClusterLoss(torch.tensor(clusters.tolist()), self.loss.lam, self.loss.name == "soft")
        if self.imitated:
            return scaled_cross_entropy(fmean(epoch["factor"] for epoch in self.imitated.history()))
        return look_up("loss", self.loss.name, dict.fromkeys(LOSSES, cross_entropy))

    def added_to(self, training: Training, builder: "Builder", seed: int) -> Training:
        return replace(
            training,
            protocol=self.protocol,
            loss=self._loss(seed),
            objective=self.objective,
            start=self.start.weights() if self.start else None,
            discriminators={
                kind: (stage.load(builder), stage.open_events(builder)) for kind, stage in self.discriminators.items()
            },
        )


class OutputStage(Stage):
    """Its folder gathers what a captioner computes as it runs, for all variants with the same `outputs_key`."""

    name = "captioner"

    def __init__(self, events: EventStages, captioner: Captioner, key: Mapping[str, Any]) -> None:
        self.sources = events.listing.sources
        self.captioner = captioner
        self.label = f"(the shared outputs of {captioner})"
        super().__init__(events.listing.cache, {"outputs": key}, modules=captioner.modules())

    def checked_files(self) -> list[Path]:
        return []


class CaptionerStage(TrainedStage, FittedStage):
    """It holds the captioner's weights, if it has any, and else gathers its answers.

    `max_words` is always left to the data, and with `fits_defaults` so is the training of a built-in network.
    """

    name = "captioner"

    def __init__(
        self, captioner: Captioner, events: EventStages, losses: LossStages | None = None, fits_defaults: bool = False
    ) -> None:
        self.captioner = captioner
        self.events = events
        self.losses = losses
        self._start = losses.start if losses else None
        self.needs = captioner.needs_with(events.borrow_from)
        self._may_read = self.needs | captioner.may_ask_for
        self.seed = captioner.seed
        self.collective = "training" in captioner.needs
        with_phrases = " with phrases" if events.phrases else ""
        self.label = f"({captioner}{with_phrases}, {f'{losses}, ' if losses else ''}seed {self.seed})"

        of_training = OF_NETWORKS if fits_defaults and captioner.name in NETWORKS else ()
        self.leave_to_the_data(captioner.event_settings, [*of_training, "max_words"])

        sources = events.listing.sources
        shared = captioner.outputs_key()
        self.outputs = OutputStage(events, captioner, shared) if shared else None
        settings = {
            "captioner": captioner.name,
            "options": with_file_parts(captioner.fitting_key()),
            "fitted": self.fitted,
            "seed": self.seed,
            "events": events.in_keys(),
            "files": sources.media if "pictures" in self._may_read else None,
            "training": losses.in_keys() if losses else None,
        }
        if "borrowed" in self.needs:
            settings["borrow_from"] = events.borrow_from
        if "vectors" in self.needs:
            settings["vectors"] = sources.content(events.word_vectors)
        inputs = [*events.stages, self.outputs, *(losses.stages if losses else ())]
        if "retrieved" in self.needs:
            inputs.append(events.neighbours())
        if "speech" in self.needs:
            inputs.append(events.speech())
        on_request: list[Stage | None] = []
        if "features" in captioner.may_ask_for:
            on_request.append(events.pooled)
        if "retrieved" in captioner.may_ask_for:
            with suppress(InputError):  # a study without a fitting bank says so if one is asked for
                on_request.append(events.neighbours())
        if "speech" in captioner.may_ask_for:
            with suppress(InputError):
                on_request.append(events.speech())
        super().__init__(sources.cache, settings, inputs, on_request, captioner.modules())
        self.reads = [self.outputs] if self.outputs else []

    def _given_size(self, name: str) -> int | None:
        """What the study sets for this captioner, or else for the one that it goes on from. None if it is fitted."""
        if name not in self.fitted:
            return getattr(self.given, name)
        return self._start._given_size(name) if self._start else None

    def rule(self, videos: Sequence[Video]) -> dict[str, Any]:
        settings = self.captioner.event_settings
        if self._start:
            start = self._start.chosen(videos)
            sizes = {name: getattr(start, name) for name in _SIZES if name in self.fitted}
            settings = settings.model_copy(update=sizes)
        else:
            sizes = {"max_words": min(MAX_WORDS, max([settings.max_words, *caption_lengths(videos)]))}
        if not self.losses:
            return sizes
        return network_defaults(TrainingSize.of(videos), settings) | sizes

    def validate(self) -> None:
        data = self.events.listing.sources.settings
        if "pictures" in self.captioner.needs and not (data.videos or data.demo):
            raise InputError(f"the captioner {self.captioner.name} looks at pictures, and there are no `data.videos`")
        if "vectors" in self.needs and not self.events.word_vectors:
            require_spacy_model()
        require_size(str(self), self._least_shapes())
        if self._start and self._layout() != self._start._layout():
            raise InputError(f"{self} cannot go on from {self._start}: it needs the same network, sizes and vocabulary")

    def _least_shapes(self) -> dict[str, torch.Size]:
        """With the smallest of each size that only the data can tell."""
        width = self._given_size("width") or self.captioner.event_settings.width
        captioner = self.captioner_with(self.captioner.event_settings.model_copy(update={"width": width}))
        return captioner.shapes(Sizes(dict.fromkeys(self.events.streams, 1), 5, self._given_size("max_words") or 1))

    def _layout(self) -> object:
        vocabulary = self.events.vocabulary
        return vocabulary and vocabulary.key, self._given_size("width"), self._least_shapes()

    def captioner_with(self, settings: NetworkSettings) -> Captioner:
        """A copy of the captioner, before it is fitted. `settings` are as `chosen` gives them."""
        captioner = copy(self.captioner)
        captioner.event_settings = settings
        if self.losses:  # a network has no others
            captioner.settings = settings
        captioner.outputs = (self.outputs or self).folder
        return captioner

    def make(self, builder: "Builder") -> None:
        settings = self.chosen(self.events.listing.videos)
        self.store_chosen(settings)
        captioner = self.captioner_with(settings)
        events = self.events.open(builder, settings.max_words)
        self._allow_only(self._may_read, events)
        training = Training(self.training_loop(builder, "captioner"))
        if self.losses:
            training = self.losses.added_to(training, builder, self.seed)
        history = captioner.fit(events, training)
        if builder.processes_for(self).rank == 0:
            at_chance = captioner.at_chance(events, kept_epoch(history) or {})
            self.save(captioner.save(), history, at_chance=at_chance)

    def checked_files(self) -> list[Path]:
        return [file for file in super().checked_files() if file.parent == self.folder]

    def warnings(self) -> list[str]:
        return [*super().warnings(), *filter(None, [self.captioner.caveat])]

    def open_events(self, builder: "Builder", events: EventStages | None = None, with_bank: bool = False) -> EventSet:
        """The events that it was fitted to, or these others, with its `max_words`. `with_bank` is for a scorer."""
        opened = (events or self.events).open(builder, builder.built(self).chosen().max_words)
        of_scorers = {"features", "retrieved"} if with_bank else {"features"}
        self._allow_only(self._may_read | of_scorers, opened)
        return opened

    def _allow_only(self, needs: Container[str], events: EventSet) -> None:
        """No key holds what a captioner has not said that it needs, so it must not read that."""

        def refuse(need: str, *arguments: object) -> NoReturn:
            raise InputError(f"the captioner {self.captioner} reads what it has not declared. Add '{need}' to `needs`")

        if "features" not in needs:
            events.features = LazyFeatures(events.features, partial(refuse, "features"))
        if "pictures" not in needs:
            events.load_pictures = partial(refuse, "pictures")
        if "retrieved" not in needs:
            events.load_neighbours = partial(refuse, "retrieved")
        if "speech" not in needs:
            events.load_speech = partial(refuse, "speech")
        if "vectors" not in needs:
            events.load_word_vectors = partial(refuse, "vectors")

    def load(self, builder: "Builder") -> Captioner:
        """The fitted captioner. Nothing here keeps it, as it can take gigabytes."""
        builder.build([self])
        captioner = self.captioner_with(self.chosen())
        captioner.load(self.weights(), lambda: Sizes.of(self.open_events(builder)))
        return captioner


def caption_lengths(videos: Sequence[Video]) -> Iterable[int]:
    """In words, of the training captions."""
    return (len(split_words(text)) for event in training_events(videos) for text in event.sentences)


def with_file_parts(options: Mapping[str, Any]) -> dict[str, Any]:
    """For a key: an option that names `file.py:Name` stands for that code."""
    return map_values(
        options, lambda each: FilePart(each) if isinstance(each, str) and REFERENCE.fullmatch(each) else each
    )
