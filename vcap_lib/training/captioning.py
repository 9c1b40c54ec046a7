"""Training a captioner under any loss or objective."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from torch import Tensor

from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.text.vocabulary import END
from vcap_lib.training.examples import Batch, Examples
from vcap_lib.training.loop import Sums, Task
from vcap_lib.training.losses import ClusterLoss, Loss, Tokens, cross_entropy
from vcap_lib.training.objectives import Lesson, Objective
from vcap_lib.training.rewards import Reward

type Tellings = list[list[tuple[int, int]]]
"""One video's paragraphs, as `Examples.paragraphs` gives them."""

_VALIDATION_SENTENCES_AN_EVENT = 20
_VALIDATION_VIDEOS_AT_ONCE = 32


def teacher_forced(model: Network, batch: Batch, loss: Loss) -> Sums:
    hidden = model.read(batch.inputs, batch.sentences, batch.previous)
    mask = batch.sentences.mask
    tokens = Tokens(model.output(hidden), batch.sentences.words[mask], mask.nonzero()[:, 0])
    logs = {"cross-entropy": (tokens.cross_entropy.sum().item(), float(len(hidden)))}
    if isinstance(loss, ClusterLoss):
        losses, factors = loss.with_factors(tokens)
        return Sums(losses.sum(), len(hidden), logs | {"factor": (factors.sum().item(), len(factors))})
    return Sums(loss(tokens).sum(), len(hidden), logs)


def under_objective(
    objective: Objective, model: Network, loss: Loss, reward: Reward, samples: int, max_words: int, batch: Batch
) -> Sums:
    def true_loss() -> Tensor:
        sums = teacher_forced(model, batch, loss)
        return sums.loss / sums.count

    lesson, rows = Lesson(model, batch, true_loss, reward, samples, max_words), len(batch.events)
    total = rows * objective(lesson)
    return Sums(total, rows, {name: (rows * value, rows) for name, value in lesson.logs.items()})


def validation_cross_entropy(model: Network, examples: Examples) -> float:
    total, count = 0.0, 0
    for videos in examples.video_batches("val", _VALIDATION_VIDEOS_AT_ONCE, random.Random(0)):
        tellings = [examples.paragraphs(events, _VALIDATION_SENTENCES_AN_EVENT, random.Random(0)) for events in videos]
        sums = teacher_forced(model, examples.batch([each for video in tellings for each in video]), cross_entropy)
        total, count = total + sums.loss.item(), count + sums.count
    return total / count


def chance_cross_entropy(examples: Examples) -> float:
    """On validation, of a model that knows nothing but how often each word occurs in training."""

    def tokens(split: str) -> list[int]:
        events = (event for video in examples.split(split).values() for event in video)
        return [word for event in events for words in examples.sentences(event) for word in (*words, END)]

    counts = np.bincount(tokens("train"), minlength=len(examples.vocabulary)) + 1
    return float(-np.log(counts / counts.sum())[tokens("val")].mean())


def captioning_task(
    model: Network,
    examples: Examples,
    loss: Loss,
    settings: NetworkSettings,
    validate: Callable[[], Mapping[str, float]],
    objective: Callable[[Batch], Sums] | None = None,
) -> Task[Tellings]:
    """An epoch visits each training video once. `objective` takes the place of teacher forcing under `loss`."""

    def batches(epoch: int, chance: random.Random) -> Iterator[list[Tellings]]:
        for videos in examples.video_batches("train", settings.batch_size, chance):
            yield [examples.paragraphs(events, settings.captions_per_event, chance) for events in videos]

    def sums(videos: Sequence[Tellings], epoch: int) -> Sums:
        batch = examples.batch([paragraph for video in videos for paragraph in video], settings.reads_context(epoch))
        return objective(batch) if objective else teacher_forced(model, batch, loss)

    return Task(batches, sums, validate)
