"""A study's results as the plain data that `vcap_lib.report` takes, and as the files of a run."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vcap_lib.base.device import describe_device
from vcap_lib.base.files import write_json, write_text
from vcap_lib.base.outputs import write_csv
from vcap_lib.base.versions import code_version, versions
from vcap_lib.data.model import SPLITS
from vcap_lib.data.predictions import as_submission
from vcap_lib.figures.tables import PAPER_METRICS, THESIS_METRICS, Table
from vcap_lib.report.index import write_index
from vcap_lib.report.leaderboard import Leaderboard, leaderboards
from vcap_lib.report.rows import Row, StudyInfo, TableLayout, scores_frame
from vcap_lib.study.unit import System, Unit
from vcap_lib.study.variants import CLUSTER_LOSS_ROWS, TABLE_5_1, TABLE_5_2, description

if TYPE_CHECKING:
    from vcap_lib.study.study import Study


def make_row(unit: Unit | System, selector: str, split: str) -> Row:
    """The row of a unit's scores under `selector`. An outside system has no selector, and is given ""."""
    is_outside = isinstance(unit, System)
    source = unit._beside if isinstance(unit, System) else unit  # whose videos were scored
    settings = unit.settings
    name = unit.variant
    baseline: str | None = settings.baseline
    if selector and selector != settings.selector:
        name = f"{unit.variant}+{selector}"
        baseline = unit.variant
    return Row(
        name=name,
        variant=unit.variant,
        seed=unit.seed,
        selector=selector,
        split=split,
        result=unit.result(split, selector),
        protocol=settings.protocol,
        listed_videos=len(source._dataset().split(split)),
        baseline=baseline,
        caveat="" if is_outside else source._pipeline.model.caveat,
        is_outside=is_outside,
        is_fine_tuned=not is_outside and bool(settings.init_from),
        finds_events=settings.proposer != "annotated",
        predictions=partial(unit.predictions, split, selector),
        videos=partial(source.videos, split),
        files=partial(_files, source, split),
        folder_fps=next((stream.folder_fps for stream in settings.streams.values()), None),
        unit=unit,
    )


def _files(unit: Unit, split: str) -> dict[str, Path]:
    return {video.id: file for video in unit.videos(split) if (file := unit.file(video))}


def study_info(study: "Study", rows: Sequence[Row]) -> StudyInfo:
    settings = study.settings
    variants = settings.variants.items()
    grid = [name for name, own in variants if name.startswith(CLUSTER_LOSS_ROWS) and "init_from" not in own]
    return StudyInfo(
        name=study.name,
        protocol=settings.protocol,
        baseline=settings.baseline,
        headline=settings.headline,
        description=settings.description,
        notice=settings.notice,
        changed_settings=study.assignments,
        descriptions={
            name: description(settings, study.file.parent, name)
            for name in (*settings.variants, *(row.variant for row in rows))
        },
        published=settings.published,
        published_note=settings.published_note,
        layouts={
            "table_5_1": TableLayout(
                "The baseline and attention over phrases, after Table 5.1 of Boran (2020)", TABLE_5_1, THESIS_METRICS
            ),
            "table_5_2": TableLayout(
                "Ways of using the phrases, after Table 5.2 of Boran (2020)", TABLE_5_2, THESIS_METRICS
            ),
            "cluster_loss": TableLayout(
                "The word-cluster loss, after Tables I to III of Gkountakos et al.", grid, PAPER_METRICS
            ),
        },
    )


def boards(study: "Study", rows: Sequence[Row], split: str) -> list[Leaderboard]:
    """The split's rows in groups that can be compared, the main one first."""
    return leaderboards(study_info(study, rows), rows, split)


def tables(study: "Study", rows: Sequence[Row], split: str) -> dict[str, Table]:
    """The split's tables by name. Every row is in one at least."""
    return {name: table for board in boards(study, rows, split) for name, table in board.tables().items()}


def listings(study: "Study", rows: Sequence[Row]) -> Iterator[str]:
    """The main scores, for a terminal."""
    for split in ("val", "test"):
        for board in boards(study, rows, split):
            yield board.listing()


def write_results(study: "Study", rows: Sequence[Row]) -> None:
    """Write scores.csv, predictions/ and tables/."""
    write_csv(study.out / "scores.csv", scores_frame(study.name, rows))
    for row in rows:
        path = study.out / "predictions" / f"{row.name}.seed{row.seed}.{row.split}.json"
        write_json(path, as_submission(row.predictions()))
    for split, suffix in (("test", ""), ("val", "_val")):
        for name, table in tables(study, rows, split).items():
            table.save(study.out / "tables" / f"{name}{suffix}")


def write_report(study: "Study", unit: Unit | None, rows: Sequence[Row]) -> None:
    """Write index.html, the pages of videos, splits/ and versions.json. The pages open on `unit`, if there is one."""
    if rows:
        splits = {split: unit.videos(split) for split in SPLITS} if unit else {}
        for board in [*boards(study, rows, "val"), *boards(study, rows, "test")]:
            splits[f"{board.split}{board.suffix}"] = list(board.rows[0].videos())
        for name, videos in splits.items():
            write_text(study.out / "splits" / f"{name}.txt", "".join(f"{video.id}\n" for video in videos))
        write_json(study.out / "versions.json", versions() | {"vcap": code_version(), "device": describe_device()})
    write_index(
        study.out,
        study_info(study, rows),
        rows,
        first=unit.variant if unit else "",
        remarks=unit.remarks() if unit and rows else [],
        version=code_version(),
    )
