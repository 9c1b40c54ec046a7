"""Edited video: its cuts, and the scenes between them."""

from itertools import combinations, pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from vcap_lib.captioning.cuts import SOFT, Cuts
from vcap_lib.captioning.scenes import SHORTEST_SCENE, _first_rows, find_scenes
from vcap_lib.captioning.spans import joined
from vcap_lib.data import Event
from vcap_lib.features.frames import Frame, timed_frames
from vcap_lib.features.streams import Rows

PLACES = np.random.default_rng(0).standard_normal((26, 256))


def scenes_of(shots, cuts=None):
    """A shot is its place and its seconds. Another angle on place `a` is `A`. There is a row every two seconds."""
    ends = np.cumsum([seconds for _, seconds in shots])

    def look(times):
        names = [shots[at][0] for at in ends.searchsorted(times, "right")]
        return np.array([PLACES[ord(name.lower()) - 97] + 0.5 * name.isupper() * PLACES[25] for name in names])

    times = np.arange(0, ends[-1], 2.0)
    cuts = dict.fromkeys(ends[:-1].tolist(), 20.0) if cuts is None else cuts
    return find_scenes((0, ends[-1]), cuts, lambda: Rows(look(times), times), look, 1)


def test_cuts_are_found_on_their_frame_and_a_pan_is_none(tmp_path):
    chance, file = np.random.default_rng(0), tmp_path / "edited.mp4"
    with av.open(str(file), "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=96, height=64)
        for frames, brightest in ((31, 255), (13, 255), (40, 90), (20, 90)):
            scenery = Image.fromarray(chance.integers(0, brightest, (4, 12, 3), np.uint8)).resize((192, 64))
            for at in range(frames):
                container.mux(stream.encode(av.VideoFrame.from_image(scenery.crop((at, 0, at + 96, 64)))))
        container.mux(stream.encode())
    list((cuts := Cuts()).noting(timed_frames(file)))
    assert [25 * time for time in cuts.found()] == pytest.approx([31, 44, 84])


def test_each_slide_that_is_held_starts_with_a_cut():
    def slide(shade, end):
        return Frame(lambda square: Image.new("L", (8, 8), shade).convert("RGB"), end, held=True)

    list((cuts := Cuts()).noting((5 * at, slide(60 * at, 5 * at + 5)) for at in range(4)))
    assert list(cuts.found()) == [5, 10, 15]


def cuts_of(pictures, rate=10):
    frames = (
        (at / rate, Frame(lambda square, shown=shown: shown, (at + 1) / rate)) for at, shown in enumerate(pictures)
    )
    list((cuts := Cuts()).noting(frames))
    return list(cuts.found())


def panning(seed, frames):
    scenery = Image.fromarray(np.random.default_rng(seed).integers(0, 255, (6, 20, 3), np.uint8)).resize((800, 240))
    return [scenery.crop((at // 2, 0, at // 2 + 320, 240)) for at in range(frames)]


def test_a_change_of_slide_is_a_cut_beside_a_speaker_and_a_moving_pointer():
    def slide(at):
        picture = Image.new("RGB", (320, 180), "white")
        draw = ImageDraw.Draw(picture)
        draw.text((20, 20), ["Why bees matter", "The budget", "Thank you"][at // 30], "black", font_size=16)
        draw.ellipse((260 + at % 7, 120, 300 + at % 7, 170), "brown")
        draw.rectangle((100 + 20 * (at // 14), 100, 104 + 20 * (at // 14), 106), "black")
        return picture

    assert cuts_of(map(slide, range(90))) == [3, 6]


@pytest.mark.parametrize("steps", [6, 10, 20])
@pytest.mark.parametrize("through", [None, "black", "white"])
def test_a_dissolve_or_a_fade_between_moving_shots_is_one_cut_at_its_middle(through, steps):
    def shown(at, old, new):
        share = float(np.clip((at - 40) / steps + 0.5, 0, 1))
        if through is None:
            return Image.blend(old, new, share)
        return Image.blend(Image.new("RGB", old.size, through), old if share < 0.5 else new, abs(2 * share - 1))

    assert cuts_of(map(shown, range(80), panning(0, 80), panning(1, 80))) == [pytest.approx(4, abs=0.25)]


def test_a_dissolve_between_two_slides_of_one_design_is_a_cut():
    slides = [panning(0, 1)[0] for _ in range(2)]
    for slide, title in zip(slides, ["Why bees matter", "The budget"], strict=True):
        ImageDraw.Draw(slide).text((20, 20), title, "white", font_size=30)
    shown = (Image.blend(*slides, float(np.clip(at / 10 - 3.5, 0, 1))) for at in range(80))
    assert cuts_of(shown) == [pytest.approx(4, abs=0.25)]


def test_a_dark_shot_is_no_fade_and_a_long_pan_no_dissolve():
    dark = [each.point(lambda level: level // 8) for each in panning(1, 30)]
    assert cuts_of([*panning(0, 100), *dark, *panning(2, 30)]) == [10, 13]


def test_flicker_is_no_cut():
    scores = {at / 25: 8.0 + at % 3 for at in range(50)} | {1.0: 40.0}
    assert Cuts(scores).found() == {1.0: 40.0}


def test_the_frames_of_a_fade_have_no_say_in_the_scenes():
    times = np.arange(12.0)
    vectors = PLACES[times.astype(int) // 4]
    vectors[[4, 8]] = 3 * PLACES[25]
    scenes = find_scenes((0, 12), {4: SOFT, 8: SOFT}, lambda: Rows(vectors, times), pytest.fail, 1)
    assert scenes == [(0, 4), (4, 8), (8, 12)]


def test_short_shots_of_one_place_are_joined_and_the_borders_are_cuts():
    dialogue = [("a", 3.1), ("A", 2.9), ("a", 3), ("A", 3.3)]
    assert scenes_of([*dialogue, ("b", 5), ("c", 4)]) == pytest.approx(
        np.array([(0, 12.3), (12.3, 17.3), (17.3, 21.3)])
    )


@pytest.mark.parametrize(("between", "border"), [("A", 7.5), ("B", 6.5)])
@pytest.mark.parametrize("sharper", [6.5, 7.5])
def test_a_shot_that_no_row_saw_joins_its_own_scene(between, border, sharper):
    cuts = {6.5: 10.0, 7.5: 10.0} | {sharper: 30.0}
    assert scenes_of([("a", 6.5), (between, 1), ("b", 6.5)], cuts) == [(0, border), (border, 14)]


def test_a_long_take_is_left_to_the_features():
    assert scenes_of([("a", 20), ("b", 20)], {}) == [(0, 19), (19, 40)]
    assert scenes_of([("a", 20), ("b", 20), ("c", 5)], {40: 20}) == [(0, 19), (19, 40), (40, 45)]


def test_a_short_clip_without_a_cut_needs_no_features():
    assert find_scenes((0, 12), {0.5: 50}, pytest.fail, pytest.fail, 1) == [(0, 12)]


@given(st.integers(0, 1000))
def test_the_scenes_are_the_cheapest_of_all_divisions(seed):
    signal = np.random.default_rng(seed).standard_normal((8, 2))

    def cost(firsts):
        parts = np.split(signal, firsts)
        return sum(len(part) * part.var(0).sum() + 1 for part in parts)

    divisions = (list(each) for count in range(4) for each in combinations(range(1, 8), count))
    allowed = (each for each in divisions if all(2 * (b - a) >= SHORTEST_SCENE for a, b in pairwise([0, *each, 8])))
    assert _first_rows(signal, {row: 2 * row for row in range(9)}, 1) == min(allowed, key=cost)


def test_neighbours_with_one_sentence_are_joined_but_not_across_a_gap():
    events = [Event("a", 0, 2), Event("a", 2, 5), Event("b", 3, 6), Event("a", 4, 7), Event("a", 8, 9)]
    assert joined(events) == [Event("a", 0, 7), Event("b", 3, 6), Event("a", 8, 9)]
