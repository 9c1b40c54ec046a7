from dataclasses import replace
from types import SimpleNamespace

import pytest
import tiny
import torch
from pytest import approx

from vcap_lib.captioners.network import NetworkCaptioner
from vcap_lib.decoding.decoder import Decoder
from vcap_lib.decoding.interpolation import count_ngrams, interpolated
from vcap_lib.decoding.searches import DecodingSettings
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.text.vocabulary import END, START, Vocabulary

WORDS = Vocabulary(["a", "the", "dog", "runs", "sits"])
POOL = {"a dog runs": 0.75, "the dog sits": 0.25}


def next_word(pools, prefix, width=10):
    """For each event, the probabilities after `prefix`, from a model that finds all of `width` words alike."""
    uniform = SimpleNamespace(step=lambda _, state: state, next_logits=lambda _: torch.zeros(len(pools), width))
    model, state = interpolated(uniform, {"hidden": torch.zeros(len(pools), 1)}, count_ngrams(pools, WORDS), 0.5)
    for word in [START, *WORDS.encode(prefix)]:
        state = model.step(torch.full((len(pools),), word), state)
    return model.next_logits(state).exp()


def test_bigrams_and_then_trigrams_are_mixed_in_by_how_many_captions_have_their_context():
    (found,) = next_word([POOL], "a dog")
    after_dog, after_a_dog = 0.5 * 1 / 1.05, 0.5 * 0.75 / 0.8
    runs, sits, other = ((1 - after_dog) * 0.1 + after_dog * share for share in (0.75, 0.25, 0))
    assert found[WORDS.number("runs")] == approx((1 - after_a_dog) * runs + after_a_dog)
    assert found[WORDS.number("sits")] == approx((1 - after_a_dog) * sits)
    assert found[END] == found[-1] == approx((1 - after_a_dog) * other)
    assert found.sum() == approx(1)


def test_an_event_whose_captions_lack_the_context_keeps_the_models_probabilities():
    ending, lacking, empty = next_word([POOL, {"a dog sits": 1.0}, {}], "dog runs")
    assert ending.argmax() == END
    assert lacking.tolist() == empty.tolist() == approx([0.1] * 10)


@pytest.mark.parametrize("search", ["greedy", "beam", "sample"])
@pytest.mark.parametrize("kind", ["attention", "s2vt", "transformer"])
def test_under_a_heavy_weight_each_event_gets_its_own_retrieved_caption(kind, search):
    events = tiny.examples()
    words = events.vocabulary.words
    captions = [" ".join((words * 2)[event % len(words) :][:3]) for event in range(len(events.texts))]
    events = replace(events, load_neighbours=lambda: SimpleNamespace(pool=lambda event: {captions[event]: 1.0}))
    selector = SelectorSettings(search=search, interpolate=0.99)
    decoder = Decoder(NetworkCaptioner.of(tiny.captioner(events, kind)), selector, DecodingSettings(samples=5))
    videos = events.split("train")
    written = [event.sentences[0] for video in decoder.describe(events, videos).values() for event in video]
    assert written == [captions[event] for video in videos.values() for event in video]
    assert len(set(written)) > 2
