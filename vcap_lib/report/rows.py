"""What a report is made from: a row for each scored split, and a few facts about the study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from vcap_lib.data.model import Video
from vcap_lib.data.predictions import Predictions
from vcap_lib.evaluation.scoring import Result


@dataclass(frozen=True, kw_only=True)
class Row:
    """One scored split. `name` is the variant, followed by `+selector` unless that is the variant's own."""

    name: str
    variant: str
    seed: int
    selector: str
    split: str
    result: Result
    protocol: str
    listed_videos: int  # in the split, scored or not
    baseline: str | None = None  # the name of the row that this one's gain is over
    caveat: str = ""
    is_outside: bool = False  # its captions were made elsewhere
    is_fine_tuned: bool = False
    finds_events: bool = False  # it was not given the true ones
    predictions: Callable[[], Predictions] = field(default=dict, compare=False, repr=False)
    videos: Callable[[], Sequence[Video]] = field(default=list, compare=False, repr=False)
    files: Callable[[], Mapping[str, Path]] = field(default=dict, compare=False, repr=False)  # by the video's id
    folder_fps: float | None = None  # of videos that are folders of frames
    unit: Any = field(default=None, repr=False)  # the `Unit` or `System` that was scored


@dataclass(frozen=True)
class TableLayout:
    """A table of the rows with these names, beside the outside systems."""

    title: str
    names: Sequence[str]
    metrics: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class StudyInfo:
    """What the report and its tables say about the study as a whole."""

    name: str
    protocol: str
    baseline: str | None = None
    headline: str | None = None  # the metric that decides the lead, where the study chooses one
    description: str = ""
    notice: str = ""
    changed_settings: Sequence[str] = ()
    descriptions: Mapping[str, str] = field(default_factory=dict)  # a line on each variant and outside system
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # test scores, by system and metric
    published_note: str = ""
    layouts: Mapping[str, TableLayout] = field(default_factory=dict)  # further tables, by their files' names


def scores_frame(study: str, rows: Sequence[Row]) -> pd.DataFrame:
    """The content of scores.csv: the study's name, variant, seed, split and every metric."""
    if not rows:
        return pd.DataFrame(columns=["study", "variant", "seed", "split"])
    records = [
        {"study": study, "variant": row.name, "seed": row.seed, "split": row.split, **row.result.scores} for row in rows
    ]
    return pd.DataFrame(records).round(4)
