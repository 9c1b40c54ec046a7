"""Training speed: whole updates, from gathering the batch to Adam's step."""

import random
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import batched
from pathlib import Path

import torch
from torch import Tensor

from vcap_lib.base.device import mixed_precision
from vcap_lib.bench import plain
from vcap_lib.bench.measure import FlopCounter, Measurement, race
from vcap_lib.bench.workloads import WIDTH, paper_examples, thesis_examples
from vcap_lib.models.generator import Generator, GeneratorSettings
from vcap_lib.models.network import Network
from vcap_lib.models.s2vt import S2VT, S2vtSettings
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.training.captioning import Tellings, teacher_forced
from vcap_lib.training.examples import Batch, Examples
from vcap_lib.training.loop import make_optimizer, update
from vcap_lib.training.losses import cross_entropy

_BATCH = 16
_GENERATOR_VIDEOS = 96


def thesis_generator(examples: Examples) -> Generator:
    torch.manual_seed(0)
    settings = GeneratorSettings(width=WIDTH, fusion="attention")
    return Generator(settings, examples.stream_widths, len(examples.vocabulary)).to(examples.device)


def train_generator(data: Path) -> Measurement:
    examples, chance = thesis_examples(data), random.Random(0)
    videos = list(examples.split("train").values())
    videos = chance.sample(videos, min(len(videos), _GENERATOR_VIDEOS))
    # The same videos: ours batched by their number of events, as in a study, and the baseline's as they come.
    ours, theirs = (
        [
            [paragraph for events in batch for paragraph in examples.paragraphs(events, 1, chance)]
            for batch in batched(each, _BATCH)
        ]
        for each in (sorted(videos, key=len), videos)
    )
    model = thesis_generator(examples)
    torch.nn.init.normal_(model.context_gates.weight, std=0.02)  # or the check could not see the context

    def baseline(model: Generator, batch: Batch) -> Tensor:
        assert batch.previous is not None
        return plain.generator_loss(model, batch.inputs, batch.sentences, batch.previous)

    work = f"ActivityNet paragraphs, {len(examples.vocabulary):,} words, batches of {_BATCH} videos, generated features"
    return _compare(model, examples, ours, theirs, baseline, "sentences/s", work)


def train_s2vt(data: Path) -> Measurement:
    examples, chance = paper_examples(data), random.Random(0)
    chosen = list(examples.video_batches("train", _BATCH, chance))[:4]
    batches = [
        [paragraph for events in batch for paragraph in examples.paragraphs(events, 4, chance)] for batch in chosen
    ]
    torch.manual_seed(0)
    model = S2VT(S2vtSettings(width=WIDTH), examples.stream_widths, len(examples.vocabulary)).to(examples.device)

    def baseline(model: S2VT, batch: Batch) -> Tensor:
        return plain.s2vt_loss(model, batch.inputs, batch.sentences, examples.max_words)

    work = f"MSR-VTT captions, {len(examples.vocabulary):,} words, batches of {_BATCH} clips of 40 generated frames"
    return _compare(model, examples, batches, batches, baseline, "captions/s", work)


def _compare[M: Network](
    model: M,
    examples: Examples,
    our_batches: Sequence[Tellings],
    their_batches: Sequence[Tellings],
    baseline: Callable[[M, Batch], Tensor],
    unit: str,
    work: str,
) -> Measurement:
    def ours(model: M, batch: Batch) -> Tensor:
        return teacher_forced(model, batch, cross_entropy).loss

    def gradient(loss: Callable[[M, Batch], Tensor]) -> Tensor:
        parts = torch.autograd.grad(loss(model.eval(), examples.batch(their_batches[0])), list(model.parameters()))
        return torch.cat([part.flatten() for part in parts])

    def trainer(loss: Callable[[M, Batch], Tensor], batches: Sequence[Tellings]) -> Callable[[], None]:
        own = deepcopy(model).train()
        optimizer = make_optimizer(own, TrainingSettings())

        def train() -> None:
            for paragraphs in batches:
                batch = examples.batch(paragraphs)
                with mixed_precision(own.output.weight.device):
                    total = loss(own, batch)
                update(own, optimizer, total / batch.sentences.mask.sum(), 0.1)

        return train

    expected = gradient(baseline)
    error = float((gradient(ours) - expected).norm() / expected.norm())
    our_seconds, their_seconds, _, _ = race(trainer(ours, our_batches), trainer(baseline, their_batches))
    count = sum(len(paragraph) for batch in our_batches for paragraph in batch)
    with FlopCounter() as counter:
        trainer(ours, our_batches)()
    details = {"gflops": counter.total / our_seconds / 1e9}
    check = f"gradients differ by {error:.0e} of their length"
    return Measurement(count / our_seconds, count / their_seconds, unit, error < 1e-3, check, work, details)
