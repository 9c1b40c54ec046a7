"""Raters' answers as a preference with its interval, and their agreement."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import AwareDatetime, BaseModel, TypeAdapter
from scipy import stats
from statsmodels.stats.inter_rater import fleiss_kappa
from statsmodels.stats.proportion import proportion_confint

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json
from vcap_lib.base.progress import say
from vcap_lib.base.settings import validated
from vcap_lib.evaluation.intervals import ENOUGH_VIDEOS, Estimate
from vcap_lib.report.rating import KEY_SUFFIX, Key

_FOR_A, _TIE, _FOR_B = _VOTES = 0.0, 0.5, 1.0
_VOTE_BY_FIRST = {
    "A": {"first": _FOR_A, "same": _TIE, "second": _FOR_B},
    "B": {"first": _FOR_B, "same": _TIE, "second": _FOR_A},
}


class Sheet(BaseModel):
    """One rater's file. The page draws `rater` by chance, so two people may share a `name`."""

    format: Literal[1]
    comparison: str
    saved: AwareDatetime
    rater: str
    name: str
    answers: dict[str, Literal["first", "second", "same"]]


def tally(files: Sequence[Path], key_file: Path | None = None) -> str:
    keys = [key_file] if key_file else [file for file in files if file.name.endswith(KEY_SUFFIX)]
    sheets = _sheets([file for file in files if not file.name.endswith(KEY_SUFFIX)])
    key = _key(sheets, keys)
    votes = pd.DataFrame({file: _votes(sheet, key, file) for file, sheet in sheets.items()})  # (video, rater)
    lines = [f"A: {key.a}", f"B: {key.b}", "", f"{'A':>5}{'tie':>5}{'B':>5}{'open':>6}   rater"]
    for file, sheet in sheets.items():
        counts = "".join(f"{(votes[file] == vote).sum():>5}" for vote in _VOTES)
        lines.append(f"{counts}{len(key.first) - len(sheet.answers):>6}   {sheet.name.strip() or file}")
    share = preference(votes, in_general=False)
    lines += [
        "",
        f"Preference for B: {share.value:.1%}, with a 95% interval of {share.low:.1%} to {share.high:.1%}. "
        "A tie counts half.",
        _verdict(votes),
    ]
    if len(sheets) > 1:
        general = preference(votes)
        lines.append(
            f"For people in general, of whom these {len(sheets)} are a sample, "
            f"the interval is {general.low:.1%} to {general.high:.1%}."
        )
    lines.append(_agreement_line(votes))
    if key.alike:
        lines.append(f"Not counted: {key.alike:,} of {key.eligible:,} videos, where both wrote the same words.")
    return "\n".join(lines)


def _sheets(files: Sequence[Path]) -> dict[Path, Sheet]:
    """Each rater's latest file, of those that hold an answer."""
    read = [(file, validated(TypeAdapter(Sheet), read_json(file), f"{file}: not a rater's answers")) for file in files]
    if len(examples := {sheet.comparison: file for file, sheet in read}) > 1:
        raise InputError(f"{some(examples.values())}: these answer different comparisons. Tally each on its own")
    latest: dict[str, tuple[Path, Sheet]] = {}
    for file, sheet in sorted(read, key=lambda each: each[1].saved, reverse=True):
        if not sheet.answers:
            say(f"warning: {file}: holds no answer")
        elif sheet.rater in latest:
            say(f"warning: {file}: is left out, as {latest[sheet.rater][0]} holds the same rater's latest answers")
        else:
            latest[sheet.rater] = file, sheet
    if not latest:
        raise InputError("there is no answer to tally. Give the files that raters saved")
    for name, count in Counter(sheet.name.strip().casefold() for _, sheet in latest.values()).items():
        if name and count > 1:
            say(f"warning: {count} raters are called '{name}'. If they are one person, give one of the files")
    return dict(sorted(latest.values()))


def _key(sheets: dict[Path, Sheet], given: Sequence[Path]) -> Key:
    answers, sheet = next(iter(sheets.items()))
    folders = dict.fromkeys([Path.cwd(), *(folder for file in sheets for folder in file.resolve().parents[:2])])
    near = (file for folder in folders for file in sorted(folder.glob(f"*{KEY_SUFFIX}")))
    for key in map(Key.read, given or near):
        if key.comparison == sheet.comparison:
            return key
    if given:
        raise InputError(f"{some(given)}: is the key of another comparison than {answers} answers")
    raise InputError(f"{answers}: its key is not here. Give --key DIR{KEY_SUFFIX}, which lies beside the page's folder")


