"""Metrics that look at the videos, with references and without."""

import json
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from tiny import write_video

from vcap_lib import InputError
from vcap_lib.captioning import Model
from vcap_lib.data import Event, Video
from vcap_lib.evaluation import Item, Metric, grounded, score
from vcap_lib.features import spans

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
RED_THEN_BLUE = [COLOURS["red"]] * 8 + [COLOURS["blue"]] * 8  # two seconds each


class ColourModel:
    """Stands for SigLIP: a picture is its mean colour, and a text is the colours in its first 64 words."""

    window = 1

    def __init__(self):
        self.pictures = 0

    def resize(self, image):
        return np.asarray(image.resize((2, 2)))

    def embed(self, pictures):
        self.pictures += len(pictures)
        return pictures.mean((1, 2)) / 255 - 1 / 3

    def embed_texts(self, texts):
        counts = np.array([[" ".join(text.split()[:64]).count(name) for name in COLOURS] for text in texts], float)
        return counts - counts.mean(1, keepdims=True)


@pytest.fixture
def model(monkeypatch, tmp_path):
    model = ColourModel()
    for module in (grounded, spans):
        monkeypatch.setattr(module, "load_backbone", lambda name: model)
    monkeypatch.setattr(grounded, "MEAN_FRAME", np.zeros(3))
    monkeypatch.setattr(grounded, "hub_commit", lambda name: "0" * 40)
    monkeypatch.setattr("vcap_lib.evaluation.scoring._instance", lambda kind: kind())
    monkeypatch.setattr(spans, "backbone_source", lambda name: "0" * 40)
    monkeypatch.setattr("vcap_lib.base.user_cache.folder", lambda: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    return model


class Redness(Metric):
    needs = ("pictures",)
    tokenised = False

    def measure(self, items):
        return {"red": [np.mean([each.getpixel((0, 0))[0] > 128 for each in item.pictures(2)]) for item in items]}

    def score(self, sums):
        return 100 * sums["red"] / sums["items"]


@pytest.mark.parametrize("protocol", ["sentence", "paragraph", "dense", None])
def test_each_caption_meets_the_frames_of_its_own_span(model, protocol):
    files = {"v": write_video(Path("v.mp4"), RED_THEN_BLUE)}
    true = [Video("v", (Event("it is red", 0, 2), Event("it is blue", 2, 4)), 4)] if protocol else None
    said = {"v": [Event("a red wall", 0, 2), Event("a red sky", 2, 4)]}
    result = score(said, true, protocol, meteor=False, metrics=["Grounded", Redness], videos=files)
    assert result.scores["Redness"] == 50 and result.scores["Grounded"] == pytest.approx(50, abs=1)
    assert ("CIDEr-D" in result.scores) == bool(protocol)


def test_a_long_caption_is_read_whole_and_an_empty_one_scores_nothing(model):
    true = "a red wall stands here. " * 20
    said = {"true": true, "false end": true + "the sky is blue", "run on": "red " * 70 + "blue " * 70, "empty": " . "}
    file = write_video(Path("v.mp4"), [COLOURS["red"]] * 4)
    result = score(said, metrics=["Grounded"], videos=dict.fromkeys(said, file))
    scores = result.per_video().set_index("video")["Grounded"].to_dict()
    assert scores == pytest.approx({"true": 100, "false end": 100 * 20 / 21, "run on": 50, "empty": 0}, abs=1)
    assert model.pictures == 1


def test_what_all_frames_and_all_texts_share_counts_for_less(monkeypatch):
    monkeypatch.setattr(grounded, "MEAN_FRAME", np.array([1.0, 0, 0]))
    metric = grounded.Grounded()
    metric.vectors = dict.fromkeys(grounded.COMMON_SENTENCES, np.array([0, 2.0, 0]))
    metric.vectors["it"] = np.array([0, 4.0, 3.0])
    frames = np.array([[4.0, 0, 3.0], [1.0, 0, 0]])  # centred, the first is (1, 0, 2) and the text (0, 1, 2)
    ((found,),) = metric.sentence_scores([Item("v", "it", (), features=lambda: frames)])
    assert found == pytest.approx(100 / (1 + np.exp(-((0.4 + 0.8) / 2 - 0.14) / 0.065)))


def test_sentences_end_at_stops_but_not_after_titles():
    text = '1. Dr. J. Smith pours 1.5 cups. he says "stop!" Then\nnothing'
    assert grounded.sentences_of(text) == ["1. Dr. J. Smith pours 1.5 cups.", 'he says "stop!"', "Then", "nothing"]


def test_a_folder_with_a_picture_an_event_shows_each_its_own(tmp_path):
    for number, name in enumerate(["blue", "red", "blue"]):
        Image.new("RGB", (4, 4), COLOURS[name]).save(tmp_path / f"{number}.png")
    true = [Video("v", (Event("one", 0, 1), Event("two", 1, 2), Event("three", 80, 90)), 90)]
    result = score(
        {"v": [Event("two", 1, 2)]}, true, "paragraph", meteor=False, metrics=Redness, videos={"v": tmp_path}
    )
    assert result.scores["Redness"] == 100


def test_pictures_that_a_metric_has_not_listed_are_refused():
    class Silent(Redness):
        needs = ()

    with pytest.raises(InputError, match="`needs`"):
        score({"v": "red"}, metrics=Silent)


@pytest.fixture
def folder(model):
    for name, colour in COLOURS.items():
        write_video(Path(f"clips/v_{name}.mp4"), [colour] * 4)
    Path("good.json").write_text(json.dumps({name: f"a {name} wall" for name in COLOURS}))
    Path("poor.csv").write_text("video,caption\nv_red,a red wall\nv_green,a red wall\n")
    Path("stray.json").write_text(json.dumps({"red": "a red wall", "pink": "a pink wall"}))


def test_the_commands_need_no_references(vcap, folder, model):
    options = "--videos", "clips", "--metric", "Grounded"
    status, out, _ = vcap("score", "poor.csv", *options, "--json", "--html", "page.html")
    report = json.loads(out)
    assert status == 0 and report["scores"]["Grounded"] == pytest.approx(50, abs=1)
    assert report["intervals"]["Grounded"] == pytest.approx([0, 100], abs=1)
    assert f"Grounded {report['scores']['Grounded']:.2f} (95% interval" in Path("page.html").read_text()

    model.pictures = 0
    status, out, _ = vcap("compare", "poor.csv", "good.json", "--videos", "clips", "--headline", "Grounded")
    assert status == 0 and "By Grounded, B is better by 66.6" in out and "2 of 3 videos have a prediction" in out
    assert model.pictures == 1  # the first command has kept the other two


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("good.json", "give --references"),
        ("good.json --metric SBERT", "SBERT needs --references"),
        ("good.json --metric Grounded", "--videos DIR"),
        ("good.json --references good.json", "--protocol"),
        ("good.json --videos clips --headline grounded", "unknown headline"),
        ("stray.json --videos clips --metric Grounded", "1 have no file: pink"),
    ],
)
def test_what_is_lacking_is_named(vcap, folder, arguments, words):
    status, _, error = vcap("score", *arguments.split())
    assert status == 2 and words in error


