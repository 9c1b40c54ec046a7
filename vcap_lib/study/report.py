"""index.html: a run's scores, examples and figures, with links to its chapters and its pages of videos."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vcap_lib.base.errors import some
from vcap_lib.base.files import write_text
from vcap_lib.figures.tables import Table, scores_and_gains
from vcap_lib.report.templates import filled
from vcap_lib.study.cache import code_version
from vcap_lib.study.descriptions import description
from vcap_lib.study.looking import write_pages
from vcap_lib.study.study import Row, Study
from vcap_lib.study.tables import tables, verdict
from vcap_lib.study.unit import Unit
from vcap_lib.text.phrases import dangling_share

_SECTIONS = {
    "paragraph_": (
        "Examples",
        "Frames of validation videos, with the captions that the models wrote and the true ones.",
    ),
    "timeline_": ("Events", "The true events of validation videos, and those that were found and described."),
    "retrieval_": ("Retrieval", "An event's middle frame, and the bank entries nearest to it."),
    "attention_": ("Attention over phrases", "The weight on each retrieved phrase while each word was written."),
    "sweep_": ("Sweeps", "Each combination on validation. Only the starred one was scored on test."),
    "loss_": ("Losses", "How each model's training went."),
}


def write_report(study: Study, unit: Unit, rows: Sequence[Row]) -> None:
    out = study.out
    figures = sorted(file.stem for file in (out / "figures").glob("[!.]*.png"))
    sections = [(*about, [name for name in figures if name.startswith(start)]) for start, about in _SECTIONS.items()]
    scores = [table for name, table in tables(study, rows, "test").items() if name in ("all_systems", "dense")]
    page = filled(
        Path(__file__).with_name("report.html"),
        study=study,
        verdict=verdict(study, rows, "test"),
        pages=write_pages(study, unit, rows),
        scores=[part for table in scores for part in scores_and_gains(_marked(table, rows))],
        descriptions=_descriptions(study, scores, rows),
        stale=list(dict.fromkeys(stage for row in rows for stage in row.stale)),
        signatures=dict.fromkeys(row.result.signature for row in rows if row.split == "test"),
        sections=[section for section in sections if section[-1]],
        chapters={file.stem: _title(file) for file in sorted((out / "notebooks").glob("[!.]*.html"))},
        figures=figures,
        tables=sorted(file.stem for file in (out / "tables").glob("[!.]*.md")),
        remarks=[*unit.remarks(), *_warnings(rows), *_endings(rows)] if rows else [],
        version=code_version(),
    )
    write_text(out / "index.html", page)


def _marked(table: Table, rows: Sequence[Row]) -> Table:
    """Under a row's name stand the stages that other code made."""

    def marked(name: str) -> str:
        stages = dict.fromkeys(stage for row in rows if row.name == name for stage in row.stale)
        return f"{name}\nstale: {', '.join(stages)}" if stages else name

    return replace(table, rows=[[marked(name), *cells] for name, *cells in table.rows])


def _descriptions(study: Study, shown: Sequence[Table], rows: Sequence[Row]) -> dict[str, str]:
    """In the tables' order."""
    variants = {row.name: row.unit.variant for row in rows}
    names = [variants[name] for table in shown for name, *_ in table.rows if name in variants]
    return {name: description(study, name) for name in names}


def _warnings(rows: Sequence[Row]) -> list[str]:
    """Each once, with the rows that it is about unless those are all."""
    tested, about = [row for row in rows if row.split == "test"], defaultdict(list)
    for row in tested:
        for warning in row.result.warnings:
            about[warning].append(row.name)
    return [
        text if len(names) == len(tested) else f"{some(dict.fromkeys(names))}: {text}" for text, names in about.items()
    ]


def _endings(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        if row.split == "test" and isinstance(row.unit, Unit) and row.unit.settings.init_from:
            said = row.unit.predictions("test", row.selector).values()
            share = dangling_share(event.sentences[0] for events in said for event in events)
            yield f'{row.name}, seed {row.unit.seed}: {share:.1%} of its test sentences end as in "with a"'


def _title(page: Path) -> str:
    notebook = page.with_suffix(".ipynb")
    if not notebook.exists():
        return page.stem
    first_lines = ("".join(cell["source"]).partition("\n")[0] for cell in json.loads(notebook.read_bytes())["cells"])
    return next((line.removeprefix("# ") for line in first_lines if line.startswith("# ")), page.stem)
