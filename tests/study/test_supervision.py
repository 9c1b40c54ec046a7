"""Learning from captions alone, through a made-up text tower whose vectors lie apart from the videos'."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from tiny import ACTIONS, ANIMALS, stories

from vcap_lib import InputError
from vcap_lib.study import Study


@pytest.fixture
def opened(study_file, tmp_path, monkeypatch):
    def embed_texts(texts):
        return np.array([[word in text for word in ANIMALS + ACTIONS] for text in texts]) + np.arange(8.0) / 8

    tower = SimpleNamespace(embed_texts=embed_texts)
    monkeypatch.setattr("vcap_lib.study.stages.banks.load_backbone", lambda name, size: tower)
    sentences = [text for events in stories(150, seed=5) for text, _ in events]
    study_file.with_name("texts.txt").write_text("".join(f"t{at}\t{text}\n" for at, text in enumerate(sentences)))
    settings = ["supervision={captions: texts.txt, noise: 0.5}", "streams.appearance.backbone=x", "generator.epochs=8"]
    return lambda home="a": Study(study_file, out=tmp_path / home / "run", settings=settings)


def test_captions_alone_teach_what_is_in_a_video(opened):
    unit = opened().unit("text-only")
    said = unit.predictions("test", "greedy")
    right = [
        guess.sentences[0].split()[1:3] == event.sentences[0].rstrip(".").split()[1:3]
        for video in unit.videos("test")
        for guess, event in zip(said[video.id], video.events, strict=True)
    ]
    assert np.mean(right) > 0.8  # chance is 1 in 16


def test_text_only_reads_no_caption_of_a_training_video(opened, study_file):
    before = opened("a").unit("text-only").predictions("test")
    videos = json.loads((file := study_file.with_name("train.json")).read_text())
    for video in videos.values():
        video["sentences"] = ["Zebras juggle near the old bird."] * len(video["sentences"])
    file.write_text(json.dumps(videos))
    assert opened("b").unit("text-only").predictions("test") == before


def test_a_caption_of_a_test_video_is_refused(opened, study_file):
    with study_file.with_name("texts.txt").open("a") as file:
        file.write("test3\tA dog runs.\n")
    with pytest.raises(InputError, match="validation or test videos: test3"):
        opened().unit("text-only").predictions()


def test_fewer_labelled_videos_are_among_the_more(study_file, tmp_path):
    study = Study(study_file, out=tmp_path / "run")
    few, more = (study.unit("advinf", 0, {"supervision.videos": count}).videos("train") for count in (4, 12))
    assert (len(few), len(more)) == (4, 12) and set(few) < set(more)


def test_no_videos_and_no_captions_is_an_error(study_file, tmp_path):
    with pytest.raises(InputError, match=r"supervision\.captions must name"):
        Study(study_file, out=tmp_path / "run").unit("text-only").predictions()


def test_a_bank_of_training_videos_leaves_out_the_captions_without_one(opened):
    def owners(kind):
        unit = opened().unit("advinf", 0, {"banks": [{"training_events": kind}], "retrieval.pool": 100})
        return {entry.id.startswith("text:") for entry, _ in unit.neighbours(unit.videos("test")[0])}

    assert owners(True) == {True, False} and owners("videos") == {False}


def test_a_text_that_stands_in_for_a_video_never_retrieves_itself(opened):
    unit = opened().unit("text-only", 0, {"banks": [{"captions": "texts.txt"}], "retrieval.pool": 100})
    for video in unit.videos("train")[:20]:
        assert video.id.removeprefix("text:") not in {entry.id for entry, _ in unit.neighbours(video)}
