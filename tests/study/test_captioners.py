"""Functions and networks of the user's own, from files and from Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from tiny import MINIATURE, write_study

from vcap_lib import InputError
from vcap_lib.captioning import Model, in_batches
from vcap_lib.study import Study
from vcap_lib.study.results import tables

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture
def study(study_file, tmp_path):
    return Study(study_file, out=tmp_path / "run", settings=["also=[]", "selector=greedy"])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("demo") / "own")
    settings = [*MINIATURE, "decoding.temperature=0", "variants.gru.options.epochs=2"]
    return Study(folder / "captioners.yaml", out=folder.parent / "run", settings=settings)


def said(unit, *where):
    return {name: [event.sentences[0] for event in events] for name, events in unit.predictions(*where).items()}


def made(study):
    return {name.partition("/")[0] for name in study._builder.seconds}


def read_the_features(event):
    vector = event.steps()[0]
    return [f"A {tiny.ANIMALS[vector[:4].argmax()]} {tiny.ACTIONS[vector[4:].argmax()]}."]


def test_a_function_is_scored_and_compared_with_the_baseline(study):
    unit = study.unit("advinf", overrides={"captioner": read_the_features}, name="mine")
    for video in unit.videos("test"):
        expected = [" ".join(event.sentences[0].rstrip(".").split()[:3]) + "." for event in video.events]
        assert said(unit, "test")[video.id] == expected
    unit.result("test"), study.unit("advinf").result("test")
    (mine,) = (row for row in tables(study, study.finished(unit), "test")["all_systems"].rows if row[0] == "mine")
    assert "advinf" in mine and unit.history().empty


def test_an_event_offers_its_place_the_retrieved_and_the_earlier_sentences(study):
    def describe(event):
        return [json.dumps([event.video, event.start, event.end, event.retrieved, len(event.earlier)])]

    unit, retrieving = study.unit("advinf", overrides={"captioner": describe}), study.unit("attention-k1")
    for video in unit.videos("val"):
        expected = [
            [video.id, e.start, e.end, retrieving.retrieved(video, at), at] for at, e in enumerate(video.events)
        ]
        assert list(map(json.loads, said(unit)[video.id])) == expected


def test_only_what_is_asked_for_is_made(tmp_path):
    study = Study("demo", out=tmp_path / "run", settings=[*MINIATURE, "selector=greedy"])
    looking = study.unit("advinf", overrides={"captioner": lambda event: [str(event.pictures(2)[1].size)]})
    assert {text for texts in said(looking).values() for text in texts} == {"(96, 96)"}
    assert made(study) == {"demo", "videos", "vocabulary", "captioner", "predictions"}
    said(study.unit("advinf", overrides={"captioner": lambda event: [str(event.steps("appearance").shape)]}))
    assert {"features", "events"} <= made(study) and "bank" not in made(study)


def test_selectors_choose_among_a_function_s_own_words_and_ask_it_once(study):
    calls = []

    def describe(event):
        calls.append(event.video)
        return ["Zebras juggle.", "A dog runs!", "A dog runs!", "a dog jumps"]

    unit = study.unit("advinf", overrides={"captioner": describe})
    chosen = {
        name: {text for texts in said(unit, "val", name).values() for text in texts} for name in ("greedy", "consensus")
    }
    assert chosen == {"greedy": {"Zebras juggle."}, "consensus": {"A dog runs!"}}
    assert said(study.unit("advinf", overrides={"captioner": describe})) == said(unit)
    assert len(calls) == sum(len(video.events) for video in unit.videos("val"))
    assert list(unit.candidates(unit.videos("val")[0], "hybrid")[0])[2:] == ["visual", "language", "pairwise", "total"]


def test_a_function_that_reads_the_earlier_sentences_sees_each_selector_s_own(study):
    unit = study.unit("advinf", overrides={"captioner": lambda event: event.earlier[-1:] or ["cat", "dog", "dog"]})
    for selector, expected in {"greedy": "cat", "consensus": "dog"}.items():
        assert {text for texts in said(unit, "val", selector).values() for text in texts} == {expected}


def test_the_batched_form_says_the_same(study):
    sizes = []

    @in_batches(3)
    def describe(events):
        sizes.append(len(events))
        return map(read_the_features, events)

    one, many = (study.unit("advinf", overrides={"captioner": each}) for each in (read_the_features, describe))
    assert said(many) == said(one) and max(sizes) == 3


def test_a_function_that_samples_repeats_with_its_seed(study_file, tmp_path):
    sampling = {"captioner": lambda event: [str(np.random.random())], "selector": "greedy"}
    first, second, third = (
        said(Study(study_file, out=tmp_path / home / "run").unit("advinf", seed, sampling))
        for home, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert first == second != third


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"captioner": lambda event: None}, "expected a list of one or more sentences, not None"),
        ({"captioner": lambda event: []}, "for the video 'val"),
        ({"captioner": in_batches(2)(lambda events: [["a"]])}, "was given 2 events"),
        ({"captioner": lambda event: event.pictures(1)}, "has no file under `data.videos`"),
        ({"captioner": lambda event: event.steps("motion")}, "unknown stream 'motion'"),
        ({"captioner": lambda event: event.retrieved, "banks": []}, "lists no `banks`"),
        ({"captioner": lambda event: ["a"], "options.count": 1}, "unexpected keyword argument 'count'"),
        ({"captioner": "transfomer"}, "Did you mean 'transformer'"),
        ({"captioner": f"{EXAMPLES}/gru.py:GRU", "options.wordwidth": 1}, "Did you mean 'word_width'"),
    ],
)
def test_a_fault_of_the_captioner_is_named(study, overrides, cause):
    with pytest.raises(InputError, match=cause):
        study.unit("advinf", overrides=overrides).predictions()


@pytest.mark.parametrize("captioner", [f"{EXAMPLES}/gru.py:GRU", "transformer"])
def test_a_network_learns_under_the_cluster_loss_and_meets_every_search(tmp_path, captioner):
    training = tiny.TRAINING | {"epochs": 10, "width": 32, "choose_by": "cross-entropy", "decay": 1, "max_words": 10}
    overrides = {"captioner": captioner, "options": training, "transformer": training | {"learning_rate": 0.01}}
    study = Study(write_study(tmp_path, (96, 8, 8)), out=tmp_path / "run")
    unit = study.unit("advinf", 0, overrides | {"loss": {"name": "cluster", "clusters": 6}})
    truth = [event.sentences[0].rstrip(".").split()[1:3] for video in unit.videos("val") for event in video.events]
    for selector in ("greedy", "beam", "hybrid"):
        guesses = [text.split()[1:3] for texts in said(unit, "val", selector).values() for text in texts]
        assert np.mean([guess == true for guess, true in zip(guesses, truth, strict=True)]) > 0.7  # chance is 1 in 16


@pytest.mark.parametrize("variant", ["gru", "borrow", "colour"])
def test_a_saved_model_carries_its_code_and_names_no_folder(demo, tmp_path, variant):
    unit, own = demo.unit(variant), demo.file.parent
    folder, expected = unit.save_model(tmp_path / "saved").rename(tmp_path / "moved"), said(unit, "test")
    assert str(tmp_path.parent) not in (folder / "model.json").read_text()
    assert (folder / "model-banks").exists() == (variant == "borrow")
    hidden = own.rename(own.with_name("hidden"))
    try:
        model = Model(folder, trust_code=True)
        for video in unit.videos("test"):
            events = model.caption(unit.file(video), [(event.start, event.end) for event in video.events]).events
            assert [event.sentences[0] for event in events] == expected[video.id]
    finally:
        hidden.rename(own)


def test_a_file_s_neighbours_are_known_to_the_cache_and_travel_with_the_model(study, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/mine.py").write_text("from animals import NAME\ndef describe(event): return [NAME]")
    for name in ("dog", "cat"):
        (tmp_path / "code/animals.py").write_text(f"NAME = '{name}'")
        unit = study.unit("advinf", overrides={"captioner": f"{tmp_path}/code/mine.py:describe"})
        assert said(unit)["val0"][0] == name
    folder = unit.save_model(tmp_path / "model")
    shutil.rmtree(tmp_path / "code")
    (event,) = Model(folder, trust_code=True).caption(tiny.write_video(tmp_path / "a.mp4", [90] * 8)).events
    assert (event.sentences, event.end) == (("cat",), 2)
