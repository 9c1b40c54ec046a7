"""Rebuild the tables in docs/findings.md and its plot from the committed results. Nothing is trained."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from archive import FOLDER, Archive
from comparisons import BENCHMARK, QUESTIONS, VERDICTS, Comparison

from vcap_lib.base.files import read_text, write_text
from vcap_lib.evaluation import Estimate, difference
from vcap_lib.evaluation.comparison import format_p
from vcap_lib.evaluation.intervals import holm
from vcap_lib.figures import interval_figure, save_figure

SCORES = {"BLEU-4": ".1f", "METEOR": ".1f", "CIDEr-D": ".1f", "SBERT": ".1f", "Length": ".1f"}
COLUMNS = SCORES | {"Vocabulary": ".0f", "Seen": ".0%"}
MAIN_SYSTEMS = ["advinf", "attention-k1", "s2vt", "s2vt-long", "transformer", "transformer-copy", "copy"]
MAIN_SYSTEMS += ["transformer-self-critical", "retrieval", "best", "best-copy", "best+greedy", "faulkner-lstm-ve"]
DECIMALS = {"CIDEr-D": 1, "METEOR": 2, "SBERT": 2, "RE-4": 3, "Fact-P": 1, "Fact-R": 1}
BESIDE = {  # by the metric of a question's verdicts, the other columns of its table
    "CIDEr-D": ["METEOR", "SBERT"],
    "RE-4": ["CIDEr-D", "METEOR"],
    "Fact-P": ["Fact-R", "CIDEr-D"],
}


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


def with_mark(gain: Estimate, places: int) -> str:
    """A dagger stands for an interval that excludes 0."""
    return signed(gain.value, places) + ("†" if gain.low * gain.high > 0 else "")


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def verdict_cell(comparison: Comparison, outcome: Outcome) -> str:
    gain = outcome.gains[comparison.metric]
    verdict = comparison.verdict(gain)
    return f"**{verdict}**, p {format_p(gain.p, '= ')}" if comparison.primary else f"lead: {verdict}"


def verdict_table(found: Outcomes) -> str:
    """Each question by the first finished comparison of its two systems."""
    rows = []
    for question, systems in VERDICTS.items():
        each = next((each for each in found if (each.system, each.against) == systems), None)
        if each:
            gain = with_interval(found[each].gains[each.metric], DECIMALS[each.metric])
            rows.append([question, verdict_cell(each, found[each]), f"{gain} {each.metric}"])
    return markdown(["Question", "Verdict", "Gain"], rows)


def question_table(comparisons: list[Comparison], found: Outcomes) -> str:
    """Of those that are finished."""
    main = comparisons[0].metric
    rows = []
    for each in (each for each in comparisons if each in found):
        outcome = found[each]
        gains = [with_interval(outcome.gains[main], DECIMALS[main])]
        gains += [with_mark(outcome.gains[name], DECIMALS[name]) for name in BESIDE[main]]
        length = signed(outcome.gains["Length"].value, 1)
        rows.append([each.system, each.against, str(outcome.seeds), *gains, length, verdict_cell(each, outcome)])
    return markdown(["System", "Against", "Seeds", main, *BESIDE[main], "Length", "Verdict"], rows)


def score_table(archive: Archive, study: str) -> str:
    """Those of the `MAIN_SYSTEMS` that have a test score in the study."""
    tested = archive.scores().query("study == @study and split == 'test' and variant in @MAIN_SYSTEMS")
    rows = [
        [str(name), str(len(runs)), *(format(runs[metric].mean(), form) for metric, form in COLUMNS.items())]
        for name, runs in tested.groupby("variant")
    ]
    return markdown(["System", "Seeds", *COLUMNS], rows)


def draw_forest(found: Outcomes, path: Path) -> None:
    estimates = {
        f"{each.system} − {each.against} ({outcome.seeds})": outcome.gains[each.metric]
        for each, outcome in found.items()
        if each.study == BENCHMARK
    }
    notice = "Half of MSR-VTT's test clips. In brackets, the seeds. Filled: primary, and beyond chance after Holm."
    save_figure(interval_figure(estimates, "Gain in test CIDEr-D", differences=True), path, notice)


def rebuild(archive: Archive, page: Path) -> None:
    """A table lies between `<!-- NAME -->` and `<!-- end -->`. Its name is a question, a study or `verdicts`."""
    found = outcomes(archive)

    def filled(place: re.Match[str]) -> str:
        name = place[2]
        if name == "verdicts":
            table = verdict_table(found)
        elif name in QUESTIONS:
            table = question_table(QUESTIONS[name], found)
        else:
            table = score_table(archive, name)
        return place[1] + table + place[3]

    write_text(page, re.sub(r"(<!-- ([\w-]+) -->\n).*?(<!-- end -->)", filled, read_text(page), flags=re.DOTALL))
    draw_forest(found, archive.folder / "forest")


if __name__ == "__main__":
    rebuild(Archive(FOLDER), FOLDER.parent / "findings.md")
