"""What earlier releases stored opens whole. Each zip file holds a study, its cache, its run and its model."""

import hashlib
import shutil
from pathlib import Path

import pandas as pd
import pytest
from vcap_lib.study.stage import Stage, build, upstream

from vcap_lib.captioning import Model
from vcap_lib.data import read_predictions
from vcap_lib.study import Study


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.zip")), ids=lambda file: file.stem)
def study(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return Study(tmp_path / "stored.yaml", out=tmp_path / "run")


def stages(study):
    return upstream([study.unit("whole")._pipeline.scores("all", "val")])


def test_the_examples_hold_every_kind_of_stage_but_those_of_test_proposers(study):
    def kinds(kind):
        of_studies = [each for each in kind.__subclasses__() if each.__module__.startswith("vcap_lib.study")]
        return {getattr(kind, "name", None)}.union(*map(kinds, of_studies))

    assert {stage.name for stage in stages(study)} == kinds(Stage) - {None, "proposer", "proposals"}


def test_a_stored_run_is_found_and_has_its_scores(study):
    unit, (row,) = study.unit("whole"), pd.read_csv(study.out / "scores.csv").to_dict("records")
    assert unit.result().scores == pytest.approx({name: row[name] for name in unit.result().scores}, abs=1e-3)
    assert [unit.predictions()] == [read_predictions(file) for file in (study.out / "predictions").iterdir()]
    assert len(unit.history()) == 3 and all(stage.is_finished() for stage in stages(study))
    assert study._cache.seconds == {}


def test_a_stage_without_a_record_of_its_code_is_called_stale(study, capsys):
    assert study.finished() and "stale: demo" in capsys.readouterr().err


def test_a_user_s_file_keeps_the_name_that_the_first_release_gave_it(study, tmp_path):
    (file := tmp_path / "own.py").write_bytes(source := b"def loss(tokens): ...  # mine")
    assert study._cache.plain(f"{file}:loss") == f"{hashlib.sha256(source).hexdigest()[:16]}:loss"


def test_each_stage_can_be_made_again_from_the_stored_ones_before_it(study):
    expected = study.unit("whole").predictions()
    for number in reversed(range(1, len(stages(study)))):
        stage = stages(Study(study.file, out=study.out))[number]
        stage.forget()
        build([stage])
        assert list(stage.cache.seconds) == [f"{stage.name}/{stage.key}"]
    assert Study(study.file, out=study.out).unit("whole").predictions() == expected


def test_a_stored_checkpoint_is_resumed(study, capsys):
    assert len(study.unit("unfinished").history()) == 3 and "resuming after epoch 3" in capsys.readouterr().err


def test_a_stored_model_captions_a_video(study):
    unit = study.unit("whole")
    video = unit.videos("val")[0]
    said = Model(study.out / "models/whole.seed0").caption(unit.file(video), [(e.start, e.end) for e in video.events])
    assert said.events == tuple(unit.predictions()[video.id])
