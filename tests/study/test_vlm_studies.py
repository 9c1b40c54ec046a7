"""A pretrained captioner in a study of red and blue walls."""

import json
from unittest.mock import patch

import pytest
import yaml
from safetensors.torch import load_file
from tiny import BACKBONE, TRAINING
from tiny_vlm import write_scenes, write_vlm

from vcap_lib import InputError
from vcap_lib.captioners.vlm import VlmCaptioner
from vcap_lib.captioning import Model
from vcap_lib.models.vlm import Vlm
from vcap_lib.study import Study
from vcap_lib.study.results import tables
from vcap_lib.training.monitor import Monitor

CAPTIONS = {"r": "a red wall", "b": "a blue wall is shown"}
LORA = {"epochs": 8, "batch_size": 2, "learning_rate": 0.01, "decay": 1}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walls")
    for split, scenes in {"train": "rbrbrb", "val": "rb", "test": "br"}.items():
        annotations = {}
        for at, scene in enumerate(scenes):
            write_scenes(folder / "videos" / f"{split}{at}", 2 * scene)
            annotations[f"{split}{at}"] = {"duration": 2, "timestamps": [[0, 2]], "sentences": [CAPTIONS[scene]]}
        (folder / f"{split}.json").write_text(json.dumps(annotations))
    (folder / "words.txt").write_text("red 1 0\nblue 0 1\nwall 1 1\n")
    settings = {
        "run": ["vlm"],
        "data": {split: {"files": [f"{split}.json"]} for split in ("train", "val", "test")} | {"videos": "videos"},
        "streams": {"appearance": {"backbone": BACKBONE, "size": 32}},
        "banks": [{"training_events": True}],
        "retrieval": {"pool": 1},
        "text": {"vectors": "words.txt"},
        "decoding": {"samples": 6, "temperature": 1},
        "vlm": {"model": str(write_vlm(folder / "vlm")), "max_tokens": 6},
        "variants": {"vlm-lora": {"vlm": {"lora": LORA}}},
    }
    (folder / "walls.yaml").write_text(yaml.safe_dump(settings))
    return folder / "walls.yaml"


@pytest.fixture
def study(file, tmp_path):
    return Study(file, out=tmp_path / "run")


def said(unit):
    return [events[0].sentences[0] for events in unit.predictions().values()]


def test_tuning_needs_no_features_and_saves_the_adapter_alone(study, tmp_path):
    unit = study.unit("vlm-lora")
    assert said(unit) == list(CAPTIONS.values()) != said(study.unit("vlm"))
    model = Model(saved := unit.save_model(tmp_path / "saved"))
    assert [model.caption(unit.file(video)).events[0].sentences[0] for video in unit.videos("val")] == said(unit)
    assert all("lora_" in name for name in load_file(saved / "weights.safetensors"))
    assert not (study._cache.root / "features").exists()
    assert list(study._cache.root.glob("captioner/*/outputs/*"))


def test_a_table_says_which_rows_may_have_seen_the_videos(study):
    units = [study.unit("s2vt", overrides={"s2vt": TRAINING}), study.unit("vlm")]
    for unit in units:
        unit.result("val")
    made = tables(study, study.finished(*units), "val")
    assert f"{VlmCaptioner.caveat} (vlm)." in made["all_systems"]._repr_html_()
    assert VlmCaptioner.caveat not in made["cluster_loss"].caption


def test_tuning_resumes_from_a_checkpoint_of_the_adapter_alone(file, study, tmp_path, capsys):
    short = {"vlm.lora.epochs": 2}
    with patch.object(Monitor, "epoch", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        study.unit("vlm-lora", overrides=short).history()
    (checkpoint,) = study._cache.root.rglob("checkpoint.safetensors")
    assert all("lora_" in name or name.startswith("adam/") for name in load_file(checkpoint))
    resumed = Study(file, out=study.out).unit("vlm-lora", overrides=short).history()
    assert "resuming after epoch 1" in capsys.readouterr().err
    assert resumed.equals(Study(file, out=tmp_path / "other/run").unit("vlm-lora", overrides=short).history())


def test_its_samples_go_to_the_selectors_with_their_probabilities(study):
    unit = study.unit("vlm")
    for selector in ("likeliest", "best"):
        (table,) = unit.candidates(unit.videos("val")[0], selector)
        assert table["drawn"].sum() == 6 and table["total"].nunique() > 1
        assert table["sentence"][0] == unit.predictions("val", selector)["val0"][0].sentences[0]
    assert not list(study._cache.root.glob("captioner/*/outputs/*"))  # only tuning stores what the tower gives


@pytest.mark.parametrize(("kind", "hint"), [("captions", "a blue wall is shown."), ("phrases", "wall; is; shown.")])
def test_retrieved_text_reaches_the_prompt_in_a_study_and_in_its_saved_model(study, tmp_path, kind, hint):
    unit = study.unit("vlm-retrieved", overrides={"vlm.retrieved": kind, "vlm.prompt": "Say"})
    with patch.object(Vlm, "write", lambda vlm, question, *_, **__: [question.text]):
        expected = f"Similar videos show: {hint} Say"
        assert said(unit)[1] == expected
        (event,) = Model(unit.save_model(tmp_path / "saved")).caption(unit.file(unit.videos("val")[1])).events
    assert event.sentences == (expected,)


def test_a_study_without_pictures_is_refused(study_file, tmp_path):
    with pytest.raises(InputError, match=r"data\.videos"):
        Study(study_file, out=tmp_path / "run").unit("vlm").predictions()
