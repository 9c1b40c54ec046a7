import random
import signal
import subprocess
import sys
from itertools import count, pairwise
from types import SimpleNamespace

import pytest
import tiny
import torch
from torch.testing import assert_close

from vcap_lib import InputError
from vcap_lib.models.generator import GeneratorSettings
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.training import loop
from vcap_lib.training.captioning import captioning_task
from vcap_lib.training.discriminating import Negatives
from vcap_lib.training.loop import Sums, Task, fit, learning_rate, make_optimizer
from vcap_lib.training.losses import cross_entropy

DATA = tiny.examples(24)
CLOCK = SimpleNamespace(seconds=0)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(loop, "monotonic", lambda: CLOCK.seconds)


def train(folder, scores=(1, 2, 3, 4), loss=cross_entropy, epochs=4, **changes):
    """Validation gives the scores in turn, and is interrupted by None. An epoch takes three minutes."""
    model, scores = tiny.captioner(DATA), iter(scores)
    model.dropout.p = 0.3

    def validate():
        CLOCK.seconds += 180
        if (score := next(scores)) is None:
            raise KeyboardInterrupt
        return {"selection_score": score}

    settings = GeneratorSettings(
        epochs=epochs, learning_rate=0.01, decay_every=2, batch_size=4, context_from=1, **changes
    )
    return model.state_dict(), fit(model, captioning_task(model, DATA, loss, settings, validate), settings, 0, folder)


@pytest.mark.parametrize("changes", [{}, {"optimizer": "adamw", "weight_decay": 0.1, "warmup": 2.5}])
def test_resumed_training_ends_with_the_weights_of_an_unbroken_run(tmp_path, changes):
    expected, history = train(tmp_path / "unbroken", [1, 2, 3, 4], **changes)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", [1, 2, 3, None], **changes)
    weights, resumed = train(tmp_path / "broken", [4], **changes)
    assert_close(weights, expected, rtol=0, atol=0)
    assert resumed == history and history[-1]["loss"] < history[0]["loss"]


def test_checkpoints_follow_the_clock_and_keep_a_best_epoch_that_lay_between_two(tmp_path, monkeypatch):
    saved, save = [], loop._save
    monkeypatch.setattr(loop, "_save", lambda *state: saved.append(len(state[1].history)) or save(*state))
    expected, _ = train(tmp_path / "unbroken", [9, 2, 3, 4, 5], epochs=5)
    assert saved == [2, 4, 5]
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", [9, 2, None], epochs=5)
    assert_close(train(tmp_path / "broken", [3, 4, 5], epochs=5)[0], expected, rtol=0, atol=0)


def test_the_best_epoch_is_kept(tmp_path):
    assert_close(train(tmp_path / "a", [1, 5, 2, 3])[0], train(tmp_path / "b", [1, 5], epochs=2)[0], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("scores", "changes", "epochs"),
    [
        ([1, 5, 2, 3, 9], {"patience": 2}, 4),
        ([1, 5, 2, 6, 7, 7, 7, 9], {"patience": 2}, 7),
        ([1, 5, 5.3, 5.6, 5.7, 9], {"patience": 2, "min_gain": 0.5}, 5),
        ([5, 4, 9], {"patience": 1, "validate_every": 2}, 4),
        ([1, 2, 3, 4, 5, 6, 7, 8], {"patience": 1}, 8),
    ],
)
def test_training_ends_once_validation_stops_improving(tmp_path, scores, changes, epochs):
    weights, history = train(tmp_path, scores, epochs=8, **changes)
    assert len(history) == epochs
    again, resumed = train(tmp_path, [None], epochs=8, **changes)  # which would interrupt another epoch
    assert resumed == history
    assert_close(again, weights, rtol=0, atol=0)


def test_a_truncated_checkpoint_starts_training_again(tmp_path):
    expected, _ = train(tmp_path)
    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:999])
    assert_close(train(tmp_path)[0], expected, rtol=0, atol=0)


def test_a_diverged_loss_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Lower the learning rate"):
        train(tmp_path, loss=lambda tokens: tokens.cross_entropy * torch.nan)


def test_validation_that_is_not_finite_keeps_no_epoch(tmp_path):
    with pytest.raises(InputError, match="never gave a finite figure"):
        train(tmp_path / "a", [torch.nan, -torch.inf], epochs=2)
    assert_close(train(tmp_path / "b", [torch.nan, 1], epochs=2)[0], train(tmp_path / "c", [0, 1], epochs=2)[0])


def test_the_rate_warms_up_and_then_decays():
    settings = TrainingSettings(learning_rate=8, warmup=2, decay=0.5, decay_every=3)
    assert [learning_rate(settings, *at) for at in [(0, 0.5), (1, 0.5), (2, 0.5), (3, 0.5)]] == [2, 6, 8, 4]


def test_adamw_shrinks_weights_without_a_gradient_and_spares_biases():
    layer = torch.nn.Linear(2, 2)
    weight, bias = (each.detach().clone() for each in layer.parameters())
    (0 * layer(torch.ones(2)).sum()).backward()
    make_optimizer(layer, TrainingSettings(optimizer="adamw", learning_rate=0.5, weight_decay=0.2)).step()
    assert_close([layer.weight.data, layer.bias.data], [0.9 * weight, bias])


