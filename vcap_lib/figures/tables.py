"""Score tables with intervals, as Markdown, LaTeX and HTML."""

import html
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.files import write_text
from vcap_lib.evaluation.comparison import FEW_VIDEOS, Comparison, Lengths, format_p, mean_scores, runs_of
from vcap_lib.evaluation.headline import direction
from vcap_lib.evaluation.intervals import Estimate, difference, estimate, holm
from vcap_lib.evaluation.scoring import Result, scored_on
from vcap_lib.evaluation.soda import SODA
from vcap_lib.figures.latex import latex_table, pages

THESIS_METRICS = ("METEOR", "BLEU-4", "CIDEr-D", "Vocabulary", "Length", "Div-1", "Div-2", "RE-4")
PAPER_METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D")
DAGGER = "†"
_DETECTABLE = "Detectable gain"
_ONE_PAGE = 20  # rows
_LEFT_OUT_FIRST = ("Vocabulary", "Length", "Div-1", "Div-2", "RE-4", "Seeds")
_DETECTABLE_NOTE = "A detectable gain is the smallest that a single comparison finds four times in five."
_LENGTH_NOTE = "Length change: in words a video, where lengths differ by over 5%."
_PENALTY_NOTE = "With it stands the part of the gain that comes of CIDEr-D's length penalty."


@dataclass(frozen=True)
class Table:
    """Cells are plain text. A cell's second line, if it has one, is its interval."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    label: str = ""  # for LaTeX, after "tab:"
    best: frozenset[tuple[int, int]] = frozenset()  # the row and column of each cell whose first line is bold
    notes: str = ""  # how to read it
    marked: frozenset[str] = frozenset()  # the names of the rows that get a dagger, which the notes explain
    headline: str = ""  # the metric that comes first, unless that is SODA_c or else CIDEr-D

    def markdown(self) -> str:
        def plain(text: str) -> str:
            return re.sub(r"([\\`*_|$~]|\](?=[(\[]))", r"\\\1", html.escape(" ".join(text.split()), quote=False))

        def cell(text: str, is_best: bool) -> str:
            value, _, interval = text.partition("\n")
            return f"**{plain(value)}** {plain(interval)}".strip() if is_best else plain(text)

        lines = [list(map(plain, self.header)), [":--"] + ["--:"] * (len(self.header) - 1)]
        lines += [[cell(*each) for each in row] for row in cells_of(self)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{plain(f'{self.caption} {self.notes}')}\n"

    def latex(self) -> str:
        """It needs the package booktabs, and is set for A4 at 9 pt. Up to twenty rows fit one page."""
        table = main_first(self)
        if len(table.header) > 1 and not _fits_a_page(table):
            table = _shortened(table)
        bold = {(row + 1, column) for row, column in table.best}
        label = self.label or self.caption[:40]
        text = latex_table(_grid(table), bold, table.caption, table.notes, label, _gain_columns(table))
        if left_out := [name for name in self.header if name not in table.header]:
            text += f"% Left out for room: {left_out!a}\n"
        return text

    def first_gain(self) -> int:
        """The column at which the gains begin, or the number of columns."""
        gains = (at for at, name in enumerate(self.header) if name.endswith(" gain") and name != _DETECTABLE)
        return next(gains, len(self.header))

    def _repr_html_(self) -> str:
        def cell(text: str, is_best: bool, tag: str = "td") -> str:
            value, _, interval = html.escape(text).partition("\n")
            value = f"<strong>{value}</strong>" if is_best else value
            return f'<{tag} style="white-space: nowrap">{value}{interval and f"<br><small>{interval}</small>"}</{tag}>'

        head = "".join(cell(text, False, "th") for text in self.header)
        body = "".join(f"<tr>{''.join(cell(*each) for each in row)}</tr>" for row in cells_of(self))
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        below = html.escape(f"{self.caption} {self.notes}".strip())
        return f'<div class="mathjax_ignore tex2jax_ignore">{table}<p><small>{below}</small></p></div>'

    def save(self, path: str | Path) -> None:
        """Write `path`.md and `path`.tex."""
        write_text(Path(f"{path}.md"), self.markdown())
        write_text(Path(f"{path}.tex"), replace(self, label=self.label or Path(path).name).latex())


def cells_of(table: Table) -> list[list[tuple[str, bool]]]:
    """Each cell's text as it is shown, and whether it is bold."""
    rows = []
    for at, (name, *cells) in enumerate(table.rows):
        shown = f"{name} {DAGGER}" if name in table.marked else name
        rows.append([(text, (at, column) in table.best) for column, text in enumerate([shown, *cells])])
    return rows


def with_only(table: Table, columns: Sequence[int]) -> Table:
    """The table with these columns, in this order."""
    best = frozenset((row, columns.index(column)) for row, column in table.best if column in columns)
    rows = [[row[column] for column in columns] for row in table.rows]
    return replace(table, header=[table.header[column] for column in columns], rows=rows, best=best)


