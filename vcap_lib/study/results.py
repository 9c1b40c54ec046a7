"""A run's results as files: scores.csv, predictions and tables."""

from collections.abc import Sequence

import pandas as pd

from vcap_lib.base.files import write_json, write_text
from vcap_lib.data.predictions import as_submission
from vcap_lib.study.study import Row, Study
from vcap_lib.study.tables import tables


def scores_frame(study: Study, rows: Sequence[Row]) -> pd.DataFrame:
    keys = [{"study": study.name, "variant": row.name, "seed": row.unit.seed, "split": row.split} for row in rows]
    frame = pd.DataFrame([key | row.result.scores for key, row in zip(keys, rows, strict=True)])
    return frame.round(4) if rows else pd.DataFrame(columns=["study", "variant", "seed", "split"])


def write_results(study: Study, rows: Sequence[Row]) -> None:
    write_text(study.out / "scores.csv", scores_frame(study, rows).to_csv(index=False, lineterminator="\n"))
    for row in rows:
        path = study.out / "predictions" / f"{row.name}.seed{row.unit.seed}.{row.split}.json"
        write_json(path, as_submission(row.unit.predictions(row.split, row.selector)))
    for split, suffix in (("test", ""), ("val", "_val")):
        for name, table in tables(study, rows, split).items():
            table.save(study.out / "tables" / f"{name}{suffix}")
