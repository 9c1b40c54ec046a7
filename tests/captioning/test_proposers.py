import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcap_lib.captioning import Timeline
from vcap_lib.captioning.proposers import Commonest, Learnt, ProposerData, within
from vcap_lib.features.events import lanes
from vcap_lib.features.streams import Rows
from vcap_lib.models.spans import overlaps, pick_spans, span_grid
from vcap_lib.training.loop import fit
from vcap_lib.training.proposing import span_chances


def blind(duration):
    return Timeline("v", duration, lambda: pytest.fail("the features were read"))


def busy_somewhere(chance):
    """Twelve seconds. The features stand still but for one stretch, which only they give away."""
    start = chance.integers(0, 8)
    vectors = np.zeros((12, 4)) + chance.standard_normal(4)
    vectors[start : start + 4, 0] += 3
    return Timeline("v", 12, lambda: Rows(vectors, np.arange(12) + 0.5)), [(start, start + 4)]


@pytest.mark.parametrize(
    ("count", "expected"), [(2, [1, 5]), (4, [0, 2, 4, 6]), (8, [0, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6])]
)
def test_steps_average_or_interpolate_the_rows(count, expected):
    rows = Rows(np.array([[0.0], [2], [4], [6]]), np.arange(4) + 0.5)
    assert Timeline("v", 4, lambda: rows).steps(count)[:, 0] == pytest.approx(expected)


def test_the_picker_gets_overlapping_events_back_from_their_chances():
    true = np.array([[0, 10], [7, 18], [20, 24]]) / 24
    assert sorted(pick_spans(span_chances(true, 24), 3, 24).tolist()) == true.tolist()


@given(st.integers(0, 100), st.integers(1, 50))
def test_no_event_is_picked_twice(seed, count):
    picked = pick_spans(np.random.default_rng(seed).dirichlet(np.full(len(span_grid(8)), 0.05)), count, 8)
    assert 1 <= len(picked) <= count and np.triu(overlaps(picked, picked), 1).max() <= 0.7


def test_the_commonest_spans_go_by_the_length_alone_and_a_long_video_is_taken_in_pieces():
    train = [(blind(10), [(0, 5)]), (blind(40), [(10, 20), (30, 40)])] * 3
    propose = Commonest().load(Commonest().learn(ProposerData(train, [], 1, 0, None)))
    found = {seconds: within(blind(seconds), propose(blind(seconds))) for seconds in (12, 36, 80)}
    assert found == {12: [(0, 6)], 36: [(9, 18), (27, 36)], 80: [(10, 20), (30, 40), (50, 60), (70, 80)]}


def test_the_network_finds_what_only_the_features_show(tmp_path):
    chance = np.random.default_rng(0)
    train, val, test = ([busy_somewhere(chance) for _ in range(count)] for count in (96, 8, 20))
    learnt = Learnt(steps=12, dropout=0, learning_rate=0.02)
    state = learnt.learn(ProposerData(train, val, 1, 0, lambda *given: fit(*given, 0, tmp_path)))
    propose = learnt.load(state)
    assert sum(within(video, propose(video)) == spans for video, spans in test) >= 18


def test_spans_that_overlap_get_lanes_of_their_own():
    assert lanes([(0, 5), (2, 8), (3, 4), (5, 9), (8, 9)]) == [0, 1, 2, 0, 1]
