"""The captioner `vlm`: any image-text-to-text model of Transformers, as it is or tuned with LoRA."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

import torch

from vcap_lib.base.chat import ChatSettings
from vcap_lib.base.errors import InputError
from vcap_lib.base.hub import model_source
from vcap_lib.base.plugins import PartName, short_name
from vcap_lib.base.progress import progress
from vcap_lib.captioners.base import Captioner, Sizes, Training, Weights, make_captioner, seed_everything
from vcap_lib.decoding.searches import Search
from vcap_lib.event_set import EventSet
from vcap_lib.models.adapters import base_of
from vcap_lib.models.vlm import Question, Vlm, VlmSettings
from vcap_lib.text.phrases import extract_phrases, pool_phrases
from vcap_lib.training.loop import History, Sums, Task

type Example = tuple[int, list[str]]
"""An event's number, and some of its captions."""

_OF_WRITING = ("one_sentence", "brevity", "max_tokens")  # tuning does not depend on these
# Results from before these settings existed are still found, as a key holds them only where they are changed.
_IN_KEYS_IF_CHANGED = ("endpoint", "frames_as", "speech", "speech_hint", "max_side", "request")


class VlmCaptioner(Captioner):
    Settings = VlmSettings
    settings: VlmSettings
    caveat = "A pretrained model may have seen these videos or their captions, which would flatter its scores"

    def __init__(self, name: PartName, options: Mapping[str, Any], seed: int = 0) -> None:
        super().__init__(name, options, seed)
        self._adapter: Weights | None = None
        self.needs = frozenset({"pictures"})
        if self.settings.retrieved != "none":
            self.needs |= {"retrieved"}
        if self.settings.lora:
            self.needs |= {"training"}
        if self.settings.speech:
            self.needs |= {"speech"}

    def _is_changed(self, setting: str) -> bool:
        return getattr(self.settings, setting) != VlmSettings.model_fields[setting].default

    def __str__(self) -> str:
        return short_name(self.settings.model)

    def adjusted(self, changes: Mapping[str, Any]) -> Captioner:
        options = dict(self.settings)
        if "prompt" in changes:  # it may ask for length
            options |= {"one_sentence": False, "brevity": 0}
        if "frames" in changes:
            options |= {"seconds_per_frame": 0}
        return make_captioner(self.name, options | dict(changes), self.seed)

    @cached_property
    def _source(self) -> Path | str | None:
        return model_source(self.settings.model, self.settings.revision)

    def options(self) -> dict[str, Any]:
        """With the whole path or the commit, so that a saved model finds the same weights from anywhere."""
        if isinstance(self._source, Path):
            return dict(self.settings) | {"model": str(self._source)}
        return dict(self.settings) | {"revision": self._source or self.settings.revision}

    def writing_key(self) -> dict[str, Any]:
        left_out = {*ChatSettings.model_fields, *(each for each in _IN_KEYS_IF_CHANGED if not self._is_changed(each))}
        return {name: value for name, value in self.options().items() if name not in left_out} | self.outputs_key()

    def fitting_key(self) -> dict[str, Any]:
        return {name: value for name, value in self.writing_key().items() if name not in _OF_WRITING}

    def outputs_key(self) -> dict[str, Any]:
        """What the frozen tower makes of some pixels serves all prompts, adapters and seeds."""
        model = self._source if isinstance(self._source, Path) else f"{self.settings.model}@{self._source}"
        key = {"model": model, "precision": self.settings.precision}
        base = base_of(self._source)
        return key | {"base": base[1]} if base else key

    @cached_property
    def _model(self) -> Vlm:
        """It can take gigabytes, and so is not loaded before the first question."""
        is_training = self.settings.lora and self._adapter is None  # only training sees the same pictures again
        return Vlm(self.settings, self.outputs / "outputs" if self.outputs and is_training else None, self._adapter)

    def save(self) -> Weights:
        return self._model.adapter.state_dict() if self.settings.lora else {}

    def load(self, weights: Weights, sizes: Callable[[], Sizes]) -> None:
        self._adapter = weights

    def write(
        self, events: EventSet, numbers: Sequence[int], earlier: Sequence[Sequence[str]], search: Search
    ) -> Iterator[list[str]]:
        model = self._model
        for number in progress(numbers, "describing"):
            question = self._question(events, number)
            seed_everything(seed_of(events, number, search))
            with torch.inference_mode():
                if search.name == "sample":
                    written = model.write(question, search.samples, search.temperature)
                else:
                    written = model.write(question, search.beam, beams=search.name == "beam")
            yield written

    @torch.inference_mode()
    def log_probabilities(self, events: EventSet, number: int, sentences: Sequence[str]) -> list[float]:
        return self._model.log_probabilities(self._question(events, number), sentences)[0].tolist()

    @cached_property
    def _question(self) -> Callable[[EventSet, int], Question]:
        """The last one is kept, since its answers are scored right after they are written."""
        settings = self.settings
        return lru_cache(maxsize=1)(lambda events, number: question_about(events, number, settings))

    def fit(self, events: EventSet, training: Training) -> History:
        """An epoch visits each training event once. The epoch with the lowest validation cross-entropy is kept."""
        lora = self.settings.lora
        if not lora:
            return []
        torch.manual_seed(self.seed)
        model = self._model
        available = _with_pictures(events, "train")
        chosen = random.Random(self.seed).sample(available, min(len(available), lora.events or len(available)))
        held_out = _with_pictures(events, "val")

        def example(number: int, chance: random.Random) -> Example:
            captions = events.texts[number]
            return number, chance.sample(captions, min(len(captions), lora.captions_per_event))

        def batches(epoch: int, chance: random.Random) -> Iterable[Sequence[Example]]:
            shuffled = chance.sample(chosen, len(chosen))
            return batched([example(number, chance) for number in shuffled], lora.batch_size)

        def objective(examples: Iterable[Example], epoch: int = 0) -> Sums:
            read = [model.log_probabilities(self._question(events, number), said) for number, said in examples]
            return Sums(-torch.cat([totals for totals, _ in read]).sum(), sum(count for _, count in read))

        def validate() -> dict[str, float]:
            chance = random.Random(0)
            sums = objective(example(number, chance) for number in progress(held_out, "validating"))
            loss = sums.loss.item() / sums.count
            return {"validation cross-entropy": loss, "selection_score": -loss}

        return training.run(model.adapter, Task(batches, objective, validate), lora)


