"""What earlier releases stored opens whole. Each zip file holds a study with its cache, its run and its models.

format-1 has most kinds of stage, an unfinished checkpoint and a model of format 1. captioners-1 has a function, an
adapter and ratings, and proposers-1 the proposers. All three are of the demo. files-N are of a study's own files.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from vcap_lib import InputError, Model, Study, read_predictions
from vcap_lib.cache.stage import upstream
from vcap_lib.study.run import Run

HERE = Path(__file__).parent
CHEAP = {"videos", "scores"}  # the stages that are made again after an upgrade


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    def unpack(name):
        shutil.unpack_archive(HERE / f"{name}.zip", tmp_path)
        monkeypatch.chdir(tmp_path)
        return Study("stored.yaml", out="run")

    return unpack


def kept(study, *variants):
    """The study after `--keep-results`, with nothing made."""
    Run(study, variants).keep_results()
    return study


def made(study):
    return {name.partition("/")[0] for name in study._builder.seconds}


def captioned(model, unit):
    """A validation video's events by the saved model, and by the study."""
    video = unit.videos("val")[0]
    said = model.caption(unit.file(video), [(event.start, event.end) for event in video.events])
    return list(said.events), unit.predictions()[video.id]


@pytest.mark.parametrize("example", sorted(file.stem for file in HERE.glob("files-*.zip")))
def test_a_run_that_keeps_its_results_trains_nothing_and_gives_the_same_captions(unpacked, vcap, example):
    variants = unpacked(example).settings.run
    files = [file for name in variants for file in Path("run/predictions").glob(f"{name}.*")]
    before = {file.name: read_predictions(file) for file in files}
    scores = pd.read_csv("run/scores.csv").set_index(["variant", "split"])["CIDEr-D"][variants]
    options = ["--no-notebooks", "--out", "run", "--keep-results", "--set", "simple_baselines=[]"]
    status, _, err = vcap("run", "stored.yaml", *options)
    assert status == 0 and {line.split()[1] for line in err.splitlines() if line.startswith("making ")} <= CHEAP
    assert len(before) == 12 and {name: read_predictions(Path("run/predictions", name)) for name in before} == before
    now = pd.read_csv("run/scores.csv").set_index(["variant", "split"])["CIDEr-D"]
    assert now[scores.index].tolist() == scores.tolist()


def test_without_keep_results_a_run_says_that_it_makes_an_earlier_release_s_stages_again(unpacked, vcap):
    unpacked("files-2")
    status, out, err = vcap("run", "stored.yaml", "--no-notebooks", "--out", "run", "--dry-run", "--no-trial")
    assert status == 0 and "captioner (transformer" in out and "as vcap has changed" in err and "--keep-results" in err


def test_results_of_other_videos_are_not_kept(unpacked):
    study = unpacked("files-2")
    shutil.copy("videos/v0/1.png", "videos/v1/1.png")
    assert not kept(study).unit("plain")._pipeline.captioner.is_finished()


def test_a_kept_network_decodes_with_the_max_words_that_it_was_trained_with(unpacked):
    unit = kept(unpacked("files-2")).unit("plain")
    said = unit.predictions()
    unit.forget("predictions")
    assert unit.predictions() == said and unit.captioner().settings.max_words == 30


def test_a_kept_stage_has_its_release_s_defaults_and_a_new_one_has_fitted_ones(unpacked):
    """The example sets no dropout."""
    unit = kept(unpacked("files-2")).unit("plain")
    assert unit.captioner().settings.dropout == 0.2
    unit.forget("captioner")
    assert unit.captioner().settings.dropout == 0.1


def test_the_first_release_s_run_is_kept_with_its_scores_and_history(unpacked):
    study = kept(unpacked("format-1"), "whole")
    unit = study.unit("whole")
    (row,) = pd.read_csv("run/scores.csv").to_dict("records")
    assert unit.result().scores == pytest.approx({name: row[name] for name in unit.result().scores}, abs=1e-3)
    assert [unit.predictions()] == [read_predictions(file) for file in Path("run/predictions").iterdir()]
    assert len(unit.history()) == 3 and "selection_score" in unit.history() and made(study) <= CHEAP


def test_each_stage_can_be_made_again_from_the_kept_ones_before_it(unpacked):
    study = kept(unpacked("format-1"), "whole")
    expected = study.unit("whole").predictions()

    def stages():
        return upstream([study.unit("whole")._pipeline.predictions("all", "val")])

    assert len({stage.name for stage in stages()}) == 16
    for number in reversed(range(1, len(stages()))):
        stage = stages()[number]
        stage.forget()
        study._builder.seconds.clear()
        study._builder.build([stage])
        assert stage.name in made(study) <= {stage.name, *CHEAP}
    assert study.unit("whole").predictions() == expected


def test_a_stored_checkpoint_is_resumed(unpacked, capsys):
    history = kept(unpacked("format-1"), "unfinished").unit("unfinished").history()
    assert len(history) == 3 and "resuming after epoch 3" in capsys.readouterr().err


def test_a_model_of_format_1_captions_a_video(unpacked):
    unit = kept(unpacked("format-1"), "whole").unit("whole")
    by_model, by_study = captioned(Model("run/models/whole.seed0"), unit)
    assert by_model == by_study


@pytest.mark.parametrize("name", ["function", "adapter"])
def test_stored_captions_are_kept_and_come_again_from_the_captioner_and_its_model(unpacked, name):
    study = kept(unpacked("captioners-1"), name)
    unit = study.unit(name)
    said = read_predictions(Path(f"{name}.json"))
    assert unit.predictions() == said and not made(study)
    unit.forget("predictions")
    assert unit.predictions() == said and made(study) - CHEAP == {"predictions"}
    by_model, by_study = captioned(Model(f"run/models/{name}", trust_code=name == "function"), unit)
    assert by_model == by_study


def test_a_function_s_answers_are_kept_and_its_stored_model_needs_trust(unpacked):
    stage = kept(unpacked("captioners-1"), "function").unit("function")._pipeline.captioner
    assert list(stage.folder.glob("answers/*.json"))
    with pytest.raises(InputError, match=r"own\.py"):
        Model("run/models/function")


def test_a_stored_key_tallies_its_answers(unpacked, vcap):
    unpacked("captioners-1")
    status, out, _ = vcap("rate", "--tally", "answers.json")
    assert status == 0 and "B: adapter.json" in out and "Preference for B: 100.0%" in out


@pytest.mark.parametrize("name", ["changes", "commonest", "learnt"])
def test_stored_proposals_are_kept_and_come_again_from_the_proposer_and_its_model(unpacked, name):
    study = kept(unpacked("proposers-1"), name)
    unit = study.unit(name)
    spans = unit.proposals()
    said = unit.predictions()
    video = unit.videos("val")[0]
    assert not made(study)
    assert list(Model(f"run/models/{name}").caption(unit.file(video)).events) == said[video.id]
    unit.forget("proposals")
    assert (unit.proposals(), unit.predictions()) == (spans, said)
    assert made(study) - CHEAP == {"proposals", "predictions"}
