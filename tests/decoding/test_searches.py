from itertools import product

import pytest
import tiny
import torch
from pytest import approx
from scipy.stats import chisquare

from vcap_lib.bench import plain
from vcap_lib.decoding.sampling import event_draws, greedy, sample
from vcap_lib.decoding.searches import beam, next_word_scores
from vcap_lib.models.generator import Generator, GeneratorSettings
from vcap_lib.models.inputs import Stream
from vcap_lib.text.vocabulary import END, START, UNKNOWN

DATA = tiny.examples()


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def started(model, events):
    return model.start(model.encode(DATA.inputs(events)), None)


def every_sentence(model, event, temperature=1.0):
    """The log-probability of each sentence of one or two words, by brute force."""
    words, totals = range(UNKNOWN + 1, len(DATA.vocabulary)), {}
    for sentence in [*product(words), *product(words, words)]:
        state, totals[sentence] = started(model, [event]), 0.0
        for position, (read, written) in enumerate(zip((START, *sentence), (*sentence, END), strict=True)):
            state = model.step(torch.tensor([read]), state)
            scores = next_word_scores(model, state, position, 2)[0]
            totals[sentence] += float((scores if temperature == 1 else (scores / temperature).log_softmax(0))[written])
    return totals


@pytest.mark.parametrize("kind", ["attention", "s2vt", "transformer"])
def test_samples_follow_the_models_distribution(kind):
    model, count = tiny.captioner(DATA, kind), 20_000
    expected = {
        words: count * torch.tensor(total).exp().item() for words, total in every_sentence(model, 1, 0.5).items()
    }
    found = sample(model, started(model, [1]), event_draws(0, ["v"], 0, (count, 3)), 0.5)
    drawn = dict(zip(found.words, found.count.tolist(), strict=True))
    common = [words for words in expected if expected[words] > 10]
    seen, due = [drawn.get(words, 0) for words in common], [expected[words] for words in common]
    assert len(common) > 10 and sum(drawn.values()) == count
    assert chisquare([*seen, count - sum(seen)], [*due, count - sum(due)]).pvalue > 0.01


def test_shared_prefixes_give_the_samples_of_one_pass_each():
    model, events = tiny.captioner(DATA), [0, 3, 6]
    draws = event_draws(0, ["a", "b", "c"], 0, (30, 9))
    found = sample(model, started(model, events), draws, 0.4)
    expected = []
    for one_pass in draws.unbind(1):
        generator = plain.PlainGenerator(model, DATA.inputs(events), torch.arange(3), torch.zeros(3, 8))
        expected += enumerate(plain.sample_once(generator, one_pass, 0.4)[0])
    rows = zip(found.event.tolist(), found.words, found.count.tolist(), strict=True)
    assert sorted((event, words) for event, words, count in rows for _ in range(count)) == sorted(expected)


@pytest.mark.parametrize("with_context", [False, True])
@pytest.mark.parametrize("single_step", [False, True])
@pytest.mark.parametrize("fusion", ["none", "attention", "concat"])
def test_the_generator_s_tables_give_the_samples_of_its_equations(fusion, single_step, with_context):
    model, inputs = tiny.captioner(DATA, fusion), DATA.inputs([6, 0, 3, 0])
    if single_step:
        name, stream = next(iter(inputs.streams.items()))
        inputs.streams[name] = Stream(stream.steps[:, :1], stream.mask[:, :1])
    state = model.start(model.encode(inputs), torch.randn(4, 8) if with_context else None)
    draws = event_draws(0, list("abcd"), 0, (30, 9))
    stepper, first = model.for_sampling(state)
    found, expected = sample(stepper, first, draws, 0.4), sample(model, state, draws, 0.4)
    assert (stepper is model) == (fusion == "concat")
    assert found.words == expected.words
    for name in ("event", "count", "log_probability", "hidden"):
        torch.testing.assert_close(getattr(found, name), getattr(expected, name))


def test_a_subclass_of_the_generator_samples_by_its_own_equations():
    class Own(Generator):
        pass

    model = Own(GeneratorSettings(width=8), DATA.stream_widths, len(DATA.vocabulary))
    assert model.for_sampling(started(model, [0]))[0] is model


def test_a_wide_beam_finds_the_likeliest_sentence():
    model = tiny.captioner(DATA)
    found, totals = beam(model, started(model, [2]), 400, 2), every_sentence(model, 2)
    assert found.words[found.log_probability.argmax()] == max(totals, key=totals.get)
    assert found.log_probability.max().item() == approx(max(totals.values()), abs=1e-4)


class Chain:
    """A word's odds depend on the last alone. "4" has 0.5 in two tokens, and "5 6 7" has 0.4 in four."""

    def step(self, words, state):
        return {"hidden": words}

    def next_logits(self, state):
        odds = torch.zeros(8, 8)
        odds[[START, START, START, 4, 5, 6, 7], [4, 5, 6, END, 6, 7, END]] = torch.tensor([0.5, 0.4, 0.1, 1, 1, 1, 1])
        return odds[state["hidden"]].log()


@pytest.mark.parametrize(("normalise", "longest"), [(False, (4,)), (True, (5, 6, 7))])
def test_a_normalised_beam_goes_on_while_a_longer_sentence_can_win(normalise, longest):
    assert max(beam(Chain(), {"hidden": torch.zeros(1)}, 3, 5, normalise).words, key=len) == longest


def test_a_beam_of_one_is_greedy():
    model = tiny.captioner(DATA)
    state = started(model, list(range(8)))
    first, second = beam(model, state, 1, 8), greedy(model, state, 8)
    assert dict(zip(first.event.tolist(), first.words, strict=True)) == dict(
        zip(second.event.tolist(), second.words, strict=True)
    )


@pytest.mark.parametrize("favourite", [END, UNKNOWN, 5])
def test_no_sentence_is_empty_overlong_or_holds_a_special_token(favourite):
    model = tiny.captioner(DATA)
    model.output.bias[favourite] += 30
    state = started(model, [0, 1])
    draws = event_draws(0, ["a", "b"], 0, (20, 5))
    for found in (greedy(model, state, 4), beam(model, state, 3, 4), sample(model, state, draws, 1.0)):
        assert set(found.event.tolist()) == {0, 1}
        assert all(1 <= len(words) <= 4 and min(words) > UNKNOWN for words in found.words)


def test_each_seed_video_and_position_has_its_own_draws():
    draws = [event_draws(seed, [video], at, (1, 1)).item() for seed, video, at in product((0, 1), "ab", (0, 1))]
    assert len(set(draws)) == 8
