"""A dry run's estimate, against the run itself."""

import pytest
from tiny import MINIATURE, write_study
from vcap_lib.study.runner import Run
from vcap_lib.study.stage import build

from vcap_lib.study import Study, estimate, trial
from vcap_lib.training import loop


def size(stage):
    return sum(file.stat().st_size for file in stage.folder.iterdir() if file.name != "manifest.json")


def test_time_follows_videos_and_epochs_and_the_cache_is_left_alone(tmp_path, monkeypatch):
    updates, update = [], loop.update
    monkeypatch.setattr(loop, "update", lambda *arguments: updates.append(update(*arguments)))
    monkeypatch.setattr(trial, "monotonic", lambda: len(updates))  # so an update takes a second
    file = write_study(tmp_path / "data", (400, 40, 40), seeds=[0, 1], selector="greedy")
    run = Run(Study(file, out=tmp_path / "run"), ["advinf"], with_notebooks=False, stop_before="scores")
    costs = estimate.estimate(run, pending := run.pending())
    assert [each.name for each in tmp_path.iterdir()] == ["data"]
    assert [costs[each.key].seconds for each in pending if each.name == "captioner"] == [pytest.approx(100, 0.2)] * 2
    for stage in pending[:4]:
        assert costs[stage.key].size == pytest.approx(size(stage), rel=0.35), stage


def test_extraction_and_a_bank_are_estimated_without_being_made(vcap, tmp_path):
    options = ["demo", "--out", tmp_path / "run", "--no-notebooks", "--stop-before=orders", "--variant=attention-k1"]
    options += [f"--set={each}" for each in MINIATURE]
    assert "before the data is there" in vcap("run", *options, "--dry-run")[2]
    build([Study("demo", out=tmp_path / "run", settings=MINIATURE).unit()._pipeline.sources.demo])
    before = sorted(tmp_path.rglob("*"))
    status, _, err = vcap("run", *options, "--dry-run")
    assert status == 0, err
    assert {"features", "bank", "neighbours"} <= {line.partition(" ")[0] for line in err.splitlines()}
    assert sorted(tmp_path.rglob("*")) == before and "Left out" not in err


def test_a_function_is_never_called_for_an_estimate(vcap, study_file, tmp_path):
    (code := tmp_path / "paid.py").write_text("def describe(event):\n    raise SystemExit('called')\n")
    options = ["--variant=advinf", f"--set=captioner={code}:describe", "--set=selector=greedy", "--dry-run"]
    status, _, err = vcap("run", study_file, "--out", tmp_path / "run", "--no-notebooks", *options)
    assert status == 0 and "Left out, as they cannot be tried: captioner (paid.py:describe" in err