def test_an_epoch_visits_each_training_video_once():
    visited = [events for batch in DATA.video_batches("train", 5, random.Random(0)) for events in batch]
    assert sorted(visited, key=min) == list(DATA.split("train").values())


def test_negatives_come_from_other_videos_of_the_same_split():
    generated = {event: (1000 + event,) for event in range(len(DATA.video_of))}
    negatives = Negatives(DATA, "train", generated, 0.5, 0, random.Random(0))
    for video in DATA.split("train").values():
        assert negatives.pairwise(video[0], video) == []
        for event in video:
            true, _, elsewhere = negatives.visual(event, video)
            source = elsewhere.words[0] - 1000
            assert true.words in DATA.sentences(event) and elsewhere.weight == 0.5
            assert source not in video and DATA.video_of[source].split == "train"
            assert [each.weight for each in negatives.language(event, video)] == [1, 1, 0.5]


def fit_line(folder, slopes, validate=None, **settings):
    """One weight from 0. A batch sums the loss `slope * weight` of two items. Returns the gradients and the steps."""
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    gradients, weights = [], [0.0]

    def record():
        gradients.append(model.weight.grad.item())
        weights.append(model.weight.item())
        return validate(model) if validate else {"selection_score": 0}

    task = Task(
        lambda epoch, chance: [[slopes[epoch]] * 2],
        lambda items, epoch: Sums(sum(items) * model.weight.sum(), len(items)),
        record,
    )
    fit(model, task, TrainingSettings(epochs=len(slopes), **settings), 0, folder)
    return gradients, [after - before for before, after in pairwise(weights)]


@pytest.mark.parametrize(("clip", "expected"), [(None, [3, -2, 0.05]), (0.1, [0.1, -0.1, 0.05])])
def test_an_update_takes_its_own_batch_s_mean_gradient_clipped_by_value(tmp_path, clip, expected):
    gradients, _ = fit_line(tmp_path, [3, -2, 0.05], clip=clip)
    assert gradients == pytest.approx(expected)


def test_under_a_constant_gradient_adam_moves_by_the_scheduled_rate(tmp_path):
    _, steps = fit_line(tmp_path, [1] * 4, learning_rate=0.8, warmup=2, decay=0.25, decay_every=3)
    assert steps == pytest.approx([-0.4, -0.8, -0.8, -0.2], rel=1e-4)


def test_validation_runs_without_dropout_or_gradients(tmp_path):
    modes = []

    def validate(model):
        modes.append((model.training, torch.is_grad_enabled()))
        return {"selection_score": 0}

    fit_line(tmp_path, [1], validate)
    assert modes == [(False, False)]


def test_each_epoch_shuffles_afresh(tmp_path):
    model = torch.nn.Linear(1, 1)
    draws = []

    def objective(items, epoch):
        draws.extend([*items, torch.rand(()).item()])
        return Sums(model.weight.sum(), 1)

    task = Task(lambda epoch, chance: [[chance.random()]], objective, lambda: {"selection_score": 0})
    fit(model, task, TrainingSettings(epochs=3), 0, tmp_path)
    assert len(set(draws)) == 6


@pytest.mark.parametrize(("epochs", "learnt"), [(1, False), (2, True)])
def test_the_context_is_learnt_only_from_the_epoch_context_from(tmp_path, epochs, learnt):
    untrained = tiny.captioner(DATA).context_gates.weight
    weights, _ = train(tmp_path, epochs=epochs)  # with the context from epoch 1, counted from 0
    assert weights["context_gates.weight"].equal(untrained) != learnt


def test_ctrl_c_within_an_epoch_costs_only_that_epoch(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 10**6)
    updates = count(1)

    def interrupted(tokens):
        if next(updates) == 13:  # the third of the third epoch's five
            raise KeyboardInterrupt
        return tokens.cross_entropy

    expected, history = train(tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", loss=interrupted)
    weights, resumed = train(tmp_path / "broken", [3, 4])
    assert "resuming after epoch 2" in capsys.readouterr().err
    assert_close(weights, expected, rtol=0, atol=0)
    assert resumed == history


def test_ctrl_c_in_the_first_epoch_saves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, [None])
    assert not list(tmp_path.iterdir())


TERMINATED = """
import signal, sys, torch
from pathlib import Path
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.training.loop import Sums, Task, fit

def objective(items, epoch):
    if epoch == 2:
        signal.raise_signal(signal.SIGTERM)
    return Sums(model.weight.sum(), 1)

model = torch.nn.Linear(1, 1, bias=False)
fit(model, Task(lambda *_: [[0]], objective, lambda: {"selection_score": 0}), TrainingSettings(), 0, Path(sys.argv[1]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_sigterm_saves_the_last_whole_epoch_and_still_ends_the_process(tmp_path, capsys):
    assert subprocess.run([sys.executable, "-c", TERMINATED, tmp_path]).returncode == -signal.SIGTERM
    handler = signal.getsignal(signal.SIGTERM)
    fit_line(tmp_path, [1] * 3)
    assert "resuming after epoch 2" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGTERM) == handler
