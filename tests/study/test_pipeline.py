import json
import math

import numpy as np
import pytest
from tiny import write_study

from vcap_lib import InputError
from vcap_lib.study import Study
from vcap_lib.study.variants import SELECTORS, VARIANTS


def opened(file, home, *settings):
    """Each `home` has a cache of its own."""
    return Study(file, out=home / "run", settings=settings)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    return write_study(folder / "data"), folder


# Those that are left out need a text tower, or pictures.
@pytest.mark.parametrize("variant", [name for name in VARIANTS if not name.startswith(("text-only", "vlm"))])
def test_every_variant_captions_every_event(shared, variant):
    unit = opened(*shared).unit(variant)
    predictions = unit.predictions("test")
    assert {name: len(events) for name, events in predictions.items()} == {
        video.id: len(video.events) for video in unit.videos("test")
    }
    assert all(event.sentences[0] and "<" not in event.sentences[0] for each in predictions.values() for event in each)
    assert math.isfinite(unit.result("test").scores["METEOR"])


def test_selectors_and_later_variants_share_one_generator(study_file, tmp_path):
    study = opened(study_file, tmp_path)
    for selector in SELECTORS:
        study.unit("attention-k1").predictions("val", selector)
    for variant in ("attention-k1-sim", "attention-k1-interaction"):
        study.unit(variant).predictions()
    assert len(list((tmp_path / "vcap-cache" / "captioner").iterdir())) == 1


def test_only_variants_that_were_run_count_as_finished(study_file, tmp_path):
    study = opened(study_file, tmp_path)
    for selector in ("hybrid", "greedy"):
        study.unit("attention-k1").result("val", selector)
    assert [row.name for row in study.finished()] == ["attention-k1", "attention-k1+greedy"]


def test_a_variant_that_equals_another_is_listed_only_when_it_is_asked_for(study_file, tmp_path):
    study = opened(study_file, tmp_path, "selector=visual", "also=[]")
    twin = study.unit("attention-k1-interaction")
    twin.result("val")
    assert [row.name for row in study.finished()] == ["attention-k1"]
    assert [row.name for row in study.finished(twin)] == ["attention-k1", twin.variant]


def test_one_seed_gives_the_same_predictions_twice_and_another_seed_others(study_file, tmp_path):
    first, second, third = (
        opened(study_file, tmp_path / home).unit(seed=seed).predictions()
        for home, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert first == second != third


@pytest.mark.parametrize("variant", ["attention-k1-sim", "attention-k1-cluster", "s2vt-c20-l0.3"])
def test_no_test_sentence_reaches_a_prediction(study_file, tmp_path, variant):
    before = opened(study_file, tmp_path / "before").unit(variant).predictions("test")
    file = study_file.with_name("test.json")
    videos = json.loads(file.read_text())
    for video in videos.values():
        video["sentences"] = ["Zebras juggle near the old bird."] * len(video["sentences"])
    file.write_text(json.dumps(videos))
    assert opened(study_file, tmp_path / "after").unit(variant).predictions("test") == before


def test_a_bank_of_training_events_never_returns_the_query_s_own_video(shared):
    unit = opened(*shared).unit("attention-k1")
    for video in unit.videos("train"):
        found = [entry.id for entry, _ in unit.neighbours(video)]
        assert len(found) == 10 and video.id not in found and all(name.startswith("train") for name in found)


def test_the_control_is_cross_entropy_times_the_cluster_loss_s_mean_factor(shared):
    control, cluster = (opened(*shared).unit(name).history() for name in ("s2vt-control", "s2vt-c20-l0.3"))
    assert (control["loss"] / control["cross-entropy"]).tolist() == pytest.approx([cluster["factor"].mean()] * 2, 1e-4)


def test_a_video_without_features_is_a_counted_skip_or_an_error(study_file, tmp_path):
    features = dict(np.load(study_file.with_name("features.npz")))
    del features["train3"]
    np.savez(study_file.with_name("features.npz"), **features)
    unit = opened(study_file, tmp_path).unit("advinf")
    assert len(unit.videos("train")) == 31 and "skipped: 1 (train3)" in unit.remarks()[0]
    with pytest.raises(InputError, match="train3 would have no features"):
        opened(study_file, tmp_path, "missing=error").unit().videos("train")


def test_a_bank_from_another_backbone_is_refused(study_file, tmp_path):
    settings = [
        "streams.appearance.backbone=one",
        "banks=[{captions: train.json, vectors: features.npz, backbone: two}]",
    ]
    with pytest.raises(InputError, match="two backbones"):
        opened(study_file, tmp_path, *settings).unit().predictions()


@pytest.mark.parametrize(
    ("setting", "hint"),
    [("generator.epocs=3", "'epochs'"), ("generator.fusion=atention", "'attention'"), ("selector=hibrid", "'hybrid'")],
)
def test_a_misspelt_setting_suggests_the_right_one(study_file, tmp_path, setting, hint):
    with pytest.raises(InputError, match=f"Did you mean {hint}"):
        opened(study_file, tmp_path, setting).unit().predictions()
