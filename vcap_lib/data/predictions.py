"""Prediction files: a submission to ActivityNet, COCO results, any other JSON or table with ids, or bare lines."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import Remark, is_json, numbered_lines, parse_json, read_text, warn
from vcap_lib.base.settings import validated
from vcap_lib.data.layouts import CocoCaption, entries, read_id_lines, table_events, unquoted, without_titles
from vcap_lib.data.media import matching_ids
from vcap_lib.data.model import CAPTION, Caption, Event, Seconds
from vcap_lib.data.tables import (
    CAPTIONS,
    OUTPUTS,
    PREDICTIONS,
    SEPARATORS,
    TRUTH,
    VIDEO,
    InputTable,
    columns_named,
    find_header,
    holds_spans,
    json_table,
    keyed_table,
    text_table,
)

type Predictions = dict[str, list[Event]]

# Columns that may hold words, but not a model's caption.
_NO_OUTPUT = (
    *VIDEO,
    TRUTH,
    ".*(prompt|question|query|instruction|input|label|category|title|name|note|comment|token)s?",
    "model|system|method",
)


class _PredictedEvent(BaseModel):
    sentence: Caption
    timestamp: tuple[Seconds, Seconds] | None = None


def read_predictions(
    path: str | Path, order: Sequence[str] = (), encoding: str | None = None, remark: Remark = warn
) -> Predictions:
    """Each video's predicted events, of one sentence each. Lines without ids are matched to the ids in `order`."""
    path = Path(path)
    text = read_text(path, encoding)
    if is_json(text):
        return _read_json(parse_json(text, path), path, remark)
    if header := find_header(text, PREDICTIONS):
        return _read_table(text_table(text, path, header), remark)
    separator = _separator_after_ids(text, order)
    if separator is None:
        return _read_lines(text, order, path)
    if separator in "\t ":
        videos = read_id_lines(text if separator == "\t" else re.sub(r"(?m)^ *(\S+) ", "\\1\t", text), path)
        return {video.id: [Event((each,)) for each in video.events[0].sentences] for video in videos}
    return _read_table(text_table(without_titles(text, separator), path, (0, separator, ["video", "caption"])), remark)


def _read_json(content: Any, path: Path, remark: Remark) -> Predictions:
    for key in ("results", "predictions"):
        if isinstance(content, dict) and isinstance(content.get(key), dict | list):
            content = content[key]
    if isinstance(content, list) and content and _is_coco(content[0]):
        return _read_coco_results(content, path, remark)
    if isinstance(content, dict) and all(map(_is_submitted, content.values())):
        return _read_submission(content, path, remark)
    return _read_table(json_table(content, path), remark)


def _is_coco(entry: Any) -> bool:
    return isinstance(entry, dict) and "image_id" in entry and isinstance(entry.get("caption"), str)


def _read_coco_results(records: list[Any], path: Path, remark: Remark) -> Predictions:
    table = keyed_table(records, "image_id", path)
    if _predicted_columns(table) != [table.names.index("caption")] or holds_spans(table):
        return _read_table(table, remark)
    predictions: Predictions = {}
    for entry in entries(CocoCaption, records, path, "the results", "image_id"):
        predictions.setdefault(entry.image_id, []).append(Event((entry.caption,)))
    return predictions


def _is_submitted(events: Any) -> bool:
    return isinstance(events, list) and all(isinstance(each, dict) and "sentence" in each for each in events)


def _read_submission(videos: dict[str, list[Any]], path: Path, remark: Remark) -> Predictions:
    """Unlike a table's, these events keep the file's order."""
    table = json_table({name: events for name, events in videos.items() if events}, path)
    other_text = any(table.names[at] != "sentence" for at in _predicted_columns(table))
    other_times = "timestamp" not in table.names and holds_spans(table)
    if other_text or other_times:
        return _read_table(table, remark)
    shape = TypeAdapter(list[_PredictedEvent])
    predictions = {}
    for name, raw in videos.items():
        events = validated(shape, raw, f"{path}: video '{name}'")
        predictions[name] = [Event((event.sentence,), *(event.timestamp or ())) for event in events]
    return predictions


def _read_table(table: InputTable, remark: Remark) -> Predictions:
    predictions: Predictions = {}
    for _, name, events in table_events(table, _predicted_columns(table)):
        predictions.setdefault(name, []).extend(events)
    table.report_ignored(remark)
    return {name: sorted(events, key=lambda event: event.start) for name, events in predictions.items()}


def _predicted_columns(table: InputTable) -> list[int]:
    """The columns of the model's text. Result files often keep the true captions too, so any doubt is refused."""
    if outputs := columns_named(table.names, OUTPUTS):
        table.take(outputs)
        return outputs
    captions = columns_named(table.names, CAPTIONS)
    for at, name in enumerate(table.names):
        if captions and at not in captions and not columns_named([name], _NO_OUTPUT) and table.holds_sentences(at):
            raise InputError(
                f"{table.path}: both '{table.names[captions[0]]}' and '{name}' hold sentences. "
                "Name the model's 'prediction'"
            )
    return captions


def _separator_after_ids(text: str, ids: Sequence[str]) -> str | None:
    """Lines that start with ids must never be matched by their order, even if the ids are not the references'."""
    for separator in SEPARATORS + " ":
        body = text if separator == " " else without_titles(text, separator)
        lines = [line.strip(" ") for _, line in numbered_lines(body)]
        firsts = [unquoted(line.partition(separator)[0]) for line in lines if separator in line]
        known = matching_ids(firsts, ids)
        if separator == " ":  # "a" and "2" start captions too
            found = sum(name in known and not name.isalpha() for name in set(firsts))
        else:
            found = sum(name in known or bool(re.fullmatch(r"(?=.*[\d_])\S+", name)) for name in firsts)
        if 2 * found > len(lines):
            return separator
    return None


def _read_lines(text: str, order: Sequence[str], path: Path) -> Predictions:
    lines = text.removesuffix("\n").split("\n")
    if len(lines) != len(order):  # an empty line is an empty caption only where the count then fits
        lines = [line for line in lines if line.strip()]
    if len(lines) != len(order):
        raise InputError(f"{path}: {len(lines):,} captions without ids cannot be matched to {len(order):,} videos")
    if lines and all("\t" in line for line in lines):
        raise InputError(f"{path}: every line holds a tab, but starts with no id of the references")
    if 2 * len(matching_ids((re.split(f"[{SEPARATORS}]", line)[-1] for line in lines), order)) > len(lines):
        raise InputError(f"{path}: the lines end in ids. Put the ids first, or add a header such as caption,video")
    return {
        name: [Event((validated(CAPTION, line.strip(), f"{path}: video '{name}'"),))]
        for name, line in zip(order, lines, strict=True)
    }


def with_ids_of(predictions: Predictions, ids: Iterable[str]) -> Predictions:
    """The predictions under the ids that they stand for. Those that fit no id keep their own."""
    matches = matching_ids(predictions, ids)
    return {matches.get(name, name): events for name, events in predictions.items()}


def as_submission(predictions: Predictions) -> dict[str, Any]:
    """The ActivityNet submission layout. An event without a known end has no timestamp."""

    def entry(event: Event) -> dict[str, Any]:
        timestamp = {"timestamp": [event.start, event.end]} if math.isfinite(event.end) else {}
        return {"sentence": event.sentences[0], **timestamp}

    results = {name: [entry(event) for event in events] for name, events in predictions.items()}
    return {"version": "VERSION 1.0", "results": results, "external_data": {}}
