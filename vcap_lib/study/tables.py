"""A study's rows as tables, and as a sentence."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from vcap_lib.evaluation.comparison import Lengths, format_p, mean_scores, runs_of
from vcap_lib.evaluation.intervals import ENOUGH_VIDEOS, difference, holm
from vcap_lib.evaluation.scoring import Result, scored_on
from vcap_lib.evaluation.soda import SODA
from vcap_lib.evaluation.statistics import added_names
from vcap_lib.figures.tables import PAPER_METRICS, THESIS_METRICS, Table, comparable, dense_table, score_table
from vcap_lib.study.catalogue import CLUSTER_LOSS_ROWS, TABLE_5_1, TABLE_5_2
from vcap_lib.study.study import Row, Study
from vcap_lib.study.unit import Unit


def systems(rows: Sequence[Row], split: str) -> dict[str, list[Result]]:
    """Each system's results on the split, one for each seed."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.unit.seed):
        if row.split == split:
            found[row.name].append(row.result)
    return dict(found)


def ranked(rows: Sequence[Row], split: str, metric: str = "CIDEr-D") -> dict[str, list[Result]]:
    """The systems from the highest score down."""
    return dict(sorted(systems(rows, split).items(), key=lambda each: -mean_scores(each[1]).get(metric, 0)))


def scored_like(protocol: str, rows: Sequence[Row]) -> list[Row]:
    """The dense protocol has its own metrics and scale, so its rows stand apart from all others."""
    return [row for row in rows if (row.unit.settings.protocol == "dense") == (protocol == "dense")]


def _contest(study: Study, rows: Sequence[Row]) -> tuple[Sequence[Row], str]:
    """The rows that compete for the lead, and in what. Those that are handed the true events would win too easily."""
    own = scored_like(study.settings.protocol, rows) or rows
    finding = [row for row in own if row.unit.settings.proposer != "annotated" and SODA in row.result.scores]
    return (finding, SODA) if finding else (own, "CIDEr-D")


def verdict(study: Study, rows: Sequence[Row], split: str) -> str:
    """Which system leads, and whether beyond chance. Empty if the split has no scores."""
    rows, metric = _contest(study, rows)
    results = comparable(ranked(rows, split, metric))
    if not results:
        return ""
    (leader, own), *others = results.items()
    videos = own[0].coverage["reference_videos"]
    where, score = f"On {videos:,} {split} videos of {study.name}", f"{mean_scores(own)[metric]:.1f} {metric}"
    if not others:
        return f"{where}, {leader} scores {score}, and there is no other system to compare it with."
    # The leader was picked for its score, so it has to beat every other row, with a correction for their number.
    gains = holm({name: difference(runs_of(theirs), runs_of(own))[metric] for name, theirs in others})
    second, theirs = others[0]
    if gains[second].value < 0.005:
        return f"{where}, {leader} and {second} share the lead with {score}."
    lead = f"{where}, {leader} leads with {score}, {gains[second].value:.2f} above {second}"
    lengths = Lengths.of(runs_of(theirs), runs_of(own))
    if metric == "CIDEr-D" and lengths.differ and lengths.explained is not None:
        lead += f" (they differ in length, and the length penalty gives {lengths.explained:+z.2f} of that)"
    if videos < ENOUGH_VIDEOS:
        return f"{lead}, but fewer than {ENOUGH_VIDEOS} videos are too few to rule out chance."
    closest = max(gains, key=lambda name: gains[name].p or 0)
    test = f"p {format_p(gains[closest].p, '= ')}"
    test += f" after Holm's correction for {len(others)} rivals" * (len(others) > 1)
    test += "; one seed leaves out the luck of training" * (min(len(own), len(results[closest])) == 1)
    if gains[closest].beyond_chance:
        return f"{lead}, and its lead is beyond chance ({test})."
    return f"{lead}, but chance could explain its lead{f' over {closest}' * (closest != second)} ({test})."


