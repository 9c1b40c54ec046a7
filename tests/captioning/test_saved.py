"""A saved model's folder: the code that it carries, the names that it cannot take, and the files beside it."""

import json
import shutil

import pytest
from tiny import MINIATURE, write_video

from vcap_lib import InputError
from vcap_lib.base.hub import SMOL_500M
from vcap_lib.captioning import Model
from vcap_lib.captioning.model import PACKAGED, saved_folder
from vcap_lib.study import Study

PARTS = """
from pathlib import Path

from vcap_lib.models.fusions import FUSIONS

from own_words import WORDS

Path("ran").touch()


def describe(event, ending=lambda: "now"):
    return [f"{WORDS} {ending()}", "short"]


def by_length(choice):
    return [float(len(sentence)) for sentence in choice.sentences]


def halves(timeline):
    return [(0, timeline.duration / 2), (timeline.duration / 2, timeline.duration)]


class Fusion(FUSIONS["attention"]):
    pass
"""
FUNCTION = {"captioner": "parts.py:describe"}
WITH_CODE = {
    "captioner": FUNCTION,
    "fusion": {"generator.fusion": "parts.py:Fusion", "selector": "greedy"},
    "scorer": {"selectors.own": {"weights": {"parts.py:by_length": 1}}, "selector": "own"},
    "proposer": {"proposer": "parts.py:halves", "protocol": "dense", "selector": "greedy"},
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "parts.py").write_text(PARTS)
    (folder / "own_words.py").write_text('WORDS = "my own words"')
    write_video(folder / "clip.mp4", [(200, 30, 30)] * 16)
    return folder


@pytest.fixture
def unit(home, monkeypatch):
    monkeypatch.chdir(home)
    study = Study("demo", out=home / "run", settings=MINIATURE)
    return lambda changes: study.unit("advinf", 0, json.loads(json.dumps(changes).replace("parts", f"{home}/parts")))


@pytest.mark.parametrize("role", WITH_CODE)
def test_a_model_s_code_runs_only_with_consent_and_the_refusal_lists_it(unit, home, tmp_path, monkeypatch, vcap, role):
    folder = unit(WITH_CODE[role]).save_model(tmp_path / "theirs")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="trust_code=True"):
        Model(folder)
    caption = ["caption", home / "clip.mp4", "--model", folder, "--events", "whole"]
    status, _, err = vcap(*caption)
    files = list(folder.rglob("*.py"))
    assert status == 2 and "--trust-code" in err and len(files) == 2 and all(str(file) in err for file in files)
    assert not (tmp_path / "ran").exists()
    assert vcap(*caption, "--trust-code")[0] == 0 and (tmp_path / "ran").exists()


def test_a_function_among_the_options_is_saved_and_given_as_in_the_study(unit, home, tmp_path):
    def later():
        return "later"

    own = Study("demo", out=home / "run", settings=MINIATURE).unit(
        "advinf", 0, {"captioner": f"{home}/parts.py:describe", "options": {"ending": later}}
    )
    model = Model(own.save_model(tmp_path), trust_code=True)
    said = {event.sentences for events in own.predictions().values() for event in events}
    assert {event.sentences for event in model.caption(home / "clip.mp4", "whole").events} == said
    assert said == {("my own words later",)}


@pytest.mark.parametrize(
    "changes",
    [
        {"options": {"deep": [{"down": "elsewhere.py:f"}]}},
        {"proposer": {"name": "equal", "options": {"count": "elsewhere.py:f"}, "stream": "appearance"}},
    ],
)
def test_code_in_any_option_is_refused(tmp_path, changes):
    config = json.loads((PACKAGED / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(config | changes))
    with pytest.raises(InputError, match=r"(?s)--trust-code.*elsewhere\.py"):
        Model(tmp_path)


@pytest.mark.parametrize(("name", "meant"), [("small", PACKAGED), (SMOL_500M, None)])
def test_a_folder_does_not_take_a_built_in_name(tmp_path, monkeypatch, name, meant):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir(parents=True)
    shutil.copy(PACKAGED / "model.json", name)
    assert saved_folder(name) == meant
    assert saved_folder(f"./{name}").resolve() == tmp_path / name


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "model-code/mine.py", "model-banks/mine.txt"])
def test_saving_replaces_no_file_of_a_user_s(unit, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"made_by": "me"}')
    with pytest.raises(InputError, match="Choose another folder"):
        unit(FUNCTION).save_model(tmp_path)
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ['{"made_by": "me"}']


def test_saving_again_replaces_the_model_and_keeps_what_a_user_added(unit, home, tmp_path):
    unit(FUNCTION).save_model(tmp_path)
    added = [tmp_path / "notes.md", tmp_path / "model-code/notes.md"]
    for file in added:
        file.write_text("mine")
    unit({"selector": "greedy"}).save_model(tmp_path)
    assert [file.read_text() for file in added] == ["mine", "mine"]
    assert Model(tmp_path).caption(home / "clip.mp4", "whole").events


def test_a_file_is_no_folder_to_save_in(unit, tmp_path):
    (tmp_path / "model").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        unit(FUNCTION).save_model(tmp_path / "model")
