"""The folder that a run writes its results to."""

import io
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from vcap_lib.base.progress import say
from vcap_lib.study.results import scores_frame
from vcap_lib.study.study import Row, Study

_OF_A_RUN = ("predictions", "tables", "figures", "notebooks")


def set_outdated_aside(study: Study, rows: Sequence[Row]) -> None:
    """Once an earlier run's score is gone or has changed, what that run drew and wrote moves to `outdated/`."""
    with suppress(OSError, ValueError, KeyError):  # there is no earlier run, or its scores cannot be read
        now = pd.read_csv(io.StringIO(scores_frame(study, rows).to_csv(index=False)))
        before = pd.read_csv(study.out / "scores.csv")
        shared = [column for column in ("variant", "seed", "split", "BLEU-1", "CIDEr-D", "Length") if column in now]
        if set(before[shared].itertuples(index=False)) <= set(now[shared].itertuples(index=False)):
            return
    files = [file for folder in _OF_A_RUN for file in (study.out / folder).glob("[!.]*") if file.is_file()]
    for file in files:
        (folder := study.out / "outdated" / file.parent.name).mkdir(parents=True, exist_ok=True)
        file.replace(folder / file.name)
    if files:
        say(f"earlier results no longer belong to the study, so their files move to {study.out / 'outdated'}")
