"""Adversarial inference at the thesis's size."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from vcap_lib.base.device import mixed_precision
from vcap_lib.base.errors import InputError
from vcap_lib.base.weights import save_weights
from vcap_lib.bench import plain
from vcap_lib.bench.measure import FlopCounter, Measurement, race
from vcap_lib.bench.training import thesis_generator
from vcap_lib.bench.workloads import thesis_examples
from vcap_lib.decoding.paragraphs import Decoder
from vcap_lib.decoding.sampling import event_draws
from vcap_lib.decoding.scorers import discriminator_scorer
from vcap_lib.decoding.stepping import NetworkCaptioner
from vcap_lib.decoding.turns import DecodingSettings
from vcap_lib.models.discriminators import DiscriminatorSettings, build_discriminator
from vcap_lib.models.inputs import Words
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.study.cache import Cache, default_root
from vcap_lib.study.catalogue import SELECTORS
from vcap_lib.study.stage import Stage
from vcap_lib.training.captioning import captioning_task, validation_cross_entropy
from vcap_lib.training.examples import Examples
from vcap_lib.training.loop import fit
from vcap_lib.training.losses import cross_entropy

_VIDEOS, _EVENTS = 16, 3


class TrainedGenerator(Stage):
    """An untrained generator neither stops nor repeats itself, so its timings would say nothing."""

    name = "bench"
    label = "(a generator trained for one epoch on ActivityNet's sentences)"

    def __init__(self, examples: Examples) -> None:
        self.examples, self.settings = examples, NetworkSettings(epochs=1, learning_rate=1e-3)
        super().__init__(Cache(default_root(Path("runs"))), [examples.vocabulary.words, self.settings])

    def make(self, folder: Path) -> None:
        model, examples = thesis_generator(self.examples), self.examples

        def validate() -> dict[str, float]:
            loss = validation_cross_entropy(model, examples)
            return {"validation cross-entropy": loss, "merit": -loss}

        fit(model, captioning_task(model, examples, cross_entropy, self.settings, validate), self.settings, 0, folder)
        save_weights(model.state_dict(), folder / "weights.safetensors")


def inference(data: Path) -> Measurement:
    examples, settings, weights = thesis_examples(data), DecodingSettings(), SELECTORS["hybrid"]["weights"]
    # With equally many events in every video, the baseline wastes nothing on videos that have ended.
    videos = dict(
        [(name, events) for name, events in examples.split("val").items() if len(events) == _EVENTS][:_VIDEOS]
    )
    if not videos:
        raise InputError(f"{data}: ActivityNet's training file holds too few videos for this benchmark")
    trained = load_file(TrainedGenerator(examples).folder / "weights.safetensors")
    model = thesis_generator(examples).eval()
    model.load_state_dict(trained)
    # A discriminator's work does not depend on its weights, so these are left untrained.
    sizes = DiscriminatorSettings(), examples.stream_widths, len(examples.vocabulary)
    judges = {kind: build_discriminator(kind, *sizes).to(examples.device).eval() for kind in weights}
    scorers = {kind: discriminator_scorer(kind, judge) for kind, judge in judges.items()}
    decoder = Decoder(NetworkCaptioner(model), "sample", settings, scorers, weights)

    def baseline() -> list[list[Words]]:
        shape = settings.samples, examples.max_words + 1
        places = [
            (
                examples.inputs([events[at] for events in videos.values()]),
                event_draws(0, list(videos), at, shape).to(examples.device),
            )
            for at in range(_EVENTS)
        ]
        with torch.inference_mode(), mixed_precision(model.output.weight.device):
            return plain.choose_sentences(model, judges, places, settings.temperature)

    distinct: list[Words] = []
    with FlopCounter() as counter:
        decoder.describe(examples, videos, lambda choice: distinct.extend(choice.candidates.words))
    ours, theirs, chosen, expected = race(lambda: decoder.describe(examples, videos), baseline, rounds=1)
    events = len(videos) * _EVENTS
    pairs = ((text, expected[at][row]) for row, each in enumerate(chosen.values()) for at, text in enumerate(each))
    same = sum(text == examples.vocabulary.decode(words) for text, words in pairs)
    details = {
        "gflops": counter.total / ours / 1e9,
        "distinct_sentences_an_event": len(distinct) / events,
        "words_a_sentence": sum(map(len, distinct)) / len(distinct),
    }
    # Rounding can move a random number across the border of two words, so a few choices may differ.
    check = f"{same} of {events} chosen sentences are the same, from the same random numbers"
    work = f"{len(videos)} videos of {_EVENTS} events, 100 samples at temperature 0.2, hybrid discriminator"
    return Measurement(events / ours, events / theirs, "events/s", same >= 0.9 * events, check, work, details)
