"""index.html: a run's scores, examples and figures, with links to its chapters and its pages of videos."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vcap_lib.base.errors import some
from vcap_lib.base.files import write_text
from vcap_lib.figures.tables import Table
from vcap_lib.report.chapters import chapter_titles
from vcap_lib.report.leaderboard import Leaderboard, leaderboards
from vcap_lib.report.rows import Row, StudyInfo
from vcap_lib.report.templates import filled
from vcap_lib.report.videos import write_videos_page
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


def write_index(
    folder: Path, study: StudyInfo, rows: Sequence[Row], *, first: str = "", remarks: Sequence[str] = (), version: str
) -> None:
    """Write index.html and the pages of videos, and link the figures, tables and chapters that `folder` holds.

    The pages of videos open on the row named `first`. `remarks` say what was repaired or skipped.
    """
    boards = leaderboards(study, rows, "test")
    figures = sorted(file.stem for file in (folder / "figures").glob("[!.]*.png"))
    sections = [(*about, [name for name in figures if name.startswith(start)]) for start, about in _SECTIONS.items()]
    pages = {}
    for board in [*boards, *leaderboards(study, rows, "val")]:
        page = f"videos_{board.split}{board.suffix}.html"
        pages[page] = _write_videos(folder / page, board, first)
    variants = {row.name: row.variant for row in rows}
    shown = [variants[name] for board in boards for name in board.systems]
    tested = [row for row in rows if row.split == "test"]
    text = filled(
        Path(__file__).with_name("index.html"),
        study=study,
        pages=pages,
        boards=boards,
        parts=_scores_and_gains,
        descriptions={name: study.descriptions.get(name, "") for name in shown},
        sections=[section for section in sections if section[-1]],
        chapters=chapter_titles(folder / "notebooks"),
        figures=figures,
        tables=sorted(file.stem for file in (folder / "tables").glob("[!.]*.md")),
        remarks=[*remarks, *_warnings(tested), *_endings(tested)],
        version=version,
    )
    write_text(folder / "index.html", text)


def _write_videos(page: Path, board: Leaderboard, first: str) -> str:
    """Write the page with the lowest seed of each system, `first` and its baseline ahead. Returns a link's text."""
    baseline = next((row.baseline for row in board.rows if row.name == first), None)
    shown: dict[str, Row] = {}
    for row in sorted(board.rows, key=lambda row: (row.name != first, row.name != baseline, "+" in row.name, row.seed)):
        shown.setdefault(row.name, row)
    rows = list(shown.values())
    what = "validation videos" if board.split == "val" else f"{board.split} videos"
    if board.suffix:
        what += f" of {some(shown, 3)}"
    notes = [board.study.notice, board.title]
    if seeds := sorted({row.seed for row in rows if not row.is_outside}):
        notes.append(f"Captions and scores are of one run of each system: seed {' or '.join(map(str, seeds))}")
    write_videos_page(
        page,
        rows[0].videos(),
        {row.name: (row.predictions(), row.result) for row in rows},
        {name: file for row in reversed(rows) for name, file in row.files().items()},
        title=f"{board.study.name}: {what}",
        note=" ".join(f"{note}." for note in notes if note),
        folder_fps=rows[0].folder_fps,
    )
    return what


def _scores_and_gains(table: Table, about: str) -> list[Table]:
    """The table in parts that fit a page: the scores, and the gains if it has any."""
    at = table.first_gain()
    if at == len(table.header):
        return [table]
    scores = replace(table, header=table.header[:at], rows=[row[:at] for row in table.rows], notes="")
    gains = [[row[0], *row[at:]] for row in table.rows if row[at]]
    return [scores, Table(f"Gains on {about}.", [table.header[0], *table.header[at:]], gains, notes=table.notes)]


def _warnings(rows: Sequence[Row]) -> Iterator[str]:
    """Each once, with the rows that it is about unless those are all."""
    about = defaultdict(list)
    for row in rows:
        for warning in row.result.warnings:
            about[warning].append(row.name)
    for warning, names in about.items():
        yield warning if len(names) == len(rows) else f"{some(dict.fromkeys(names))}: {warning}"


def _endings(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        if row.is_fine_tuned:
            share = dangling_share(event.sentences[0] for events in row.predictions().values() for event in events)
            yield f'{row.name}, seed {row.seed}: {share:.1%} of its test sentences end as in "with a"'
