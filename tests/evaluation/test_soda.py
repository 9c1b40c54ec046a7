import random
from itertools import combinations

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pytest import approx

from vcap_lib import InputError
from vcap_lib.data import Event, Video
from vcap_lib.evaluation import estimate, score
from vcap_lib.evaluation.protocols import overlap
from vcap_lib.evaluation.soda import best_matching

RUNS, SLEEPS = Event("a dog runs", 0, 10), Event("the cat sleeps", 10, 20)


def brute_force(gains):
    rows, columns = map(range, gains.shape)
    return max(
        gains[list(some), list(others)].sum()
        for count in range(min(gains.shape) + 1)
        for some in combinations(rows, count)
        for others in combinations(columns, count)
    )


def timed_stories(count, seed):
    chance = random.Random(seed)
    return [
        [Event(text.lower()[:-1], start := chance.uniform(0, 9), start + chance.uniform(1, 9)) for text, _ in story]
        for story in tiny.stories(count, seed)
    ]


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=5), elements=st.floats(0, 1)))
def test_the_matching_is_the_best_of_all_that_keep_the_order(gains):
    assert best_matching(gains) == approx(brute_force(gains))


def test_the_score_is_brute_force_over_java_s_own_meteor(meteor):
    def gain(guess, event):
        statistics = " ".join(map(str, meteor.statistics(event.sentences[:1], [guess.sentences])[0]))
        alone = float(meteor.ask(f"EVAL ||| {statistics}"))
        meteor._process.stdout.readline()  # the score of the whole
        return overlap(guess, event) * alone

    said, true, expected = timed_stories(20, 0), timed_stories(20, 1), []
    videos = [Video(f"v{at:02}", tuple(events)) for at, events in enumerate(true)]
    result = score({video.id: events for video, events in zip(videos, said, strict=True)}, videos, "dense")
    for sides in zip(said, true, strict=True):
        guesses, events = (sorted(side, key=lambda event: event.start) for side in sides)
        total = brute_force(np.array([[gain(guess, event) for event in events] for guess in guesses]))
        precision, recall = total / len(guesses), total / len(events)
        expected.append(total and 200 * precision * recall / (precision + recall))
    assert result.per_video()["SODA_c"].tolist() == approx(expected) and max(expected) > 10
    interval = estimate([result.statistics])["SODA_c"]
    assert interval.low < result.scores["SODA_c"] == approx(np.mean(expected)) and interval.value < interval.high


def test_the_true_sentence_is_meteor_s_hypothesis():
    true = [Video("a", (Event("red dog runs beneath green trees", 0, 10),))]
    # Three of the hypothesis's six words match, in one chunk, and they are all that the reference has.
    precision, recall = 3 / 6, 3 / 3
    expected = precision * recall / (0.85 * precision + 0.15 * recall) * (1 - 0.6 * (1 / 3) ** 0.2)
    assert score({"a": [Event("red dog runs", 0, 10)]}, true, "dense").scores["SODA_c"] == approx(100 * expected)


def test_sentences_that_share_a_span_count_one_by_one_however_they_were_read():
    apart = Video("a", (RUNS, Event("it barks", 0, 10)))
    merged = Video("a", (Event(("a dog runs", "it barks"), 0, 10),))
    assert [score({"a": [RUNS]}, [each], "dense").scores["SODA_c"] for each in (apart, merged)] == approx([200 / 3] * 2)


def test_events_that_start_together_keep_the_order_of_their_file():
    short = Event("it barks", 0, 5)
    true = [Video("a", (RUNS, short))]
    assert [score({"a": said}, true, "dense").scores["SODA_c"] for said in ([RUNS, short], [short, RUNS])] == approx(
        [100, 50]
    )


def test_repeating_every_prediction_lowers_it_and_leaves_meteor_alone():
    once, thrice = (score({"a": [RUNS, SLEEPS] * n}, [Video("a", (RUNS, SLEEPS))], "dense").scores for n in (1, 3))
    assert (once["SODA_c"], thrice["SODA_c"]) == approx((100, 50))
    assert (thrice["METEOR"], thrice["F1"]) == approx((once["METEOR"], once["F1"]))


def test_annotators_are_averaged_and_a_video_without_a_prediction_has_nothing():
    videos = [Video("a", (RUNS,), other_annotations=((RUNS, SLEEPS),)), Video("b", (RUNS,))]
    result = score({"a": [RUNS]}, videos, "dense")
    assert result.per_video()["SODA_c"].tolist() == approx([(100 + 200 / 3) / 2, 0])
    assert result.signature.endswith("|SODA_c:mean-of-annotators")


def test_it_is_refused_under_another_protocol():
    with pytest.raises(InputError, match="needs the protocol 'dense'"):
        score({"a": [RUNS]}, [Video("a", (RUNS,))], "paragraph", metrics=["SODA_c"])
