from math import exp

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from vcap_lib import InputError
from vcap_lib.data import CaptionedImage
from vcap_lib.retrieval.bank import Bank, write_bank_part
from vcap_lib.retrieval.expectation import Expectation, Regression
from vcap_lib.study import Study
from vcap_lib.text.cider import Cider, CiderIndex, Frequencies

CIDER = Cider(Frequencies.of([["dog"], ["cat"], ["horse"], ["bird"]]))  # a word against itself scores 10 / 4
SENTENCES = st.lists(st.lists(st.sampled_from(["a", "dog", "cat", "runs"]), max_size=9).map(" ".join), min_size=1)
# Two entries at opposite poles, and a query on the first: (1 - k) / (1 + ridge - k) / 2, where k is their kernel.
SHIFT = (1 - exp(-4)) / (1.5 - exp(-4)) / 2


def bank_of(tmp_path, *folders):
    for number, entries in enumerate(folders):
        listed = [CaptionedImage(name, captions) for name, captions in entries.items()]
        write_bank_part(tmp_path / str(number) / "part-0.parquet", listed, np.array([[1.0, 0], [-1, 0]]))
    return Bank([tmp_path / str(number) for number in range(len(folders))])


@given(SENTENCES, SENTENCES, st.randoms(use_true_random=False))
def test_the_index_gives_the_weighted_sum_of_all_pairs(candidates, references, chance):
    references.append("a bird")
    weights = np.array([chance.uniform(-1, 1) for _ in references])
    plain = CIDER.between(candidates, references) @ weights
    assert CiderIndex(CIDER, references).against(candidates, weights) == approx(plain, abs=1e-4)


def test_the_weights_solve_the_ridge_equations():
    shifts = Regression(np.array([[3.0, 0], [-1, 0]])).shifts(np.array([[2.0, 0], [0, 1]]))
    assert shifts.tolist() == [approx([SHIFT, -SHIFT]), approx([0, 0], abs=1e-6)]


def test_copies_of_an_entry_share_its_weight():
    others, query = np.eye(9)[1:], np.eye(9)[:1]
    alone = Regression(np.vstack([query, others])).shifts(query)[0, 0]
    copies = Regression(np.vstack([query.repeat(5, 0), others])).shifts(query)[0, :5]
    assert copies.sum() < 1.2 * alone


def test_each_bank_shifts_the_equal_share_and_an_entry_s_captions_divide_its_weight(tmp_path):
    bank = bank_of(tmp_path, {"a": ("dog", "bird"), "b": ("cat",)}, {"c": ("dog",), "d": ("horse",)})
    expectation, more, less = Expectation(bank, CIDER), 1 / 4 + SHIFT, 1 / 4 - SHIFT
    stranger, own = expectation.weights(np.array([[1.0, 0], [1, 0]]), ["", "a"])
    assert stranger == approx([more, less, more, less]) and own == approx([0, less, more, less])
    expected = 2.5 * np.array([1.5 * more, 0.5 * more, less, 0])
    assert expectation.of(["dog", "bird", "cat", "zebra"], stranger) == approx(expected)


def test_a_bank_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("vcap_lib.retrieval.expectation.MOST_ENTRIES", 1)
    with pytest.raises(InputError, match="up to 1 entries, and one has 2"):
        Expectation(bank_of(tmp_path, {"a": ("dog",), "b": ("cat",)}), CIDER)


@pytest.mark.parametrize("selector", ["best", "expected"])
def test_retrieval_alone_says_a_training_caption_of_the_right_animal_and_action(study_file, tmp_path, selector):
    unit = Study(study_file, out=tmp_path / "run", settings=["variants.best.retrieval.pool=4"]).unit("retrieval")
    taught = {event.sentences[0] for video in unit.videos("train") for event in video.events}
    said = unit.predictions("test", selector)
    pairs = [pair for video in unit.videos("test") for pair in zip(said[video.id], video.events, strict=True)]
    assert {guess.sentences[0] for guess, _ in pairs} <= taught
    topics = [[each.sentences[0].rstrip(".").split()[1:3] for each in pair] for pair in pairs]
    assert np.mean([guess == true for guess, true in topics]) > 0.8  # chance is 1 in 16
