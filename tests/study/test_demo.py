"""The demo at its real size, through the pretrained backbone."""

import random

import numpy as np
import pytest

from vcap_lib.study import Study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study("demo", out=tmp_path_factory.mktemp("demo") / "run")


def test_the_score_collapses_when_features_are_shuffled_between_videos(study, tmp_path):
    unit = study.unit("advinf")
    videos = [video for split in ("train", "val", "test") for video in unit.videos(split)]
    stream = unit._pipeline.annotated.streams["appearance"]
    others = random.Random(0).sample(videos, len(videos))
    shuffled = {video.id: stream.rows(other).vectors for video, other in zip(videos, others, strict=True)}
    np.savez(tmp_path / "shuffled.npz", **shuffled)
    blind = study.unit("advinf", overrides={"streams.appearance.file": str(tmp_path / "shuffled.npz")})
    seeing, guessing = (each.result("val", "greedy").scores["CIDEr-D"] for each in (unit, blind))
    print(f"CIDEr-D {seeing:.1f}, and {guessing:.1f} when shuffled")
    assert seeing > 250 and guessing < seeing / 4


@pytest.mark.parametrize(
    ("kind", "head"),
    [("visual", "concat"), ("language", "concat"), ("pairwise", "concat"), ("similarity", "interaction")],
)
def test_each_discriminator_tells_held_out_true_sentences_from_false_ones(study, kind, head):
    unit = study.unit("attention-k1", overrides={"discriminators.head": head})
    assert unit.history(kind)["accuracy"].dropna().iloc[-1] > 0.7


def test_the_published_similarity_head_cannot_tell_a_sentence_s_caption_from_another(study):
    accuracies = study.unit("attention-k1").history("similarity")["accuracy: other caption"].dropna()
    assert accuracies.mean() == pytest.approx(0.5, abs=0.1)
