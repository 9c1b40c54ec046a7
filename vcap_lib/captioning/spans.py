"""The spans of events that a user gives, in a file or as pairs."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from vcap_lib.base.errors import InputError, some
from vcap_lib.data.columns import Columns
from vcap_lib.data.events import read_events
from vcap_lib.data.media import matching_ids
from vcap_lib.data.model import MAX_EVENTS, Event
from vcap_lib.features.events import Span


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


def spans_of(video: Path, listed: Mapping[str, Sequence[Span]], file: Path) -> Sequence[Span]:
    """A video goes by its path or any end of that, down to its file name, with or without the extension."""
    parts = video.absolute().parts
    ends = [Path(*parts[first:]) for first in range(1, len(parts))]
    spellings = {_spelling(each.as_posix()) for end in [video, *ends] for each in (end, end.parent / end.stem)}
    for name in sorted(listed, key=len, reverse=True):
        if not name or _spelling(name) in spellings or _spelling(name.removeprefix("v_")) in spellings:
            return listed[name]
    for name in matching_ids(listed, [video.as_posix()]):  # a longer path, as from another machine
        return listed[name]
    raise InputError(f"{video}: {file} lists no events for it, only for {some(listed, 3) or 'nothing'}")


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").lower()


def _read(file: Path, encoding: str | None, columns: Columns) -> dict[str, list[Span]]:
    listed = read_events(file, encoding, columns)
    columns.require_found()
    return listed


class GivenEvents:
    """A file of events is read once for all the videos that it serves."""

    def __init__(self) -> None:
        self._listed = cache(lambda file, encoding, columns, changed: _read(file, encoding, Columns(columns)))

    def spans(
        self, video: Path, events: str | Path | Sequence[Span], encoding: str | None = None, columns: str | None = None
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
            if not file.exists():
                raise InputError(f"{file}: no such file. The events should be auto, whole, or a file")
            events = spans_of(video, self._listed(file, encoding, columns, file.stat().st_mtime_ns), file)
        if not 0 < len(events) <= MAX_EVENTS:
            raise InputError(f"{video}: {len(events):,} events are given, where 1 to {MAX_EVENTS:,} are allowed")
        return events
