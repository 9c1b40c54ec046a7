"""A pretrained model by itself: its answers and their probabilities, against what Transformers gives unaided."""

import json
import math

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_vlm import TEMPLATE, write_scenes, write_vlm

from vcap_lib import InputError
from vcap_lib.base.hub import SMOL_256M
from vcap_lib.captioners.vlm import frame_count
from vcap_lib.captioning import Model
from vcap_lib.data import Event, Video
from vcap_lib.event_set import EventSet
from vcap_lib.models.vlm import Question, Vlm, VlmSettings
from vcap_lib.text.vocabulary import Vocabulary

QUESTION = Question([Image.new("RGB", (20, 16), colour) for colour in ("red", "blue")], "a wall")


@pytest.fixture(scope="module", params=["smolvlm", "llava", "qwen3_5"])
def settings(request, tmp_path_factory):
    folder = write_vlm(tmp_path_factory.mktemp("vlm"), request.param)
    return VlmSettings(model=str(folder), max_tokens=6, one_sentence=False)


def plain_inputs(vlm, answer="", count=2):
    image = "<fake_token_around_image> <image> " if vlm.network.config.model_type == "qwen3_5" else "<image> "
    text = f"user : {image * count}a wall <end> assistant : {answer}"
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


def test_lora_trains_on_the_probabilities_that_it_scores_with(settings):
    vlm = Vlm(VlmSettings(**settings.model_dump() | {"lora": {}}))
    answers = ["a red wall is shown", "blue"]
    optimizer = torch.optim.Adam(vlm.adapter.parameters(), 0.003)
    seen = []
    for _ in range(3):
        with torch.no_grad():
            scored = vlm.log_probabilities(QUESTION, answers)[0]
        totals = vlm.log_probabilities(QUESTION, answers)[0]
        torch.testing.assert_close(totals, scored, atol=1e-3, rtol=0)
        optimizer.zero_grad()
        (-totals.sum()).backward()
        optimizer.step()
        seen.append(totals.sum().item())
    assert seen[0] < seen[1] < seen[2]
    assert all(weight.grad.any() for weight in vlm.adapter.values())


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
def test_stored_generation_settings_do_not_change_the_search(tmp_path, file):
    def written():
        vlm = Vlm(VlmSettings(model=str(tmp_path), max_tokens=8, one_sentence=False))
        torch.manual_seed(0)
        return vlm.write(QUESTION), vlm.write(QUESTION, 3, beams=True), vlm.write(QUESTION, 5, 1.0)

    write_vlm(tmp_path)
    if file == "config.json":
        (tmp_path / "generation_config.json").unlink()
    plain = written()
    stored = {"repetition_penalty": 5.0, "no_repeat_ngram_size": 1, "length_penalty": -3.0, "min_p": 0.9}
    stored |= {"do_sample": True, "top_p": 0.1, "bad_words_ids": [[7]], "forced_eos_token_id": 8}
    edit_json(tmp_path / file, suppress_tokens=[6, 9] if file == "config.json" else [0, 1, 3, 4, 5, 6, 9], **stored)
    assert written() == plain


def scripted(folder, script, template=TEMPLATE, special=False, **settings):
    """A model that writes the words of `script` whatever it is asked."""
    write_vlm(folder, "llava")
    (folder / "chat_template.jinja").write_text(template)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    for word, tag in (("user", "<think>"), ("assistant", "</think>")):
        token = tokenizer["model"]["vocab"][tag] = tokenizer["model"]["vocab"].pop(word)
        tokenizer["added_tokens"].append(
            tokenizer["added_tokens"][0] | {"id": token, "content": tag, "special": special}
        )
    edit_json(folder / "tokenizer.json", **tokenizer)
    vlm = Vlm(VlmSettings(model=str(folder), **settings))
    tokens = iter([0, *vlm.processor.tokenizer.convert_tokens_to_ids(script.split())])  # the first pass writes nothing

    def say_next(layer, inputs, logits):
        return torch.zeros_like(logits).index_fill(-1, torch.tensor(next(tokens)), 9)

    vlm.network.lm_head.register_forward_hook(say_next)
    return vlm


OPENS_REASONING = TEMPLATE + "{% if add_generation_prompt %} <think>{% endif %}"


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize(("template", "opening"), [(TEMPLATE, "<think>"), (OPENS_REASONING, "")], ids=["own", "given"])
def test_reasoning_is_dropped_and_costs_the_answer_no_tokens(tmp_path, template, opening, special):
    script = f"{opening} blue . : blue is blue . </think> a red wall is shown"
    assert scripted(tmp_path, script, template, special, max_tokens=3).write(QUESTION) == ["a red wall"]


def test_reasoning_without_an_answer_is_refused(tmp_path):
    with pytest.raises(InputError, match="without coming to an answer"):
        scripted(tmp_path, "<think> a wall . <end>").write(QUESTION)


def test_a_template_that_can_is_told_not_to_reason(tmp_path):
    template = TEMPLATE + "{% if enable_thinking is not false %} <think>{% endif %}"
    vlm = scripted(tmp_path, "a wall <end>", template)
    prompts = []
    vlm.network.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: prompts.append(inputs[0]))
    assert vlm.write(QUESTION) == ["a wall"]
    assert "<think>" not in vlm.processor.decode(torch.cat(prompts, 1)[0])


@pytest.mark.parametrize(("kept", "cause"), [(None, "are missing"), (slice(3), "do not fit")])
def test_weights_that_would_be_filled_in_at_random_are_refused_by_name(tmp_path, kept, cause):
    file = write_vlm(tmp_path) / "model.safetensors"
    weights = load_file(file)
    head = weights.pop("lm_head.weight")
    if kept:
        weights["lm_head.weight"] = head[kept]
    save_file(weights, file)
    with pytest.raises(InputError, match=f"{cause}.*lm_head.weight"):
        Vlm(VlmSettings(model=str(tmp_path)))


@pytest.mark.parametrize(
    ("file", "classes"),
    [
        ("processor_config.json", {"AutoProcessor": "own.Own"}),
        ("tokenizer_config.json", {"AutoTokenizer": ["own.Own", "own.Own"]}),
        ("config.json", {"AutoConfig": "own.Own", "AutoModelForImageTextToText": "own.Own"}),
    ],
)
def test_a_model_s_own_code_does_not_run_even_if_its_settings_ask(tmp_path, file, classes):
    edit_json(write_vlm(tmp_path) / file, auto_map=classes)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    Vlm(VlmSettings(model=str(tmp_path), processor={"trust_remote_code": True}))
    assert not (tmp_path / "ran").exists()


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
    events = EventSet([Video("a", tuple(Event((), *span) for span in spans))], {}, Vocabulary([]), 8)
    settings = VlmSettings(frames=3, seconds_per_frame=4)
    assert [frame_count(events, position, settings) for position in range(len(spans))] == counts
