"""A pretrained model by itself: its answers and their probabilities, against what Transformers gives unaided."""

import math

import pytest
import torch
from PIL import Image
from tiny_vlm import write_scenes, write_vlm

from vcap_lib import InputError
from vcap_lib.base.hub import SMOL_256M
from vcap_lib.captioning import Model
from vcap_lib.captioning.vlm.captioner import frame_count
from vcap_lib.data import Event, Video
from vcap_lib.models.vlm import Question, Vlm, VlmSettings

QUESTION = Question([Image.new("RGB", (20, 16), colour) for colour in ("red", "blue")], "a wall")


@pytest.fixture(scope="module", params=["smolvlm", "llava"])
def settings(request, tmp_path_factory):
    folder = write_vlm(tmp_path_factory.mktemp("vlm"), request.param)
    return VlmSettings(model=str(folder), max_tokens=6, one_sentence=False)


def plain_inputs(vlm, answer="", count=2):
    text = f"user : {'<image> ' * count}a wall <end> assistant : {answer}"
    return vlm.processor(text=[text], images=[QUESTION.pictures[:count]], return_tensors="pt")


@pytest.mark.parametrize("beams", [1, 3])
def test_a_prompt_that_is_read_once_gives_the_plain_answers(settings, beams, monkeypatch):
    monkeypatch.setattr("vcap_lib.models.vlm.whole_sentences", lambda text, *_: text)
    inputs = plain_inputs(vlm := Vlm(settings), count=1)  # a plain beam mixes up several pictures
    plain = vlm.network.generate(**inputs, max_new_tokens=6, min_new_tokens=1, num_beams=beams)
    expected = vlm.processor.decode(plain[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert expected and vlm.write(Question(QUESTION.pictures[:1], "a wall"), beams, beams=beams > 1)[0] == expected


def test_a_tower_in_int8_moves_an_answer_s_probability_a_little(settings):
    models = Vlm(settings), Vlm(settings.model_copy(update={"precision": "int8"}))
    exact, lowered = (each.log_probabilities(QUESTION, ["a red wall"])[0].item() for each in models)
    assert exact != lowered == pytest.approx(exact, rel=0.02)
    assert not any("forward" in vars(layer) for layer in models[1].network.get_decoder().modules())


def test_brevity_brings_the_full_stop_forward(settings):
    plain, brief = (Vlm(settings.model_copy(update={"brevity": each})).write(QUESTION)[0] for each in (0, 100.0))
    assert brief.startswith(".") and not plain.startswith(".")


def test_an_answers_probability_counts_its_own_tokens_and_its_end(settings):
    vlm, answers = Vlm(settings), ["a red wall is shown", "blue"]
    totals, count = vlm.log_probabilities(QUESTION, answers)
    for answer, total, length in zip(answers, totals, (6, 2), strict=True):
        inputs = plain_inputs(vlm, f"{answer} <end>")
        labels = inputs["input_ids"].clone()
        labels[:, :-length] = -100
        assert total.item() == pytest.approx(-length * vlm.network(**inputs, labels=labels).loss.item(), abs=1e-3)
    assert count == 8


def test_the_tower_sees_the_same_pictures_once_and_again_if_its_output_is_damaged(settings, tmp_path):
    vlm, passes = Vlm(settings, tmp_path), []
    vlm.network.get_encoder("image").register_forward_hook(lambda *_: passes.append(1))
    first, again = (vlm.log_probabilities(QUESTION, ["red"])[0] for _ in range(2))
    assert torch.equal(first, again) and len(passes) == 1
    next(tmp_path.iterdir()).write_text("cut")
    assert torch.equal(vlm.log_probabilities(QUESTION, ["red"])[0], first)
    assert vlm.log_probabilities(Question(QUESTION.pictures[::-1], "a wall"), ["red"])[0] != first


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", '{"model_type": "bert"}', "no image-text-to-text"),
        ("chat_template.jinja", None, "no chat template"),
        ("model.safetensors", "cut", "could not be loaded"),
    ],
)
def test_an_unfit_model_is_refused(tmp_path, name, content, cause):
    file = write_vlm(tmp_path) / name
    file.write_text(content) if content else file.unlink()
    with pytest.raises(InputError, match=cause):
        Vlm(VlmSettings(model=str(tmp_path)))


def test_the_command_takes_a_transformers_folder_and_a_prompt(tmp_path, vcap):
    video = write_scenes(tmp_path / "a", "r")
    command = "caption", video, "--model", write_vlm(tmp_path / "vlm")
    (status, out, err), (_, other, _) = (vcap(*command, "--prompt", prompt) for prompt in ("red", "a blue wall is"))
    assert status == 0 and "0:00.0 - 0:01.0" in out and out.endswith(".\n") and other != out
    assert "downloading" not in err
    status, _, err = vcap("caption", video, "--model", "small", "--prompt", "red")
    assert status == 2 and "only a pretrained model" in err
    status, _, err = vcap(*command, "--prompt", "<image>")
    assert status == 2 and "cannot read its prompt" in err


def test_a_real_model_names_what_it_sees(real_data):
    (event,) = Model(SMOL_256M).caption(real_data / "msvd/videos/0lh_UWF9ZP4_27_31.avi").events
    assert "cut" in event.sentences[0] and event.sentences[0].count(".") == 1


@pytest.mark.parametrize(
    ("spans", "counts"), [([(0, 1)], [3]), ([(0, 1), (1, 8.9), (9, 17), (17, math.inf)], [1, 1, 2, 3])]
)
def test_short_events_among_others_get_fewer_frames(spans, counts):
    video, settings = Video("a", tuple(Event((), *span) for span in spans)), VlmSettings(frames=3, seconds_per_frame=4)
    assert [frame_count(video, position, settings) for position in range(len(spans))] == counts
