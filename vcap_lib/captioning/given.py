"""The events that a user asks to have described."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from vcap_lib.base.errors import InputError
from vcap_lib.captioning.events import Span, read_events, spans_of
from vcap_lib.data.model import MAX_EVENTS


class GivenEvents:
    """A file of events is read once for all the videos that it serves."""

    def __init__(self) -> None:
        self._listed = cache(lambda file, changed: read_events(file))

    def spans(self, video: Path, events: str | Path | Sequence[Span]) -> Sequence[Span] | None:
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
            events = spans_of(video, self._listed(file, file.stat().st_mtime_ns), file)
        if not 0 < len(events) <= MAX_EVENTS:
            raise InputError(f"{video}: {len(events):,} events are given, where 1 to {MAX_EVENTS:,} are allowed")
        return events
