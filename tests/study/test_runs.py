"""Runs without notebooks: sweeps, and what a run's folder holds."""

import json

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vcap_lib.study import Study
from vcap_lib.study.variants import combinations


@pytest.fixture
def run(vcap, study_file, tmp_path):
    def run(*settings):
        options = [f"--set={each}" for each in ("selector=greedy", *settings)]
        status, _, err = vcap("run", study_file, "--out", tmp_path / "run", "--no-notebooks", *options)
        assert status == 0, err
        return pd.read_csv(tmp_path / "run/scores.csv")

    return run


def test_a_run_s_folder_holds_what_belongs_to_the_study_now(run, vcap, study_file, tmp_path):
    out = tmp_path / "run"
    scores = run("data.test.take=[0, 6]").query("split == 'test'").set_index("variant")["CIDEr-D"]
    page = (out / "index.html").read_text()
    assert all(f"figures/{name}.png" in page for name in ("loss_advinf", "attention_attention-k1_1"))
    assert not (out / "notebooks").exists() and "torch" in json.loads((out / "versions.json").read_text())

    files = [out / f"predictions/{name}.seed0.test.json" for name in ("advinf", "attention-k1")]
    references = ["--references", study_file.with_name("test.json"), "--ids", out / "splits/test.txt"]
    compared = json.loads(vcap("compare", *files, *references, "--protocol", "paragraph", "--json")[1])
    assert [compared[side]["scores"]["CIDEr-D"] for side in "ab"] == pytest.approx(list(scores), abs=1e-3)

    curves = EventAccumulator(str(out / "tensorboard/advinf.seed0/captioner")).Reload()
    history = Study(study_file, out=out, settings=["data.test.take=[0, 6]"]).unit("advinf").history()
    assert [point.value for point in curves.Scalars("by epoch/loss")] == pytest.approx(list(history["loss"]))
    assert [point.step for point in curves.Scalars("by update/loss")] == [4, 8]

    run("data.test.take=[0, 6]", "run=[advinf]")
    assert not (out / "outdated").exists()
    for leftover in ("figures/.77-loss_advinf.png", "tables/.77-all_systems.md"):
        (out / leftover).touch()
    run("run=[advinf]", "generator.epochs=1")
    page = (out / "index.html").read_text()
    assert "attention-k1" not in page and ".77-" not in page
    assert {file.name.partition(".")[0] for file in (out / "predictions").iterdir()} == {"advinf"}
    assert (out / "outdated/figures/loss_attention-k1.png").exists()


def test_a_sweep_scores_every_combination_on_validation_and_only_its_best_on_test(run, tmp_path):
    scores = run(
        "run=[advinf]", "seeds=[0, 1]", "sweep={generator.learning_rate: [0.00001, 0.05], generator.epochs: [4]}"
    )
    swept = scores[scores["variant"].str.contains("@")].groupby(["split", "variant"])["CIDEr-D"].mean()
    assert len(swept["val"]) == 2 and list(swept["test"].index) == [swept["val"].idxmax()]
    assert swept["val"].idxmax() == "advinf@learning_rate=0.05,epochs=4"
    assert "figures/sweep_advinf.png" in (tmp_path / "run/index.html").read_text()


def test_combinations_have_distinct_names_that_are_fit_for_files():
    found = combinations("v", {"a.size": [1, 1, None], "b.size": ["x/a b", "y/a b"]})
    assert list(found)[:2] == ["v@a.size=1,b.size=a_b-1", "v@a.size=1,b.size=a_b-2"]
    assert list(found.values())[-1] == {"a.size": None, "b.size": "y/a b"} and len(found) == 4
