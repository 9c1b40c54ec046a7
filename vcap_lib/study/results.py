"""A run's results as files: scores.csv, predictions, tables, the splits' ids, and the versions that were used."""

from collections.abc import Iterator, Sequence

import pandas as pd

from vcap_lib.base.device import describe_device
from vcap_lib.base.files import write_json, write_text
from vcap_lib.base.outputs import write_csv
from vcap_lib.base.versions import versions
from vcap_lib.data.model import SPLITS
from vcap_lib.data.predictions import as_submission
from vcap_lib.evaluation.statistics import added_names
from vcap_lib.figures.tables import DENSE_METRICS
from vcap_lib.study.cache import code_version
from vcap_lib.study.study import Row, Study
from vcap_lib.study.tables import scored_like, tables
from vcap_lib.study.unit import Unit


def scores_frame(study: Study, rows: Sequence[Row]) -> pd.DataFrame:
    keys = [{"study": study.name, "variant": row.name, "seed": row.unit.seed, "split": row.split} for row in rows]
    frame = pd.DataFrame([key | row.result.scores for key, row in zip(keys, rows, strict=True)])
    return frame.round(4) if rows else pd.DataFrame(columns=["study", "variant", "seed", "split"])


def listings(study: Study, rows: Sequence[Row]) -> Iterator[str]:
    """The main scores, for a terminal."""
    main = {"": ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D", "RE-4"), "dense": DENSE_METRICS}
    for protocol, metrics in main.items():
        if listed := scored_like(protocol, rows):
            shown = ["variant", "seed", "split", *metrics, *added_names(listed[0].result.statistics)]
            yield scores_frame(study, listed).filter(shown).round(2).to_string(index=False)


def write_circumstances(study: Study, unit: Unit) -> None:
    for split in SPLITS:
        write_text(study.out / "splits" / f"{split}.txt", "".join(f"{video.id}\n" for video in unit.videos(split)))
    write_json(study.out / "versions.json", versions() | {"vcap": code_version(), "device": describe_device()})


def write_results(study: Study, rows: Sequence[Row]) -> None:
    write_csv(study.out / "scores.csv", scores_frame(study, rows))
    for row in rows:
        path = study.out / "predictions" / f"{row.name}.seed{row.unit.seed}.{row.split}.json"
        write_json(path, as_submission(row.unit.predictions(row.split, row.selector)))
    for split, suffix in (("test", ""), ("val", "_val")):
        for name, table in tables(study, rows, split).items():
            table.save(study.out / "tables" / f"{name}{suffix}")
