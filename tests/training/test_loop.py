import random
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
from vcap_lib.training.loop import fit, learning_rate, make_optimizer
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
            assert [trial.weight for trial in negatives.language(event, video)] == [1, 1, 0.5]
