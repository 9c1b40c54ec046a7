import pandas as pd
import pytest
from archive import FOLDER, Archive
from comparisons import BENCHMARK, QUESTIONS, TRUTH, Comparison
from findings import outcomes, rebuild
from sweep import unfinished

from vcap_lib.evaluation import Estimate, Result


def result(cider, spread=0):
    """Forty videos in the dense protocol's statistics, which are each video's own scores."""
    names = ["METEOR", "Precision", "Recall", "videos", "predicted", "sentences", "words", "div_1", "div_2", "re_4"]
    statistics = pd.DataFrame({"CIDEr-D": [cider - spread, cider + spread] * 20, **dict.fromkeys(names, 1)})
    return Result({"CIDEr-D": cider}, {}, "", [], statistics)


def archived(folder, systems, spread=0):
    archive = Archive(folder)
    for system, scores in systems.items():
        for seed, cider in enumerate(scores):
            archive.add(BENCHMARK, seed, {(system, "test"): result(cider, 0 if system == "s2vt" else spread)})
    return archive


def test_seeds_pair_where_both_have_them_and_a_single_run_meets_all(tmp_path):
    systems = {"s2vt": [30, 40, 90], "s2vt-soft": [33, 43], "retrieval": [50], "best": [51, 52, 56]}
    found = {each.system: outcome for each, outcome in outcomes(archived(tmp_path, systems)).items()}
    assert {name: (each.seeds, each.gains["CIDEr-D"].value) for name, each in found.items()} == {
        "s2vt-soft": (2, 3),
        "best": (3, 3),
    }


def test_primary_comparisons_share_one_correction_and_leads_have_none(tmp_path):
    loss = {"s2vt": [30], "s2vt-c20-l0.3": [33], "s2vt-soft": [33]}
    alone = outcomes(archived(tmp_path / "alone", loss, spread=9))
    among = outcomes(archived(tmp_path / "among", loss | {"advinf": [30], "attention-k1-all": [30]}, spread=9))
    paper, soft = QUESTIONS["loss"][0], Comparison("s2vt-soft", "s2vt")
    assert among[paper].gains["CIDEr-D"].p == pytest.approx(2 * alone[paper].gains["CIDEr-D"].p)
    assert among[soft].gains["CIDEr-D"].p is None


@pytest.mark.parametrize(
    ("primary", "metric", "gain", "verdict"),
    [
        (True, "CIDEr-D", (3, 1, 5, 0.01), "helps"),
        (True, "CIDEr-D", (3, 1, 5, 0.06), "undecided"),
        (True, "CIDEr-D", (1, 0.5, 1.5, 0.01), "too small to matter"),
        (False, "CIDEr-D", (-3, -5, -1, None), "hurts"),
        (False, "CIDEr-D", (-1, -2.5, 0.5, None), "undecided"),
        (False, "RE-4", (-0.03, -0.05, -0.01, None), "helps"),
    ],
)
def test_a_verdict_follows_the_declared_rule(primary, metric, gain, verdict):
    *interval, p = gain
    assert Comparison("a", "b", primary, metric=metric).verdict(Estimate(*interval, 1000, p)) == verdict


def test_the_page_shows_the_committed_results(tmp_path):
    page, written = tmp_path / "findings.md", (FOLDER.parent / "findings.md").read_text("utf-8")
    page.write_text(written.replace("<!-- end -->", "stale\n<!-- end -->"), "utf-8")
    for name in ("scores.csv", "statistics"):
        (tmp_path / name).symlink_to(FOLDER / name)
    rebuild(Archive(tmp_path), page)
    assert page.read_text("utf-8") == written and (tmp_path / "forest.png").exists()


def test_the_plan_holds_every_compared_system_with_enough_seeds(tmp_path):
    (tmp_path / "plan.yaml").symlink_to(FOLDER / "plan.yaml")
    planned = [(run.study, name) for run in unfinished(Archive(tmp_path)) for name in run.selectors]
    for each in (each for listed in QUESTIONS.values() for each in listed):
        for name in (each.system, each.against):
            study = BENCHMARK if each.study == TRUTH else each.study
            assert planned.count((study, name)) >= (5 if each.primary else 1), name
