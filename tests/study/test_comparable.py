"""Scores are compared only on the same videos and protocol, and a run refuses early what would spoil them."""

import json

import numpy as np
import pytest
from tiny import TRAINING, write_study

from vcap_lib import InputError, Study

QUICK = {"selector": "greedy", "also": [], "run": ["advinf"]}


def without(folder, *names):
    """Write the features of the variant FEWER, which lack these videos."""
    features = {name: rows for name, rows in np.load(folder / "features.npz").items() if name not in names}
    np.savez(folder / "fewer.npz", **features)


FEWER = {"extends": "advinf", "streams": {"appearance": {"file": "fewer.npz"}}}


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"run": ["advinf", "fewer"]}, "'test' keeps 3 of its 8 videos"),
        ({"baseline": "fewer"}, "'test' keeps 3 of its 8 videos"),
        ({"sweep": {"streams.appearance.file": ["features.npz", "fewer.npz"]}}, "'test' keeps 3 of its 8 videos"),
        ({"sweep": {"streams.appearance.file": ["features.npz", "absent.npz"]}}, "absent.npz"),
        ({"sweep": {"protocol": ["paragraph", "sentence"]}}, "cannot choose between"),
        ({"sweep": {"data.val.take": [[0, 8], [0, 6]]}}, "cannot choose between"),
        ({"protocol": "sentence", "systems": {"theirs": "theirs.json"}}, "theirs.json: video 'test0' has 5 pred"),
    ],
)
def test_a_fault_of_any_row_is_refused_before_the_first_is_trained(
    vcap, tmp_path, monkeypatch, command, changes, cause
):
    monkeypatch.chdir(tmp_path)
    file = write_study(tmp_path, **QUICK | {"variants": {"fewer": FEWER}} | changes)
    without(tmp_path, *(f"test{at}" for at in range(5)))
    (tmp_path / "theirs.json").write_text(json.dumps({"results": {"test0": [{"sentence": "a dog"}] * 5}}))
    status, out, err = vcap(command, file, *(["--no-notebooks"] if command == "run" else []))
    assert status == 2 and cause in err and "ready" not in out
    assert not (tmp_path / "runs/vcap-cache/captioner").exists()


def test_rows_on_other_videos_or_protocols_get_tables_of_their_own_which_count_the_missing(tmp_path):
    variants = {"fewer": FEWER, "single": {"extends": "advinf", "protocol": "sentence"}}
    file = write_study(tmp_path, **QUICK | {"variants": variants, "run": ["advinf", "fewer", "single"]})
    without(tmp_path, "test0")
    Study(file, out=tmp_path / "run").run()
    expected = {
        "all_systems": ("advinf", "8 test videos, paragraph"),
        "all_systems_2": ("fewer", "7 of 8 test videos, paragraph"),
        "all_systems_sentence": ("single", "8 test videos, sentence"),
    }
    for name, (row, title) in expected.items():
        table = (tmp_path / f"run/tables/{name}.md").read_text()
        assert [line.split()[1] for line in table.splitlines() if line.startswith("|")][2:] == [row]
        assert f"tiny, {title}" in table


def repeat(event, times=1):
    return [" ".join(["a dog runs in the park"] * times)]


def test_a_sweep_takes_the_lowest_where_lower_is_better_and_its_rows_outlive_the_run(tmp_path):
    variants = {"mine": {"captioner": repeat}}
    settings = {"extends": write_study(tmp_path, **QUICK), "variants": variants, "baseline": None, "sweep_by": "RE-4"}
    settings["sweep"] = {"options.times": [3, 1, 2]}
    study = Study(settings, tmp_path, tmp_path / "run")
    table = study.run(["mine"])
    assert list(table[table["split"] == "test"]["variant"]) == ["mine", "mine@times=1"]
    assert len(table) == 6
    assert table.equals(Study(settings, tmp_path, tmp_path / "run").table())


def test_a_combination_that_equals_its_variant_is_a_row_outside_the_run_too(tmp_path):
    file = write_study(tmp_path, **QUICK, sweep={"generator.width": [TRAINING["width"], 8]})
    table = Study(file, out=tmp_path / "run").run()
    assert set(table["variant"]) == {"advinf", "advinf@width=16", "advinf@width=8"}
    assert table.equals(Study(file, out=tmp_path / "run").table())


LONG = " ".join(f"w{at}" for at in range(34))


@pytest.fixture
def long_study(tmp_path):
    """Every caption has the same 34 words."""
    training = TRAINING | {"epochs": 12, "width": 32, "decay": 1, "dropout": 0, "choose_by": "cross-entropy"}
    file = write_study(tmp_path, run=["transformer"], baseline=None, transformer=training | {"learning_rate": 0.01})
    for split in ("train", "val", "test"):
        videos = json.loads((tmp_path / f"{split}.json").read_text())
        for video in videos.values():
            video["sentences"] = [LONG] * len(video["sentences"])
        (tmp_path / f"{split}.json").write_text(json.dumps(videos))
    return file


def test_max_words_fits_the_training_captions_wherever_the_network_goes(long_study, tmp_path):
    study = Study(
        long_study, out=tmp_path / "run", settings=["variants.transformer-self-critical.transformer.epochs=1"]
    )
    for variant, selector in [
        ("transformer", "greedy"),
        ("transformer", "visual"),
        ("transformer-self-critical", "beam"),
    ]:
        assert study.unit(variant).predictions("val", selector)["val0"][0].sentences == (LONG,)
    folder = study.unit(overrides={"selector": "greedy"}).save_model(tmp_path / "saved")
    assert json.loads((folder / "model.json").read_text())["max_words"] == 34

    with pytest.raises(InputError, match="same network, sizes"):
        study.unit("transformer-self-critical", overrides={"transformer.max_words": 30}).history()


def test_captions_that_a_study_cuts_are_counted_by_the_check_and_by_the_run(vcap, long_study, tmp_path):
    settings = ["--set=transformer={max_words: 5, epochs: 1}", "--set=selector=greedy"]
    count = sum(len(each["sentences"]) for each in json.loads((tmp_path / "train.json").read_text()).values())
    warning = f"learns only the first 5 words (max_words) of {count} of the {count} training captions"
    assert warning in vcap("check", long_study, *settings)[1]
    assert warning in vcap("run", long_study, *settings, "--out", tmp_path / "run", "--no-notebooks")[2]
    assert "max_words is 34" in vcap("check", long_study)[1]
