"""A served model in a study without training data, and in `vcap caption`."""

import base64
import io
import json
import threading

import pytest
from chat_server import completion, serving
from PIL import Image
from tiny_vlm import write_scenes
from typer.testing import CliRunner

from vcap_lib import InputError
from vcap_lib.captioning import Model
from vcap_lib.cli import app
from vcap_lib.study import Study

SCENES = {"one": "rr", "two": "bb", "both": "rrbb"}


def colour(request):
    content = base64.b64decode(request["messages"][0]["content"][0]["image_url"]["url"].partition(",")[2])
    red, _, blue = Image.open(io.BytesIO(content)).getpixel((20, 20))
    return "red" if red > blue else "blue"


def prompt(request):
    return request["messages"][0]["content"][-1]["text"]


def describe(request):
    return f"<think>Hm.</think>A {colour(request)} wall. It is bare."


@pytest.fixture
def server():
    with serving(describe) as server:
        yield server


@pytest.fixture
def open_study(tmp_path, server):
    annotations = {}
    for name, scenes in SCENES.items():
        write_scenes(tmp_path / "videos" / name, scenes)
        spans = [[at, at + 2] for at in range(0, len(scenes), 2)]
        annotations[name] = {"duration": len(scenes), "timestamps": spans, "sentences": ["a wall"] * len(spans)}
    (tmp_path / "test.json").write_text(json.dumps(annotations))
    study = {
        "data": {"test": {"files": ["test.json"]}, "videos": "videos"},
        "captioner": "vlm",
        "vlm": {"endpoint": server.url, "model": "big:7b", "retries": 0},
        "variants": {"first": {"vlm": {"prompt": "First?"}}, "second": {"vlm": {"prompt": "Second?"}}},
        "decoding": {"samples": 4},
        "protocol": "paragraph",
    }
    return lambda *settings: Study(study, tmp_path, tmp_path / "runs/run", settings)


def said(unit, selector=None):
    return {name: [each.sentences[0] for each in events] for name, events in unit.predictions("test", selector).items()}


def test_failed_videos_are_named_the_rest_goes_on_and_a_rerun_asks_for_them_alone(
    open_study, server, monkeypatch, capsys
):
    monkeypatch.setattr("vcap_lib.study.stages.predictions._VIDEOS_A_CHUNK", 1)
    server.answer = lambda request: (
        (503, "busy", {}) if (prompt(request), colour(request)) == ("First?", "red") else describe(request)
    )
    study = open_study()
    stages = [study.unit(name)._pipeline.predictions("greedy", "test") for name in ("first", "second")]
    with pytest.raises(InputError, match=r"(?s)one: the server answered with status 503.*rerun") as raised:
        study._builder.build(stages)
    assert "both: " in str(raised.value)
    assert "two" not in str(raised.value)
    assert [stage.is_finished() for stage in stages] == [False, True]
    assert "tokens in" in capsys.readouterr().err

    server.answer = describe
    server.requests.clear()
    expected = {"one": ["A red wall."], "two": ["A blue wall."], "both": ["A red wall.", "A blue wall."]}
    assert said(open_study("vlm.concurrency=1").unit("first")) == expected
    assert [(prompt(each), colour(each), each["model"]) for each in server.requests] == [("First?", "red", "big:7b")]


def test_samples_go_to_the_selectors_without_the_unusable_ones(open_study, server):
    answers = iter([completion("A cut off and long one", "length"), "A wall.", "A longer wall.", "A wall."] * 4)
    server.answer = lambda request: next(answers)
    unit = open_study("vlm.concurrency=1").unit("first")
    assert said(unit, "longest")["one"] == ["A longer wall."]
    assert len({each["seed"] for each in server.requests}) == 16


def test_speech_stands_in_the_prompt_of_the_events_that_have_any(open_study, server, tmp_path):
    (tmp_path / "said").mkdir()
    (tmp_path / "said/two.srt").write_text("1\n00:00:00,200 --> 00:00:01,500\nChop it.\n")
    said(open_study("data.speech=said", "vlm.speech=true").unit("first"))
    asked = {(colour(each), prompt(each)) for each in server.requests}
    assert asked == {("red", "First?"), ("blue", "First?"), ("blue", 'What is said in the video: "Chop it."\nFirst?')}


def test_a_saved_model_asks_no_server_that_its_user_has_not_named(open_study, server, tmp_path):
    saved = open_study().unit("first").save_model(tmp_path / "saved")
    with pytest.raises(InputError, match=f"add --endpoint {server.url}"):
        Model(saved, frames=2)
    assert not server.requests
    (event,) = Model(saved, endpoint=server.url).caption(tmp_path / "videos/two", "whole").events
    assert event.sentences == ("A blue wall.",)


def test_a_folder_s_videos_are_asked_about_side_by_side_with_the_settings_given(open_study, server, tmp_path):
    together = threading.Barrier(3, timeout=20)

    def answer(request):
        together.wait()
        return describe(request) if colour(request) == "red" else completion("")

    server.answer = answer
    command = ["caption", tmp_path / "videos", "--endpoint", server.url, "--model", "small", "--events", "whole"]
    command += ["--out", tmp_path / "labels", "--format", "sidecar", "--set", "frames=3", "--set", "request.top_k=1"]
    result = CliRunner().invoke(app, list(map(str, command)))
    assert result.exit_code == 2
    assert "two: the answer is empty" in result.stderr
    assert "3 requests, 30 tokens in" in result.stderr
    assert sorted(file.name for file in (tmp_path / "labels").glob("*.txt")) == ["both.txt", "one.txt"]
    assert {(len(each["messages"][0]["content"]), each["top_k"]) for each in server.requests} == {(4, 1)}
