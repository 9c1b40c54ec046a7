"""What is said in videos: transcripts that come cut into events, and timed lines that any span can be cut from."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json
from vcap_lib.base.settings import validated
from vcap_lib.data.media import FileFinder, matching_ids, without_extension
from vcap_lib.data.model import Caption, Event, Name, Video

WHISPER = "whisper"  # as `data.speech`
_LANGUAGE = re.compile(r"\.(?:[a-z]{2}|eng)(?:[-_]\w+)*$", re.IGNORECASE)
# As in "[Music]", "♪ sung words ♪", and a whole line such as "(applause)" or "*laughs*".
_SOUNDS = re.compile(r"\[[^\[\]]*\]|[♪♫🎵🎶]+[^♪♫🎵🎶]*[♪♫🎵🎶]*|^[\s-]*(?:\([^()]*\)|\*[^*]*\*)[\s.]*$")

type Transcripts = dict[str, dict[str, list[str]]]
"""Lines of speech by the video's id, and then by the event's."""


def read_transcripts(path: Path, videos: Iterable[Video], encoding: str | None = None) -> Transcripts:
    """From JSON with a text or a list of lines under `VIDEO_EVENT`, or under `VIDEO` for a video of one event."""
    listed = validated(TypeAdapter(dict[Name, list[Caption] | Caption | None]), read_json(path, encoding), str(path))
    events = {video.id: [str(event.id) for event in video.events] for video in videos}
    clips = matching_ids(listed, [name for name, ids in events.items() if len(ids) == 1])
    owners = matching_ids({key.rpartition("_")[0] for key in listed}, events)

    found: Transcripts = {}
    for key, said in listed.items():
        name, _, event = key.rpartition("_")
        if key in clips:
            video = clips[key]
            event = events[video][0]
        elif name in owners and event in events[owners[name]]:
            video = owners[name]
        else:
            continue
        lines = said if isinstance(said, list) else (said or "").splitlines()
        found.setdefault(video, {})[event] = [" ".join(line.split()) for line in lines if line.strip()]
    if not any(key.endswith("_0") for key in listed):
        for name, video in owners.items():
            count = str(len(events[video]))
            if "0" in events[video] and count not in events[video] and f"{name}_{count}" in listed:
                raise InputError(f"{path}: '{name}_{count}' is past its video's last event. Count events from 0")
    if not found:
        video, ids = next(iter(events.items()))
        raise InputError(
            f"{path}: holds no transcript of an annotated event, such as '{video}_{ids[0]}'. "
            f"It has {some(listed, 2) or 'none'}"
        )
    return found


def find_subtitles(folder: Path, files: Sequence[Path], ids: Iterable[str]) -> dict[str, Path]:
    """The file of each id that has one. `a.srt` goes before `a.en.srt`, and that before other languages."""
    best: dict[Path, Path] = {}  # by the path without suffix and language
    for file in sorted(files, key=lambda file: (".en" not in file.name.lower(), file)):
        best.setdefault(file.with_name(without_extension(_LANGUAGE.sub("", file.stem)) + ".srt"), file)
    for file in sorted(files, reverse=True):
        best[file.with_suffix(".srt")] = file
    finder = FileFinder(folder, list(best))
    found = {}
    for name in ids:
        spellings = [name, name.removeprefix("v_"), without_extension(name)]
        if match := next(filter(None, (finder.find(f"{each}.srt") for each in spellings)), None):
            found[name] = best[match]
    return found


def spoken(cues: Iterable[Event]) -> list[Event]:
    """The cues without what they note of music and other sounds, and without those that then have no word left."""
    lines = []
    for cue in cues:
        text = " ".join(_SOUNDS.sub(" ", cue.sentences[0]).split())
        if any(map(str.isalnum, text)):
            lines.append(Event((text,), cue.start, cue.end))
    return lines


def lines_in(lines: Iterable[Event], start: float, end: float) -> list[str]:
    """What is said in a span: the lines of which it holds half or more, and those that last through half of it."""
    said = []
    for line in lines:
        shared = min(end, line.end) - max(start, line.start)
        if 2 * shared >= min(line.end - line.start, end - start):
            said.append(line.sentences[0])
    return said
