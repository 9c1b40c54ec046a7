"""Files of events: spans with or without captions, for one video or for several."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import warn
from vcap_lib.base.settings import validated
from vcap_lib.data.annotations import parse_videos
from vcap_lib.data.columns import REFERENCES, VIDEO, Columns
from vcap_lib.data.layouts import published_reader, with_possible_header
from vcap_lib.data.model import Seconds
from vcap_lib.data.records import as_table, read_source, subtitle_records
from vcap_lib.data.rows import video_of
from vcap_lib.data.tables import InputTable
from vcap_lib.data.times import Span, holds_spans, names_times, span_reader

_SPANS = TypeAdapter(list[tuple[Seconds, Seconds]])


def read_events(file: Path, encoding: str | None = None, columns: Columns | None = None) -> dict[str, list[Span]]:
    """Spans by video. The name is empty where the file names no videos."""
    columns = columns or Columns()
    source = subtitle_records(file, encoding) if file.is_dir() else read_source(file, encoding)
    if isinstance(source, list) and not any(isinstance(each, dict) for each in source):
        return {"": validated(_SPANS, source, str(file))}
    if isinstance(source, dict) and isinstance(source.get("results"), dict | list):
        source = source["results"]
    if isinstance(source, dict) and not columns.keys:
        listed = {name: _listed_spans(entry) for name, entry in source.items()}
        if None not in listed.values():
            return {name: validated(_SPANS, spans, f"{file}: '{name}'") for name, spans in listed.items()}
        if published_reader(source, file):
            return {video.id: [(each.start, each.end) for each in video.events] for video in parse_videos(source, file)}
    table = as_table(source, file, columns, captions=())
    if table is None:
        error = InputError(f"{file}: expected JSON, subtitles, or a table whose header names 'start' and 'end'")
        raise with_possible_header(error, str(source), start="KEY", end="KEY")
    return _table_spans(table)


def _listed_spans(entry: Any) -> Any:
    """ActivityNet's annotations have `timestamps`, its proposals a `segment`, and its captions a `timestamp`."""
    if isinstance(entry, dict):
        return entry.get("timestamps")
    if not isinstance(entry, list):
        return None
    spans = [each.get("segment", each.get("timestamp")) if isinstance(each, dict) else each for each in entry]
    return spans if all(isinstance(span, list) for span in spans) else None


def _table_spans(table: InputTable) -> dict[str, list[Span]]:
    video = table.column("video", VIDEO[:-1])  # the last of these, `name`, is more likely the event's here
    if not holds_spans(table):  # they may be nested, as in `events.start`
        table.taken.update(at for at, name in enumerate(table.meanings) if names_times([name]))
    table.taken.update(table.named(REFERENCES))
    spans_in = span_reader(table)
    if table.left() and not holds_spans(table):
        raise table.refusal("no columns are known to hold the times", start="KEY", end="KEY")
    table.report_ignored(warn)
    spans: dict[str, dict[Span, None]] = {}
    for row in table.rows:
        spans.setdefault("" if video is None else video_of(row, video), {}).update(dict.fromkeys(spans_in(row)))
    return {name: list(each) for name, each in spans.items()}
