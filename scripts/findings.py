"""Rebuild the tables in docs/findings.md and its plot from the committed results. Nothing is trained."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from archive import FOLDER, Archive
from comparisons import BENCHMARK, PARAGRAPHS, QUESTIONS, WITH_VIDEOS, Comparison

from vcap_lib.base.files import read_text, write_text
from vcap_lib.evaluation import Estimate, difference
from vcap_lib.evaluation.comparison import format_p
from vcap_lib.evaluation.intervals import holm
from vcap_lib.figures import interval_figure, save_figure

SCORES = {"BLEU-4": ".1f", "METEOR": ".1f", "CIDEr-D": ".1f", "SBERT": ".1f", "Length": ".1f"}
COLUMNS = {
    BENCHMARK: SCORES | {"Vocabulary": ".0f", "Seen": ".0%"},
    WITH_VIDEOS: SCORES | {"Seen": ".0%"},
    PARAGRAPHS: SCORES | {"Div-1": ".3f", "Div-2": ".3f", "RE-4": ".3f"},
}
DECIMALS = {"CIDEr-D": 1, "METEOR": 2, "SBERT": 2, "RE-4": 3}


@dataclass(frozen=True)
class Outcome:
    seeds: int
    gains: dict[str, Estimate]


type Outcomes = dict[Comparison, Outcome]


def compare(archive: Archive, comparison: Comparison) -> Outcome | None:
    """On test, over the seeds that both have finished. A single run, as of other people's outputs, meets all seeds."""
    against, system = (archive.runs(comparison.study, name, "test") for name in (comparison.against, comparison.system))
    if not (seeds := sorted(against.keys() & system.keys())):
        return None
    own = sorted(system) if len(against) == 1 else seeds
    return Outcome(len(own), difference([against[seed] for seed in seeds], [system[seed] for seed in own]))


def outcomes(archive: Archive) -> Outcomes:
    """Of the finished comparisons. Only the primary ones keep a p-value, corrected across all questions."""
    found = {each: outcome for listed in QUESTIONS.values() for each in listed if (outcome := compare(archive, each))}
    corrected = holm({each: found[each].gains[each.metric] for each in found if each.primary})
    for each, outcome in found.items():
        outcome.gains[each.metric] = corrected.get(each) or replace(outcome.gains[each.metric], p=None)
    return found


def signed(value: float, places: int) -> str:
    return f"{value:+z.{places}f}".replace("-", "−")


def with_interval(gain: Estimate, places: int) -> str:
    return f"{signed(gain.value, places)} ({signed(gain.low, places)}, {signed(gain.high, places)})"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def question_table(comparisons: list[Comparison], found: Outcomes) -> str:
    metrics, rows = list(dict.fromkeys([comparisons[0].metric, "CIDEr-D", "METEOR", "SBERT"]))[:3], []
    for each in comparisons:
        cells = ["0", *[""] * (len(metrics) + 1), "not run"]
        if outcome := found.get(each):
            gain = outcome.gains[each.metric]
            verdict = each.verdict(gain)
            cells = [str(outcome.seeds), *(with_interval(outcome.gains[name], DECIMALS[name]) for name in metrics)]
            cells.append(signed(outcome.gains["Length"].value, 1))
            cells.append(f"**{verdict}**, p {format_p(gain.p, '= ')}" if each.primary else f"lead: {verdict}")
        rows.append([each.system, each.against, *cells])
    return markdown(["System", "Against", "Seeds", *metrics, "Length", "Verdict"], rows)


def score_table(archive: Archive, study: str) -> str:
    """Every system of the study that has a test score."""
    columns, tested = COLUMNS[study], archive.scores().query("study == @study and split == 'test'")
    rows = [
        [str(name), str(len(runs)), *(format(runs[metric].mean(), form) for metric, form in columns.items())]
        for name, runs in tested.groupby("variant")
    ]
    return markdown(["System", "Seeds", *columns], rows)


def draw_forest(found: Outcomes, path: Path) -> None:
    estimates = {
        f"{each.system} − {each.against} ({outcome.seeds})": outcome.gains[each.metric]
        for each, outcome in found.items()
        if each.study == BENCHMARK
    }
    notice = "Half of MSR-VTT's test clips. In brackets, the seeds. Filled: primary, and beyond chance after Holm."
    save_figure(interval_figure(estimates, "Gain in test CIDEr-D", differences=True), path, notice)


def rebuild(archive: Archive, page: Path) -> None:
    """A table's place lies between `<!-- NAME -->` and `<!-- end -->`. It is named after a question or a study."""
    found = outcomes(archive)

    def filled(place: re.Match[str]) -> str:
        name = place[2]
        table = question_table(QUESTIONS[name], found) if name in QUESTIONS else score_table(archive, name)
        return place[1] + table + place[3]

    write_text(page, re.sub(r"(<!-- ([\w-]+) -->\n).*?(<!-- end -->)", filled, read_text(page), flags=re.DOTALL))
    draw_forest(found, archive.folder / "forest")


if __name__ == "__main__":
    rebuild(Archive(FOLDER), FOLDER.parent / "findings.md")
