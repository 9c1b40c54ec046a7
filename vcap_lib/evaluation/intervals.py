"""Scores from each video's statistics, with 95% intervals over videos and seeds, and p-values for differences.

Videos are resampled. Seeds are too few for that, so their spread enters through Student's t.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from vcap_lib.base.errors import InputError
from vcap_lib.evaluation.metrics import ACCURACY, Sums, accuracy, diversity, ratio
from vcap_lib.evaluation.soda import SODA
from vcap_lib.evaluation.statistics import added_names, added_scores

RESAMPLES = 1000
ENOUGH_VIDEOS = 30  # to resample
LEVEL = 0.05
POWER = 0.8
_RESAMPLES_AT_ONCE = 100
_NORMAL_REACH = NormalDist().inv_cdf(1 - LEVEL / 2)
_PERCENTAGES = [name for name in (*ACCURACY, SODA, "Precision", "Recall", "F1") if name != "CIDEr-D"]
_HIGHEST = dict.fromkeys(_PERCENTAGES, 100.0) | dict.fromkeys(["Div-1", "Div-2", "RE-4"], 1.0)
_ROUNDING = 1e-9  # a difference this small comes of the order of addition


@dataclass(frozen=True)
class Estimate:
    """A difference on enough videos also has `p`, and the gain that it would have `detectable` four times in five."""

    value: float
    low: float
    high: float
    videos: int | None = field(default=None, compare=False, repr=False)
    p: float | None = field(default=None, compare=False)
    detectable: float | None = field(default=None, compare=False)

    @property
    def beyond_chance(self) -> bool:
        """Of a difference. One that was made by hand has only its interval to go by."""
        if self.videos is None:
            return self.low * self.high > 0
        return self.p is not None and self.p < LEVEL


def scores_from_sums(sums: Sums) -> dict[str, np.ndarray]:
    if "Precision" not in sums:
        return accuracy(sums) | diversity(sums) | added_scores(sums)
    # The dense protocol has scored each video already.
    means = {name: sums[name] / sums["videos"] for name in (*ACCURACY, SODA, "Precision", "Recall") if name in sums}
    means["F1"] = ratio(2 * means["Precision"] * means["Recall"], means["Precision"] + means["Recall"])
    return means | diversity(sums) | added_scores(sums)


def point_scores(statistics: pd.DataFrame) -> dict[str, float]:
    sums = {name: np.array([total]) for name, total in statistics.astype(float).sum().items()}
    return {name: float(value[0]) for name, value in scores_from_sums(sums).items()}


def estimate(runs: Sequence[pd.DataFrame]) -> dict[str, Estimate]:
    """The mean over `runs`, which are one system's statistics for each of its seeds."""
    names, scores = _resampled(runs)
    added = added_names(runs[0])  # only these can be negative
    return {
        name: Estimate(
            value, low if name in added else max(low, 0.0), min(high, _HIGHEST.get(name, high)), len(runs[0])
        )
        for name, (value, low, high) in zip(names, _Spread([scores]).intervals(), strict=True)
    }


def difference(first: Sequence[pd.DataFrame], second: Sequence[pd.DataFrame]) -> dict[str, Estimate]:
    """`second` minus `first`. Both meet the same resampled videos and, given equally many, seeds pair in order."""
    names, scores = _resampled([*first, *second])
    before, after = scores[: len(first)], scores[len(first) :]
    videos = len(first[0])
    spread = _Spread([after - before] if len(first) == len(second) else [after, -before])
    tests = zip(spread.p().tolist(), spread.detectable().tolist(), strict=True)
    return {
        name: Estimate(*row, videos, *(test if videos >= ENOUGH_VIDEOS else ()))
        for name, row, test in zip(names, spread.intervals(), tests, strict=True)
    }


