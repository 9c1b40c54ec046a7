"""Training a discriminator: its true and false examples, some of which are a frozen generator's samples."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from statistics import fmean

import torch
from torch import Tensor, nn

from vcap_lib.models.discriminators import LanguageDiscriminator, VisualDiscriminator
from vcap_lib.models.inputs import Words
from vcap_lib.text.vocabulary import UNKNOWN
from vcap_lib.training.examples import Examples
from vcap_lib.training.loop import Sums, Task

TRUE = "true"
RANDOM_EPOCHS = 2  # after these, the visual negatives come from the same activity


@dataclass(frozen=True)
class Trial:
    """A sentence to judge: against an event's streams, against `other`, or by itself."""

    kind: str
    words: Words
    event: int
    other: Words = ()
    weight: float = 1.0


def shuffled_words(words: Words, chance: random.Random) -> Words:
    return tuple(chance.sample(words, len(words)))


def repeated_phrase(words: Words, chance: random.Random) -> Words:
    length = chance.randint(1, min(4, len(words)))
    end = chance.randint(length, len(words))
    return words[:end] + words[end - length :]


def _with_words(trials: list[Trial]) -> list[Trial]:
    """The first trial is the true one, without which the others say nothing."""
    return [trial for trial in trials if trial.words] if trials[0].words else []


