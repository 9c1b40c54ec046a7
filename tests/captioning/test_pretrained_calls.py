"""A pretrained model as `vcap caption` sets it up: how often it is loaded, and its benchmark."""

import pytest
from tiny_vlm import write_scenes, write_vlm

from vcap_lib.bench.captioning import caption
from vcap_lib.captioning import Model
from vcap_lib.models.vlm import Vlm


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(write_vlm(tmp_path_factory.mktemp("vlm")))


def test_calls_with_and_without_speech_load_the_model_once(folder, tmp_path, monkeypatch):
    loaded = []
    monkeypatch.setattr("vcap_lib.captioners.vlm.Vlm", lambda *given: loaded.append(given) or Vlm(*given))
    monkeypatch.setattr("vcap_lib.captioning.model.said_in", lambda *_: [])
    model, video = Model(folder, max_tokens=3), write_scenes(tmp_path / "a", "r")
    assert model.caption(video, "whole") == model.caption(video, "whole", speech=True)
    assert len(loaded) == 1


@pytest.mark.parametrize(("cosines", "agree"), [((0.695, 0.7), True), ((0.68, 0.7), False)])
def test_the_benchmark_fails_on_a_loss_of_over_1_sbert(folder, tmp_path, monkeypatch, cosines, agree):
    (tmp_path / "msvd-80/videos").mkdir(parents=True)
    (tmp_path / "msvd-80/captions.tsv").write_text("a\ta red wall\n")
    write_scenes(tmp_path / "msvd-80/videos/a.mp4", "r")
    scores = iter(cosines)
    monkeypatch.setattr("vcap_lib.bench.captioning.Sbert.statistics", lambda *_: {"cosine": [next(scores)]})
    assert caption(tmp_path, folder).agree == agree
