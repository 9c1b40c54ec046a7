"""Whole sentences and blank stretches."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from tiny_vlm import write_scenes, write_vlm

from vcap_lib.captioning import Model, render
from vcap_lib.captioning.formats import FORMATS
from vcap_lib.captioning.scenes import is_blank
from vcap_lib.features.frames import FrameReader
from vcap_lib.text.sentences import has_whole_sentence, polished, whole_sentences, without_reasoning


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Model(write_vlm(tmp_path_factory.mktemp("vlm")), max_tokens=6, brevity=0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a man is singing", "A man is singing."),
        ("a man is playing with a", "A man is playing."),
        ("a dog runs and is in the", "A dog runs."),
        ("a man turns it on", "A man turns it on."),
        ('a sign says "Stop!"', 'A sign says "Stop!"'),
        ("2 men talk", "2 men talk."),
        ("一只狗在跑", "一只狗在跑。"),
        ("कुत्ता दौड़ता है।", "कुत्ता दौड़ता है।"),
    ],
)
def test_a_sentence_gets_a_capital_and_a_stop_and_loses_a_loose_end(text, expected):
    assert polished(text) == expected


@pytest.mark.parametrize(
    ("text", "finished", "only_first", "expected"),
    [
        (" Dr. J. Lee runs 2.5 km. He", False, True, "Dr. J. Lee runs 2.5 km."),
        ("A dog runs. It jumps. It is", False, False, "A dog runs. It jumps."),
        ("A dog runs.\nIt jumps", True, False, "A dog runs. It jumps"),
        ("A dog runs, with a large red", False, True, "A dog runs"),
        ("一只狗在跑、然后", False, True, "一只狗在跑"),
        ("1. A dog runs.\n2. It sits.\n3.", False, False, "A dog runs. It sits."),
        ("1. A dog runs. 2. It sits.", True, False, "A dog runs. It sits."),
        ("3.\n", True, True, "3."),
        ("A man counts to 3. He sits.", True, False, "A man counts to 3. He sits."),
    ],
)
def test_what_was_cut_off_is_dropped(text, finished, only_first, expected):
    assert whole_sentences(text, finished, only_first) == expected


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1. A dog runs.\n2. It sits.", "A dog runs."),
        ("1) A dog runs\n2) It sits", "A dog runs."),
        ("\n**1.** A dog runs. It sits.", "A dog runs."),
        ("### 1.A **dog** runs. It sits.", "A dog runs."),
        ("- A dog runs\n- It sits", "A dog runs."),
        ("I see: 1. A dog runs. 2. It sits.", "I see: A dog runs."),
        ("1.5 litres are poured. It is full.", "1.5 litres are poured."),
        ("1、狗在跑。2、它坐下。", "狗在跑。"),
        ("狗在跑!它坐下", "狗在跑!"),
        ("「止まれ\uff01」と言う。犬が止まる。", "「止まれ\uff01」と言う。"),
        ("他说“停。”狗停下。", "他说“停。”"),
        ("कुत्ता दौड़ता है। वह बैठता है।", "कुत्ता दौड़ता है।"),
        ("کتا دوڑتا ہے\u06d4 وہ بیٹھتا ہے", "کتا دوڑتا ہے\u06d4"),
        ("ውሻ ይሮጣል። ይቀመጣል።", "ውሻ ይሮጣል።"),
        ("ძაღლი დარბის. ის ზის.", "ძაღლი დარბის."),
    ],
)
def test_writing_stops_after_the_first_sentence_of_any_script_or_list(text, first):
    written = next(text[:length] for length in range(len(text) + 1) if has_whole_sentence(text[:length]))
    assert whole_sentences(written, False, True) == whole_sentences(text, True, True) == first


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("I think a dog runs.", "I think a dog runs."),
        ("<think>A cat. No.</think>A dog.", "A dog."),
        ("A cat. No.</think><answer>A dog.</answer>", "A dog."),
        ("[THINK]A cat.[/THINK]A dog.", "A dog."),
        ("<thinking>A cat. No.", None),
    ],
)
def test_the_answer_is_what_follows_the_reasoning(text, answer):
    assert without_reasoning(text) == answer


def test_noise_is_blank_and_a_small_title_is_not():
    noisy = Image.fromarray(np.random.default_rng(0).integers(0, 30, (720, 1280, 3), np.uint8))
    ImageDraw.Draw(title := Image.new("RGB", (1280, 720))).text((600, 350), "The end", font_size=20)
    assert is_blank(noisy) and not is_blank(title)


@pytest.mark.parametrize(
    ("scenes", "events", "expected"),
    [
        ("___rr___bb", "auto", [(3, 5), (8, 10)]),
        ("rr_bb", "auto", [(0, 5)]),
        ("rr____bb", [(0, 3), (3, 5), (5, 8)], [(0, 3), (5, 8)]),
        ("_", "whole", []),
    ],
)
def test_a_blank_stretch_gets_no_sentence(model, tmp_path, scenes, events, expected):
    video = model.caption(folder := write_scenes(tmp_path / "a", scenes), events)
    assert [(event.start, event.end) for event in video.events] == expected
    assert all(isinstance(render({folder: video}, each, tmp_path), str) for each in FORMATS if not expected)


def test_a_field_of_colour_is_described_only_if_it_is_asked_for(model, tmp_path):
    Image.new("RGB", (64, 64), (220, 20, 20)).save(tmp_path / "0.png")
    assert [len(model.caption(tmp_path, events).events) for events in ("auto", "whole", [(0, 1)])] == [0, 1, 1]


def test_an_event_that_is_mostly_blank_is_described_by_what_it_shows(model, tmp_path):
    red, blue, late = (write_scenes(tmp_path / scenes, scenes) for scenes in ("r", "b", "______bb"))
    of_red, of_blue, of_late = (model.caption(each, "whole").events[0].sentences for each in (red, blue, late))
    assert of_late == of_blue != of_red


def test_a_frame_reader_goes_back_when_asked_and_stays_on_the_last_frame(tmp_path):
    reader = FrameReader(write_scenes(tmp_path / "a", "rb_"), 1)
    assert [reader.at(time).getpixel((20, 20)) for time in (1, 0.9, 7)] == [(0, 0, 255), (255, 0, 0), (0, 0, 0)]