def _caveats(rows: Sequence[Row], shown: Collection[str]) -> list[str]:
    """Each once, with the rows that it is about."""
    about: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if row.name in shown and isinstance(row.unit, Unit) and (caveat := row.unit._pipeline.blueprint.caveat):
            about[caveat][row.name] = None
    return [f"{caveat} ({', '.join(names)})" for caveat, names in about.items()]


def _baselines(rows: Sequence[Row], split: str) -> dict[str, tuple[str, list[Result]]]:
    results, baselines = systems(rows, split), {}
    for row in rows:
        # Another selector is compared with the variant's own, and a variant with its baseline.
        other = row.unit.settings.baseline if row.name == row.unit.variant else row.unit.variant
        if row.split == split and other != row.name and other in results:
            theirs = results[other]
            if scored_on(theirs[0]) == scored_on(row.result):
                baselines[row.name] = other, theirs
    return baselines


def _about(study: Study, results: dict[str, list[Result]], split: str, protocol: str) -> list[str]:
    videos = next(iter(comparable(results).values()))[0].coverage["reference_videos"]
    return [
        f"{study.name}, {videos:,} {split} videos, {protocol} protocol",
        "Brackets hold 95% intervals over videos and seeds; gains are paired",
        study.settings.notice,
    ]


def _as_sentences(parts: Sequence[str]) -> str:
    return " ".join(f"{each.removesuffix('.')}." for each in parts if each)


def tables(study: Study, rows: Sequence[Row], split: str) -> dict[str, Table]:
    """The table of all systems, those of the two documents, and that of dense captioning: each if it has rows."""
    found = _caption_tables(study, rows if study.settings.protocol == "dense" else scored_like("", rows), split)
    if results := ranked(dense := scored_like("dense", rows), split, SODA):
        caption = _as_sentences(
            ["Dense captioning", *_about(study, results, split, "dense"), *_caveats(dense, results)]
        )
        table = dense_table(results, caption, _baselines(dense, split))
        found["dense"] = replace(table, label=f"{study.name}-dense-{split}")
    return found


def _caption_tables(study: Study, rows: Sequence[Row], split: str) -> dict[str, Table]:
    results, baselines, settings = ranked(rows, split), _baselines(rows, split), study.settings
    if not results:
        return {}
    about = _about(study, results, split, settings.protocol)

    def table(label: str, title: str, names: Sequence[str], metrics: Sequence[str]) -> Table:
        published = {name: settings.published[name] for name in names if name in settings.published and split == "test"}
        listed = (*names, *settings.systems)
        shown = {name: each for name, each in results.items() if name in listed}
        parts = [title, *about, settings.published_note if published else "", *_caveats(rows, shown)]
        added = dict.fromkeys(name for each in shown.values() for name in added_names(each[0].statistics))
        made = score_table(shown, _as_sentences(parts), [*metrics, *added], baselines, published)
        return replace(made, label=f"{study.name}-{label}-{split}")

    variants = settings.variants.items()
    grid = [name for name, own in variants if name.startswith(CLUSTER_LOSS_ROWS) and "init_from" not in own]
    others = [name for name in settings.published if name not in study.variants]  # systems that vcap does not have
    wanted = {
        "table_5_1": (
            "The baseline and attention over phrases, after Table 5.1 of Boran (2020)",
            TABLE_5_1,
            THESIS_METRICS,
        ),
        "table_5_2": ("Ways of using the phrases, after Table 5.2 of Boran (2020)", TABLE_5_2, THESIS_METRICS),
        "cluster_loss": ("The word-cluster loss, after Tables I to III of Gkountakos et al.", grid, PAPER_METRICS),
        "all_systems": (
            "All systems",
            [*results, *others],
            ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D", "Div-2", "RE-4"),
        ),
    }
    return {name: table(name, *layout) for name, layout in wanted.items() if any(each in results for each in layout[1])}
