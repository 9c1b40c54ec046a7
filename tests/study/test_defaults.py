"""Defaults that fit the training data, and the two rows that train nothing."""

import json
from pathlib import Path

import pytest
from tiny import write_study

from vcap_lib import InputError, Study
from vcap_lib.cache.stage import upstream
from vcap_lib.captioners.constant import best_against_the_others
from vcap_lib.chapters.running import RunWithChapters
from vcap_lib.models.generator import GeneratorSettings
from vcap_lib.study.loading import packaged
from vcap_lib.study.run import Run
from vcap_lib.study.stages.fitted import FittedStage
from vcap_lib.training.defaults import TrainingSize, fitted_min_count, network_defaults

BOTH = ["constant", "retrieval"]


@pytest.fixture
def unset_study(tmp_path):
    """32 training videos. It sets only how long its networks train."""
    brief = {"epochs": 1}
    sections = dict.fromkeys(("generator", "s2vt", "transformer", "discriminators"), brief)
    return write_study(tmp_path / "data", defaults="fitted", run=["advinf"], **sections)


def chosen(unit):
    return unit._pipeline.captioner.chosen(unit.videos("train"))


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (TrainingSize(42, 42, 1700), (128, 0.004, 8, 5, 7, 2)),
        (TrainingSize(100, 300, 300), (128, 0.004, 8, 1, 4, 1)),
        (TrainingSize(6513, 6513, 130_260), (256, 0.002, 16, 5, 1, 3)),
    ],
)
def test_the_rule_is_that_of_the_manual(size, expected):
    values = network_defaults(size, GeneratorSettings())
    names = ("width", "learning_rate", "batch_size", "captions_per_event", "validate_every")
    assert (*(values[name] for name in names), fitted_min_count(size)) == expected


def test_what_a_study_sets_stays_even_at_the_published_value(unset_study, tmp_path):
    study = Study(unset_study, out=tmp_path / "run")
    fitted = study.unit("s2vt")
    wide = study.unit("s2vt", overrides={"s2vt.width": 512})
    assert (chosen(fitted).width, chosen(fitted).batch_size, chosen(fitted).epochs) == (128, 8, 1)
    assert (chosen(wide).width, chosen(wide).learning_rate) == (512, 0.001)
    assert fitted._pipeline.captioner.key != wide._pipeline.captioner.key


@pytest.mark.parametrize("name", sorted(file.stem for file in packaged("studies").glob("*.yaml")))
def test_no_variant_of_a_built_in_study_has_its_training_fitted(name, tmp_path):
    study = Study(name, data=tmp_path, out=tmp_path / "run")
    assert {study.unit(variant).settings.defaults for variant in study.variants} == {"published"}


def test_published_defaults_leave_only_max_words_to_the_data(unset_study, tmp_path):
    unit = Study(unset_study, out=tmp_path / "run", settings=["defaults=published"]).unit()
    stages = [stage for stage in upstream(unit._pipeline.targets()) if isinstance(stage, FittedStage)]
    assert {name for stage in stages for name in stage.fitted} == {"max_words"}
    assert chosen(unit).model_dump() == GeneratorSettings(epochs=1).model_dump()


def test_check_prints_what_is_trained_and_saved(unset_study, tmp_path, vcap):
    out = vcap("check", unset_study)[1]
    assert "generator: {width: 128," in out and "discriminators: {width: 64," in out and "{min_count: 1}" in out
    assert " epochs: " not in out
    unit = Study(unset_study, out=tmp_path / "run", settings=["generator.choose_by=cross-entropy"]).unit()
    config = json.loads((unit.save_model(tmp_path / "model") / "model.json").read_text())
    assert unit.captioner().width == config["options"]["width"] == 128
    assert unit.discriminator("visual").bag.embedding_dim == config["discriminator_widths"]["visual"] == 64


def test_a_network_goes_on_with_the_width_that_its_start_has_stored(unset_study, tmp_path, monkeypatch):
    study = Study(unset_study, out=tmp_path / "run", settings=["generator.choose_by=cross-entropy"])
    study.unit("advinf").history()
    monkeypatch.setattr(
        "vcap_lib.study.stages.captioner.network_defaults", lambda *given: network_defaults(*given) | {"width": 8}
    )
    assert study.unit("advinf", overrides={"init_from": "advinf"}).captioner().width == 128
    with pytest.raises(InputError, match="needs the same network"):
        study.unit("advinf", overrides={"init_from": "advinf", "generator.width": 512}).history()


def test_the_constant_caption_gains_nothing_from_its_own_event():
    events = [
        ["a red kite flies over the sea"] * 3,
        ["a dog runs on grass", "two men talk"],
        ["a dog runs", "some cars race"],
        ["one dog runs on grass today", "women sing"],
    ]
    assert best_against_the_others(events) == "a dog runs on grass"


def test_a_run_has_both_rows_without_a_bank_and_saves_no_model_of_them(tmp_path):
    file = write_study(tmp_path / "data", simple_baselines=BOTH, banks=[], run=["s2vt"], baseline="s2vt")
    study = Study(file, out=tmp_path / "run")
    assert set(study.run()["variant"]) == {"s2vt", *BOTH}
    assert [folder.name for folder in (study.out / "models").iterdir()] == ["s2vt.seed0"]
    unit = study.unit("constant")
    (said,) = {event.sentences[0] for events in unit.predictions().values() for event in events}
    assert said in {event.sentences[0] for video in unit.videos("train") for event in video.events}


def test_a_study_s_own_captioner_does_not_take_the_place_of_either_row(tmp_path):
    file = write_study(tmp_path / "data", simple_baselines=BOTH)
    study = Study(file, out=tmp_path / "run", settings=["captioner=transformer", "selector=hybrid", "options.a=1"])
    (unit,) = Run(study).simple_baselines  # retrieval would train discriminators
    assert (unit._pipeline.model.name, unit._pipeline.selectors) == ("constant", ["greedy"])


def test_without_streams_there_is_only_the_constant_row(tmp_path):
    variants = {"mine": {"captioner": lambda event: ["a dog runs"]}}
    file = write_study(tmp_path / "data")
    data = {split: {"files": [f"{split}.json"]} for split in ("train", "test")}
    study = Study({"data": data, "variants": variants}, data=file.parent, out=tmp_path / "run")
    assert set(study.run()["variant"]) == {"mine", "constant"}


def test_the_report_is_there_before_the_first_chapter(tmp_path, monkeypatch):
    file = write_study(tmp_path / "data", simple_baselines=["constant"], run=["s2vt"], baseline="s2vt")
    run = RunWithChapters(Study(file, out=tmp_path / "run"))
    reports = []
    monkeypatch.setattr(run, "_execute", lambda name: reports.append(Path(run.study.out, "index.html").read_text()))
    run.execute()
    assert "s2vt" in reports[0] and {unit.variant for unit in run.unit_of.values()} == {"s2vt"}
