"""Training a captioner: by a loss under teacher forcing, or by the reward of its own samples."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from vcap_lib.base.plugins import PartName
from vcap_lib.base.settings import Settings
from vcap_lib.decoding.sampling import sample
from vcap_lib.event_set import Batch, EventSet
from vcap_lib.models.inputs import Sentences, Words, gather
from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.text.vocabulary import END, PAD, START, UNKNOWN
from vcap_lib.training.loop import Sums, Task
from vcap_lib.training.losses import ClusterLoss, Loss, Tokens, cross_entropy

type Paragraphs = list[list[tuple[int, int]]]
"""One video's paragraphs, as `EventSet.paragraphs` gives them."""

_VALIDATION_SENTENCES_AN_EVENT = 20
_VALIDATION_VIDEOS_AT_ONCE = 32


class ObjectiveSettings(Settings):
    name: PartName = "teacher-forcing"
    samples: int = Field(default=5, ge=2, le=1000)
    reward: dict[PartName, float] = Field(default={"CIDEr-D": 1.0}, min_length=1)


def teacher_forced(model: Network, batch: Batch, loss: Loss) -> Sums:
    """The loss summed over the tokens of the batch's true sentences."""
    logits = model.read_logits(batch.inputs, batch.sentences, batch.previous)
    mask = batch.sentences.mask
    tokens = Tokens(logits, batch.sentences.words[mask], mask.nonzero()[:, 0])
    logs = {"cross-entropy": (tokens.cross_entropy.sum().item(), float(len(logits)))}
    if isinstance(loss, ClusterLoss):
        losses, factors = loss.with_factors(tokens)
        return Sums(losses.sum(), len(logits), logs | {"factor": (factors.sum().item(), len(factors))})
    return Sums(loss(tokens).sum(), len(logits), logs)


@dataclass(frozen=True)
class Sampled:
    """A sentence that the network drew for an event, after the video's true `earlier` one."""

    words: Words
    event: int
    earlier: Words


@dataclass(frozen=True)
class Lesson:
    """One batch, as an objective sees it."""

    network: Network
    _batch: Batch
    _true_loss: Callable[[], Tensor]
    _reward: Callable[[Sequence[Sampled]], Tensor]
    _samples: int
    _max_words: int
    logs: dict[str, float] = field(default_factory=dict)  # figures for the history

    def teacher_forced(self) -> Tensor:
        """The study's `loss` on the true sentences, as a mean over tokens."""
        return self._true_loss()

    def sample(self) -> tuple[Tensor, Tensor]:
        """Draw sentences. Returns their log-probabilities, the end token's included, and rewards: (events, samples)."""
        batch = self._batch
        drawn = self._draw()
        true = [tuple(words[: words.index(END)]) for words in batch.sentences.words.tolist()]
        before = [-1] * len(true) if batch.previous is None else batch.previous.tolist()
        distinct = list(dict.fromkeys(drawn))
        rewards = self._reward(
            [
                Sampled(words, batch.events[row], true[before[row]] if before[row] >= 0 else ())
                for row, words in distinct
            ]
        )
        number = {pair: at for at, pair in enumerate(distinct)}
        picks = batch.inputs.event.new_tensor([number[pair] for pair in drawn])
        log_probabilities = self._log_probabilities(distinct, true, before).index_select(0, picks)
        rewards = rewards.to(picks.device)[picks].view(len(true), -1)
        self.logs["reward"] = rewards.mean().item()
        return log_probabilities.view_as(rewards), rewards

    @torch.no_grad()
    def _draw(self) -> list[tuple[int, Words]]:
        """Each row with each of its samples, in the order of the rows."""
        network = self.network.eval()
        batch = self._batch
        memory = network.encode(batch.inputs)
        rows = torch.arange(len(batch.events), device=batch.inputs.event.device)
        groups: list[tuple[Tensor, Tensor | None]] = [(rows, None)]
        if batch.previous is not None and (follows := batch.previous >= 0).any():
            hidden = network.read(batch.inputs, batch.sentences, batch.previous)
            ends = hidden[batch.sentences.mask.sum(1).cumsum(0) - 1]
            groups = [(rows[~follows], None), (rows[follows], ends[batch.previous[follows]])]
        drawn = []
        for group, context in groups:
            draws = torch.rand(len(group), self._samples, self._max_words + 1, device=rows.device)
            found = sample(network, network.start(gather(memory, group), context), draws, 1.0)
            for row, words, count in zip(group[found.event].tolist(), found.words, found.count.tolist(), strict=True):
                drawn += [(row, words)] * count
        network.train()
        return sorted(drawn)

    def _log_probabilities(self, drawn: list[tuple[int, Words]], true: list[Words], before: list[int]) -> Tensor:
        """The true sentences that others follow are read too, for their context."""
        inputs = self._batch.inputs
        context = sorted(set(before) - {-1})
        rows = [*context, *(row for row, _ in drawn)]
        place = {row: at for at, row in enumerate(context)}
        sentences = Sentences.of([*(true[row] for row in context), *(words for _, words in drawn)], inputs.event.device)
        previous = inputs.event.new_tensor([place.get(before[row], -1) for row in rows]) if context else None
        logits = self.network.read_logits(inputs.rows(rows), sentences, previous)
        logits = logits.index_fill(1, inputs.event.new_tensor([PAD, START, UNKNOWN]), -torch.inf)  # as in sampling
        # A true sentence may hold the unknown word, whose loss is not used but must stay finite.
        targets = sentences.words[sentences.mask]
        tokens = Tokens(logits, targets.where(targets != UNKNOWN, END), sentences.mask.nonzero()[:, 0])
        return -tokens.by_caption(tokens.cross_entropy)[len(context) :]


