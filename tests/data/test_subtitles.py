import pytest

from vcap_lib.base.errors import InputError
from vcap_lib.data.model import Event
from vcap_lib.data.subtitles import read_subtitles

SRT = """1
00:00:00,000 --> 00:00:04,000
{\\an8}<i>Salt</i> &
pepper

2
00:00:04,000 --> 00:01:09,500
Count to
42
"""
VTT = """WEBVTT - a title

NOTE made by hand

intro
00:00.000 --> 00:04.000 align:start
<v Ann>Salt &amp; <c.red>pepper</c>

NOTE no text of a cue

second cue
00:00:04.000 --> 00:01:09.500
Count to
42
"""
ROLLING = """WEBVTT
Kind: captions

00:00:00.000 --> 00:00:02.000 align:start position:0%
\x20
add<00:00:00.500><c> the</c><00:00:01.000><c> salt</c>

00:00:02.000 --> 00:00:02.010 align:start position:0%
add the salt
\x20

00:00:02.010 --> 00:00:04.000 align:start position:0%
add the salt
and<00:00:03.000><c> stir</c>
"""


def read(tmp_path, text):
    (tmp_path / "clip").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return read_subtitles(tmp_path / "clip")


@pytest.mark.parametrize("text", [SRT, VTT])
def test_cues_are_plain_text_with_times(tmp_path, text):
    assert read(tmp_path, text) == [Event(("Salt & pepper",), 0, 4), Event(("Count to 42",), 4, 69.5)]


def test_rolling_lines_count_once(tmp_path):
    assert [event.sentences[0] for event in read(tmp_path, ROLLING)] == ["add the salt", "", "and stir"]


@pytest.mark.parametrize("text", ["just words", SRT.replace("00:01:09,500", "later")])
def test_a_cue_without_times_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="line of times"):
        read(tmp_path, text)
