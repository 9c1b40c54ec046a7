"""Scoring protocols, diversity and intervals."""

from vcap_lib.data.annotations import read_references
from vcap_lib.evaluation.intervals import Estimate, difference, estimate
from vcap_lib.evaluation.items import Item
from vcap_lib.evaluation.metrics import Metric
from vcap_lib.evaluation.scoring import Result, score, score_captions

__all__ = [
    "Estimate",
    "Item",
    "Metric",
    "Result",
    "difference",
    "estimate",
    "read_references",
    "score",
    "score_captions",
]
