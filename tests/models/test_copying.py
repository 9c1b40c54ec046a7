"""The copy mechanism, on events whose speech names things that the vocabulary lacks."""

import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from vcap_lib.base.errors import InputError
from vcap_lib.captioners.base import Sizes, Training, make_captioner
from vcap_lib.data.model import Event, Video
from vcap_lib.decoding.decoder import Decoder
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.event_set import EventSet
from vcap_lib.models.inputs import gather
from vcap_lib.text.vocabulary import Vocabulary
from vcap_lib.training.captioning import ObjectiveSettings
from vcap_lib.training.loop import fit
from vcap_lib.training.losses import ClusterLoss, cross_entropy

NETWORKS = ["generator", "transformer"]
WORDS = Vocabulary(["chop", "the", "now", "we", "need", "some", "thanks"])


def cooking(speech, sentences, vectors=()):
    """A video for each event. The last eight are held out."""
    splits = ["train"] * (len(sentences) - 8) + ["val"] * min(8, len(sentences))
    videos = [Video(f"v{at}", (Event((text,)),), split=splits[at]) for at, text in enumerate(sentences)]
    loaders = {"load_speech": lambda: speech, "load_word_vectors": lambda: vectors}
    return EventSet(videos, {}, WORDS, 6, borrow_from="speech", **loaders)


def unseen_foods():
    """Each event has a food of its own, at any place of the speech."""
    chance = random.Random(0)
    foods = [f"food{number}" for number in range(72)]
    speech = [[f"{'now ' * chance.randrange(3)}we need some {food} thanks"] for food in foods]
    return cooking(speech, [f"chop the {food}" for food in foods])


def untrained(kind, events):
    torch.manual_seed(0)
    return make_captioner(kind, {"width": 8, "dropout": 0, "copy_words": 5}).build(Sizes.of(events)).eval()


def batch_of(events):
    return events.batch([[(event, 0)] for event in range(len(events.videos))], copy_words=5)


def test_the_gate_mixes_the_softmax_with_the_attention_on_each_word():
    events = cooking([["the leek the leek"]], ["chop the leek"])
    model = untrained("generator", events)
    for layer in (model.query, model.output):  # so that the five slots are alike, and so are the eleven words
        torch.nn.init.zeros_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
    batch = batch_of(events)
    probabilities = model.read_logits(batch.inputs, batch.sentences).exp()
    chop, the, leek, _ = probabilities[0, batch.sentences.words[0]].tolist()
    gate, slot = 11 / 15, 1 / 15  # the pointer weighs a slot by its word's 1 / 11 in the softmax, and the gate's by 1
    assert (chop, the, leek) == pytest.approx((gate / 11, gate / 11 + 2 * slot, 2 * slot))
    assert_close(probabilities.sum(1), torch.ones(4))


@pytest.mark.parametrize("kind", NETWORKS)
def test_teacher_forcing_equals_stepping_through_each_event_alone(kind):
    """One event is silent, and one says more than is read."""
    speech = [["some leek"], [], ["now we need some kale and some leek"]]
    events = cooking(speech, ["chop the leek", "chop", "chop the kale leek now"])
    model = untrained(kind, events)
    for biases in (model.biases.weight, model.repeat_bias):  # at 0, they would hide which words count as written
        torch.nn.init.normal_(biases, std=0.3)
    batch = batch_of(events)
    targets = batch.sentences.words[batch.sentences.mask]
    together = model.read_logits(batch.inputs, batch.sentences).gather(1, targets[:, None])[:, 0]

    alone = []
    for row in range(3):
        state = model.start(gather(model.encode(events.inputs([row], copy_words=5)), slice(1)), None)
        real = batch.sentences.mask[row]
        for read, written in zip(batch.sentences.shifted[row, real], batch.sentences.words[row, real], strict=True):
            state = model.step(read[None], state)
            alone.append(model.next_logits(state)[0, written])
    assert_close(together, torch.stack(alone))
    assert together.isfinite().all()


