"""`vcap check`, the limits, and the warnings of a run that would mean nothing."""

import numpy as np
import pytest
from tiny import BACKBONE, write_study, write_video

from vcap_lib import InputError
from vcap_lib.study import Study


def with_features(file, change):
    features = dict(np.load(file.with_name("features.npz")))
    np.savez(file.with_name("features.npz"), **change(features))


def test_a_sound_study_is_ready_and_names_its_device(vcap, study_file):
    status, out, _ = vcap("check", study_file, "--set", "generator.epochs=30")
    assert status == 0 and "\ndevice: the " in out and "warning" not in out and out.endswith("ready to run\n")


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("variants.spare.generator.epoch=3", "Did you mean 'epochs'"),
        ("variants.spare.selector=hibrid", "Did you mean 'hybrid'"),
        ("baseline=advimf", "Did you mean 'advinf'"),
        ("decoding.samples=10001", "10000"),
        ("decoding.beam=1001", "1000"),
        ("generator.width=8192", "the limit is 1,000,000,000"),
        ("sweep={generator.width: [8, 8192]}", "the limit is 1,000,000,000"),
        ("sweep={s2vt.width: [8, 9]}", "changes nothing"),
    ],
)
def test_what_would_fail_later_is_refused_before_any_work(
    vcap, study_file, tmp_path, monkeypatch, command, setting, cause
):
    monkeypatch.chdir(tmp_path)
    status, out, err = vcap(command, study_file, "--set", setting)
    assert status == 2 and cause in err and "making" not in err and "ready" not in out


def test_a_split_that_loses_most_of_its_videos_is_not_ready(vcap, tmp_path):
    file = write_study(tmp_path, streams={"seen": {"backbone": BACKBONE}})
    for name in ("train0", "train1", "val0", "test0"):
        write_video(tmp_path / f"videos/{name}.mp4", [90] * 4)
    status, out, err = vcap("check", file, "--set", "data.videos=videos")
    assert status == 2 and "'train' keeps 2 of its 32 videos" in err and "ready" not in out


def test_transposed_features_are_not_ready(vcap, study_file):
    with_features(study_file, lambda features: {name: rows.T for name, rows in features.items()})
    status, _, err = vcap("check", study_file)
    assert status == 2 and "differ in width" in err and "transposed" in err


def test_a_batch_of_all_the_videos_is_warned_of(vcap, tmp_path):
    status, out, _ = vcap("check", write_study(tmp_path, run=["s2vt"], s2vt={"epochs": 5}))
    assert status == 0 and "s2vt gets only 5 updates" in out


@pytest.mark.parametrize(("rate", "warned"), [(1e-5, True), (0.03, False)])
def test_a_model_at_chance_is_warned_of_whenever_it_is_used(study_file, tmp_path, capsys, rate, warned):
    for _ in range(2):
        Study(study_file, out=tmp_path / "run").unit(
            "advinf", 0, {"generator": {"learning_rate": rate, "epochs": 6}}
        ).history()
        assert ("still at chance" in capsys.readouterr().err) == warned


def test_a_size_that_only_the_features_make_too_large_is_refused_before_training(study_file, tmp_path, monkeypatch):
    monkeypatch.setattr("vcap_lib.training.networks.MAX_PARAMETERS", 10_000)
    with_features(study_file, lambda features: {name: np.tile(rows, 100) for name, rows in features.items()})
    with pytest.raises(InputError, match="the limit is 10,000"):
        Study(study_file, out=tmp_path / "run").unit("advinf").history()
