"""A video's events: found at change points in its features, or read from a file."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import is_json, parse_json, read_text, warn
from vcap_lib.base.settings import validated
from vcap_lib.data.annotations import parse_videos
from vcap_lib.data.layouts import video_of
from vcap_lib.data.media import FileFinder
from vcap_lib.data.model import Event, Seconds
from vcap_lib.data.predictions import read_predictions
from vcap_lib.data.tables import VIDEO, InputTable, has_spans, header_lines, json_table, span_reader, text_table
from vcap_lib.features.events import Span
from vcap_lib.features.streams import Rows

SHORT_CLIP, SHORTEST_EVENT = 16, 6  # seconds
PENALTY = 1.0  # chosen on the validation videos of charades-1k
_SPANS = TypeAdapter(list[tuple[Seconds, Seconds]])


def find_events(
    rows: Rows,
    duration: float,
    scale: float,
    penalty: float = PENALTY,
    shortest: float = SHORTEST_EVENT,
    whole_up_to: float = SHORT_CLIP,
) -> list[Span]:
    """Cut where the features' mean shifts, by penalised least squares (Killick, Fearnhead and Eckley, 2012).

    Errors are summed over seconds and measured in the training videos' spread, `scale`. So one penalty serves any
    backbone and rate, and a video in which nothing changes stays whole.
    """
    from ruptures import KernelCPD

    assert rows.times is not None
    gap = duration / len(rows.vectors)
    least = max(2, round(shortest / gap))
    if duration <= whole_up_to or len(rows.vectors) < 2 * least:
        return [(0.0, duration)]
    signal = (rows.vectors - rows.vectors.mean(0)) * (math.sqrt(gap / rows.vectors.shape[1]) / scale)
    *changes, _ = KernelCPD("linear", min_size=least).fit(signal.astype(np.float64)).predict(pen=penalty)
    cuts = [float(rows.times[row - 1] + rows.times[row]) / 2 for row in changes]
    return list(pairwise([0.0, *cuts, duration]))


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
    """A video goes by its path or its file name, with or without the extension."""
    finder = FileFinder(Path(video.anchor), [video])
    for name in sorted(listed, key=len, reverse=True):
        if not name or finder.find(name) or finder.find(name.removeprefix("v_")) or Path(name) == video:
            return listed[name]
    raise InputError(f"{video}: {file} lists no events for it, only for {some(listed, 3) or 'nothing'}")
