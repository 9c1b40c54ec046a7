"""Rows that can be compared with each other, as a ranking, tested gains, tables and a verdict."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import pandas as pd

from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.evaluation.comparison import Lengths, format_p, mean_scores, runs_of
from vcap_lib.evaluation.headline import CIDER, Headline, direction
from vcap_lib.evaluation.intervals import ENOUGH_VIDEOS, Estimate, difference, estimate, holm
from vcap_lib.evaluation.metrics import DIVERSITY
from vcap_lib.evaluation.scoring import Result, scored_on
from vcap_lib.evaluation.soda import SODA
from vcap_lib.evaluation.statistics import added_names
from vcap_lib.figures.tables import (
    DAGGER,
    Table,
    gain_notes,
    number,
    score_table,
    with_columns,
    with_gains,
    with_interval,
)
from vcap_lib.report.rows import Row, StudyInfo, scores_frame

CONSTANT = "constant"  # the row that gives every video one caption
BELOW_CONSTANT = f"{DAGGER} Does not beat {CONSTANT}, one caption for every video, on validation"
_MAIN_METRICS = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D", "Div-2", "RE-4")
_DENSE_METRICS = ("Precision", "Recall", "F1", "METEOR", "CIDEr-D", SODA)
_CORRECTION = "for all of the study's comparisons on these videos"

type Seeds = Sequence[Result]  # one system's results
type Fingerprint = tuple[int, ...]
type Test = tuple[frozenset[Fingerprint], str]  # two systems in either order, and a metric


def leaderboards(study: StudyInfo, rows: Sequence[Row], split: str) -> list["Leaderboard"]:
    """The split's rows, grouped by their videos, references and protocol.

    The first is the main one: of the study's protocol, with its baseline, or else on the most videos.
    """

    def precedence(group: list[Row]) -> tuple[bool, bool, int]:
        has_baseline = any(row.name == study.baseline for row in group)
        return group[0].protocol == study.protocol, has_baseline, group[0].result.coverage["reference_videos"]

    scored = {metric: None for row in rows for metric in row.result.scores}
    if study.headline and scored and study.headline not in scored:
        raise unknown("headline", study.headline, scored)
    below: set[str] = set()
    for group in _alike(rows, "val"):
        below |= Leaderboard(study, group).not_above_constant()
    ordered = sorted(_alike(rows, split), key=precedence, reverse=True)
    boards = []
    counts: Counter[str] = Counter()
    for group in ordered:
        protocol = group[0].protocol
        counts[protocol] += 1
        suffix = "" if protocol == ordered[0][0].protocol else f"_{protocol}"
        if counts[protocol] > 1:
            suffix += f"_{counts[protocol]}"
        boards.append(Leaderboard(study, group, suffix, below))
    return boards


def _alike(rows: Sequence[Row], split: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        if row.split == split:
            groups[scored_on(row.result)].append(row)
    return list(groups.values())


class Leaderboard:
    """The rows of one split that share their videos, references and protocol. Only such rows are ever compared.

    `systems` holds each name's results by seed, from the best score down. `suffix` sets the names of its files
    apart from those of the main one, as "_2" or "_paragraph". `marked` names the systems that do not beat `constant`
    on validation, and so cannot lead.
    """

    def __init__(self, study: StudyInfo, rows: Sequence[Row], suffix: str = "", marked: Collection[str] = ()) -> None:
        self.study = study
        self.rows = list(rows)
        self.split = rows[0].split
        self.protocol = rows[0].protocol
        self.suffix = suffix
        self._is_main = not suffix and self.protocol == study.protocol
        self._videos = rows[0].result.coverage["reference_videos"]
        self._differences: dict[tuple[Fingerprint, Fingerprint], dict[str, Estimate]] = {}
        systems = defaultdict(list)
        for row in sorted(rows, key=lambda row: row.seed):
            systems[row.name].append(row.result)
        chosen = study.headline
        if any(chosen not in row.result.scores for row in rows):
            chosen = None  # SODA_c, say, under another protocol
        models = {name: results for name, results in systems.items() if name != CONSTANT}
        self.headline = Headline.of(models or systems, chosen)
        self.systems = _ranked(systems, self.headline.metric)
        self.marked = [name for name in self.systems if name in marked]
        self._finders = {row.name for row in rows if row.finds_events}
        self._is_dense = bool(self._finders) and all(SODA in mean_scores(self.systems[each]) for each in self._finders)
        self.metric = SODA if self._is_dense and not chosen else self.headline.metric  # it decides the lead
        self._by_headline = self.metric == self.headline.metric
        self._sign = direction(rows[0].result, self.metric)
        self._dense_gains = list(dict.fromkeys([chosen or "F1", "F1", SODA]))
        self.baselines = {
            row.name: row.baseline for row in rows if row.baseline in self.systems and row.baseline != row.name
        }

    @property
    def coverage(self) -> str:
        """As in "2,990 test videos", or "2,950 of 2,990 test videos" where some of the split's are missing."""
        listed = max(row.listed_videos for row in self.rows)
        split = "validation" if self.split == "val" else self.split
        if self._videos < listed:
            return f"{self._videos:,} of {listed:,} {split} videos"
        return f"{self._videos:,} {split} videos"

    @property
    def title(self) -> str:
        return f"{self.coverage}, {self.protocol} protocol"

    def label(self, name: str) -> str:
        """The system's name, with a dagger if it is marked."""
        return f"{name} {DAGGER}" if name in self.marked else name

    def estimates(self) -> dict[str, Estimate]:
        """Each system's score in `metric` with its interval, from the best down."""
        ranked = _ranked(self.systems, self.metric)
        return {name: estimate(runs_of(results))[self.metric] for name, results in ranked.items()}

    def not_above_constant(self) -> set[str]:
        """The systems whose mean score here is at most that of `constant`, if that is a row."""
        if CONSTANT not in self.systems:
            return set()
        names = {row.name for row in self.rows if row.variant != CONSTANT}
        if CONSTANT not in self._finders:  # with the true events, it would win unfairly
            names -= self._finders
        if self._by_headline and not self.headline.decides:
            names -= self.headline.unlike.keys()
        floor = self._sign * mean_scores(self.systems[CONSTANT])[self.metric]
        return {name for name in names if self._sign * mean_scores(self.systems[name])[self.metric] <= floor}

    def gain(self, first: Seeds, second: Seeds, metric: str = "CIDEr-D") -> Estimate:
        """`second` minus `first`, with the p-value that this comparison has wherever the study shows it.

        Holm's correction covers each row against its baseline, and the leader against every other row. Any other
        comparison is corrected as one more beside those.
        """
        if any(scored_on(result) != scored_on(self.rows[0].result) for result in (*first, *second)):
            raise InputError(f"only results on the same {self.title} can be compared. One of these is on others")
        gain = self._difference(first, second)[metric]
        test = _test(first, second, metric)
        corrected = self._corrected if test in self._family else holm({**self._family, test: gain})
        return replace(gain, p=corrected[test].p)

    def _difference(self, first: Seeds, second: Seeds) -> dict[str, Estimate]:
        pair = _fingerprint(first), _fingerprint(second)
        if pair not in self._differences:
            self._differences[pair] = difference(runs_of(first), runs_of(second))
        return self._differences[pair]

    @cached_property
    def _family(self) -> dict[Test, Estimate]:
        """The comparisons that are corrected together. A system that is listed under two names counts once."""
        metrics = list(self._dense_gains) if self.protocol == "dense" else []
        if self._has_caption_table:
            metrics.append(self.headline.metric)
        wanted = [(baseline, name, metric) for name, baseline in self.baselines.items() for metric in metrics]
        contest = self._contest()
        wanted += [(rival, contest[0], self.metric) for rival in contest[1:]]
        family = {}
        for other, name, metric in wanted:
            first, second = self.systems[other], self.systems[name]
            gains = self._difference(first, second)
            if metric in gains and _fingerprint(first) != _fingerprint(second):
                family[_test(first, second, metric)] = gains[metric]
        return family

    @cached_property
    def _corrected(self) -> dict[Test, Estimate]:
        return holm(self._family)

    @property
    def _has_caption_table(self) -> bool:
        return self._is_main or self.protocol != "dense"

    def _contest(self) -> list[str]:
        """Who competes for the lead, best first. Rows with the true events would win unfairly."""
        names = self._finders if self._is_dense else self.systems
        return [name for name in _ranked(self.systems, self.metric) if name in names and name not in self.marked]

    def verdict(self) -> str:
        """A sentence on which system leads, and whether beyond chance. Others say what limits that."""
        note = self.headline.note() if self._by_headline else ""
        if self._by_headline and not self.headline.decides:
            return f"On {self.coverage} of {self.study.name}, no leader is named. {note}"
        return f"{self._verdict()} {note}".strip()

    def _verdict(self) -> str:
        contest = self._contest()
        if not self.marked:
            return self._lead(contest)
        verb = "does" if len(self.marked) == 1 else "do"
        reason = f"{some(self.marked)} {verb} not beat {CONSTANT}, one caption for every video, on validation"
        if all(row.variant == CONSTANT for row in self.rows if row.name in contest):
            return f"On {self.coverage} of {self.study.name}, there is no leader: {reason}."
        return f"{self._lead(contest)} {reason}, and {verb} not compete for the lead."

    def _lead(self, contest: Sequence[str]) -> str:
        leader, *rivals = contest
        metric = self.metric
        own = self.systems[leader]
        where = f"On {self.coverage} of {self.study.name}"
        decimals = 3 if metric in DIVERSITY else 1
        score = f"{mean_scores(own)[metric]:.{decimals}f} {metric}"
        if not rivals:
            return f"{where}, {leader} scores {score}, and there is no other system to compare it with."
        # The leader was picked for its score, so it has to beat every rival.
        gains = {rival: self.gain(self.systems[rival], own, metric) for rival in rivals}
        second = rivals[0]
        margin = number(metric, abs(gains[second].value))
        if not float(margin):
            return f"{where}, {leader} and {second} share the lead with {score}."
        lead = f"{where}, {leader} leads with {score}, {margin} {'above' if self._sign > 0 else 'below'} {second}"
        lengths = Lengths.of(runs_of(self.systems[second]), runs_of(own))
        if metric == CIDER and lengths.differ and lengths.explained is not None:
            lead += f" (they differ in length, and the length penalty gives {lengths.explained:+z.2f} of that)"
        if self._videos < ENOUGH_VIDEOS:
            return f"{lead}, but fewer than {ENOUGH_VIDEOS} videos are too few to rule out chance."
        closest = max(rivals, key=lambda rival: gains[rival].p or 0)
        test = f"p {format_p(gains[closest].p, '= ')}"
        if closest != second:
            test = f"{test} against {closest}"
        if len(self._family) > 1:
            test += f" after Holm's correction {_CORRECTION}"
        if any(len(self.systems[name]) == 1 for name in (leader, closest) if name != CONSTANT):
            test += "; one seed leaves out the luck of training"
        if gains[closest].beyond_chance:
            return f"{lead}, and its lead is beyond chance ({test})."
        return f"{lead}, but chance could explain its lead ({test})."

    def tables(self) -> dict[str, Table]:
        """The `summaries`, and the study's further tables that have rows."""
        found = {}
        outside = [row.name for row in self.rows if row.is_outside]
        for name, layout in self.study.layouts.items():
            if self._is_main and any(each in self.systems for each in layout.names):
                found[name] = self.table([*layout.names, *outside], layout.metrics, layout.title, name)
        return self.summaries() | found

    def summaries(self) -> dict[str, Table]:
        """The tables of all rows: `all_systems`, `dense` for that protocol, or both, with the board's suffix."""
        found = {}
        if self._has_caption_table:
            name = f"all_systems{self.suffix}"
            title = "Systems scored otherwise" if self.suffix else "All systems"
            # A variant's published scores wait for its own row.
            others = [each for each in self.study.published if each not in self.study.descriptions]
            found[name] = self.table([*self.systems, *others], _MAIN_METRICS, title, name)
        if self.protocol == "dense":
            name = f"dense{self.suffix.removeprefix('_dense')}"
            found[name] = self._dense_table(name)
        return found

    def table(self, names: Collection[str], metrics: Sequence[str], title: str = "", label: str = "scores") -> Table:
        """Those of `names` that are rows here, with their gains in the headline and their published scores."""
        shown = {name: results for name, results in self.systems.items() if name in names}
        published = {}
        if self._is_main and self.split == "test":
            published = {name: self.study.published[name] for name in names if name in self.study.published}
        main = self.headline.metric
        table = score_table(shown, "", _with_added([*metrics, main], shown), published=published)
        baselines = {name: (other, self.systems[other]) for name, other in self._baselines_of(shown).items()}
        gains = {name: self.gain(theirs, shown[name], main) for name, (_, theirs) in baselines.items()}
        if not self.headline.decides:
            unlike = self.headline.unlike
            gains = {name: gain for name, gain in gains.items() if not unlike.keys() & {name, baselines[name][0]}}
        table = with_gains(table, shown, baselines, gains, _CORRECTION, main)
        table = replace(table, headline=main if main != CIDER or self.headline.is_chosen else "")
        table = with_columns(table, {}, [self.headline.note()])
        return self._described(table, title, label, self.study.published_note if published else "")

    def _dense_table(self, label: str) -> Table:
        """More events make a higher F1 easier, so their number stands beside it."""
        main = self.headline.metric if self.headline.is_chosen else SODA
        systems = _ranked(self.systems, main)
        metrics = [name for name in (*_DENSE_METRICS, main) if any(name in each[0].scores for each in systems.values())]
        table = replace(score_table(systems, "", _with_added(metrics, systems)), headline=main)
        baselines = self._baselines_of(systems)
        columns: dict[str, dict[str, str]] = {"Events": {}, **{f"{each} gain": {} for each in self._dense_gains}}
        columns["over"] = baselines
        for name, results in systems.items():
            columns["Events"][name] = f"{fmean(each.statistics['sentences'].mean() for each in results):.1f}"
        gains = []
        for name, other in baselines.items():
            for metric in self._dense_gains & self._difference(systems[other], systems[name]).keys():
                gain = self.gain(systems[other], systems[name], metric)
                cell = with_interval(metric, gain, "+")
                columns[f"{metric} gain"][name] = cell.replace("\n", "*\n") if gain.beyond_chance else cell
                gains.append(gain)
        notes = ["Events: the mean number in a video.", *gain_notes(gains, _CORRECTION)]
        return self._described(with_columns(table, columns, notes), "Dense captioning", label)

    def _baselines_of(self, names: Collection[str]) -> dict[str, str]:
        return {name: str(self.baselines[name]) for name in names if name in self.baselines}

    def _described(self, table: Table, title: str, label: str, published_note: str = "") -> Table:
        """The table with its caption, label and marks, and with notes on its rows before those on its columns."""
        shown = [row[0] for row in table.rows]
        marked = frozenset(shown).intersection(self.marked)
        caveats: dict[str, dict[str, None]] = defaultdict(dict)
        for row in self.rows:
            if row.name in shown:
                for caveat in _caveats(row):
                    caveats[caveat][row.name] = None
        sentences = [
            self.study.notice,
            f"{BELOW_CONSTANT}; such a row is never in bold" if marked else "",
            *(f"{caveat} ({', '.join(names)})" for caveat, names in caveats.items()),
            published_note,
            "Brackets hold 95% intervals over videos and seeds; gains are paired",
            table.notes,
        ]
        return replace(
            table,
            caption=f"{title or 'Scores'} ({self.study.name}, {self.title}).",
            label=f"{self.study.name}-{label}-{self.split}",
            best=frozenset((row, column) for row, column in table.best if shown[row] not in marked),
            notes=" ".join(f"{each.removesuffix('.')}." for each in sentences if each),
            marked=marked,
        )

    def listing(self) -> str:
        """The main scores of each row and seed, for a terminal."""
        metrics = _DENSE_METRICS if self.protocol == "dense" else ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D", "RE-4")
        columns = ["variant", "seed", "split", *_with_added([*metrics, self.metric], self.systems)]
        frame = scores_frame(self.study.name, self.rows).filter(columns).round(2)
        frame["variant"] = frame["variant"].map(self.label)
        lines = [self.title, frame.to_string(index=False)]
        if self.marked:
            lines.append(BELOW_CONSTANT)
        return "\n".join(lines)


def _caveats(row: Row) -> list[str]:
    caveats = [row.caveat] if row.caveat else []
    videos = row.result.coverage["reference_videos"]
    captioned = row.result.coverage["videos_with_prediction"]
    if captioned < videos:
        caveats.append(f"Only {captioned:,} of {videos:,} videos have a caption, and the rest count as empty")
    return caveats


def _ranked(systems: Mapping[str, list[Result]], metric: str) -> dict[str, list[Result]]:
    def badness(name: str) -> float:
        return -direction(systems[name][0], metric) * mean_scores(systems[name]).get(metric, 0)

    return {name: systems[name] for name in sorted(systems, key=badness)}


def _with_added(metrics: Sequence[str], systems: Mapping[str, Seeds]) -> list[str]:
    added = [name for results in systems.values() for name in added_names(results[0].statistics)]
    return list(dict.fromkeys([*metrics, *added]))


def _fingerprint(results: Seeds) -> Fingerprint:
    return tuple(int(pd.util.hash_pandas_object(result.statistics).sum()) for result in results)


def _test(first: Seeds, second: Seeds, metric: str) -> Test:
    return frozenset([_fingerprint(first), _fingerprint(second)]), metric
