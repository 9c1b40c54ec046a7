"""From a metric to a row of statistics for each video."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import look_up, short_name
from vcap_lib.base.progress import progress
from vcap_lib.data.model import Video
from vcap_lib.data.predictions import Predictions
from vcap_lib.evaluation.metrics import ACCURACY, Metric, Sums, accuracy, named_scores, ratio, standard
from vcap_lib.evaluation.protocols import MAX_DENSE_PREDICTIONS, PROTOCOLS, Item, event_detection, tokenised
from vcap_lib.evaluation.sbert import Sbert
from vcap_lib.evaluation.soda import SODA, soda

type MetricName = str | Metric | type[Metric]

_ALWAYS_THERE = ("BLEU", *ACCURACY, SODA)
_STEP = 1e-3  # of the numerical derivative, in videos
# Once only: a study looks its metrics up for every row, and one may load a model when it is made.
_made: Callable[..., Metric] = cache(lambda kind: kind())


def find_metric(given: MetricName) -> Metric:
    known = dict.fromkeys(_ALWAYS_THERE) | {Sbert.name: Sbert}
    found = look_up("metric", given, known) if isinstance(given, str) else given
    metric = _made(found) if isinstance(found, type) and issubclass(found, Metric) else found
    if not isinstance(metric, Metric):
        raise InputError(f"the metric '{short_name(str(given))}' should be a subclass of vcap_lib.evaluation.Metric")
    return metric


def beyond_the_standard[T](metrics: Iterable[T]) -> list[T]:
    """Each once. Naming a standard metric changes nothing."""
    listed = list(metrics)
    return [each for at, each in enumerate(listed) if each not in (*_ALWAYS_THERE, *listed[:at])]


def scores_of_rows(metric: Metric, sums: pd.DataFrame) -> pd.DataFrame:
    """A score that is undefined for a row, as 0 / 0 is, counts as 0."""
    with np.errstate(all="ignore"):  # NumPy's numbers, unlike Python's, can be divided by 0
        rows = [named_scores(metric, dict(zip(sums.columns, row, strict=True))) for row in sums.to_numpy(float)]
    scores = pd.DataFrame([{name: float(value) for name, value in row.items()} for row in rows], index=sums.index)
    return scores.where(np.isfinite(scores), 0.0)


def shares(metric: Metric, videos: pd.DataFrame) -> pd.DataFrame:
    """Each video's part of the scores of the whole, where `videos` holds the sums of each."""
    total, items = videos.sum(), videos["items"]
    more, less = (scores_of_rows(metric, total + step * videos) for step in (_STEP, -_STEP))
    influence = (more - less) / (2 * _STEP)
    whole = scores_of_rows(metric, total.to_frame().T).iloc[0]
    return influence * items.sum() + np.outer(items, whole - influence.sum())


def as_columns(metric: Metric, share: pd.DataFrame, weight: pd.Series | float, alone: pd.DataFrame) -> pd.DataFrame:
    sign = 1.0 if metric.higher_is_better else -1.0
    parts = {name: {"share": share[name], "weight": weight, "alone": alone[name], "sign": sign} for name in share}
    return pd.DataFrame({f"{name}:{part}": values for name in parts for part, values in parts[name].items()})


def added_names(columns: Iterable[str]) -> list[str]:
    return [column.removesuffix(":share") for column in columns if column.endswith(":share")]


def added_scores(sums: Sums) -> dict[str, np.ndarray]:
    return {name: ratio(sums[f"{name}:share"], sums[f"{name}:weight"]) for name in added_names(sums)}


def standard_statistics(
    predictions: Predictions, videos: Sequence[Video], protocol: str, with_meteor: bool
) -> pd.DataFrame:
    items = tokenised(PROTOCOLS[protocol](predictions, videos), protocol)
    sums = _sums(items, standard(with_meteor), protocol)
    if protocol != "dense":
        return sums
    scores = pd.DataFrame(accuracy({name: sums[name].to_numpy() for name in sums}), index=sums.index)
    scores["cider_unpenalised"] = sums["cider_unpenalised"] / sums["items"]
    detection = [event_detection(predictions.get(video.id, [])[:MAX_DENSE_PREDICTIONS], video) for video in videos]
    means = _over_thresholds(scores, videos)
    if with_meteor:
        means[SODA] = soda(predictions, videos)
    return means.join(pd.DataFrame(detection, index=means.index)).assign(videos=1.0)


def added_statistics(predictions: Predictions, videos: Sequence[Video], protocol: str, metric: Metric) -> pd.DataFrame:
    items = PROTOCOLS[protocol](predictions, videos)
    sums = _sums(tokenised(items, protocol) if metric.tokenised else items, [metric], protocol)
    alone = scores_of_rows(metric, sums)
    if protocol != "dense":
        return as_columns(metric, shares(metric, sums), sums["items"], alone)
    means = _over_thresholds(alone, videos)
    return as_columns(metric, means, 1.0, means)


def _over_thresholds(scores: pd.DataFrame, videos: Sequence[Video]) -> pd.DataFrame:
    return scores.groupby(level=0).mean().reindex([video.id for video in videos], fill_value=0.0)


def _sums(items: list[Item], metrics: Sequence[Metric], protocol: str) -> pd.DataFrame:
    """Of each video; under the dense protocol, of each video at each threshold."""
    videos, thresholds = pd.Index([item.video for item in items]), pd.Index([item.threshold for item in items])
    if protocol == "dense":
        corpora = list(pd.Series(items).groupby([videos, thresholds]).indices.values())
        columns, keys = [_of_corpora(metric, items, corpora) for metric in metrics], [videos, thresholds]
    else:
        columns, keys = [_of_items(metric, items) for metric in metrics], [videos]
    return pd.concat(columns, axis=1).assign(items=1.0).groupby(keys).sum()


def _of_corpora(metric: Metric, items: list[Item], corpora: list[np.ndarray]) -> pd.DataFrame:
    if metric.reads_corpus:
        parts = [_of_items(metric, [items[at] for at in rows]) for rows in progress(corpora, metric.name)]
        return pd.concat(parts).set_axis(np.concatenate(corpora)).sort_index()
    # Most pairs come again at the next threshold.
    rows, distinct = pd.factorize(pd.Series([replace(item, threshold=0.0) for item in items]))
    return _of_items(metric, list(distinct)).iloc[rows].reset_index(drop=True)


def _of_items(metric: Metric, items: list[Item]) -> pd.DataFrame:
    found = metric.statistics([item.caption for item in items], [item.references for item in items])
    try:
        table = np.array([found[name] for name in found], float).T
    except (TypeError, ValueError, IndexError):
        table = np.zeros(0)
    if table.ndim != 2 or len(table) != len(items) or not np.isfinite(table).all():
        raise InputError(
            f"the metric {metric.name}: `statistics` should return {{name: a finite number for each of the "
            f"{len(items):,} captions}}, not {found!r:.80}"
        )
    return pd.DataFrame(table, columns=list(found))
