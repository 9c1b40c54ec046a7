"""Training a discriminator: its true and false examples, some of which are a frozen generator's samples."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from statistics import fmean

import torch
from torch import Tensor

from vcap_lib.event_set import EventSet
from vcap_lib.models.discriminators import Discriminator
from vcap_lib.models.inputs import SentenceContext, Words
from vcap_lib.text.vocabulary import UNKNOWN
from vcap_lib.training.loop import Sums, Task

TRUE = "true"
RANDOM_EPOCHS = 2  # after these, the visual negatives come from the same activity


@dataclass(frozen=True)
class Labelled:
    """A sentence for an event, and the weight of its loss. `kind` is TRUE, or says how it is false."""

    kind: str
    words: Words
    event: int
    weight: float = 1.0
    previous: Words | None = None
    retrieved: Words | None = None


type Group = list[Labelled]
"""An event's true sentence, and then its false ones."""


def shuffled_words(words: Words, chance: random.Random) -> Words:
    return tuple(chance.sample(words, len(words)))


def repeated_phrase(words: Words, chance: random.Random) -> Words:
    length = chance.randint(1, min(4, len(words)))
    end = chance.randint(length, len(words))
    return words[:end] + words[end - length :]


def _with_words(group: Group) -> Group:
    """Without the empty sentences. If the true one is empty, the others say nothing."""
    if not group[0].words:
        return []
    return [each for each in group if each.words]


class Negatives:
    """A method for each kind of discriminator gives an event's group, which is empty without a true sentence."""

    def __init__(
        self,
        examples: EventSet,
        split: str,
        generated: Mapping[int, Words],
        weight: float,
        epoch: int,
        chance: random.Random,
    ) -> None:
        self.examples = examples
        self.generated = generated
        self.weight = weight
        self.chance = chance
        self._videos = list(examples.split(split).values())
        self._same_label = defaultdict(list)
        if epoch >= RANDOM_EPOCHS:
            for events in self._videos:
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
        """An event of another video, if there is one."""
        alike = self._same_label.get(self.examples.video_of[video[0]].label or "", [])
        pool = alike if same_label and len(alike) > 1 else self._videos
        if len(pool) == 1:
            return self.chance.choice(pool[0])
        first, second = self.chance.sample(pool, 2)
        return self.chance.choice(second if first == video else first)

    def visual(self, event: int, video: range) -> Group:
        group = [
            Labelled(TRUE, self._true(event), event),
            Labelled("other video", self._true(self._elsewhere(video, True)), event, self.weight),
            Labelled("generated elsewhere", self.generated[self._elsewhere(video, True)], event, self.weight),
        ]
        return _with_words(group)

    def language(self, event: int, video: range) -> Group:
        if not (words := self._true(event)):
            return []
        kind, spoil = self.chance.choice([("shuffled", shuffled_words), ("repeated phrase", repeated_phrase)])
        return [
            Labelled(TRUE, words, event),
            Labelled("generated", self.generated[event], event),
            Labelled(kind, spoil(words, self.chance), event, self.weight),
        ]

    def pairwise(self, event: int, video: range) -> Group:
        if event == video[0]:
            return []
        before = self._true(event - 1)
        words = self._true(event)
        if not before:
            return []
        cut = before[: self.chance.randint((len(before) + 1) // 2, len(before))]
        repeat = self.chance.choice([before, cut])
        swapped = Labelled("out of order", before, event, self.weight, previous=words)
        foreign = Labelled("other video", self._true(self._elsewhere(video)), event, self.weight, previous=before)
        group = [
            Labelled(TRUE, words, event, previous=before),
            Labelled("generated", self.generated[event], event, previous=self.generated[event - 1]),
            Labelled("repeated", repeat, event, self.weight, previous=before),
            self.chance.choice([swapped, foreign]),
        ]
        return _with_words(group)

    def similarity(self, event: int, video: range) -> Group:
        if not (numbers := self._sayable(event)):
            return []
        number = self.chance.choice(numbers)
        words = self.examples.sentences(event)[number]
        elsewhere = self._elsewhere(video)
        own = self.examples.retrieved(event, number)
        foreign = self.examples.retrieved(elsewhere)
        if not own or not foreign:
            return []
        return [
            Labelled(TRUE, words, event, retrieved=own[0]),
            Labelled("other caption", words, event, self.weight, retrieved=foreign[0]),
            Labelled("generated elsewhere", self.generated[elsewhere], event, self.weight, retrieved=own[0]),
        ]


def probabilities_of(discriminator: Discriminator, labelled: Sequence[Labelled], examples: EventSet) -> Tensor:
    context = SentenceContext(
        streams=lambda: examples.streams([each.event for each in labelled]),
        previous=[each.previous for each in labelled],
        retrieved=[each.retrieved for each in labelled],
    )
    return discriminator.probabilities([each.words for each in labelled], context)


def weighted_log_loss(probabilities: Tensor, labelled: Sequence[Labelled]) -> Tensor:
    """The sum of each sentence's binary cross-entropy times its weight."""
    is_true = torch.tensor([each.kind == TRUE for each in labelled], device=probabilities.device)
    right = torch.where(is_true, probabilities, 1 - probabilities)
    return -(probabilities.new_tensor([each.weight for each in labelled]) * (right + 1e-7).log()).sum()


def held_out_figures(discriminator: Discriminator, groups: Sequence[Group], examples: EventSet) -> dict[str, float]:
    """The loss, and for each kind of negative how often the true sentence scores above it. Chance is a half."""
    wins = defaultdict(list)
    loss = 0.0
    for some in batched(groups, 256):
        labelled = [each for group in some for each in group]
        probabilities = probabilities_of(discriminator, labelled, examples)
        loss += weighted_log_loss(probabilities, labelled).item()
        for each, probability in zip(labelled, probabilities.tolist(), strict=True):
            if each.kind == TRUE:
                true = probability
            else:
                wins[each.kind].append(0.5 if true == probability else float(true > probability))
    accuracy = fmean(win for each in wins.values() for win in each) if wins else 0.5
    by_kind = {f"accuracy: {kind}": fmean(each) for kind, each in sorted(wins.items())}
    return {"validation loss": loss / max(len(groups), 1), "accuracy": accuracy, **by_kind, "selection_score": accuracy}


def discriminator_task(
    kind: str,
    discriminator: Discriminator,
    examples: EventSet,
    generated: Sequence[Mapping[int, Words]],
    batch_size: int,
    negative_weight: float,
) -> Task[Group]:
    """`generated` holds rounds of one sample an event; the epochs take them in turn, and validation the first."""

    def groups(split: str, epoch: int, chance: random.Random) -> Iterator[list[Group]]:
        samples = generated[epoch % len(generated) if split == "train" else 0]
        group_of = getattr(Negatives(examples, split, samples, negative_weight, epoch, chance), kind)
        for videos in examples.video_batches(split, batch_size, chance):
            if batch := [group for video in videos for event in video if (group := group_of(event, video))]:
                yield batch

    def objective(batch: Sequence[Group], epoch: int) -> Sums:
        labelled = [each for group in batch for each in group]
        return Sums(weighted_log_loss(probabilities_of(discriminator, labelled, examples), labelled), len(batch))

    held_out = [group for batch in groups("val", RANDOM_EPOCHS, random.Random(0)) for group in batch]
    return Task(
        lambda epoch, chance: groups("train", epoch, chance),
        objective,
        lambda: held_out_figures(discriminator, held_out, examples),
    )
