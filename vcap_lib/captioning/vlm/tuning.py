"""Tuning a pretrained model's adapter on true captions, as a task for the one loop."""

import random
from collections.abc import Iterable, Sequence
from itertools import batched

import torch

from vcap_lib.base.progress import progress
from vcap_lib.captioning.footage import Footage
from vcap_lib.captioning.vlm.captioner import question
from vcap_lib.models.vlm import LoraSettings, Vlm
from vcap_lib.training.loop import Sums, Task

type Example = tuple[int, list[str]]
"""An event's number, and some of its captions."""


def tuning_task(
    vlm: Vlm, footage: Footage, training: Sequence[int], validation: Sequence[int], settings: LoraSettings
) -> Task[Example]:
    """An epoch visits each training event once. The epoch with the lowest validation cross-entropy is kept."""

    def example(event: int, chance: random.Random) -> Example:
        video, position = footage.places[event]
        captions = video.events[position].sentences
        return event, chance.sample(captions, min(len(captions), settings.captions_per_event))

    def batches(epoch: int, chance: random.Random) -> Iterable[Sequence[Example]]:
        shuffled = chance.sample(training, len(training))
        return batched([example(event, chance) for event in shuffled], settings.batch_size)

    def objective(examples: Iterable[Example], epoch: int = 0) -> Sums:
        read = [vlm.log_probabilities(question(footage, event, vlm.settings), said) for event, said in examples]
        return Sums(-torch.cat([totals for totals, _ in read]).sum(), sum(count for _, count in read))

    def validate() -> dict[str, float]:
        chance = random.Random(0)
        sums = objective(example(event, chance) for event in progress(validation, "validating"))
        return {"validation cross-entropy": (loss := sums.loss.item() / sums.count), "selection_score": -loss}

    return Task(batches, objective, validate)
