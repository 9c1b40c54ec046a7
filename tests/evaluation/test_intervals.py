import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from vcap_lib import InputError
from vcap_lib.evaluation import difference, estimate, intervals
from vcap_lib.evaluation.intervals import holm


def run(values):
    """The dense protocol's statistics, which are each video's own scores."""
    ones = dict.fromkeys(
        ["Precision", "Recall", "videos", "predicted", "sentences", "words", "div_1", "div_2", "re_4"], 1
    )
    return pd.DataFrame({"CIDEr-D": values, **ones})


def test_an_interval_over_few_seeds_ends_at_the_metric_s_maximum():
    seeds = [run(np.ones(40)).assign(Precision=share, div_2=share / 100) for share in (60, 100)]
    estimates = estimate(seeds)
    assert (estimates["Precision"].value, estimates["Precision"].high, estimates["Div-2"].high) == (80, 100, 1)


def experiments(scores):
    """A run for each seed of `scores` (seed, video, experiment). An experiment is a metric, so one call does all."""
    names = [f"{at}:{part}" for part in ("share", "weight") for at in range(scores.shape[2])]
    tables = (pd.DataFrame(np.hstack([each, np.ones_like(each)]), columns=names) for each in scores)
    return [table.join(run(np.zeros(len(table)))) for table in tables]


def simulate(seeds, seed_spread, luck, videos=250, count=1000):
    """Skewed like CIDEr-D, with a mean of 30; the second system is better by 2. Seeds move all videos, and each."""
    chance = np.random.default_rng(0)
    shared = chance.gamma(1.0, 30.0, (videos, count))
    first, second = (
        shared
        + chance.normal(gain, 10, (videos, count))
        + chance.normal(0, seed_spread, (seeds, 1, count))
        + chance.normal(0, luck, (seeds, videos, count))
        for gain in (0, 2)
    )
    runs = experiments(first)
    for truth, found in ((30, estimate(runs)), (2, difference(runs, experiments(second)))):
        value, low, high = np.array(
            [(each.value, each.low, each.high) for each in map(found.get, map(str, range(count)))]
        ).T
        # The width is relative to that of an interval that knew the true spread.
        yield np.mean((low < truth) & (truth < high)), np.mean(high - low) / (2 * 1.96 * value.std())


def test_the_intervals_of_one_seed_cover_about_95_percent():
    assert [covered for covered, _ in simulate(1, 0, 0, videos=150)] == approx([0.95, 0.95], abs=0.02)


@pytest.mark.parametrize(("seed_spread", "luck"), [(0, 20), (2, 20), (10, 20)])
@pytest.mark.parametrize(("seeds", "widest"), [(3, 2.05), (5, 1.4)])  # Student's t alone has 1.95 and 1.33
def test_intervals_over_seeds_cover_at_least_94_percent(seeds, widest, seed_spread, luck):
    for covered, width in simulate(seeds, seed_spread, luck):
        assert covered >= 0.94 and width < widest


def test_where_only_seeds_vary_the_test_is_student_s():
    before, after = [10.0, 20.0, 30.0], [13.0, 24.0, 36.0]
    gain = difference(*([run([value] * 30) for value in side] for side in (before, after)))["CIDEr-D"]
    expected = stats.ttest_rel(after, before)
    assert (gain.low, gain.high, gain.p) == approx((*expected.confidence_interval(), expected.pvalue), rel=1e-5)


def test_one_seed_against_three_keeps_the_spread_of_the_three():
    gain = difference([run([value] * 30) for value in (1.0, 2.0, 6.0)], [run([10.0] * 30)])["CIDEr-D"]
    assert gain.value == 7 and gain.p == approx(stats.ttest_1samp([1, 2, 6], 10).pvalue, rel=1e-5)


def test_the_detectable_gain_is_found_four_times_in_five():
    noise = np.random.default_rng(0).normal(0, 10, (1, 100, 500))
    nothing = experiments(0 * noise)
    smallest = difference(nothing, experiments(noise))["0"].detectable
    gains = difference(nothing, experiments(noise + 2.8))
    assert smallest == approx(2.8, rel=0.15)
    assert np.mean([gains[str(at)].beyond_chance for at in range(500)]) == approx(0.8, abs=0.04)
    assert all(gain.beyond_chance == (gain.low > 0) for gain in gains.values())


def test_holm_by_hand():
    gains = holm({at: intervals.Estimate(1, 0.1, 2, 50, p) for at, p in enumerate([0.01, 0.04, 0.03, None])})
    assert [gain.p for gain in gains.values()] == [approx(0.03), approx(0.06), approx(0.06), None]
    assert [gain.beyond_chance for gain in gains.values()] == [True, False, False, False]


@pytest.mark.parametrize(("videos", "gain", "marked"), [(29, 5, False), (30, 5, True), (30, 0, False)])
def test_a_gain_is_beyond_chance_only_on_30_videos(videos, gain, marked):
    values = np.arange(videos)
    assert difference([run(values)], [run(values + gain)])["CIDEr-D"].beyond_chance == marked


def test_pairing_takes_out_what_the_systems_share():
    values = np.random.default_rng(0).gamma(1.0, 30.0, 50)
    gap = difference([run(values)], [run(values + 1)])["CIDEr-D"]
    assert (gap.low, gap.value, gap.high) == approx((1, 1, 1))


def test_seeds_that_disagree_widen_the_interval():
    found = estimate([run([value] * 20) for value in (10.0, 20.0, 30.0)])["CIDEr-D"]
    assert found.value == 20 and found.low < 14 and found.high > 26


def test_runs_on_other_videos_cannot_be_paired():
    with pytest.raises(InputError, match="different videos"):
        difference([run([1, 2])], [run([1, 2, 3])])
