from math import exp, log, sqrt

import numpy as np
import pytest
import tiny
import torch
from gensim.models import KeyedVectors
from pytest import approx
from torch.testing import assert_close

from vcap_lib import InputError
from vcap_lib.event_set import Batch
from vcap_lib.models.inputs import Sentences
from vcap_lib.study import Study
from vcap_lib.text import cluster_words
from vcap_lib.text.vocabulary import END
from vcap_lib.training import ClusterLoss, Tokens
from vcap_lib.training.captioning import teacher_forced
from vcap_lib.training.losses import scaled_cross_entropy

MAN, GUY, RUNS, JOGS = range(4, 8)
CLUSTERS = torch.tensor([0, 0, 1, 1])
RIGHT, WRONG = log(exp(2) + 7) - 2, log(exp(2) + 7)  # one word's cross-entropy under the logits below


def tokens(predicted, true, caption=None):
    logits = (2.0 * torch.eye(8)[predicted]).requires_grad_()
    return Tokens(logits, torch.tensor(true), torch.tensor(caption or [0] * len(true)))


def test_eq_1_to_4_weigh_each_caption_by_its_own_distance():
    # Counts (2, 0) against (1, 1), and then (0, 0) against (0, 1): the end token belongs to no cluster.
    batch = tokens([MAN, GUY, END], [MAN, RUNS, JOGS], [0, 0, 1])
    expected = [sqrt(2) / 0.5 * RIGHT, sqrt(2) / 0.5 * WRONG, 1 / 0.5 * WRONG]
    assert ClusterLoss(CLUSTERS, 0.5)(batch).tolist() == approx(expected)


def test_a_wrong_caption_with_the_right_counts_costs_nothing():
    batch = tokens([JOGS, GUY], [MAN, RUNS])
    assert batch.cross_entropy.tolist() == approx([WRONG, WRONG])
    assert ClusterLoss(CLUSTERS, 0.3)(batch).tolist() == [0, 0]


def test_the_published_factor_carries_no_gradient():
    batch = tokens([MAN, GUY], [MAN, RUNS])
    assert not ClusterLoss(CLUSTERS, 0.5).distances(batch).requires_grad
    losses = ClusterLoss(CLUSTERS, 0.5), scaled_cross_entropy(sqrt(2) / 0.5)
    assert_close(*(torch.autograd.grad(loss(batch).sum(), batch.logits, retain_graph=True) for loss in losses))


def test_soft_counts_are_expected_counts_and_have_a_gradient():
    batch, total = tokens([GUY], [RUNS]), exp(2) + 7
    distance = ClusterLoss(CLUSTERS, 1.0, soft=True).distances(batch)
    assert distance.item() == approx(sqrt(((exp(2) + 1) / total) ** 2 + (2 / total - 1) ** 2))
    (gradient,) = torch.autograd.grad(distance.sum(), batch.logits)
    assert gradient[0, GUY] > 0 > gradient[0, JOGS]


def test_the_soft_form_adds_each_captions_distance_once():
    batch, loss = tokens([MAN, GUY, END], [MAN, RUNS, JOGS], [0, 0, 1]), ClusterLoss(CLUSTERS, 0.5, soft=True)
    expected = torch.tensor([RIGHT + WRONG, WRONG]) + loss.distances(batch) / 0.5
    assert_close(batch.by_caption(loss(batch)), expected)


@pytest.mark.parametrize("lam", [0.1, 0.3, 1.0])
def test_echoing_the_last_word_does_not_pay_under_the_soft_form(lam):
    true, loss = torch.tensor([[MAN, RUNS, GUY, JOGS, END]]), ClusterLoss(CLUSTERS, lam, soft=True)
    echoed = Tokens.of(20 * torch.eye(8)[true.roll(1)], true)
    unsure = Tokens.of(torch.eye(8)[true], true)
    assert loss.distances(echoed) < 1e-6 < loss.distances(unsure)
    assert loss(echoed).sum() > loss(unsure).sum()


def test_another_tokenizer_needs_a_cluster_for_every_id():
    vectors = KeyedVectors(2)
    vectors.add_vectors(["man", "guy", "runs", "jogs"], np.array([[1, 0.1], [1, 0], [0, 1], [0.1, 1]]))
    pieces = ["man", "Ġguy", "▁Runs", "##jogs", ".", "[PAD]"]
    clusters = cluster_words(pieces, 2, special=["[PAD]"], vectors=vectors)
    assert clusters[0] == clusters[1] != clusters[2] == clusters[3] >= 0 and list(clusters[4:]) == [-1, -1]
    # "man man" for "man runs": the counts are (2, 0) against (1, 1).
    batch = Tokens.of(2 * torch.eye(6)[torch.tensor([[0, 0, 3]])], torch.tensor([[0, 2, 5]]), padding=5)
    assert ClusterLoss.of_ids(clusters, 0.5)(batch).tolist() == approx((sqrt(2) / 0.5 * batch.cross_entropy).tolist())
    with pytest.raises(InputError, match="of_ids"):
        ClusterLoss(torch.tensor([0, 0, 1, 1, 0, 0]), 0.5)(batch)


def test_padding_changes_no_loss():
    data = tiny.examples()
    model, batch = tiny.captioner(data, "s2vt"), tiny.batch(data)
    padded = Batch(batch.inputs, Sentences(torch.nn.functional.pad(batch.sentences.words, (0, 4))), batch.previous)
    for soft in (False, True):
        loss = ClusterLoss(torch.arange(len(data.vocabulary.words)) % 3, 0.3, soft)
        assert_close(teacher_forced(model, padded, loss).loss, teacher_forced(model, batch, loss).loss)


def test_shuffled_clusters_keep_their_sizes_and_follow_the_seed(study_file, tmp_path):
    study = Study(study_file, out=tmp_path / "run", settings=["loss.clusters=4"])
    names = [("s2vt-shuffled", 0), ("s2vt-shuffled", 0), ("s2vt-soft", 0)]
    units = [study.unit(*each) for each in names]
    units[0].clusters()
    shuffled, again, true = (unit._pipeline.captioner.losses._loss(unit.seed).membership for unit in units)
    assert shuffled.equal(again) and not shuffled.equal(true) and shuffled.sum(0).equal(true.sum(0))