class Negatives:
    """Each method gives an event's true trial and then its false ones, or nothing where there is no true one."""

    def __init__(
        self,
        examples: Examples,
        split: str,
        generated: Mapping[int, Words],
        weight: float,
        epoch: int,
        chance: random.Random,
    ) -> None:
        self.examples, self.generated, self.weight, self.chance = examples, generated, weight, chance
        self._videos = list(examples.split(split).values())
        self._same_label = defaultdict(list)
        for events in self._videos if epoch >= RANDOM_EPOCHS else ():
            if label := examples.video_of[events[0]].label:
                self._same_label[label].append(events)

    def _sayable(self, event: int) -> list[int]:
        """The numbers of its sentences without the unknown token, which no generated sentence holds."""
        return [number for number, words in enumerate(self.examples.sentences(event)) if UNKNOWN not in words]

    def _true(self, event: int) -> Words:
        """Empty if the event has no sentence that the generator could say."""
        numbers = self._sayable(event)
        return self.examples.sentences(event)[self.chance.choice(numbers)] if numbers else ()

    def _elsewhere(self, video: range, same_label: bool = False) -> int:
        """An event of another video."""
        alike = self._same_label.get(self.examples.video_of[video[0]].label or "", []) if same_label else []
        pool = alike if len(alike) > 1 else self._videos
        first, second = self.chance.sample(pool, 2) if len(pool) > 1 else pool * 2
        return self.chance.choice(second if first == video else first)

    def visual(self, event: int, video: range) -> list[Trial]:
        trials = [
            Trial(TRUE, self._true(event), event),
            Trial("other video", self._true(self._elsewhere(video, True)), event, weight=self.weight),
            Trial("generated elsewhere", self.generated[self._elsewhere(video, True)], event, weight=self.weight),
        ]
        return _with_words(trials)

    def language(self, event: int, video: range) -> list[Trial]:
        if not (words := self._true(event)):
            return []
        kind, spoil = self.chance.choice([("shuffled", shuffled_words), ("repeated phrase", repeated_phrase)])
        spoilt = Trial(kind, spoil(words, self.chance), event, weight=self.weight)
        return [Trial(TRUE, words, event), Trial("generated", self.generated[event], event), spoilt]

    def pairwise(self, event: int, video: range) -> list[Trial]:
        if event == video[0]:
            return []
        before, words = self._true(event - 1), self._true(event)
        if not before:
            return []
        cut = before[: self.chance.randint((len(before) + 1) // 2, len(before))]
        repeat = self.chance.choice([before, cut])
        kind, other, false = self.chance.choice(
            [("out of order", words, before), ("other video", before, self._true(self._elsewhere(video)))]
        )
        trials = [
            Trial(TRUE, words, event, before),
            Trial("generated", self.generated[event], event, self.generated[event - 1]),
            Trial("repeated", repeat, event, before, self.weight),
            Trial(kind, false, event, other, self.weight),
        ]
        return _with_words(trials)

    def similarity(self, event: int, video: range) -> list[Trial]:
        if not (numbers := self._sayable(event)):
            return []
        number = self.chance.choice(numbers)
        words, elsewhere = self.examples.sentences(event)[number], self._elsewhere(video)
        own, foreign = self.examples.retrieved(event, number), self.examples.retrieved(elsewhere)
        if not own or not foreign:
            return []
        return [
            Trial(TRUE, words, event, own[0]),
            Trial("other caption", words, event, foreign[0], self.weight),
            Trial("generated elsewhere", self.generated[elsewhere], event, own[0], self.weight),
        ]


def judge(discriminator: nn.Module, trials: Sequence[Trial], examples: Examples) -> Tensor:
    sentences = [trial.words for trial in trials]
    if isinstance(discriminator, VisualDiscriminator):
        return discriminator(sentences, *examples.streams([trial.event for trial in trials]))
    if isinstance(discriminator, LanguageDiscriminator):
        return discriminator(sentences)
    return discriminator(sentences, [trial.other for trial in trials])


def weighted_log_loss(probabilities: Tensor, trials: Sequence[Trial]) -> Tensor:
    is_true = torch.tensor([trial.kind == TRUE for trial in trials], device=probabilities.device)
    right = torch.where(is_true, probabilities, 1 - probabilities)
    return -(probabilities.new_tensor([trial.weight for trial in trials]) * (right + 1e-7).log()).sum()


def held_out_figures(discriminator: nn.Module, groups: Sequence[list[Trial]], examples: Examples) -> dict[str, float]:
    """The loss, and for each kind of negative how often the true sentence scores above it. Chance is a half."""
    wins = defaultdict(list)
    loss = 0.0
    for some in batched(groups, 256):
        trials = [trial for group in some for trial in group]
        probabilities = judge(discriminator, trials, examples)
        loss += weighted_log_loss(probabilities, trials).item()
        for trial, probability in zip(trials, probabilities.tolist(), strict=True):
            if trial.kind == TRUE:
                true = probability
            else:
                wins[trial.kind].append(0.5 if true == probability else float(true > probability))
    accuracy = fmean(win for each in wins.values() for win in each) if wins else 0.5
    by_kind = {f"accuracy: {kind}": fmean(each) for kind, each in sorted(wins.items())}
    return {"validation loss": loss / max(len(groups), 1), "accuracy": accuracy, **by_kind, "selection_score": accuracy}


def discriminator_task(
    kind: str,
    discriminator: nn.Module,
    examples: Examples,
    generated: Sequence[Mapping[int, Words]],
    batch_size: int,
    negative_weight: float,
) -> Task[list[Trial]]:
    """`generated` holds rounds of one sample an event; the epochs take them in turn, and validation the first."""

    def groups(split: str, epoch: int, chance: random.Random) -> Iterator[list[list[Trial]]]:
        samples = generated[epoch % len(generated) if split == "train" else 0]
        trials_of = getattr(Negatives(examples, split, samples, negative_weight, epoch, chance), kind)
        for videos in examples.video_batches(split, batch_size, chance):
            if batch := [group for video in videos for event in video if (group := trials_of(event, video))]:
                yield batch

    def objective(batch: Sequence[list[Trial]], epoch: int) -> Sums:
        trials = [trial for group in batch for trial in group]
        return Sums(weighted_log_loss(judge(discriminator, trials, examples), trials), len(batch))

    held_out = [group for batch in groups("val", RANDOM_EPOCHS, random.Random(0)) for group in batch]
    return Task(
        lambda epoch, chance: groups("train", epoch, chance),
        objective,
        lambda: held_out_figures(discriminator, held_out, examples),
    )
