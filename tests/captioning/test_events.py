import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcap_lib import InputError
from vcap_lib.captioning.scenes import SHORTEST_EVENT, find_events
from vcap_lib.captioning.spans import spans_of
from vcap_lib.data.events import read_events
from vcap_lib.features.streams import Rows


def scenes(seconds, rate=1, width=64, seed=0):
    """Each scene is a random vector, held for its seconds with a little noise."""
    chance = np.random.default_rng(seed)
    vectors = chance.standard_normal((len(seconds), width)).repeat(np.multiply(seconds, rate), 0)
    rows = Rows(vectors + 0.2 * chance.standard_normal(vectors.shape), (np.arange(len(vectors)) + 0.5) / rate)
    return rows, sum(seconds)


@pytest.mark.parametrize(("rate", "width"), [(1, 64), (4, 64), (1, 768)])
def test_cuts_fall_where_the_scene_changes_at_any_rate_and_width(rate, width):
    assert find_events(*scenes([10, 25, 8], rate, width), scale=1) == [(0, 10), (10, 35), (35, 43)]


@pytest.mark.parametrize("seconds", [[600], [8, 8], [3, 3, 3], [1]])
def test_one_scene_or_a_short_clip_stays_whole(seconds):
    assert find_events(*scenes(seconds), scale=1) == [(0, sum(seconds))]


@given(st.lists(st.integers(1, 20), min_size=1, max_size=8))
def test_events_cover_the_video_and_none_is_too_short(seconds):
    spans = find_events(*scenes(seconds), scale=1)
    assert (spans[0][0], spans[-1][1]) == (0, sum(seconds)) and all(a[1] == b[0] for a, b in pairwise(spans))
    assert len(spans) == 1 or min(end - start for start, end in spans) >= SHORTEST_EVENT


@pytest.mark.parametrize(
    "text",
    [
        "start,end\n0,5\n5,65.5\n",
        "\ufeffMy events\r\n\r\nStart (s);End (s)\r\n0;5\r\n;\r\n5;65,5\r\n",
        "video\tstart\tend\tcaption\nclip.MP4\t0:00\t0:05\ta\nclip.MP4\t0:05\t1:05.5\tb\nother\t1\t2\tc\n",
        "[[0, 5], [5, 65.5]]",
        "name,start_ms,end_ms\nintro,0,5000\nrest,5000,65500\n",
        '{"start": 0, "end": 5}\n{"start": 5, "end": 65.5}\n',
        json.dumps({"v_clip": {"timestamps": [[0, 5], [5, 65.5]]}}),
        json.dumps({"clip": [[0, 5], [5, 65.5]]}),
        json.dumps({"results": {"clip": [{"score": 1, "segment": span} for span in ([0, 5], [5, 65.5])]}}),
        json.dumps({"results": {"clip": [{"sentence": "a", "timestamp": span} for span in ([0, 5], [5, 65.5])]}}),
    ],
)
def test_every_layout_of_events_gives_the_same_spans(tmp_path, text):
    (file := tmp_path / "events").write_bytes(text.encode())
    assert spans_of(Path("films/clip.mp4"), read_events(file), file) == [(0, 5), (5, 65.5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0,5\n", "header"), ("start,end\n0,soon\n", "line 2"), ("video,start,end\nother,0,5\n", "only for other")],
)
def test_a_bad_file_of_events_names_its_fault(tmp_path, text, cause):
    (file := tmp_path / "events.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        spans_of(Path("clip.mp4"), read_events(file), file)
