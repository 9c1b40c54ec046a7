"""A dry run's estimate, against the run itself."""

import pytest
from tiny import MINIATURE

from vcap_lib import Study


def test_extraction_and_a_bank_are_estimated_without_being_made(vcap, tmp_path):
    options = ["demo", "--out", tmp_path / "run", "--no-notebooks", "--stop-before=orders", "--variant=attention-k1"]
    options += [f"--set={each}" for each in MINIATURE]
    assert "before the data is there" in vcap("run", *options, "--dry-run")[2]
    unit = Study("demo", out=tmp_path / "run", settings=MINIATURE).unit()
    unit._dataset()
    before = sorted(tmp_path.rglob("*"))
    status, _, err = vcap("run", *options, "--dry-run")
    assert status == 0, err
    estimates = {line.partition(" ")[0]: line for line in err.splitlines() if ": about " in line}
    assert set(estimates) == {"features", "bank"} and sorted(tmp_path.rglob("*")) == before

    stage = unit._built(unit._pipeline.annotated.extractions[0])
    stored = sum(rows.vectors.nbytes + rows.times.nbytes for rows in map(stage.read, stage.clips))
    assert float(estimates["features"].split()[-1].removesuffix("kB")) == pytest.approx(stored / 1000, rel=0.35)


def test_a_function_is_never_called_for_an_estimate(vcap, study_file, tmp_path):
    (code := tmp_path / "paid.py").write_text("def describe(event):\n    raise SystemExit('called')\n")
    options = ["--variant=advinf", f"--set=captioner={code}:describe", "--set=selector=greedy", "--dry-run"]
    status, _, err = vcap("run", study_file, "--out", tmp_path / "run", "--no-notebooks", *options)
    assert status == 0 and "captioning are not estimated" in err