@pytest.mark.parametrize("kind", NETWORKS)
def test_every_search_writes_words_that_training_never_saw(kind, tmp_path):
    events = unseen_foods()
    options = {"width": 16, "dropout": 0, "copy_words": 8, "epochs": 8, "learning_rate": 0.02, "batch_size": 8}
    captioner = make_captioner(kind, options | {"choose_by": "cross-entropy"})
    training = Training(lambda *task: fit(*task, 0, tmp_path), loss=cross_entropy, objective=ObjectiveSettings())
    captioner.fit(events, training)
    for search in ("greedy", "beam", "sample"):
        said = Decoder(captioner, SelectorSettings(search=search)).describe(events, events.split("val"))
        assert [each[0].sentences[0] for each in said.values()] == [f"chop the food{at}" for at in range(64, 72)]


def test_word_vectors_tell_which_unseen_word_to_copy(tmp_path):
    """A food and a tool are said in either order, and the vocabulary has neither."""
    chance = random.Random(0)
    speech = [[" ".join(chance.sample([f"food{at}", f"tool{at}"], 2))] for at in range(72)]
    vectors = {f"{kind}{at}": np.eye(2)[row] for row, kind in enumerate(["food", "tool"]) for at in range(72)}
    events = cooking(speech, [f"chop the food{at}" for at in range(72)], vectors)
    options = {"width": 16, "dropout": 0, "copy_words": 4, "epochs": 6, "learning_rate": 0.02, "batch_size": 8}
    captioner = make_captioner("generator", options | {"choose_by": "cross-entropy"})
    training = Training(lambda *task: fit(*task, 0, tmp_path), loss=cross_entropy, objective=ObjectiveSettings())
    captioner.fit(events, training)
    said = Decoder(captioner).describe(events, events.split("val"))
    assert [each[0].sentences[0] for each in said.values()] == [f"chop the food{at}" for at in range(64, 72)]


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_pretrained_embedding_keeps_the_distances_of_the_words_vectors(kind):
    vectors = {"chop": np.array([1.0, 0]), "the": np.array([2.0, 0]), "now": np.array([0, 1.0])}
    events = cooking([[]], ["chop"], vectors)
    plain, pretrained = (
        make_captioner(kind, {"width": 8, "pretrained_embedding": each}).untrained(events) for each in (False, True)
    )
    for before, after in ((plain.embedding, pretrained.embedding), (plain.output, pretrained.output)):
        chop, the, now = after.weight[4:7, :7]  # seven words have seven components
        assert_close(chop, the)
        assert (chop - now).norm() > before.weight.std()
        assert torch.equal(after.weight[7:], before.weight[7:])  # the words without a vector
    with pytest.raises(InputError, match="has none for these words"):
        make_captioner(kind, {"pretrained_embedding": True}).untrained(cooking([[]], ["chop"]))


def test_a_reward_sees_the_copied_words(tmp_path):
    """It pays for the event's own food alone, which only copying can write."""
    events = unseen_foods()
    (tmp_path / "own.py").write_text("def pay(said, true):\n    return float(true[0].split()[-1] in said.split())\n")
    options = {"width": 8, "copy_words": 8, "epochs": 3, "learning_rate": 0.02, "choose_by": "cross-entropy"}
    objective = ObjectiveSettings(name="self-critical", samples=4, reward={f"{tmp_path}/own.py:pay": 1.0})
    training = Training(lambda *task: fit(*task, 0, tmp_path), loss=cross_entropy, objective=objective)
    history = make_captioner("generator", options).fit(events, training)
    assert history[-1]["reward"] > history[0]["reward"] > 0


def test_the_cluster_loss_is_refused():
    training = Training(fit, loss=ClusterLoss(torch.zeros(7), 1.0), objective=ObjectiveSettings())
    with pytest.raises(InputError, match="copy_words"):
        make_captioner("generator", {"copy_words": 5}).fit(unseen_foods(), training)
