"""The spans of events that a user gives, in a file or as pairs."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import is_json, parse_json, read_text, warn
from vcap_lib.base.settings import validated
from vcap_lib.data.annotations import parse_videos
from vcap_lib.data.layouts import video_of
from vcap_lib.data.model import MAX_EVENTS, Event, Seconds
from vcap_lib.data.predictions import read_predictions
from vcap_lib.data.tables import VIDEO, InputTable, has_spans, header_lines, json_table, span_reader, text_table
from vcap_lib.features.events import Span

_SPANS = TypeAdapter(list[tuple[Seconds, Seconds]])


def joined(events: Iterable[Event]) -> list[Event]:
    """Events that touch or overlap, and have the same sentence, become one. They come in order of their start."""
    kept: list[Event] = []
    latest: dict[tuple[str, ...], int] = {}
    for event in events:
        if (at := latest.get(event.sentences)) is not None and kept[at].end >= event.start:
            kept[at] = replace(kept[at], end=max(kept[at].end, event.end))
        else:
            latest[event.sentences] = len(kept)
            kept.append(event)
    return kept


def read_events(file: Path, encoding: str | None = None) -> dict[str, list[Span]]:
    """Spans by video. The name is empty where the file names no videos."""
    text = read_text(file, encoding)
    if not is_json(text):
        for header in header_lines(text):
            if has_spans(header[2]):
                return _table_spans(text_table(text, file, header))
        raise InputError(f"{file}: expected JSON, or a table whose header names the columns 'start' and 'end'")
    content = parse_json(text, file)
    if isinstance(content, list):
        if content and isinstance(content[0], dict):
            return _table_spans(json_table(content, file))
        return {"": validated(_SPANS, content, str(file))}
    if all(isinstance(each, dict) and "timestamps" in each for each in content.values()):
        return {name: validated(_SPANS, each["timestamps"], f"{file}: '{name}'") for name, each in content.items()}
    listed = content.get("results", content)
    if isinstance(listed, dict) and all(map(_is_of_spans, listed.values())):
        return {name: validated(_SPANS, [*map(_span, each)], f"{file}: '{name}'") for name, each in listed.items()}
    if "results" in content:
        events = read_predictions(file, encoding=encoding)
    else:
        events = {video.id: list(video.events) for video in parse_videos(text, file)}
    return {name: [(event.start, event.end) for event in each] for name, each in events.items()}


def _is_of_spans(entries: Any) -> bool:
    return isinstance(entries, list) and all(isinstance(_span(each), list) for each in entries)


def _span(entry: Any) -> Any:
    """ActivityNet's proposals have a `segment`, and its captions a `timestamp`."""
    return entry.get("segment", entry.get("timestamp")) if isinstance(entry, dict) else entry


def _table_spans(table: InputTable) -> dict[str, list[Span]]:
    # The last of these names, `name`, is more likely the event's here.
    video, spans_in = table.column(*VIDEO[:-1]), span_reader(table)
    table.report_ignored(warn)
    spans: dict[str, dict[Span, None]] = {}
    for row in table.rows:
        spans.setdefault("" if video is None else video_of(row, video), {}).update(dict.fromkeys(spans_in(row)))
    return {name: list(each) for name, each in spans.items()}


def spans_of(video: Path, listed: Mapping[str, Sequence[Span]], file: Path) -> Sequence[Span]:
    """A video goes by its path or any end of that, down to its file name, with or without the extension."""
    parts = video.absolute().parts
    ends = [Path(*parts[first:]) for first in range(1, len(parts))]
    spellings = {_spelling(each.as_posix()) for end in [video, *ends] for each in (end, end.parent / end.stem)}
    for name in sorted(listed, key=len, reverse=True):
        if not name or _spelling(name) in spellings or _spelling(name.removeprefix("v_")) in spellings:
            return listed[name]
    raise InputError(f"{video}: {file} lists no events for it, only for {some(listed, 3) or 'nothing'}")


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").lower()


class GivenEvents:
    """A file of events is read once for all the videos that it serves."""

    def __init__(self) -> None:
        self._listed = cache(lambda file, encoding, changed: read_events(file, encoding))

    def spans(
        self, video: Path, events: str | Path | Sequence[Span], encoding: str | None = None
    ) -> Sequence[Span] | None:
        """None where they have to be found."""
        if not video.exists():
            raise InputError(f"{video}: no such file")
        if events == "auto":
            return None
        if events == "whole":
            return [(0.0, math.inf)]
        if isinstance(events, str | Path):
            file = Path(events).expanduser()
            if not file.is_file():
                raise InputError(f"{file}: no such file. The events should be auto, whole, or a file")
            events = spans_of(video, self._listed(file, encoding, file.stat().st_mtime_ns), file)
        if not 0 < len(events) <= MAX_EVENTS:
            raise InputError(f"{video}: {len(events):,} events are given, where 1 to {MAX_EVENTS:,} are allowed")
        return events
