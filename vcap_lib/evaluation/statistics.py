"""A metric's statistics as columns that add up over videos, and that can be read without the metric's code.

The standard metrics' formulas come with vcap, so their sums serve as they are. Any other score becomes four columns.
The sum of `NAME:share` over that of `NAME:weight` is the score. For other videos, as in a resample, that is exact if
the metric is a mean over items, and otherwise right to first order (the delta method). `NAME:alone` is the video's
own score, and `NAME:sign` is -1 where lower is better.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from vcap_lib.evaluation.metrics import Metric, Sums, named_scores, ratio

_STEP = 1e-3  # of the numerical derivative, in videos


def scores_of_rows(metric: Metric, sums: pd.DataFrame) -> pd.DataFrame:
    """The metric's scores for each row of sums. One that is undefined, as 0 / 0 is, counts as 0."""
    names = list(sums.columns)
    with np.errstate(all="ignore"):  # NumPy's numbers, unlike Python's, can be divided by 0
        rows = [named_scores(metric, dict(zip(names, row, strict=True))) for row in sums.to_numpy(float)]
    scores = pd.DataFrame([{name: float(value) for name, value in row.items()} for row in rows], index=sums.index)
    return scores.where(np.isfinite(scores), 0.0)


def shares(metric: Metric, videos: pd.DataFrame) -> pd.DataFrame:
    """Each video's part of the scores of the whole, where `videos` holds the sums of each."""
    total = videos.sum()
    more, less = (scores_of_rows(metric, total + step * videos) for step in (_STEP, -_STEP))
    influence = (more - less) / (2 * _STEP)
    whole = scores_of_rows(metric, total.to_frame().T).iloc[0]
    return influence * videos["items"].sum() + np.outer(videos["items"], whole - influence.sum())


def as_columns(metric: Metric, share: pd.DataFrame, weight: pd.Series | float, alone: pd.DataFrame) -> pd.DataFrame:
    """The four columns of each score that `share` and `alone` name."""
    sign = 1.0 if metric.higher_is_better else -1.0
    parts = {name: {"share": share[name], "weight": weight, "alone": alone[name], "sign": sign} for name in share}
    return pd.DataFrame({f"{name}:{part}": values for name in parts for part, values in parts[name].items()})


def added_names(columns: Iterable[str]) -> list[str]:
    """The names of the scores that these columns hold beyond the standard ones."""
    return [column.removesuffix(":share") for column in columns if column.endswith(":share")]


def added_scores(sums: Sums) -> dict[str, np.ndarray]:
    return {name: ratio(sums[f"{name}:share"], sums[f"{name}:weight"]) for name in added_names(sums)}
