"""Every model under the uses of autograd that saliency maps and gradient penalties make, inside the fast kernels."""

from dataclasses import replace

import pytest
import tiny
import torch
from torch.testing import assert_close

from vcap_lib.base import kernels
from vcap_lib.models import recurrence
from vcap_lib.models.discriminators import DiscriminatorSettings, build_discriminator
from vcap_lib.training.captioning import teacher_forced
from vcap_lib.training.losses import cross_entropy

DATA = tiny.examples()
SENTENCES = [(4, 5, 6), (7, 8), (4, 5, 6)]

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")


@pytest.fixture(autouse=True)
def every_product_through_onednn(monkeypatch):
    monkeypatch.setattr(kernels, "onednn_is_faster", lambda: True)
    monkeypatch.setattr(kernels, "_LEAST_MULTIPLICATIONS", 1)


@pytest.fixture(autouse=True)
def every_weight_gradient_joint(monkeypatch):
    monkeypatch.setattr(recurrence, "_LEAST_WEIGHTS", 1)
    monkeypatch.setattr(recurrence, "_LEAST_WIDTH", 1)


@pytest.fixture(params=["attention", "s2vt", "transformer", "visual", "language", "pairwise"])
def model_and_loss(request):
    if (kind := request.param) in ("attention", "s2vt", "transformer"):
        model = tiny.captioner(DATA, kind, 16)
        return model, lambda: teacher_forced(model, tiny.batch(DATA), cross_entropy).loss / 100
    torch.manual_seed(0)
    network = build_discriminator(
        kind, DiscriminatorSettings(width=16), DATA.stream_widths, len(DATA.vocabulary)
    ).eval()
    beside = {"visual": DATA.streams([0, 1, 2]), "language": (), "pairwise": [SENTENCES[::-1]]}[kind]
    return network, lambda: network(SENTENCES, *beside).log().sum()


def gradients(loss, model, **options):
    return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True, **options)


def test_a_look_at_some_gradients_leaves_the_next_backward_pass_alone(model_and_loss):
    model, loss = model_and_loss
    expected = gradients(loss(), model)
    with kernels.fast_kernels():
        total = loss()
        torch.autograd.grad(total, next(model.parameters()), retain_graph=True)
        assert_close(gradients(total, model), expected, rtol=1e-3, atol=1e-5)


def test_a_gradient_penalty_has_the_slope_that_a_small_step_shows(model_and_loss):
    model, loss = model_and_loss

    def penalty():
        return sum(each.square().sum() for each in gradients(loss(), model, create_graph=True))

    with kernels.fast_kernels():
        slope = gradients(penalty(), model)
    length, sides = torch.cat([each.flatten() for each in slope]).norm().item(), []
    for step in (1e-3, -2e-3):
        for parameter, direction in zip(model.parameters(), slope, strict=True):
            parameter.data += step * direction / length
        sides.append(penalty().item())
    assert (sides[0] - sides[1]) / 2e-3 == pytest.approx(length, rel=0.02)


def test_a_recurrence_serves_function_transforms():
    model, batch = tiny.captioner(DATA, "attention", 16), tiny.batch(DATA)
    name, stream = next(iter(batch.inputs.streams.items()))

    def total(steps):
        inputs = replace(batch.inputs, streams=batch.inputs.streams | {name: replace(stream, steps=steps)})
        return model.read(inputs, batch.sentences, batch.previous).sum()

    steps = stream.steps.clone().requires_grad_()
    assert_close(torch.func.grad(total)(stream.steps), torch.autograd.grad(total(steps), steps)[0])


def test_joint_gradients_are_right_for_a_layer_that_is_not_applied_once_a_step():
    layer, words = torch.nn.Linear(3, 3), torch.randn(4, 3, requires_grad=True)

    def loss():
        layer(words[2:])  # this step leads nowhere
        return layer(layer(layer(layer(words)[:2]).tanh())[:1]).square().sum()

    with recurrence.joint_weight_gradients(words, [2, 2, 1]):
        found = loss()
    assert_close(gradients(found, layer), gradients(loss(), layer))


def test_the_kernels_serve_function_transforms_and_leave_with_their_block(monkeypatch):
    calls, onednn = [], kernels._onednn
    monkeypatch.setattr(kernels, "_onednn", lambda *factors: calls.append(1) or onednn(*factors))
    network, rows = torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.Tanh()), torch.randn(3, 2, 5)
    hessians = torch.func.vmap(torch.func.hessian(lambda each: network(each).sum()))
    with kernels.fast_kernels():
        found = hessians(rows)
    inside = len(calls)
    assert_close(found, hessians(rows))
    assert 0 < inside == len(calls)
