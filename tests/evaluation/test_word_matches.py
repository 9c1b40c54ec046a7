import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider_scorer import CiderScorer
from pycocoevalcap.rouge.rouge import Rouge
from pytest import approx

from vcap_lib.evaluation.word_matches import cider_d, rouge_l

TEXTS = st.lists(st.sampled_from(["a", "b", "dog", "runs", "é"]), max_size=12).map(" ".join)
ITEMS = st.lists(st.tuples(TEXTS, st.lists(TEXTS, min_size=1, max_size=4)), max_size=6)


@given(ITEMS)
def test_each_captions_scores_are_pycocoevalcaps(items):
    items = [*items, ("a dog runs a dog", ["a dog", "b dog runs a dog runs"])]
    scorer = CiderScorer()
    for caption, texts in items:
        scorer.cook_append(caption, texts)
        assert rouge_l(caption, texts) == (Rouge().calc_score([caption], texts) if caption else 0)
    penalised = scorer.compute_score()[1]
    scorer.sigma = np.inf
    expected = np.transpose([penalised, scorer.compute_cider()])
    assert np.array(cider_d(*zip(*items, strict=True))) == approx(expected, abs=1e-12)


def test_references_without_a_word_give_nothing():
    assert cider_d(["a dog", ""], [[""], [""]]) == [(0, 0), (0, 0)]