def main_first(table: Table) -> Table:
    """The table with its main metric after the names, and the seeds after the scores."""
    places = {SODA: -2, "CIDEr-D": -1, "Seeds": 1, table.headline: -3}
    gains = table.first_gain()
    scores = sorted(range(1, gains), key=lambda at: places.get(table.header[at], 0))
    return with_only(table, [0, *scores, *range(gains, len(table.header))])


def _grid(table: Table) -> list[list[str]]:
    return [table.header, *([text for text, _ in row] for row in cells_of(table))]


def _gain_columns(table: Table) -> int:
    """How many there are at the table's end."""
    return len(table.header) - table.first_gain() if table.header[-1] == "over" else 0


def _fits_a_page(table: Table) -> bool:
    return len(pages(_grid(table), table.caption, table.notes, _gain_columns(table))) == 1


def _shortened(table: Table) -> Table:
    """A line for each row. Only the first score keeps its interval, and a gain takes its p-value's star.

    Up to twenty rows, the last columns are left out until the table fits a page.
    """
    header = table.header
    rows = []
    for row in table.rows:
        cells = [row[0], row[1].replace("\n", " "), *(cell.partition("\n")[0] for cell in row[2:])]
        if "p (Holm)" in header and row[header.index("p (Holm)")].endswith("*"):
            cells[table.first_gain()] += "*"
        rows.append(cells)
    notes = table.notes
    for note in (_DETECTABLE_NOTE, _LENGTH_NOTE, _PENALTY_NOTE):
        notes = notes.replace(note, "")
    table = replace(table, rows=rows, notes=notes)

    gains = [at for at, name in enumerate(header) if name in (f"{header[1]} gain", "over")]
    scores = sorted(range(2, table.first_gain()), key=lambda at: header[at] in _LEFT_OUT_FIRST)
    columns = list(dict.fromkeys([0, 1, *gains, *scores]))
    while len(rows) <= _ONE_PAGE and len(columns) > 2 and not _fits_a_page(with_only(table, columns)):
        columns.pop()
    return with_only(table, columns)


def score_table(
    systems: Mapping[str, Sequence[Result]],
    caption: str = "",
    metrics: Sequence[str] = THESIS_METRICS,
    baselines: Mapping[str, tuple[str, Sequence[Result]]] | None = None,
    published: Mapping[str, Mapping[str, float]] | None = None,
) -> Table:
    """A row for each system, as the mean of its seeds' results.

    `baselines` gives a system the name and results of the one to compare it with. `published` figures
    stand in rows of their own. Nothing is bold unless all rows share their videos, references and protocol.
    """
    scored = {name: results for name, results in systems.items() if results}
    published = published or {}
    known = {metric: None for results in scored.values() for metric in results[0].scores}
    for metric in metrics:
        if scored and metric not in known:
            raise unknown("metric", metric, known)
    rows: list[list[str]] = []
    places = {}
    for name in dict.fromkeys([*systems, *published]):
        if results := scored.get(name):
            cells = {metric: number(metric, value) for metric, value in mean_scores(results).items()}
            cells |= {metric: with_interval(metric, each) for metric, each in estimate(runs_of(results)).items()}
            places[name] = len(rows)
            rows.append([name, str(len(results)), *(cells.get(metric, "") for metric in metrics)])
        if name in published:
            figures = [f"{published[name][metric]:g}" if metric in published[name] else "" for metric in metrics]
            rows.append([f"{name} (published)", "1", *figures])
    best = frozenset((places[name], at) for at, metric in enumerate(metrics, 2) for name in best_of(scored, metric))
    notes = "The best score of a column is in bold." if best else ""
    table = Table(caption, ["Variant", "Seeds", *metrics], rows, best=best, notes=notes)
    baselines = baselines or {}
    gains = {}
    for name in scored:
        if name not in baselines:
            continue
        other, theirs = baselines[name]
        if not _comparable([*theirs, *scored[name]]):
            raise InputError(
                f"{name} and {other} differ in their videos, references or protocol, so neither has a gain"
            )
        gains[name] = difference(runs_of(theirs), runs_of(scored[name]))["CIDEr-D"]
    return with_gains(table, scored, baselines, holm(gains), "across the table") if gains else table


