"""What a metric is: statistics for each item, and a score from their sums."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

type Sums = Mapping[str, Any]
"""Each statistic's sum, and the number of `items`. The standard metrics also take arrays of sums."""

NONSENSE = "abc123!@#"  # the dense protocol's reference for a prediction that overlaps no event


class Metric:
    """An item is a caption with its references. A subclass gets intervals, tables and the cache from two methods."""

    tokenised = True  # whether it reads the protocol's tokens with spaces between them, or the texts as written
    reads_corpus = False  # whether an item's statistics depend on the other items
    higher_is_better = True
    signature = ""  # what else its scores depend on, such as a model

    @property
    def name(self) -> str:
        return type(self).__name__

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Mapping[str, Any]:
        """Each statistic's name, with a number for each item. A caption that is missing is empty."""
        raise NotImplementedError

    def score(self, sums: Sums) -> Any:
        """The score on the scale of the tables, or several as `{name: score}`."""
        raise NotImplementedError


def named_scores(metric: Metric, sums: Sums) -> dict[str, Any]:
    scores = metric.score(sums)
    return dict(scores) if isinstance(scores, Mapping) else {metric.name: scores}


def ratio(numerator: Any, denominator: Any) -> np.ndarray:
    """The quotient, and 0 where there is nothing to divide by."""
    return np.divide(numerator, denominator, out=np.zeros(np.shape(numerator)), where=denominator != 0)
