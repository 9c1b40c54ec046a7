"""SRT and WebVTT subtitles, as plain text with times."""

import html
import re
import warnings
from pathlib import Path

import pysubs2

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_text
from vcap_lib.base.settings import validated
from vcap_lib.data.model import CAPTION, Event

SUBTITLE_SUFFIXES = {".srt", ".vtt"}
_TIMING = re.compile(r"^ *[\d:.,]+ *-->", re.MULTILINE)
_VTT_CUE = re.compile(r"^.*-->.*(?:\n(?!.*-->).+)*", re.MULTILINE)
_WORD_TIME = re.compile(r"<[\d:.]+>")


def read_subtitles(path: Path, encoding: str | None = None) -> list[Event]:
    """An event for each cue, in order of time. Its one sentence has no markup or line breaks, and may be empty."""
    return parse_subtitles(read_text(path, encoding), path)


def parse_subtitles(text: str, path: Path) -> list[Event]:
    is_vtt = text.lstrip().startswith("WEBVTT")
    is_rolling = is_vtt and bool(_WORD_TIME.search(text))
    if is_vtt:  # pysubs2 would read comments and the names of cues as text, and the times of words as cues
        text = "".join(f"1\n{cue}\n\n" for cue in _VTT_CUE.findall(_WORD_TIME.sub("", text)))
    with warnings.catch_warnings(action="ignore"):
        # The closing number is taken for the next cue's, so that a last cue such as "42" keeps its text.
        cues = pysubs2.SSAFile.from_string(f"{text}\n\n0\n", format_="vtt" if is_vtt else "srt")
    if len(cues) != len(_TIMING.findall(text)) or (text.strip() and not cues):
        example = "00:01.500 --> 00:04.000" if is_vtt else "00:00:01,500 --> 00:00:04,000"
        raise InputError(f"{path}: expected subtitles, each under a line of times such as {example}")
    events = []
    last_line = ""
    for number, cue in enumerate(sorted(cues, key=lambda cue: cue.start), 1):
        lines = [" ".join(line.split()) for line in html.unescape(cue.plaintext).strip().split("\n")]
        # YouTube's automatic subtitles start each cue with the last line of the one before.
        new_lines = lines[1:] if is_rolling and lines[0] == last_line else lines
        last_line = lines[-1]
        sentence = validated(CAPTION, " ".join(filter(None, new_lines)), f"{path}: cue {number}")
        events.append(Event((sentence,), cue.start / 1000, cue.end / 1000))
    return events