def _votes(sheet: Sheet, key: Key, file: Path) -> dict[str, float]:
    if strange := [video for video in sheet.answers if video not in key.first]:
        raise InputError(f"{file}: answers for videos that were not asked about: {some(strange)}")
    return {video: _VOTE_BY_FIRST[key.first[video]][answer] for video, answer in sheet.answers.items()}


def preference(votes: pd.DataFrame, in_general: bool = True) -> Estimate:
    """The mean of `votes` (video, rater), which may have gaps. Videos are a sample, and `in_general` so are raters.

    Answers about one video are alike, and so are one rater's, so each of the two adds its variance of the mean, with
    its own t. Wilson's interval, for as many independent answers as would be this sure, keeps it within 0 and 1.
    """
    answers = votes.count().sum()
    mean = float(np.nanmean(votes))

    def variance(deviations: pd.Series, freedom: int) -> float:
        return float((deviations**2).sum()) / answers**2 * len(deviations) / freedom if freedom > 0 else 0.0

    videos, raters = votes.shape
    by_video = variance((votes - mean).sum(axis=1), videos - 1)
    by_rater = 0.0
    if in_general:
        # Both variances hold the noise of single answers, which is to count once.
        noise = (votes.sub(votes.mean(axis=1), axis=0) - (votes.mean() - mean)).stack().dropna()
        by_rater = variance((votes - mean).sum(), raters - 1)
        by_rater = max(0.0, by_rater - variance(noise, answers - videos - raters + 1))
    widening = (stats.t.ppf(0.975, [max(1, videos - 1), max(1, raters - 1)]) / stats.norm.ppf(0.975)) ** 2
    total = widening @ [by_video, by_rater]
    independent = mean * (1 - mean) / total if total > 1e-12 else videos
    low, high = proportion_confint(mean * independent, independent, method="wilson")
    return Estimate(mean, float(low), float(high))


def agreement(votes: pd.DataFrame) -> tuple[float, float]:
    """How often two raters of one video agree, and Fleiss' kappa. Taking pairs lets raters leave videos out."""
    pairs = np.array([pair for _, row in votes.iterrows() for pair in combinations(row.dropna(), 2)])
    if not len(pairs):
        return math.nan, math.nan
    kappa = fleiss_kappa((pairs[:, :, None] == _VOTES).sum(1)) if np.ptp(pairs) else math.nan
    return float(np.mean(pairs[:, 0] == pairs[:, 1])), float(kappa)


def _preferred(votes: pd.DataFrame) -> str | None:
    """The system that these raters prefer beyond chance, if there is one."""
    share = preference(votes, in_general=False)
    if len(votes) < ENOUGH_VIDEOS or share.low <= _TIE <= share.high:
        return None
    return "B" if share.value > _TIE else "A"


def _verdict(votes: pd.DataFrame) -> str:
    videos, raters = votes.shape
    if videos < ENOUGH_VIDEOS:
        return f"Under {ENOUGH_VIDEOS} videos, nothing is marked as beyond chance; these are {videos}."
    alone = Counter(_preferred(votes[[rater]].dropna()) for rater in votes)
    together = f"{_preferred(votes) or 'neither system'} beyond chance, on {videos:,} videos."
    if raters == 1:
        return f"This one rater prefers {together}"
    if alone["A"] and alone["B"]:
        return f"The raters differ: {alone['A']} for A and {alone['B']} for B. Together they prefer {together}"
    return f"The {raters} raters prefer {together}"


def _agreement_line(votes: pd.DataFrame) -> str:
    share, kappa = agreement(votes)
    if math.isnan(share):
        return "Agreement: unknown, as no video has two raters."
    beyond_chance = "undefined, as all answers are the same" if math.isnan(kappa) else f"{round(kappa, 2) + 0.0:.2f}"
    return f"Agreement: two raters give the same answer {share:.0%} of the time. Fleiss' kappa is {beyond_chance}."
