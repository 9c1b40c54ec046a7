"""Which weights a model's name stands for, with a hub cache of the test's own and no network."""

import fractions
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny_vlm import write_vlm

from vcap_lib import InputError
from vcap_lib.base.hub import BUILT_IN, SIGLIP, SMOL_256M, load_network, model_source
from vcap_lib.features.backbones import backbone_source, forget_backbone, load_backbone
from vcap_lib.models.vlm import Vlm, VlmSettings

OLD, NEW = "a" * 40, "b" * 40
PICTURE = np.full((1, 16, 16, 3), 200, np.uint8)


@pytest.fixture(autouse=True)
def snapshot(tmp_path, monkeypatch):
    """Gives the folder of a commit in the cache, and points the model's main branch at it."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    forget_backbone()

    def folder(name, commit):
        model = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        (model / "refs").mkdir(parents=True, exist_ok=True)
        (model / "refs/main").write_text(commit)
        (model / "snapshots" / commit).mkdir(parents=True)
        return model / "snapshots" / commit

    return folder


def write_siglip(folder, seed):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.SiglipConfig(text_config=sizes, vision_config=sizes | {"image_size": 16, "patch_size": 8})
    torch.manual_seed(seed)
    transformers.SiglipModel(config).save_pretrained(folder)
    return folder


def embedded(name):
    return load_backbone(str(name)).embed(PICTURE).tolist()


def test_the_hub_is_asked_once_and_only_for_what_the_cache_lacks(snapshot, monkeypatch):
    assert model_source("some/model") is None
    asked = []
    monkeypatch.setattr("huggingface_hub.model_info", lambda name, **_: asked.append(name) or SimpleNamespace(sha=NEW))
    snapshot("cached/model", OLD)
    assert model_source("cached/model") == model_source("some/model", OLD) == backbone_source("cached/model") == OLD
    assert model_source("./absent") is None
    assert model_source("some/model") == model_source("some/model") == NEW
    assert asked == ["some/model"]


def test_a_backbone_follows_its_commit_and_its_folder(snapshot, tmp_path):
    seen = []
    for seed, commit in enumerate([OLD, NEW]):
        write_siglip(snapshot("some/model", commit), seed)
        seen.append(embedded("some/model"))
    assert seen[0] != seen[1]
    assert [embedded(write_siglip(tmp_path / "tuned", seed)) for seed in (0, 1)] == seen
    assert backbone_source("tuned") == tmp_path / "tuned"
    assert load_backbone("tuned") is load_backbone("tuned")


def test_a_folder_does_not_take_the_place_of_the_built_in_backbone(snapshot, tmp_path):
    real = embedded(write_siglip(snapshot(SIGLIP, OLD), 0))
    write_siglip(tmp_path / SIGLIP, 1)
    assert embedded(SIGLIP) == real != embedded(f"./{SIGLIP}")


def test_a_folder_does_not_take_the_place_of_a_built_in_captioner(snapshot, tmp_path):
    write_vlm(snapshot(SMOL_256M, BUILT_IN[SMOL_256M]))
    write_vlm(snapshot(SMOL_256M, NEW), "llava")
    write_vlm(tmp_path / SMOL_256M, "llava")
    kinds = [Vlm(VlmSettings(model=name)).network.config.model_type for name in (SMOL_256M, f"./{SMOL_256M}")]
    assert kinds == ["smolvlm", "llava"]


def test_a_timm_network_is_loaded_from_its_commit_and_whole(snapshot):
    name = "timm/test_resnet.r160_in1k"
    weights = timm.create_model("test_resnet").state_dict()
    save_file(weights, snapshot(name, OLD) / "model.safetensors")
    assert backbone_source("timm/test_resnet") == OLD
    assert torch.equal(load_backbone(name).network.state_dict()["conv1.0.weight"], weights.pop("conv1.0.weight"))
    save_file(weights, snapshot(name, NEW) / "model.safetensors")
    with pytest.raises(InputError, match=r"Missing.*conv1\.0\.weight"):
        load_backbone(name)


@pytest.mark.parametrize("name", ["timm/no_net", "timm/resnet18.no_tag", "untrained/no_net", "some/model", "./absent"])
def test_an_unknown_backbone_is_refused(name):
    with pytest.raises(InputError, match="could not be loaded"):
        load_backbone(name)


def test_a_backbone_that_lacks_weights_or_holds_other_objects_is_refused(tmp_path):
    file = write_siglip(tmp_path / "tuned", 0) / "model.safetensors"
    weights = load_file(file)
    save_file({name: each for name, each in weights.items() if "head.probe" not in name}, file)
    with pytest.raises(InputError, match=r"missing.*head\.probe"):
        load_backbone("tuned")
    file.unlink()
    torch.save({"logit_bias": fractions.Fraction(1)}, file.with_name("pytorch_model.bin"))
    with pytest.raises(InputError, match="other than tensors"):
        load_backbone("tuned")


def test_only_a_download_is_announced_with_its_size(snapshot, monkeypatch, capsys):
    files = [SimpleNamespace(file_size=size, will_download=True) for size in (2e9, 5e8)]
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: files)
    kind = SimpleNamespace(from_pretrained=lambda *_, **__: (None, {"missing_keys": [], "mismatched_keys": []}))
    folder = snapshot("some/model", OLD)
    for expected in (True, False):
        load_network(kind, "some/model", OLD)
        assert ("some/model (2.5 GB)" in capsys.readouterr().err) == expected
        (folder / "model.safetensors").touch()
