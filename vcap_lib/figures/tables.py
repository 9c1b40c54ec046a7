"""Score tables with intervals, as Markdown, LaTeX and HTML."""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, mode

from vcap_lib.base.errors import unknown
from vcap_lib.base.files import write_text
from vcap_lib.evaluation.comparison import (
    BEYOND_CHANCE,
    FEW_VIDEOS,
    TEST_NOTES,
    Comparison,
    Lengths,
    format_p,
    mean_scores,
    runs_of,
)
from vcap_lib.evaluation.intervals import Estimate, difference, estimate, holm
from vcap_lib.evaluation.scoring import Result, scored_on
from vcap_lib.evaluation.soda import SODA
from vcap_lib.evaluation.statistics import added_names
from vcap_lib.figures.latex import latex_table

THESIS_METRICS = ("METEOR", "BLEU-4", "CIDEr-D", "Vocabulary", "Length", "Div-1", "Div-2", "RE-4")
PAPER_METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D")
DENSE_METRICS = ("Precision", "Recall", "F1", "METEOR", "CIDEr-D", SODA)
_GAIN = "CIDEr-D gain"
_SIGNS = {"RE-4": -1, "Vocabulary": 0, "Length": 0}  # elsewhere, higher is better


@dataclass(frozen=True)
class Table:
    """Cells are plain text. A cell's second line, if it has one, is its interval."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    label: str = ""  # for LaTeX, after "tab:"
    best: frozenset[tuple[int, int]] = frozenset()  # the row and column of each cell whose first line is bold
    notes: str = ""  # how to read it

    def markdown(self) -> str:
        def plain(text: str) -> str:
            return re.sub(r"([\\`*_|$~]|\](?=[(\[]))", r"\\\1", html.escape(" ".join(text.split()), quote=False))

        def cell(text: str, is_best: bool) -> str:
            value, _, interval = text.partition("\n")
            return f"**{plain(value)}** {plain(interval)}".strip() if is_best else plain(text)

        lines = [list(map(plain, self.header)), [":--"] + ["--:"] * (len(self.header) - 1)]
        lines += [[cell(*each) for each in row] for row in self._marked_rows()]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{plain(f'{self.caption} {self.notes}')}\n"

    def latex(self) -> str:
        """It needs the package booktabs, and fits A4 at 9 pt."""
        bold = {(row + 1, column) for row, column in self.best}
        together = len(self.header) - (_first_gain(self.header) or len(self.header))
        label = self.label or self.caption[:40]
        return latex_table([self.header, *self.rows], bold, self.caption, self.notes, label, together)

    def _repr_html_(self) -> str:
        def cell(text: str, is_best: bool, tag: str = "td") -> str:
            value, _, interval = html.escape(text).partition("\n")
            value = f"<strong>{value}</strong>" if is_best else value
            return f'<{tag} style="white-space: nowrap">{value}{interval and f"<br><small>{interval}</small>"}</{tag}>'

        head = "".join(cell(text, False, "th") for text in self.header)
        body = "".join(f"<tr>{''.join(cell(*each) for each in row)}</tr>" for row in self._marked_rows())
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        below = html.escape(f"{self.caption} {self.notes}".strip())
        return f'<div class="mathjax_ignore tex2jax_ignore">{table}<p><small>{below}</small></p></div>'

    def _marked_rows(self) -> list[list[tuple[str, bool]]]:
        return [
            [(text, (at, column) in self.best) for column, text in enumerate(row)] for at, row in enumerate(self.rows)
        ]

    def save(self, path: str | Path) -> None:
        """Write `path`.md and `path`.tex."""
        write_text(Path(f"{path}.md"), self.markdown())
        write_text(Path(f"{path}.tex"), replace(self, label=self.label or Path(path).name).latex())


def _first_gain(header: Sequence[str]) -> int | None:
    return next((at for at, name in enumerate(header) if name in (_GAIN, "F1 gain")), None)


def score_table(
    systems: Mapping[str, Sequence[Result]],
    caption: str = "",
    metrics: Sequence[str] = THESIS_METRICS,
    baselines: Mapping[str, tuple[str, Sequence[Result]]] | None = None,
    published: Mapping[str, Mapping[str, float]] | None = None,
) -> Table:
    """A row for each system, as the mean of its seeds' results.

    `baselines` gives a system the name and results of the one to compare it with. `published` figures
    stand in rows of their own.
    """
    scored, published = {name: each for name, each in systems.items() if each}, published or {}
    for metric in metrics if scored else ():
        if metric not in (known := {name: None for each in scored.values() for name in each[0].scores}):
            raise unknown("metric", metric, known)
    compared, notes = _comparisons(scored, baselines or {})
    rows, places = list[list[str]](), {}
    for name in dict.fromkeys([*systems, *published]):
        if results := scored.get(name):
            estimates, means = estimate(runs_of(results)), mean_scores(results)
            cells = {metric: number(metric, value) for metric, value in means.items()}
            cells |= {metric: with_interval(metric, each) for metric, each in estimates.items()}
            places[name] = len(rows)
            gain = [column.get(name, "") for column in compared.values()]
            rows.append([name, str(len(results)), *(cells.get(metric, "") for metric in metrics), *gain])
        if name in published:
            figures = [f"{published[name][metric]:g}" if metric in published[name] else "" for metric in metrics]
            rows.append([f"{name} (published)", "1", *figures, *[""] * len(compared)])
    best = frozenset((places[name], at) for at, metric in enumerate(metrics, 2) for name in best_of(scored, metric))
    notes = "The best score of a column is in bold. " * bool(best) + notes
    return Table(caption, ["Variant", "Seeds", *metrics, *compared], rows, best=best, notes=notes.strip())


def dense_table(
    systems: Mapping[str, Sequence[Result]], caption: str, baselines: Mapping[str, tuple[str, Sequence[Result]]]
) -> Table:
    """Of the dense protocol. More events make a higher F1 easier, so their number stands beside it."""
    metrics = [name for name in DENSE_METRICS if any(name in each[0].scores for each in systems.values())]
    added = dict.fromkeys(name for each in systems.values() for name in added_names(each[0].statistics))
    table = score_table(systems, caption, [*metrics, *added])
    paired = {
        name: difference(runs_of(baselines[name][1]), runs_of(systems[name])) for name in systems if name in baselines
    }
    gains = holm(
        {(name, metric): each[metric] for name, each in paired.items() for metric in ("F1", SODA) if metric in each}
    )
    columns = {"Events": {name: f"{_events_a_video(each):.1f}" for name, each in systems.items()}}
    for (name, metric), gain in gains.items():
        cell = with_interval(metric, gain, "+").replace("\n", "*" * gain.beyond_chance + "\n")
        columns.setdefault(f"{metric} gain", {})[name] = cell
    columns |= {"over": {name: baselines[name][0] for name in paired}} if paired else {}
    rows = [[*row, *(column.get(row[0], "") for column in columns.values())] for row in table.rows]
    tested = any(gain.p is not None for gain in gains.values())
    notes = [
        table.notes,
        "Events: the mean number in a video.",
        (BEYOND_CHANCE if tested else FEW_VIDEOS) if gains else "",
    ]
    return replace(table, header=[*table.header, *columns], rows=rows, notes=" ".join(filter(None, notes)))


def _events_a_video(results: Sequence[Result]) -> float:
    return fmean(result.statistics["sentences"].mean() for result in results)


def scores_and_gains(table: Table) -> list[Table]:
    """A table of `score_table` in parts that fit a page: the scores, and the gains if it has any."""
    if not (at := _first_gain(table.header)):
        return [table]
    scores = replace(table, header=table.header[:at], rows=[row[:at] for row in table.rows], notes="")
    gains = [[row[0].partition("\n")[0], *row[at:]] for row in table.rows if row[at]]
    return [scores, Table("", [table.header[0], *table.header[at:]], gains, notes=table.notes)]


def _comparisons(
    systems: Mapping[str, Sequence[Result]], baselines: Mapping[str, tuple[str, Sequence[Result]]]
) -> tuple[dict[str, dict[str, str]], str]:
    """The columns about gains that are not empty, each with its cells by system; and notes on them."""
    pairs = {name: (runs_of(baselines[name][1]), runs_of(each)) for name, each in systems.items() if name in baselines}
    gains = holm({name: difference(*pair)["CIDEr-D"] for name, pair in pairs.items()})
    tested = {name: gain for name, gain in gains.items() if gain.p is not None}
    lengths = {name: Lengths.of(*pairs[name]) for name in tested}
    columns = {
        _GAIN: {name: with_interval("CIDEr-D", gain, "+") for name, gain in gains.items()},
        "p (Holm)": {name: p_value(gain) for name, gain in tested.items()},
        "Detectable gain": {name: f"{gain.detectable:.2f}" for name, gain in tested.items()},
        "Length change": {name: _length_cell(each) for name, each in lengths.items() if each.differ},
        "over": {name: baselines[name][0] for name in gains},
    }
    notes = [
        (tested, TEST_NOTES),
        (len(tested) < len(gains), FEW_VIDEOS),
        (columns["Length change"], "Length change: in words a video, where lengths differ by over 5%."),
        (
            any(each.differ and each.explained is not None for each in lengths.values()),
            "Under it stands the part of the gain that comes of CIDEr-D's length penalty.",
        ),
    ]
    return {name: cells for name, cells in columns.items() if cells}, " ".join(text for due, text in notes if due)


def _length_cell(lengths: Lengths) -> str:
    before, after = (words * count for words, count in zip(lengths.words, lengths.sentences, strict=True))
    explained = "" if lengths.explained is None else f"\n({number('CIDEr-D', lengths.explained, '+')})"
    return f"{after - before:+z.1f} words{explained}"


def comparable(systems: Mapping[str, Sequence[Result]]) -> dict[str, Sequence[Result]]:
    """The largest group that shares its protocol, references and videos."""
    usual = mode(scored_on(results[0]) for results in systems.values()) if systems else ""
    return {name: results for name, results in systems.items() if scored_on(results[0]) == usual}


def best_of(systems: Mapping[str, Sequence[Result]], metric: str) -> list[str]:
    """Those that share the best score as it is printed; none if all do."""
    rivals = {name: each for name, each in comparable(systems).items() if metric in mean_scores(each)}
    merits = {}
    for name, results in rivals.items():
        stored = results[0].statistics.get(f"{metric}:sign")
        sign = _SIGNS.get(metric, 1) if stored is None else stored.iloc[0]
        merits[name] = sign * float(number(metric, mean_scores(results)[metric]))
    return [name for name, merit in merits.items() if merit == max(merits.values()) > min(merits.values())]


def number(metric: str, value: float, sign: str = "") -> str:
    return f"{value:{sign}z.{0 if metric == 'Vocabulary' else 3 if metric.startswith(('Div', 'RE-')) else 2}f}"


def with_interval(metric: str, each: Estimate, sign: str = "") -> str:
    return f"{number(metric, each.value, sign)}\n[{number(metric, each.low, sign)}, {number(metric, each.high, sign)}]"


def p_value(gain: Estimate) -> str:
    return format_p(gain.p) + "*" * gain.beyond_chance


def comparison_table(comparison: Comparison, names: tuple[str, str], caption: str) -> Table:
    """A row for each metric, with both systems' scores and the second's gain."""
    sides = {"A": comparison.first, "B": comparison.second}
    means, rows = list(map(mean_scores, sides.values())), []
    for metric, gain in comparison.gains.items():
        tests = [] if gain.detectable is None else [p_value(gain), number(metric, gain.detectable)]
        cells = [*(number(metric, each[metric]) for each in means), *with_interval(metric, gain, "+").split("\n")]
        rows.append([metric, *cells, *tests])
    places = {"A": 1, "B": 2}
    best = {(at, places[side]) for at, metric in enumerate(comparison.gains) for side in best_of(sides, metric)}
    header = ["Metric", *sides, "Gain", "95% interval", "p (Holm)", "Detectable gain"][: len(rows[0])]
    notes = (
        f"A: {names[0]}. B: {names[1]}. Gain: B minus A. The better score is in bold. {' '.join(comparison.notes())}"
    )
    return Table(caption, header, rows, best=frozenset(best), notes=notes)
