"""Training under autocast, as on a GPU, with the CPU's bfloat16."""

import pytest
import tiny
import torch

from vcap_lib.models.discriminators import SentenceEncoder
from vcap_lib.training.captioning import self_critical, under_objective
from vcap_lib.training.losses import cross_entropy

DATA = tiny.examples()


def sum_of_words(drawn):
    return torch.tensor([float(sum(each.words)) for each in drawn])


@pytest.mark.parametrize("kind", ["attention", "s2vt", "transformer"])
def test_self_critical_training_reaches_every_parameter(kind):
    model = tiny.captioner(DATA, kind)
    calls = set()
    model.output.register_forward_hook(
        lambda layer, inputs, logits: calls.add((logits.dtype, torch.is_autocast_cache_enabled()))
    )
    with torch.autocast("cpu", torch.bfloat16):
        sums = under_objective(self_critical, model, cross_entropy, sum_of_words, 3, 8, tiny.batch(DATA, "val"))
    sums.loss.backward()
    assert [name for name, each in model.named_parameters() if each.grad is None or not each.grad.any()] == []
    # Only torch up to 2.10 loses gradients to the cache of casts, so under a later one this line stands guard.
    assert calls == {(torch.bfloat16, False)}


@pytest.mark.parametrize("with_gradients", [True, False])
def test_the_discriminators_lstms_stay_in_float32(with_gradients):
    encoder = SentenceEncoder(9, 8, 0.0)
    sentences = [(4, 5, 6), (7, 8)]
    with torch.set_grad_enabled(with_gradients):
        expected = encoder(sentences)
        with torch.autocast("cpu", torch.bfloat16):
            torch.testing.assert_close(encoder(sentences), expected, rtol=0, atol=0)
