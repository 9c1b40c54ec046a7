"""Frames as a video, and PEFT's adapters."""

import json

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_vlm import video_model, write_vlm

from vcap_lib import InputError
from vcap_lib.captioners.base import make_captioner
from vcap_lib.models.vlm import Question, Vlm, VlmSettings

FRAMES = [Image.new("RGB", (64, 36), colour) for colour in ("red", "blue")]


@pytest.mark.parametrize(("family", "as_video", "as_pictures"), [("internvl", 512, 512), ("onevision", 393, 1460)])
def test_frames_go_in_as_a_video_and_without_tiles(tmp_path, family, as_video, as_pictures):
    vlm = Vlm(VlmSettings(model=str(video_model(tmp_path / "model", family)), max_tokens=1), tmp_path / "tower")
    for seconds, expected in ((4, as_video), (None, as_pictures)):
        tokens = vlm._inputs(Question(FRAMES, "a wall", seconds))["input_ids"]
        assert ((tokens == 3) | (tokens == 4)).sum() == expected
    first, again = (vlm.log_probabilities(Question(FRAMES, "a wall", 4), ["red"])[0] for _ in range(2))
    assert first == again
    assert len(list((tmp_path / "tower").iterdir())) == 1


def test_a_video_s_frames_carry_their_times(tmp_path):
    template = write_vlm(tmp_path, "qwen3_5") / "chat_template.jinja"
    with pytest.raises(InputError, match="no video mode"):
        Vlm(VlmSettings(model=str(tmp_path), frames_as="video"))
    template.write_text(
        template.read_text().replace("else part", "else '<global-img>' if part.video is defined else part")
    )
    vlm = Vlm(VlmSettings(model=str(tmp_path)))
    vlm.processor.video_processor = transformers.Qwen3VLVideoProcessor(patch_size=4)
    expanded = []
    expand = vlm.processor.replace_video_token
    vlm.processor.replace_video_token = lambda *given, **named: expanded.append(expand(*given, **named)) or ""
    vlm._inputs(Question(2 * FRAMES, "a wall", 10))
    assert "<2.5 seconds>" in expanded[0]  # it takes two frames at a time
    assert "<7.5 seconds>" in expanded[0]


def test_an_adapter_s_folder_answers_as_peft_does_and_is_refused_if_it_does_not_fit(tmp_path):
    question = Question(FRAMES, "a wall")
    vlm = Vlm(VlmSettings(model=str(write_vlm(tmp_path / "base", "llava"))))
    untuned = vlm.log_probabilities(question, ["red"])[0]
    lora = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    get_peft_model(vlm.network, lora).save_pretrained(tmp_path / "adapter")
    config = tmp_path / "adapter/adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": "base"}))

    options = {"model": str(tmp_path / "adapter")}
    tuned = Vlm(VlmSettings(**options)).log_probabilities(question, ["red"])[0]
    assert torch.allclose(tuned, vlm.log_probabilities(question, ["red"])[0])
    assert not torch.allclose(tuned, untuned)
    assert tmp_path / "base" in make_captioner("vlm", options).writing_key().values()

    weights = tmp_path / "adapter/adapter_model.safetensors"
    save_file({name: each.clone() for name, each in load_file(weights).items() if "v_proj" in name}, weights)
    with pytest.raises(InputError, match=r"missing or do not fit.*q_proj"):
        Vlm(VlmSettings(**options))