def holm[Key](gains: Mapping[Key, Estimate]) -> dict[Key, Estimate]:
    """The same differences, with p-values that allow for their number. The intervals stay as they are."""
    tested = {key: gain.p for key, gain in gains.items() if gain.p is not None}
    corrected = dict(gains)
    highest = 0.0
    for rank, key in enumerate(sorted(tested, key=tested.__getitem__)):
        highest = max(highest, (len(tested) - rank) * tested[key])
        corrected[key] = replace(gains[key], p=min(1.0, highest))
    return corrected


def _resampled(runs: Sequence[pd.DataFrame]) -> tuple[list[str], np.ndarray]:
    """The metrics that all runs have, and scores (run, resample, metric). Resample 0 is the videos as they are."""
    if any(not run.index.equals(runs[0].index) for run in runs):
        raise InputError("these runs were scored on different videos, so they cannot be averaged or paired")
    videos = len(runs[0])
    chance = np.random.default_rng(0)  # fixed, so that intervals can be repeated
    matrices = [run.to_numpy(float) for run in runs]
    sums = [[matrix.sum(0, keepdims=True)] for matrix in matrices]
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        counts = chance.multinomial(videos, np.full(videos, 1 / videos), _RESAMPLES_AT_ONCE)
        for blocks, matrix in zip(sums, matrices, strict=True):
            blocks.append(counts @ matrix)
    scores = [
        scores_from_sums(dict(zip(run.columns, np.concatenate(blocks).T, strict=True)))
        for run, blocks in zip(runs, sums, strict=True)
    ]
    names = [name for name in scores[0] if all(name in each for each in scores)]
    return names, np.array([[each[name] for name in names] for each in scores]).transpose(0, 2, 1)


class _Spread:
    """Of a sum of means over seeds. Each term is (seed, resample, metric), and its seeds are independent draws."""

    def __init__(self, terms: list[np.ndarray]) -> None:
        means = sum((term.mean(0) for term in terms), np.zeros(terms[0].shape[1:]))
        self.value = means[0]
        self._low, self._high = np.quantile(means[1:], [LEVEL / 2, 1 - LEVEL / 2], axis=0)
        # Standard errors from the videos, one for each side, since scores are skewed.
        self._below, self._above = np.abs([self.value - self._low, self._high - self.value]) / _NORMAL_REACH
        self._seeds = []
        for term in (term for term in terms if len(term) > 1):
            # Seeds also differ through the luck of each on each video, which resampling has counted already.
            counted = (term - term.mean(0))[:, 1:].var(1).sum(0) / (len(term) - 1)
            self._seeds.append((len(term), term[:, 0].var(0, ddof=1), counted))

    def _reach(self, error: np.ndarray, level: np.ndarray | float) -> np.ndarray:
        """From the value to one end of an interval. Each source of chance has its own quantile, and squares add."""
        from scipy.special import ndtri, stdtrit  # scoring one system need not wait for this import

        z = ndtri(level / 2)
        beyond = (
            np.maximum(0, stdtrit(count - 1, level / 2) ** 2 * variance - z**2 * counted) / count
            for count, variance, counted in self._seeds
        )
        return np.sqrt((z * error) ** 2 + sum(beyond))

    def intervals(self) -> list[tuple[float, float, float]]:
        low, high = self._low, self._high
        if self._seeds:
            low, high = self.value - self._reach(self._below, LEVEL), self.value + self._reach(self._above, LEVEL)
        return list(zip(self.value.tolist(), low.tolist(), high.tolist(), strict=True))

    def p(self) -> np.ndarray:
        """The level at which the interval reaches 0, by bisection of its logarithm for all metrics at once."""
        error = np.where(self.value > 0, self._below, self._above)
        size = np.abs(self.value) - _ROUNDING
        exponent = np.zeros_like(size)
        step = 8.0
        for _ in range(30):
            exponent -= step * (self._reach(error, 10 ** (exponent - step)) < size)
            step /= 2
        return 10**exponent

    def detectable(self) -> np.ndarray:
        error = (self._below + self._above) / 2
        return self._reach(error, LEVEL) + self._reach(error, 2 * (1 - POWER))
