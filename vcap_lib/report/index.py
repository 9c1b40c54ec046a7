"""index.html: a run's verdict, scores, examples and figures, with links to its chapters and its pages of videos."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from matplotlib.ticker import MaxNLocator

from vcap_lib.base.errors import some
from vcap_lib.base.files import write_text
from vcap_lib.data.predictions import with_ids_of
from vcap_lib.evaluation.headline import direction
from vcap_lib.figures.tables import Table, cells_of, main_first, with_only
from vcap_lib.report.chapters import chapter_titles
from vcap_lib.report.leaderboard import BELOW_CONSTANT, Leaderboard, leaderboards
from vcap_lib.report.media import screens
from vcap_lib.report.rows import Row, StudyInfo
from vcap_lib.report.templates import filled
from vcap_lib.report.videos import write_videos_page
from vcap_lib.text.phrases import dangling_share

_EXAMPLES = 3
_SYSTEMS_IN_EXAMPLES = 4
# By the first word of a figure's name. Any other figure is a chapter's own.
_FIGURES = {
    "intervals": "Scores with intervals",
    "losses": "Losses together",
    "sweep": "Sweep on validation",
    "timeline": "True and found events",
    "paragraph": "Frames and captions",
    "retrieval": "Nearest bank entries",
    "attention": "Attention over phrases",
    "loss": "Training curves",
}


def write_index(
    folder: Path, study: StudyInfo, rows: Sequence[Row], *, first: str = "", remarks: Sequence[str] = (), version: str
) -> None:
    """Write index.html and the pages of videos, and link the figures, tables and chapters that `folder` holds.

    The pages of videos open on the row named `first`. `remarks` say what was repaired or skipped.
    """
    on_test = leaderboards(study, rows, "test")
    on_validation = leaderboards(study, rows, "val")
    boards = [*on_test, *on_validation]
    pages = {_page(board): _write_videos(folder / _page(board), board, first) for board in boards}
    tables = {board: board.tables() for board in boards}
    figures = sorted(file.stem for file in (folder / "figures").glob("[!.]*.png"))
    tested = [row for row in rows if row.split == "test"]
    text = filled(
        Path(__file__).with_name("index.html"),
        study=study,
        pages=pages,
        boards=[_shown(board, tables[board]) for board in boards],
        below_constant=BELOW_CONSTANT,
        losses=[name for name in figures if name.startswith("losses_")],
        examples=_examples((on_validation or on_test)[0], folder) if boards else None,
        figures=[(name, title) for kind, title in _FIGURES.items() for name in figures if _kind(name) == kind],
        other_figures=[name for name in figures if _kind(name) not in _FIGURES],
        tables={
            name + ("_val" if board.split == "val" else ""): main_first(table)
            for board in boards
            for name, table in tables[board].items()
        },
        cells_of=cells_of,
        chapters=chapter_titles(folder / "notebooks"),
        remarks=[*remarks, *_warnings(tested), *_endings(tested)],
        version=version,
    )
    write_text(folder / "index.html", text)


def _kind(figure: str) -> str:
    return figure.partition("_")[0]


def _page(board: Leaderboard) -> str:
    return f"videos_{board.split}{board.suffix}.html"


def _first_seeds(board: Leaderboard) -> dict[str, Row]:
    """Each system's row with the lowest seed, from the highest score down."""
    rows = sorted(board.rows, key=lambda row: row.seed)
    return {name: next(row for row in rows if row.name == name) for name in board.systems}


def _run_name(board: Leaderboard, row: Row) -> str:
    """What the page of videos calls the row."""
    name = board.label(row.name)
    return f"{name}, seed {row.seed}" if len(board.systems[row.name]) > 1 else name


def _description(board: Leaderboard, row: Row) -> str:
    if row.name != row.variant:
        return f"{row.variant}, with the selector {row.selector}."
    return board.study.descriptions.get(row.name, "")


def _write_videos(page: Path, board: Leaderboard, first: str) -> str:
    """Write the page with every seed of each system, `first` and its baseline ahead. Returns a link's text."""
    baseline = board.baselines.get(first)
    ranking = list(board.systems)
    rows = sorted(
        board.rows, key=lambda row: (row.seed, row.name != first, row.name != baseline, ranking.index(row.name))
    )
    # These two come first even if their lowest seeds differ.
    ahead = [row for name in (first, baseline) if (row := _first_seeds(board).get(name or ""))]
    runs = {_run_name(board, row): row for row in [*ahead, *rows]}
    what = "validation videos" if board.split == "val" else f"{board.split} videos"
    if board.suffix:
        what += f" of {some(board.systems, 3)}"
    notes = [board.study.notice, board.title]
    if board.marked:
        notes.append(BELOW_CONSTANT)
    write_videos_page(
        page,
        rows[0].videos(),
        {name: (row.predictions(), row.result) for name, row in runs.items()},
        {name: file for row in _first_seeds(board).values() for name, file in row.files().items()},
        title=f"{board.study.name}: {what}",
        note=" ".join(f"{note}." for note in notes if note),
        about={name: _description(board, row) for name, row in runs.items()},
        report="index.html",
        folder_fps=rows[0].folder_fps,
        headline=board.metric,
    )
    return what


def _shown(board: Leaderboard, tables: dict[str, Table]) -> dict[str, Any]:
    """What the page needs for a board's plot and tables."""
    rows = _first_seeds(board)
    worst = "lowest" if direction(board.rows[0].result, board.metric) > 0 else "highest"
    links = {}
    for name, row in rows.items():
        state = {"system": _run_name(board, row), "metric": board.metric, "order": worst}
        if name in board.baselines:
            state["other"] = _run_name(board, rows[board.baselines[name]])
        links[name] = f"{_page(board)}#{urlencode(state)}"
    estimates = board.estimates()
    lowest = min(each.low for each in estimates.values())
    highest = max(each.high for each in estimates.values())
    summaries = [table for name, table in tables.items() if name not in board.study.layouts]
    return {
        "board": board,
        "estimates": estimates,
        "ticks": MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(lowest, highest if highest > lowest else lowest + 1),
        "links": links,
        "descriptions": {name: _description(board, row) for name, row in rows.items()},
        "tables": [_scores_and_gains(main_first(table)) for table in summaries],
    }


def _scores_and_gains(table: Table) -> tuple[Table, Table]:
    """The table in two parts that fit a page. The second has only the rows with a gain, and may have none."""
    at = table.first_gain()
    gains = with_only(table, [0, *range(at, len(table.header))])
    return with_only(table, range(at)), replace(gains, rows=[row for row in gains.rows if any(row[1:])])


def _examples(board: Leaderboard, folder: Path) -> dict[str, Any]:
    """The board's first videos, with what its first systems wrote."""
    rows = list(_first_seeds(board).values())[:_SYSTEMS_IN_EXAMPLES]
    videos = rows[0].videos()
    ids = [video.id for video in videos]
    return {
        "board": board,
        "videos": videos[:_EXAMPLES],
        "screens": screens(videos[:_EXAMPLES], rows[0].files(), folder, rows[0].folder_fps),
        "captions": {_run_name(board, row): with_ids_of(row.predictions(), ids) for row in rows},
    }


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
