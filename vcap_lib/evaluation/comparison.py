"""Two systems on the same videos, each with one result for each of its seeds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from vcap_lib.evaluation.headline import CIDER, Headline, direction
from vcap_lib.evaluation.intervals import ENOUGH_VIDEOS, difference, estimate, holm
from vcap_lib.evaluation.metrics import ratio
from vcap_lib.evaluation.scoring import Result

BEYOND_CHANCE = "* Beyond chance: p is under 0.05 after Holm's correction across the table."
TEST_NOTES = f"{BEYOND_CHANCE} A detectable gain is the smallest that a single comparison finds four times in five."
FEW_VIDEOS = f"With fewer than {ENOUGH_VIDEOS} videos, no gain is tested."
_NOTABLE = 1.05  # the ratio from which two lengths differ


class Comparison:
    """A `headline` is chosen beforehand, so its p-value is not corrected for the other metrics."""

    def __init__(self, first: Sequence[Result], second: Sequence[Result], headline: str | None = None) -> None:
        self.first, self.second = first, second
        self.uncorrected = difference(runs_of(first), runs_of(second))
        self.headline = Headline.of({"A": first, "B": second}, headline)
        if self.headline.unlike and headline != CIDER:
            self.uncorrected[CIDER] = replace(self.uncorrected[CIDER], p=None, detectable=None)
        others = {name: gain for name, gain in self.uncorrected.items() if name != headline}
        self.gains = self.uncorrected | holm(others)
        if headline:
            self.gains = {headline: self.gains[headline]} | self.gains
        self.lengths = Lengths.of(runs_of(first), runs_of(second))
        self.tested = any(gain.p is not None for gain in self.gains.values())

    def verdict(self) -> str:
        """A sentence on which system is better by the headline, and whether beyond chance."""
        metric = self.headline.metric
        gain = self.gains[metric]
        if not self.headline.decides:
            return "Neither is named the better."
        if abs(gain.value) < 0.005:
            return f"By {metric}, A and B are level."
        leader = "B" if gain.value * direction(self.first[0], metric) > 0 else "A"
        lead = f"By {metric}, {leader} is better by {abs(gain.value):.2f}"
        if gain.p is None:
            return f"{lead}."
        chance = "which is beyond chance" if gain.beyond_chance else "but chance could explain that"
        correction = ", not corrected for the other metrics" if self.headline.is_chosen else ""
        return f"{lead}, {chance} (p {format_p(gain.p, '= ')}{correction})."

    def notes(self) -> list[str]:
        notes = []
        if self.headline.is_chosen or self.headline.unlike:
            notes.append(f"{self.verdict()} {self.headline.note()}".strip())
        notes.append(TEST_NOTES if self.tested else FEW_VIDEOS)
        lengths = self.lengths
        if lengths.differ:
            words = "{1:.1f} words a sentence against A's {0:.1f}".format(*lengths.words)
            if differ(lengths.sentences):
                words += " and {1:.1f} sentences a video against {0:.1f}".format(*lengths.sentences)
            notes.append(f"They differ in length: B has {words}.")
        if lengths.differ and lengths.explained is not None:
            gain = self.gains["CIDEr-D"].value
            notes.append(f"CIDEr-D's length penalty explains {lengths.explained:+z.2f} of the gain of {gain:+z.2f}.")
        return notes

    def as_json(self) -> dict[str, Any]:
        return {
            "a": _as_json(self.first),
            "b": _as_json(self.second),
            "differences": {name: gain.value for name, gain in self.gains.items()},
            "intervals": {name: [gain.low, gain.high] for name, gain in self.gains.items()},
            "signature": self.first[0].signature,
            "headline": self.headline.metric if self.headline.decides else None,
            "seeds": [len(self.first), len(self.second)],
            "p_values": {name: gain.p for name, gain in self.uncorrected.items()},
            "p_holm": {name: gain.p for name, gain in self.gains.items()},
            "beyond_chance": {name: gain.beyond_chance for name, gain in self.gains.items()},
            "detectable": {name: gain.detectable for name, gain in self.gains.items()},
            "length": asdict(self.lengths),
        }


def _as_json(results: Sequence[Result]) -> dict[str, Any]:
    """Several seeds have their mean scores, and the coverage of the one that covers least."""
    least = min(results, key=lambda result: result.coverage["videos_with_prediction"]).as_json()
    if len(results) == 1:
        return least
    intervals = {name: [each.low, each.high] for name, each in estimate(runs_of(results)).items()}
    return least | {"scores": mean_scores(results), "intervals": intervals}


def runs_of(results: Sequence[Result]) -> list[pd.DataFrame]:
    return [result.statistics for result in results]


def mean_scores(results: Sequence[Result]) -> dict[str, float]:
    shared = [name for name in results[0].scores if all(name in result.scores for result in results)]
    return {name: fmean(result.scores[name] for result in results) for name in shared}


def format_p(p: float | None, equals: str = "") -> str:
    if p is None:
        return ""
    return "< 0.001" if p < 0.001 else f"{equals}{p:.3f}"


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
        return None  # there are no references, or an earlier release stored the statistics
    dense = "videos" in first[0]
    overlap, penalised = (
        np.array([scale * np.mean([run[column] for run in runs], 0) for runs in (first, second)])  # (system, video)
        for column, scale in (("cider_unpenalised", 100), ("CIDEr-D", 1) if dense else ("cider", 100))
    )
    left = ratio(penalised, overlap)
    parts = overlap.mean(0) * (left[1] - left[0]) * overlap.all(0)
    return float(parts.sum() / first[0]["videos" if dense else "items"].sum())