def test_confidence_marks_the_false_sentence_in_every_format(vcap, model, monkeypatch):
    def caption(self, file, *arguments):
        return Video("v", (Event("A red <wall>. A blue sky.", 0, 2), Event("A blue sky.", 2, 4)), 4.0)

    monkeypatch.setattr(Model, "caption", caption)
    write_video(Path("v.mp4"), RED_THEN_BLUE)
    command = "caption", "v.mp4", "--model", "small"
    assert "A red <wall>. [100] A blue sky. [0?]\n" in vcap(*command, "--confidence")[1]

    assert vcap(*command, "--format", "json", "--out", "out")[0] == 0
    assert "confidence" not in Path("out/v.json").read_text()
    for format in ("json", "html"):
        assert vcap(*command, "--confidence", "--format", format, "--out", "out")[0] == 0
    events = json.loads(Path("out/v.json").read_text())["results"]["v"]
    assert [(event["confidence"], event["confidences"]) for event in events] == [(50, [100, 0]), (100, [100])]
    page = BeautifulSoup(Path("out/v.html").read_text(), "html.parser")
    assert [each.text for each in page.select(".sentence .doubtful")] == ["A blue sky."]
    assert len(page.select(".doubted")) == 1 and "A red <wall>." in page.text
    assert "75.00" in vcap("score", "out/v.json", "--videos", ".", "--metric", "Grounded")[1]
