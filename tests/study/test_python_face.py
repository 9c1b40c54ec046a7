"""Studies from Python, and those that train nothing."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from tiny import write_study, write_video

import vcap_lib
from vcap_lib import InputError, Model, Study
from vcap_lib.study.loading import packaged

DATA = {"test": {"files": ["test.json"]}, "videos": "videos"}
COLOURS = {"red": (220, 20, 20), "green": (20, 220, 20), "blue": (20, 20, 220)}
TRUE = {colour: f"a {colour} wall is shown" for colour in COLOURS}
CODE = """
def look(event):
    pixel = event.pictures()[0].getpixel((0, 0))
    return [f"a {['red', 'green', 'blue'][pixel.index(max(pixel))]} wall is shown", "zebras"]
"""


def look(event, ending="is shown"):
    pixel = event.pictures()[0].getpixel((0, 0))
    return [f"a {list(COLOURS)[pixel.index(max(pixel))]} wall {ending}", "zebras"]


@pytest.fixture
def walls(tmp_path, monkeypatch):
    for name, colour in COLOURS.items():
        write_video(tmp_path / f"videos/{name}.mp4", [colour] * 4)
    (tmp_path / "test.json").write_text(json.dumps({name: [text] for name, text in TRUE.items()}))
    (tmp_path / "theirs.json").write_text(json.dumps(TRUE))
    (tmp_path / "mine.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def stages(folder):
    return {each.name for each in (folder / "runs/vcap-cache").iterdir() if each.is_dir()} - {"locks"}


def test_the_main_names_are_there_and_scoring_starts_without_torch():
    assert all(getattr(vcap_lib, name) for name in vcap_lib.__all__) and "Study" in dir(vcap_lib)
    code = "import sys, vcap_lib as v; v.score, v.read_references, v.Video; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_a_dictionary_with_functions_and_paths_runs_and_its_table_is_scores_csv(walls):
    data = {"test": {"files": [walls / "test.json"]}, "videos": walls / "videos"}
    variants = {"right": {"captioner": look}, "short": {"captioner": look, "options": {"ending": ""}}}
    settings = {"data": data, "variants": variants, "systems": {"theirs": walls / "theirs.json"}}
    study = Study(settings)
    assert study.table().empty
    table = study.run()
    assert dict(zip(table["variant"], table["ROUGE-L"] == 100, strict=True)) == {
        "right": True,
        "short": False,
        "theirs": True,
    }
    pd.testing.assert_frame_equal(table, Study(settings).table())
    pd.testing.assert_frame_equal(table, pd.read_csv(study.out / "scores.csv"))
    assert "| right |" in next(
        line for line in (study.out / "tables/all_systems.md").read_text().splitlines() if "| short " in line
    )
    assert stages(walls) == {"videos", "captioner", "predictions", "scores"}
    model = Model(study.out / "models/right.seed0", trust_code=True)
    assert model.caption(walls / "videos/blue.mp4").events[0].sentences == (TRUE["blue"],)


@pytest.mark.parametrize(
    ("own", "row", "options"),
    [
        ({"captioner": "mine.py:look"}, "look", []),
        ({"systems": {"theirs": "theirs.json"}}, "theirs", []),
        ({"systems": {"theirs": "theirs.json"}}, "theirs", ["--no-notebooks"]),
        ({"vlm": {"model": str(packaged("notebooks") / "pocket_model")}}, "vlm", []),
    ],
)
def test_a_study_that_trains_nothing_needs_only_its_test_videos(vcap, walls, own, row, options):
    (walls / "walls.yaml").write_text(yaml.safe_dump({"data": DATA, **own}))
    status, out, _ = vcap("check", "walls.yaml")
    assert status == 0 and "test: 3 videos" in out and "train" not in out
    status, out, _ = vcap("run", "walls.yaml", "--dry-run", *options)
    assert status == 0 and "features" not in out and "notebook" not in out

    status, out, err = vcap("run", "walls.yaml", *options)
    assert status == 0, err
    scores = pd.read_csv(walls / "runs/walls/scores.csv")
    assert list(zip(scores["variant"], scores["split"], strict=True)) == [(row, "test")]
    assert row == "vlm" or scores["BLEU-4"][0] == pytest.approx(100)
    assert f"{row} scores" in (walls / "runs/walls/index.html").read_text()
    assert stages(walls) <= {"videos", "captioner", "predictions", "scores"}
    if row != "theirs":
        said = json.loads((walls / f"runs/walls/predictions/{row}.seed0.test.json").read_text())["results"]
        (event,) = Model(walls / f"runs/walls/models/{row}.seed0", trust_code=True).caption("videos/red.mp4").events
        assert event.sentences[0] == said["red"][0]["sentence"]


def test_a_saved_model_finds_a_pretrained_folder_from_anywhere(walls, monkeypatch):
    (walls / "pocket").symlink_to(packaged("notebooks") / "pocket_model")
    unit = Study({"data": DATA, "run": ["vlm"], "vlm": {"model": "pocket"}}).unit()
    folder = unit.save_model("saved")
    monkeypatch.chdir(walls / "videos")
    assert Model(folder).caption("red.mp4").events[0].sentences == unit.predictions("test")["red"][0].sentences


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ({}, "lists no `streams`"),
        ({"captioner": look, "selector": "consensus"}, "needs the split 'train'"),
        ({"captioner": look, "sweep": {"options.ending": ["a", "b"]}}, "needs the split 'val'"),
    ],
)
def test_what_needs_more_than_test_videos_says_so(walls, own, cause):
    with pytest.raises(InputError, match=cause):
        Study({"data": DATA, **own}).run()


def test_a_function_is_greedy_unless_a_selector_is_named(study_file, tmp_path):
    study = Study(study_file, out=tmp_path / "run")
    unit = study.unit("advinf", overrides={"captioner": lambda event: ["first", "second", "second"]})
    assert (unit.settings.selector, unit.discriminators()) == ("greedy", [])
    assert {event.sentences for events in unit.predictions().values() for event in events} == {("first",)}
    assert study.unit("advinf").settings.selector == "hybrid"


@pytest.mark.parametrize("command", ["run", "check", "fetch"])
def test_every_command_reads_a_study_in_another_encoding(vcap, walls, command):
    text = "kadın ışığı açtı"
    (walls / "test.csv").write_bytes(f"video,caption\nred,{text}\nblue,çocuk koşuyor\n".encode("cp1254"))
    (walls / "theirs.json").write_bytes(json.dumps({"red": text}, ensure_ascii=False).encode("cp1254"))
    study = "description: Işık\ndata: {test: {files: [test.csv]}}\nsystems: {theirs: theirs.json}\n"
    (walls / "walls.yaml").write_bytes(study.encode("cp1254"))
    status, _, err = vcap(command, "walls.yaml")
    assert status == 2 and "--encoding" in err
    status, out, err = vcap(command, "walls.yaml", "--encoding", "cp1254")
    assert status == 0, err
    if command == "run":
        assert text in json.dumps(
            json.loads((walls / "runs/walls/predictions/theirs.seed0.test.json").read_bytes()), ensure_ascii=False
        )
    else:
        assert "Işık" in out

    first = Study("walls.yaml", encoding="cp1254")
    as_in_a_notebook = Study(first.reference, settings=first.assignments)
    assert as_in_a_notebook.unit().videos("test")[1].events[0].sentences == (text,)


@pytest.mark.parametrize("name", ["commonest", "commonest.py:Commonest"])
def test_a_new_kind_of_captioner_is_one_file_in_the_package_or_beside_the_study(tmp_path, monkeypatch, name):
    from vcap_lib import captioners

    shutil.copy(Path(__file__).parents[2] / "docs/examples/commonest.py", tmp_path)
    if name == "commonest":
        monkeypatch.setattr(captioners, "__path__", [*captioners.__path__, str(tmp_path)])
    file = write_study(tmp_path, variants={"mine": {"captioner": name}}, run=["mine"], baseline="mine")
    study = Study(file, out=tmp_path / "run")
    assert list(study.run()["variant"]) == ["mine", "mine"]
    assert study.unit("mine").predictions()["val0"][0].sentences == ("a",)
    longer = study.unit("mine", overrides={"options.words": 2})
    (event,) = (
        Model(longer.save_model(tmp_path / "saved"), trust_code=True)
        .caption(write_video(tmp_path / "a.mp4", [90] * 4))
        .events
    )
    assert event.sentences == longer.predictions()["val0"][0].sentences == ("a the",)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda events, number: events.pictures(number, 1), "Add 'pictures' to `needs`"),
        (lambda events, number: events.neighbours.captions(number), "Add 'retrieved' to `needs`"),
        (lambda events, number: [], "expected a list of one or more sentences"),
    ],
)
def test_a_fault_of_a_new_kind_is_named(study_file, tmp_path, answer, cause):
    class Mine(vcap_lib.Captioner):
        def write(self, events, numbers, earlier, search):
            return [answer(events, number) for number in numbers]

    with pytest.raises(InputError, match=cause):
        Study(study_file, out=tmp_path / "run").unit(overrides={"captioner": Mine}).predictions()


def test_a_new_kind_cannot_learn_from_features_that_are_not_in_its_key(study_file, tmp_path):
    class Mine(vcap_lib.Captioner):
        def fit(self, events, training):
            return [{"epoch": 1, "sum": float(events.steps(0).sum())}]

    with pytest.raises(InputError, match="Add 'features' to `needs`"):
        Study(study_file, out=tmp_path / "run").unit(overrides={"captioner": Mine}).history()


def test_a_sweep_chooses_among_functions(walls):
    data = DATA | {"val": DATA["test"], "same_videos_in_val_and_test": True}
    table = Study({"data": data, "captioner": look, "sweep": {"captioner": [lambda event: ["a wall"], look]}}).run()
    assert list(table[table["split"] == "test"]["variant"]) == ["look", "look@captioner=look"]


def test_a_built_in_study_keeps_its_data_folder_when_one_file_is_given_by_its_whole_path(tmp_path, monkeypatch):
    monkeypatch.setenv("VCAP_DATA", str(tmp_path / "data"))
    (tmp_path / "fold.json").write_text("{}")
    assert Study("msrvtt-5k", settings=[f"data.annotations={tmp_path}/fold.json"]).data == tmp_path / "data"
