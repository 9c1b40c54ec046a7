"""Edited video: its cuts, and the scenes between them."""

from itertools import combinations, pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vcap_lib.captioning.scenes import SHORTEST_SCENE, Cuts, _first_rows, find_scenes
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


def test_flicker_is_no_cut():
    scores = {at / 25: 8.0 + at % 3 for at in range(50)} | {1.0: 40.0}
    assert Cuts(scores).found() == {1.0: 40.0}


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
