"""Each fast path against its plain form. Width 256 is large enough for oneDNN's kernels."""

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from vcap_lib.base.kernels import fast_kernels
from vcap_lib.bench import plain
from vcap_lib.models.discriminators import SentenceEncoder
from vcap_lib.models.fusions import FUSIONS
from vcap_lib.models.inputs import Sentences, gather
from vcap_lib.models.layers import Dropout
from vcap_lib.training.captioning import teacher_forced
from vcap_lib.training.losses import cross_entropy

DATA = tiny.examples()


@pytest.fixture(autouse=True, params=[False, True], ids=["default", "oneDNN"])
def either_library(request, monkeypatch):
    if request.param and not torch.backends.mkldnn.is_available():
        pytest.skip("torch has no oneDNN here")
    monkeypatch.setattr("vcap_lib.base.kernels.onednn_is_faster", lambda: request.param)
    with fast_kernels():
        yield


def assert_same_with_gradients(ours, expected, model):
    assert_close(ours, expected, rtol=1e-4, atol=1e-4)
    parameters = list(model.parameters())
    assert_close(*(torch.autograd.grad(loss, parameters) for loss in (ours, expected)), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("width", [8, 256])
def test_the_generator_equals_the_padded_one(width):
    model, batch = tiny.captioner(DATA, "attention", width), tiny.batch(DATA)
    expected = plain.generator_loss(model, batch.inputs, batch.sentences, batch.previous)
    assert_same_with_gradients(teacher_forced(model, batch, cross_entropy).loss, expected, model)


def test_a_wide_recurrence_forms_a_weight_gradient_once():
    model, batch = tiny.captioner(DATA, "attention", 256), tiny.batch(DATA)
    loss = teacher_forced(model, batch, cross_entropy).loss
    with torch.profiler.profile(record_shapes=True) as profile:
        loss.backward()
    factors = [event.input_shapes for event in profile.events() if event.name == "aten::mm"]
    inner = {left[1] for left, right, *_ in factors if (left[0], right[1]) == model.gates.weight.shape}
    assert inner == {batch.sentences.mask.sum().item()}


@pytest.mark.parametrize("width", [8, 256])
def test_s2vt_equals_the_one_that_reads_the_frames_for_each_caption(width):
    model, batch = tiny.captioner(DATA, "s2vt", width), tiny.batch(DATA)
    expected = plain.s2vt_loss(model, batch.inputs, batch.sentences, 12)
    assert_same_with_gradients(teacher_forced(model, batch, cross_entropy).loss, expected, model)


@pytest.mark.parametrize("with_context", [False, True])
def test_the_transformer_equals_the_padded_one_with_a_prompt_for_each_caption(with_context):
    """Without the context, an event's two captions have the same prompt."""
    model = tiny.captioner(DATA, "transformer")
    batch = DATA.batch([[(event, 0), (event + 1, way)] for event in (0, 3, 5) for way in (0, 1)], with_context)
    expected = plain.transformer_loss(model, batch.inputs, batch.sentences)
    assert_same_with_gradients(teacher_forced(model, batch, cross_entropy).loss, expected, model)


@pytest.mark.parametrize("kind", [*FUSIONS, "s2vt", "transformer"])
def test_stepping_equals_teacher_forcing_with_the_context_taken_at_each_sentences_own_end(kind):
    model, batch = tiny.captioner(DATA, kind), tiny.batch(DATA)
    memory, last, states = model.encode(batch.inputs), {-1: None}, []
    for row, previous in enumerate(batch.previous.tolist()):
        state = model.start(gather(memory, torch.tensor([row])), last[previous])
        for word in batch.sentences.shifted[row, batch.sentences.mask[row]]:
            state = model.step(word[None], state)
            states.append(state["hidden"])
        last[row] = state["hidden"]
    assert_close(model.read(batch.inputs, batch.sentences, batch.previous), torch.cat(states))


@pytest.mark.parametrize("kind", ["attention", "s2vt", "transformer"])
def test_padding_and_masked_steps_change_nothing(kind):
    model, batch = tiny.captioner(DATA, kind), tiny.batch(DATA)
    expected = model.read(batch.inputs, batch.sentences, batch.previous)
    for stream in batch.inputs.streams.values():
        stream.steps[~stream.mask] = 50
    padded = Sentences(torch.nn.functional.pad(batch.sentences.words, (0, 5)))
    assert_close(model.read(batch.inputs, padded, batch.previous), expected)


@given(st.lists(st.lists(st.integers(4, 6), max_size=5).map(tuple), min_size=1, max_size=80))
def test_sentences_are_encoded_as_by_a_packed_lstm(sentences):
    torch.manual_seed(0)
    encoder = SentenceEncoder(7, 4, 0.0)
    expected = plain.encode_sentences(encoder, sentences)
    assert_close(encoder(sentences), expected)
    with torch.no_grad():
        assert_close(encoder(sentences), expected)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_of_every_place_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = Dropout(rate)(torch.ones(20_001, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert dropped.max().item() == pytest.approx(1 / (1 - rate), rel=1e-4)
    assert Dropout(rate).eval()(torch.ones(9)).tolist() == [1] * 9


def test_repeated_sentences_give_the_same_gradient_every_time():
    torch.manual_seed(0)
    encoder, sentences, weights = SentenceEncoder(10, 64, 0.0), [(4, 5), (6,)] * 2000, torch.randn(4000, 128)
    first, *others = (
        torch.autograd.grad((encoder(sentences) * weights).sum(), encoder.embedding.weight)[0] for _ in range(5)
    )
    assert all(torch.equal(first, other) for other in others)
