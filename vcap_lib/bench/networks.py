"""The networks' speed: whole training updates, adversarial inference, and sampling from the Transformer."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import batched
from pathlib import Path

import torch
from torch import Tensor

from vcap_lib.base.device import mixed_precision
from vcap_lib.base.errors import InputError
from vcap_lib.bench import plain
from vcap_lib.bench.measure import FlopCounter, Measurement, race
from vcap_lib.bench.workloads import WIDTH, paper_examples, stand_in, thesis_examples
from vcap_lib.captioners.network import NetworkCaptioner
from vcap_lib.decoding.decoder import Decoder
from vcap_lib.decoding.sampling import event_draws, sample
from vcap_lib.decoding.searches import Candidates, DecodingSettings
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.event_set import Batch, EventSet
from vcap_lib.models.discriminators import DiscriminatorSettings, build_discriminator
from vcap_lib.models.generator import Generator, GeneratorSettings
from vcap_lib.models.inputs import Words
from vcap_lib.models.network import Network
from vcap_lib.models.s2vt import S2VT, S2vtSettings
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.models.transformer import Transformer, TransformerSettings
from vcap_lib.study.variants import SELECTORS
from vcap_lib.training.captioning import Paragraphs, teacher_forced
from vcap_lib.training.loop import make_optimizer, update
from vcap_lib.training.losses import cross_entropy

_BATCH = 16
_GENERATOR_VIDEOS = 96
_VIDEOS, _EVENTS = 16, 3
_BASELINE_SAMPLES = 10  # each sample is a pass of its own, so the time of 100 follows from these


def thesis_generator(examples: EventSet) -> Generator:
    torch.manual_seed(0)
    settings = GeneratorSettings(width=WIDTH, fusion="attention")
    return Generator(settings, examples.stream_widths, len(examples.vocabulary)).to(examples.device)


def train_generator(data: Path) -> Measurement:
    examples = thesis_examples(data)
    chance = random.Random(0)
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
    examples = paper_examples(data)
    chance = random.Random(0)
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


def train_transformer(data: Path) -> Measurement:
    settings = TransformerSettings()
    examples = paper_examples(data, settings.steps, 768)
    chance = random.Random(0)
    chosen = list(examples.video_batches("train", _BATCH, chance))[:6]
    batches = [
        [paragraph for events in batch for paragraph in examples.paragraphs(events, 5, chance)] for batch in chosen
    ]
    torch.manual_seed(0)
    model = Transformer(settings, examples.stream_widths, len(examples.vocabulary)).to(examples.device)

    def baseline(model: Transformer, batch: Batch) -> Tensor:
        return plain.transformer_loss(model, batch.inputs, batch.sentences)

    work = f"MSR-VTT captions, {len(examples.vocabulary):,} words, batches of {_BATCH} clips with 5 captions each"
    return _compare(model, examples, batches, batches, baseline, "captions/s", work)


def _compare[M: Network](
    model: M,
    examples: EventSet,
    our_batches: Sequence[Paragraphs],
    their_batches: Sequence[Paragraphs],
    baseline: Callable[[M, Batch], Tensor],
    unit: str,
    work: str,
) -> Measurement:
    def ours(model: M, batch: Batch) -> Tensor:
        return teacher_forced(model, batch, cross_entropy).loss

    def gradient(loss: Callable[[M, Batch], Tensor]) -> Tensor:
        total = loss(model.eval(), examples.batch(their_batches[0]))
        parts = torch.autograd.grad(total, list(model.parameters()), materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    def trainer(loss: Callable[[M, Batch], Tensor], batches: Sequence[Paragraphs]) -> Callable[[], None]:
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


def _held_out(examples: EventSet, data: Path) -> dict[str, range]:
    """With equally many events in every video, a baseline wastes nothing on videos that have ended."""
    videos = [(name, events) for name, events in examples.split("val").items() if len(events) == _EVENTS]
    if not videos:
        raise InputError(f"{data}: ActivityNet's training file holds too few videos for this benchmark")
    return dict(videos[:_VIDEOS])


def _variety(distinct: list[Words], events: int) -> dict[str, float]:
    """What the ratios hang on."""
    words = sum(map(len, distinct))
    return {"distinct_sentences_an_event": len(distinct) / events, "words_a_sentence": words / len(distinct)}


def inference(data: Path) -> Measurement:
    examples = thesis_examples(data)
    settings = DecodingSettings()
    weights = SELECTORS["hybrid"]["weights"]
    videos = _held_out(examples, data)
    # Without the context, it trains in a third of the steps. In decoding, the context's work is done all the same.
    model = stand_in(Generator, GeneratorSettings(width=WIDTH, fusion="attention", context_from=100), examples)
    # A discriminator's work does not depend on its weights, so these are left untrained.
    sizes = DiscriminatorSettings(), examples.stream_widths, len(examples.vocabulary)
    discriminators = {kind: build_discriminator(kind, *sizes).to(examples.device).eval() for kind in weights}
    decoder = Decoder(NetworkCaptioner.of(model), SelectorSettings(weights=weights), settings, 0, discriminators)
    distinct: list[Words] = []

    def ours() -> None:
        decoder.describe(examples, videos, lambda choice: distinct.extend(choice.candidates.words))

    def baseline() -> list[list[Words]]:
        shape = _BASELINE_SAMPLES, examples.max_words + 1
        places = [
            (
                examples.inputs([events[at] for events in videos.values()]),
                event_draws(0, list(videos), at, shape).to(examples.device),
            )
            for at in range(_EVENTS)
        ]
        with torch.inference_mode(), mixed_precision(model.output.weight.device):
            return plain.choose_sentences(model, discriminators, places, settings.temperature)

    chosen = replace(decoder, settings=DecodingSettings(samples=_BASELINE_SAMPLES)).describe(examples, videos)
    our_seconds, their_seconds, _, expected = race(ours, baseline, rounds=1)
    events = len(videos) * _EVENTS
    pairs = ((event, expected[at][row]) for row, each in enumerate(chosen.values()) for at, event in enumerate(each))
    same = sum(event.sentences[0] == examples.vocabulary.decode(words) for event, words in pairs)
    # Rounding can move a random number across the border of two words, so a few choices may differ.
    check = f"{same} of {events} chosen sentences are the same, from the same {_BASELINE_SAMPLES} samples"
    work = f"{len(videos)} videos of {_EVENTS} events, 100 samples at temperature 0.2, hybrid discriminator"
    rates = events / our_seconds, events / (their_seconds * settings.samples / _BASELINE_SAMPLES)
    return Measurement(*rates, "events/s", same >= 0.9 * events, check, work, _variety(distinct, events))


def sample_transformer(data: Path) -> Measurement:
    examples = thesis_examples(data)
    settings = DecodingSettings()
    videos = _held_out(examples, data)
    model = stand_in(Transformer, TransformerSettings(), examples)
    firsts = [each[0] for each in videos.values()]
    draws = event_draws(0, list(videos), 0, (settings.samples, examples.max_words + 1)).to(examples.device)

    def ours() -> Candidates:
        return sample(model, model.encode(examples.inputs(firsts)), draws, settings.temperature)

    def baseline() -> list[list[Words]]:
        writers = (plain.PlainTransformer(model, examples.inputs([event]), settings.samples) for event in firsts)
        return [plain.sample_once(*each, settings.temperature)[0] for each in zip(writers, draws, strict=True)]

    with torch.inference_mode(), mixed_precision(model.output.weight.device):
        our_seconds, their_seconds, found, expected = race(ours, baseline)
    counted = Counter(dict(zip(zip(found.event.tolist(), found.words, strict=True), found.count.tolist(), strict=True)))
    same = (counted & Counter((row, words) for row, each in enumerate(expected) for words in each)).total()
    events = len(firsts)
    samples = len(firsts) * settings.samples
    check = f"{same:,} of {samples:,} samples are the same"
    work = f"{events} events, 100 samples at temperature 0.2"
    rates = events / our_seconds, events / their_seconds
    return Measurement(*rates, "events/s", same >= 0.95 * samples, check, work, _variety(found.words, events))
