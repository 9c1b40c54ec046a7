"""Whether two systems differ in length, and what that does to CIDEr-D."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vcap_lib.evaluation.metric import ratio

_NOTABLE = 1.05  # the ratio from which two lengths differ


@dataclass(frozen=True)
class Lengths:
    """Each pair is of the first system and the second."""

    words: tuple[float, float]  # in a sentence
    sentences: tuple[float, float]  # in a predicted video
    explained: float | None  # the part of the second's gain in CIDEr-D that comes of the length penalty

    @classmethod
    def of(cls, first: Sequence[pd.DataFrame], second: Sequence[pd.DataFrame]) -> "Lengths":
        def pair(counted: str, among: str) -> tuple[float, float]:
            one, other = (
                float(np.mean([ratio(run[counted].sum(), run[among].sum()) for run in runs]))
                for runs in (first, second)
            )
            return one, other

        return cls(pair("words", "sentences"), pair("sentences", "predicted"), _explained(first, second))

    @property
    def differ(self) -> bool:
        return differ(self.words) or differ(self.sentences)


def differ(pair: tuple[float, float]) -> bool:
    return max(pair) > _NOTABLE * min(pair)


def _explained(first: Sequence[pd.DataFrame], second: Sequence[pd.DataFrame]) -> float | None:
    """A video's CIDEr-D is its overlap times the part that the penalty leaves. This is what the latter's change gives.

    The gain less the gain without any penalty would not do: it is not 0 for two systems of one length.
    """
    if any("cider_unpenalised" not in run for run in (*first, *second)):
        return None  # statistics that an earlier release stored
    dense = "videos" in first[0]
    overlap, penalised = (
        np.array([scale * np.mean([run[column] for run in runs], 0) for runs in (first, second)])  # (system, video)
        for column, scale in (("cider_unpenalised", 100), ("CIDEr-D", 1) if dense else ("cider", 100))
    )
    left = ratio(penalised, overlap)
    parts = overlap.mean(0) * (left[1] - left[0]) * overlap.all(0)
    return float(parts.sum() / first[0]["videos" if dense else "items"].sum())
