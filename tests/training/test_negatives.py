import random
from dataclasses import replace
from itertools import permutations
from math import log
from types import SimpleNamespace

import pytest
import tiny
import torch
from pytest import approx

from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.study import Study
from vcap_lib.text.vocabulary import UNKNOWN, Vocabulary
from vcap_lib.training import discriminating
from vcap_lib.training.discriminating import (
    TRUE,
    Labelled,
    Negatives,
    repeated_phrase,
    shuffled_words,
    weighted_log_loss,
)


@pytest.mark.parametrize("kind", DISCRIMINATORS)
def test_the_unknown_token_gives_no_true_sentence_away(kind):
    data = tiny.examples(24)
    data.vocabulary = Vocabulary([word for word in data.vocabulary.words if word not in ("old", "hill")])
    generated = dict.fromkeys(range(len(data.video_of)), (5,))
    negatives = Negatives(data, "train", generated, 0.5, 0, random.Random(0))
    events = [(event, video) for video in data.split("train").values() for event in video]
    groups = [group for each in events if (group := getattr(negatives, kind)(*each))]
    assert 5 < len(groups) < len(events) and all(group[0].kind == TRUE for group in groups)
    assert all(labelled.words and UNKNOWN not in labelled.words for group in groups for labelled in group)


def test_the_visual_epoch_is_chosen_on_negatives_of_the_same_label(monkeypatch):
    data = tiny.examples(48)
    data.video_of = [replace(video, label=str(int(video.id[1:]) % 3)) for video in data.video_of]
    generated = {event: (1000 + event,) for event in range(len(data.video_of))}
    monkeypatch.setattr(discriminating, "held_out_figures", lambda model, groups, examples: groups)
    groups = discriminating.discriminator_task("visual", torch.nn.Identity(), data, [generated], 4, 0.5).validate()
    labels = [(data.video_of[false.event].label, data.video_of[false.words[0] - 1000].label) for *_, false in groups]
    assert len(labels) > 12 and all(own == other for own, other in labels)


def negatives_of(data, epoch=0):
    """An event's generated sentence is its number plus 1,000."""
    generated = {event: (1000 + event,) for event in range(len(data.video_of))}
    return Negatives(data, "train", generated, 0.5, epoch, random.Random(0))


def groups_of(data, kind, epoch=0):
    group_of = getattr(negatives_of(data, epoch), kind)
    return [group for video in data.split("train").values() for event in video if (group := group_of(event, video))]


def test_the_loss_is_the_weighted_sum_of_cross_entropies():
    group = [Labelled(TRUE, (4,), 0), Labelled("generated", (5,), 0), Labelled("shuffled", (6,), 0, 0.5)]
    loss = weighted_log_loss(torch.tensor([0.9, 0.2, 0.6]), group)
    assert loss.item() == approx(-log(0.9) - log(0.8) - 0.5 * log(0.4), abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        ("visual", {"other video": 0.5, "generated elsewhere": 0.5}),
        ("language", {"generated": 1, "shuffled": 0.5, "repeated phrase": 0.5}),
        ("pairwise", {"generated": 1, "repeated": 0.5, "out of order": 0.5, "other video": 0.5}),
        ("similarity", {"other caption": 0.5, "generated elsewhere": 0.5}),
    ],
)
def test_each_kind_of_false_sentence_has_its_published_weight(kind, weights):
    found = {(each.kind, each.weight) for group in groups_of(tiny.examples(24), kind) for each in group}
    assert found == {(TRUE, 1), *weights.items()}


def test_a_study_s_negative_weight_scales_the_loss_of_the_false_sentences(study_file, tmp_path):
    study = Study(study_file, out=tmp_path / "run", settings=["discriminators={epochs: 1, learning_rate: 1.0e-9}"])
    half, one, three = (
        study.unit("advinf", 0, overrides).history("visual")["loss"].item()
        for overrides in ({}, {"discriminators.negative_weight": 1.0}, {"discriminators.negative_weight": 3.0})
    )
    assert one - half == approx(log(2), rel=0.2)  # two false sentences, each at about even odds
    assert three - one == approx(4 * (one - half), rel=1e-3)


def test_the_false_pairs_are_swapped_repeated_or_generated():
    data = tiny.examples(24)
    swapped = 0
    for true, generated, repeated, last in groups_of(data, "pairwise"):
        assert true.words in data.sentences(true.event) and true.previous in data.sentences(true.event - 1)
        assert (generated.previous, generated.words) == ((999 + true.event,), (1000 + true.event,))
        assert repeated.previous == true.previous and repeated.words == true.previous[: len(repeated.words)]
        if last.kind == "out of order":
            assert (last.previous, last.words) == (true.words, true.previous)
            swapped += 1
    assert swapped > 3


def test_a_spoilt_sentence_has_its_words_shuffled_or_up_to_four_of_them_twice():
    chance = random.Random(0)
    assert {shuffled_words((4, 5, 6), chance) for _ in range(100)} >= set(permutations((4, 5, 6))) - {(4, 5, 6)}
    assert {repeated_phrase((4, 5), chance) for _ in range(50)} == {(4, 4, 5), (4, 5, 5), (4, 5, 4, 5)}
    assert {len(repeated_phrase(tuple(range(9)), chance)) for _ in range(50)} == {10, 11, 12, 13}


def test_similarity_meets_the_closest_caption_and_then_another_video_s():
    data = tiny.examples(24)
    groups = groups_of(data, "similarity")
    for true, other_caption, generated in groups:
        assert true.retrieved == generated.retrieved == data.retrieved(true.event)[0]
        assert other_caption.words == true.words
        assert other_caption.retrieved == data.retrieved(generated.words[0] - 1000)[0]


@pytest.mark.parametrize(("epoch", "all_alike"), [(1, False), (2, True)])
def test_visual_negatives_share_the_label_from_the_third_epoch(epoch, all_alike):
    data = tiny.examples(48)
    data.video_of = [replace(video, label=str(int(video.id[1:]) % 3)) for video in data.video_of]
    pairs = [(false.event, false.words[0] - 1000) for *_, false in groups_of(data, "visual", epoch)]
    assert all(data.video_of[own].label == data.video_of[other].label for own, other in pairs) == all_alike


def test_accuracy_is_how_often_the_true_sentence_wins_and_a_tie_counts_half():
    tenths = SimpleNamespace(probabilities=lambda sentences, context: torch.tensor(sentences)[:, 0] / 10)
    groups = [
        [Labelled(TRUE, (8,), 0), Labelled("generated", (3,), 0), Labelled("shuffled", (8,), 0)],
        [Labelled(TRUE, (4,), 1), Labelled("generated", (1,), 1), Labelled("shuffled", (5,), 1)],
    ]
    figures = discriminating.held_out_figures(tenths, groups, None)
    assert (figures["accuracy: generated"], figures["accuracy: shuffled"]) == (1, 0.25)
    assert figures["selection_score"] == 0.625


def test_the_epochs_take_the_rounds_of_samples_in_turn():
    data = tiny.examples()
    rounds = [dict.fromkeys(range(len(data.video_of)), (word,)) for word in (4, 5)]
    task = discriminating.discriminator_task("language", None, data, rounds, 4, 0.5)
    generated = [next(task.batches(epoch, random.Random(0)))[0][1].words for epoch in range(3)]
    assert generated == [(4,), (5,), (4,)]
