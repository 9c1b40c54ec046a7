import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider as Reference
from pytest import approx

from vcap_lib.text.cider import Cider, Frequencies

SENTENCES = st.lists(st.sampled_from(["a", "dog", "cat", "runs", "the"]), min_size=1, max_size=12).map(" ".join)


@given(st.lists(st.tuples(SENTENCES, st.lists(SENTENCES, min_size=1, max_size=3)), min_size=2, max_size=5))
def test_the_mean_over_references_is_pycocoevalcap_s_cider_d(items):
    candidates, references = zip(*items, strict=True)
    _, expected = Reference().compute_score(dict(enumerate(references)), dict(enumerate([each] for each in candidates)))
    cider = Cider(Frequencies.of(references))
    assert [cider.between([text], others).mean() for text, others in items] == approx(expected, abs=1e-9)


def test_a_worked_pair_and_texts_without_words():
    cider = Cider(Frequencies.of([["a dog"], ["a cat"]]))
    # "a" is in every document and weighs nothing. Only the unigrams match, and the lengths differ by one.
    expected = [[10 / 4 * math.exp(-1 / 72), 0], [0, 0]]
    assert cider.between(["dog", "..."], ["A dog!", ""]) == approx(np.array(expected))