type RewardFunction = Callable[[Sequence[Sampled]], Tensor]
type Objective = Callable[[Lesson], Tensor]


def self_critical(lesson: Lesson) -> Tensor:
    """REINFORCE, with the mean reward of an event's samples as their baseline (Rennie et al., 2017; Luo, 2020)."""
    log_probabilities, rewards = lesson.sample()  # each (events, samples)
    advantages = rewards - rewards.mean(1, keepdim=True)
    return -(advantages * log_probabilities).mean()


OBJECTIVES: dict[str, Objective | None] = {"teacher-forcing": None, "self-critical": self_critical}


def under_objective(
    objective: Objective, model: Network, loss: Loss, reward: RewardFunction, samples: int, max_words: int, batch: Batch
) -> Sums:
    """The objective's value on the batch, counted once for each of its sentences."""

    def true_loss() -> Tensor:
        sums = teacher_forced(model, batch, loss)
        return sums.loss / sums.count

    lesson = Lesson(model, batch, true_loss, reward, samples, max_words)
    rows = len(batch.events)
    device = batch.inputs.event.device.type
    # An objective may run the network without gradients first, as sampling does. Up to torch 2.10, autocast
    # would keep the weights that it cast then and use them again, and so they would get no gradient.
    with torch.autocast(device, enabled=torch.is_autocast_enabled(device), cache_enabled=False):
        total = rows * objective(lesson)
    return Sums(total, rows, {name: (rows * value, rows) for name, value in lesson.logs.items()})


def validation_cross_entropy(model: Network, examples: EventSet) -> float:
    """The mean over the tokens of the validation sentences."""
    total, count = 0.0, 0
    for videos in examples.video_batches("val", _VALIDATION_VIDEOS_AT_ONCE, random.Random(0)):
        paragraphs: Paragraphs = []
        for events in videos:
            paragraphs += examples.paragraphs(events, _VALIDATION_SENTENCES_AN_EVENT, random.Random(0))
        sums = teacher_forced(model, examples.batch(paragraphs, copy_words=model.copy_words), cross_entropy)
        total += sums.loss.item()
        count += sums.count
    return total / count


def chance_cross_entropy(examples: EventSet) -> float:
    """On validation, of a model that knows nothing but how often each word occurs in training."""

    def tokens(split: str) -> list[int]:
        events = (event for video in examples.split(split).values() for event in video)
        return [word for event in events for words in examples.sentences(event) for word in (*words, END)]

    counts = np.bincount(tokens("train"), minlength=len(examples.vocabulary)) + 1
    return float(-np.log(counts / counts.sum())[tokens("val")].mean())


def captioning_task(
    model: Network,
    examples: EventSet,
    loss: Loss,
    settings: NetworkSettings,
    validate: Callable[[], Mapping[str, float]],
    objective: Callable[[Batch], Sums] | None = None,
) -> Task[Paragraphs]:
    """An epoch visits each training video once. `objective` takes the place of teacher forcing under `loss`."""

    def batches(epoch: int, chance: random.Random) -> Iterator[list[Paragraphs]]:
        for videos in examples.video_batches("train", settings.batch_size, chance):
            yield [examples.paragraphs(events, settings.captions_per_event, chance) for events in videos]

    def sums(videos: Sequence[Paragraphs], epoch: int) -> Sums:
        paragraphs = [paragraph for video in videos for paragraph in video]
        batch = examples.batch(paragraphs, settings.reads_context(epoch), model.copy_words)
        return objective(batch) if objective else teacher_forced(model, batch, loss)

    return Task(batches, sums, validate)
