"""A study's rows as tables."""

from collections import defaultdict
from collections.abc import Sequence

from vcap_lib.evaluation.scoring import Result
from vcap_lib.figures.tables import PAPER_METRICS, THESIS_METRICS, Table, score_table
from vcap_lib.study.catalogue import CLUSTER_LOSS_ROWS, TABLE_5_1, TABLE_5_2
from vcap_lib.study.study import Row, Study


def systems(rows: Sequence[Row], split: str) -> dict[str, list[Result]]:
    """Each system's results on the split, one for each seed."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.unit.seed):
        if row.split == split:
            found[row.name].append(row.result)
    return dict(found)


def tables(study: Study, rows: Sequence[Row], split: str) -> dict[str, Table]:
    """The table of all systems, and those tables of the two documents for which there are rows."""
    results = systems(rows, split)
    if not results:
        return {}
    baselines = {}
    for row in rows:
        # Another selector is compared with the variant's own, and a variant with its baseline.
        other = row.unit.settings.baseline if row.name == row.unit.variant else row.unit.variant
        if row.split == split and other != row.name and other in results:
            theirs = results[other]
            if theirs[0].signature.split("|vcap")[0] == row.result.signature.split("|vcap")[0]:
                baselines[row.name] = other, theirs
    settings = study.settings
    videos = next(iter(results.values()))[0].coverage["reference_videos"]
    about = [
        f"{study.name}, {videos:,} {split} videos, {settings.protocol} protocol",
        "Brackets hold 95% bootstrap intervals over videos and seeds; gains are paired",
        settings.notice,
    ]

    def table(title: str, names: Sequence[str], metrics: Sequence[str]) -> Table:
        published = {name: settings.published[name] for name in names if name in settings.published and split == "test"}
        caption = ". ".join(filter(None, [title, *about, settings.published_note if published else ""])) + "."
        shown = {name: results.get(name, []) for name in (*names, *settings.systems)}
        return score_table(shown, caption, metrics, baselines, published)

    grid = [name for name in study.variants if name.startswith(CLUSTER_LOSS_ROWS)]
    wanted = {
        "table_5_1": (
            "The baseline and attention over phrases, after the thesis's Table 5.1",
            TABLE_5_1,
            THESIS_METRICS,
        ),
        "table_5_2": ("Ways of using the phrases, after the thesis's Table 5.2", TABLE_5_2, THESIS_METRICS),
        "cluster_loss": ("The word-cluster loss, after the paper's Tables I to III", grid, PAPER_METRICS),
        "all_systems": ("All systems", list(results), ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D", "Div-2", "RE-4")),
    }
    return {name: table(*layout) for name, layout in wanted.items() if any(each in results for each in layout[1])}