def with_gains(
    table: Table,
    systems: Mapping[str, Sequence[Result]],
    baselines: Mapping[str, tuple[str, Sequence[Result]]],
    gains: Mapping[str, Estimate],
    correction: str,
    metric: str = "CIDEr-D",
) -> Table:
    """Add the systems' `gains` in `metric` over their baselines. `correction` says what their p-values allow for."""
    tested = {name: gain for name, gain in gains.items() if gain.p is not None}
    lengths = {name: Lengths.of(runs_of(baselines[name][1]), runs_of(systems[name])) for name in tested}
    lengths = {name: each for name, each in lengths.items() if each.differ}
    if metric != "CIDEr-D":
        lengths = {name: replace(each, explained=None) for name, each in lengths.items()}
    columns = {
        f"{metric} gain": {name: with_interval(metric, gain, "+") for name, gain in gains.items()},
        "p (Holm)": {name: p_value(gain) for name, gain in tested.items()},
        _DETECTABLE: {name: number(metric, gain.detectable or 0) for name, gain in tested.items()},
        "Length change": {name: _length_cell(each) for name, each in lengths.items()},
        "over": {name: baselines[name][0] for name in gains},
    }
    notes = gain_notes(gains.values(), correction)
    if tested:
        notes.append(_DETECTABLE_NOTE)
    if lengths:
        notes.append(_LENGTH_NOTE)
    if any(each.explained is not None for each in lengths.values()):
        notes.append(_PENALTY_NOTE)
    return with_columns(table, columns, notes)


def gain_notes(gains: Collection[Estimate], correction: str) -> list[str]:
    """What a star means, and why a gain was not tested."""
    notes = []
    if any(gain.p is not None for gain in gains):
        notes.append(f"* Beyond chance: p is under 0.05 after Holm's correction {correction}.")
    if any(gain.p is None for gain in gains):
        notes.append(FEW_VIDEOS)
    return notes


def with_columns(table: Table, columns: Mapping[str, Mapping[str, str]], notes: Sequence[str]) -> Table:
    """Add notes, and those columns that have any cell. A column's cells are given by the names of the rows."""
    columns = {heading: cells for heading, cells in columns.items() if cells}
    rows = [[*row, *(cells.get(row[0], "") for cells in columns.values())] for row in table.rows]
    return replace(table, header=[*table.header, *columns], rows=rows, notes=" ".join([table.notes, *notes]).strip())


def _length_cell(lengths: Lengths) -> str:
    before, after = (words * count for words, count in zip(lengths.words, lengths.sentences, strict=True))
    explained = "" if lengths.explained is None else f"\n({number('CIDEr-D', lengths.explained, '+')})"
    return f"{after - before:+z.1f} words{explained}"


def _comparable(results: Iterable[Result]) -> bool:
    return len({scored_on(result) for result in results}) <= 1


def best_of(systems: Mapping[str, Sequence[Result]], metric: str) -> list[str]:
    """Those that share the best score as it is printed; none if all do, or if they cannot be compared."""
    if not _comparable(result for results in systems.values() for result in results):
        return []
    rivals = {name: results for name, results in systems.items() if metric in mean_scores(results)}
    values = {}
    for name, results in rivals.items():
        values[name] = direction(results[0], metric) * float(number(metric, mean_scores(results)[metric]))
    return [name for name, value in values.items() if value == max(values.values()) > min(values.values())]


def number(metric: str, value: float, sign: str = "") -> str:
    decimals = 2
    if metric == "Vocabulary":
        decimals = 0
    elif metric.startswith(("Div", "RE-")):
        decimals = 3
    return f"{value:{sign}z.{decimals}f}"


def with_interval(metric: str, each: Estimate, sign: str = "") -> str:
    return f"{number(metric, each.value, sign)}\n[{number(metric, each.low, sign)}, {number(metric, each.high, sign)}]"


def p_value(gain: Estimate) -> str:
    return f"{format_p(gain.p)}*" if gain.beyond_chance else format_p(gain.p)


def comparison_table(comparison: Comparison, names: tuple[str, str], caption: str) -> Table:
    """A row for each metric, with the main one first, with both systems' scores and the second minus the first."""
    sides = {"A": comparison.first, "B": comparison.second}
    means = [mean_scores(results) for results in sides.values()]
    rows = []
    main = comparison.headline.metric
    order = [main, SODA] if comparison.headline.is_chosen else [SODA, main]
    metrics = sorted(comparison.gains, key=lambda metric: [*order, metric].index(metric))
    for metric in metrics:
        gain = comparison.gains[metric]
        tests = ["", ""] if comparison.tested else []
        if gain.detectable is not None:
            tests = [p_value(gain), number(metric, gain.detectable)]
        cells = [*(number(metric, each[metric]) for each in means), *with_interval(metric, gain, "+").split("\n")]
        rows.append([metric, *cells, *tests])
    places = {"A": 1, "B": 2}
    best = {(at, places[side]) for at, metric in enumerate(metrics) for side in best_of(sides, metric)}
    header = ["Metric", *sides, "B minus A", "95% interval", "p (Holm)", _DETECTABLE][: len(rows[0])]
    notes = f"A: {names[0]}. B: {names[1]}. The better score is in bold. {' '.join(comparison.notes())}"
    return Table(caption, header, rows, best=frozenset(best), notes=notes)