def _with_pictures(events: EventSet, split: str) -> list[int]:
    found = [number for name, video in events.split(split).items() if name in events.with_pictures for number in video]
    if not found:
        raise InputError(f"LoRA needs captioned videos, and the split '{split}' has none under `data.videos`")
    return found


def seed_of(events: EventSet, number: int, search: Search) -> str:
    return f"{search.seed}/{events.seed_name(number)}/{events.position_of[number]}"


def frame_count(events: EventSet, number: int, settings: VlmSettings) -> int:
    """A video of many short events would otherwise take longer to describe than to watch."""
    if len(events.video_of[number].events) == 1 or not settings.seconds_per_frame:
        return settings.frames
    start, end = events.span(number)
    return max(1, int(min(settings.frames, (end - start) / settings.seconds_per_frame)))


def question_about(events: EventSet, number: int, settings: VlmSettings) -> Question:
    """The event's frames and the prompt, after any retrieved captions or phrases and any speech."""
    pictures = events.pictures(number, frame_count(events, number, settings))
    hints = events.neighbours.captions(number)[: settings.captions] if settings.retrieved != "none" else []
    if settings.retrieved == "phrases":
        hints = [phrase.text for phrase in pool_phrases(extract_phrases(hints))]
    lines = []
    if hints:
        listed = "; ".join(hint.strip(". ") for hint in hints)
        lines.append(f"{settings.hint} {listed}.")
    if settings.speech and (said := " ".join(events.speech[number])):
        lines.append(f'{settings.speech_hint} "{said}"')
    start, end = events.span(number)
    if math.isinf(end) and len(pictures) > 1 and not settings.endpoint:  # only a local model is told the times
        end = events.load_duration(events.video_of[number])
    return Question(pictures, "\n".join([*lines, settings.prompt]), end - start if math.isfinite(end) else None)
