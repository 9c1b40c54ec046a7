"""A word-by-word network as a captioner. It gets the training loop, every loss and objective, and every search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from vcap_lib.base.device import mixed_precision
from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import PartName, look_up
from vcap_lib.base.settings import validated
from vcap_lib.captioners.base import Captioner, Sizes, Training, Weights
from vcap_lib.decoding.decoder import Decoder, inputs_after
from vcap_lib.decoding.interpolation import count_ngrams, interpolated
from vcap_lib.decoding.sampling import event_draws, greedy, sample
from vcap_lib.decoding.searches import Candidates, Search, beam, with_sentences
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.evaluation.scoring import score
from vcap_lib.event_set import EventSet
from vcap_lib.models.copying import Copying
from vcap_lib.models.inputs import State, Words
from vcap_lib.models.network import Network, Stepper
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.text.phrases import dangling_share
from vcap_lib.text.vocabulary import START
from vcap_lib.training.captioning import (
    OBJECTIVES,
    captioning_task,
    chance_cross_entropy,
    under_objective,
    validation_cross_entropy,
)
from vcap_lib.training.loop import History
from vcap_lib.training.losses import ClusterLoss
from vcap_lib.training.networks import new_network, parameter_shapes, start_from_word_vectors, with_weights
from vcap_lib.training.rewards import Reward

_ROWS_AT_ONCE = 2400


class NetworkCaptioner(Captioner):
    """`kind` is the network's class, and the options are its `Settings`. `network` is there after `fit` or `load`."""

    default_selector = "hybrid"
    network: Network

    def __init__(self, name: PartName, options: Mapping[str, Any], seed: int, kind: type[Network]) -> None:
        self.kind = kind
        super().__init__(name, options, seed)
        if lacking := sorted(kind.__abstractmethods__):
            raise InputError(f"the network {self} lacks the method '{lacking[0]}'")
        self.event_settings = self.settings
        self.needs = frozenset({"features", "training", "loss"})
        if self.settings.reads_phrases():
            self.needs |= {"phrases"}
        if self.settings.copy_words:
            self.needs |= {"borrowed"}
        if self.settings.copy_words or self.settings.pretrained_embedding:
            self.needs |= {"vectors"}

    @classmethod
    def of(cls, network: Network) -> "NetworkCaptioner":
        """For decoding with a network that is there already."""
        captioner = cls(type(network).__name__, {}, 0, type(network))
        captioner.network = network
        return captioner

    def read_options(self, options: Mapping[str, Any]) -> NetworkSettings:
        return validated(TypeAdapter(self.kind.Settings), dict(options), f"the options of {self}")

    def modules(self) -> list[str]:
        return [*super().modules(), *(each.__module__ for each in self.kind.__mro__)]

    def build(self, sizes: Sizes) -> Network:
        settings = self.settings.model_copy(update={"max_words": sizes.max_words})
        network = self.kind(settings, sizes.stream_widths, sizes.vocabulary)
        if lacking := [layer for layer in ("embedding", "output") if not hasattr(network, layer)]:
            raise InputError(f"the network {self} should make a layer called '{lacking[0]}'")
        if settings.copy_words:
            return Copying(self.kind, settings, sizes.stream_widths, sizes.vocabulary)
        return network

    def shapes(self, sizes: Sizes) -> dict[str, torch.Size]:
        return parameter_shapes(partial(self.build, sizes))

    def untrained(self, events: EventSet) -> Network:
        network = new_network(f"the network {self}", partial(self.build, Sizes.of(events)), events, self.seed)
        if self.settings.pretrained_embedding:
            start_from_word_vectors(network, events)
        return network

    def fit(self, events: EventSet, training: Training) -> History:
        assert training.loss and training.objective
        if self.settings.copy_words and isinstance(training.loss, ClusterLoss):
            raise InputError("a copied word has no cluster, so `copy_words` does not go with the word-cluster loss")
        self.network = self.untrained(events)
        if training.start:
            self.network.load_state_dict(training.start)

        batch_loss = None
        if objective := look_up("objective", training.objective.name, OBJECTIVES):
            reward = Reward(training.objective.reward, events, training.discriminators, self.settings.copy_words)
            samples = training.objective.samples
            batch_loss = partial(
                under_objective, objective, self.network, training.loss, reward, samples, events.max_words
            )

        validate = partial(self._validation_figures, events, training.protocol, bool(training.start or objective))
        task = captioning_task(self.network, events, training.loss, self.settings, validate, batch_loss)
        with shared_meteor():
            return training.run(self.network, task, self.settings)

    def _validation_figures(self, events: EventSet, protocol: str, is_fine_tuning: bool) -> dict[str, float]:
        metric = self.settings.choose_by
        loss = validation_cross_entropy(self.network, events)
        if metric == "cross-entropy":
            return {"validation cross-entropy": loss, "selection_score": -loss}

        predictions = Decoder(self).describe(events, events.split("val"))
        references = [video for video in events.videos if video.split == "val"]
        value = score(predictions, references, protocol, meteor=metric == "METEOR").scores[metric]
        figures = {"validation cross-entropy": loss, f"validation {metric}": value, "selection_score": value}
        if is_fine_tuning:
            sentences = (event.sentences[0] for video in predictions.values() for event in video)
            figures["dangling share"] = dangling_share(sentences)
        return figures

    def at_chance(self, events: EventSet, kept_epoch: Mapping[str, float]) -> str | None:
        reached = kept_epoch["validation cross-entropy"]
        chance = chance_cross_entropy(events)
        if reached < 0.95 * chance or "cross-entropy" not in kept_epoch:  # a reward can raise it, and rightly
            return None
        return f"its validation cross-entropy is {reached:.2f}, and word frequencies alone give {chance:.2f}"

    def save(self) -> Weights:
        return self.network.state_dict()

    def load(self, weights: Weights, sizes: Callable[[], Sizes]) -> None:
        self.network = with_weights(f"the network {self}", self.build(sizes()), weights)

    def videos_at_once(self, search: Search) -> int:
        rows_an_event = {"greedy": 1, "beam": search.beam, "sample": search.samples}[search.name]
        videos = min(256, max(1, _ROWS_AT_ONCE // rows_an_event))
        return 8 * videos if self.network.output.weight.is_cuda else videos

    @torch.inference_mode()
    def propose(
        self,
        events: EventSet,
        numbers: Sequence[int],
        earlier: Sequence[Sequence[str]],
        extra: Sequence[Sequence[Words]],
        context: Tensor | None,
        search: Search,
    ) -> Candidates:
        network = self.network.eval()
        device = network.output.weight.device
        earlier_words = [[tuple(events.vocabulary.encode(each)) for each in said] for said in earlier]
        ngrams = count_ngrams(map(events.neighbours.pool, numbers), events.vocabulary) if search.interpolate else None

        def searched(model: Stepper, state: State) -> tuple[Stepper, State]:
            return interpolated(model, state, ngrams, search.interpolate) if ngrams else (model, state)

        with mixed_precision(device):
            inputs = inputs_after(events, numbers, earlier_words, network.copy_words)
            state = network.start(network.encode(inputs), context)
            if search.name == "greedy":
                found = greedy(*searched(network, state), events.max_words)
            elif search.name == "beam":
                found = beam(*searched(network, state), search.beam, events.max_words, search.normalise)
            else:
                videos = list(map(events.seed_name, numbers))
                position = events.position_of[numbers[0]]
                draws = event_draws(search.seed, videos, position, (search.samples, events.max_words + 1))
                found = sample(*searched(*network.for_sampling(state)), draws.to(device), search.temperature)
            found = with_sentences(found, *searched(network, state), extra)
        return _spelt(found, events, numbers, network.copy_words) if network.copy_words else found


def _spelt(found: Candidates, events: EventSet, numbers: Sequence[int], copy_words: int) -> Candidates:
    """With the sentences as text. To a discriminator, a copied word that the vocabulary lacks is the unknown word."""
    vocabularies = [events.vocabulary_of(number, copy_words) for number in numbers]
    sentences = [vocabularies[row].decode(words) for row, words in zip(found.event.tolist(), found.words, strict=True)]
    return replace(found, sentences=sentences, words=list(map(events.vocabulary.known, found.words)))


@torch.inference_mode()
def attention_maps(
    network: Network, events: EventSet, numbers: Sequence[int], sentences: Sequence[Words]
) -> list[np.ndarray]:
    """For each sentence of one video, the weights (words, slots) under which its words were written."""
    network.eval()
    maps = []
    context = None
    for number, words in zip(numbers, sentences, strict=True):
        inputs = events.inputs([number], copy_words=network.copy_words)
        state = network.start(network.encode(inputs), context)
        weights = []
        for word in (START, *words):
            state = network.step(inputs.event.new_tensor([word]), state)
            if "attention" not in state:
                raise InputError("this captioner has no attention over phrases")
            weights.append(state["attention"][0])
        maps.append(torch.stack(weights[:-1]).cpu().numpy())
        context = state["hidden"]
    return maps
