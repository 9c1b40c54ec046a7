"""Prediction files: a submission to ActivityNet, COCO results, any other JSON or table with ids, or bare lines."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import Remark, numbered_lines, warn
from vcap_lib.base.settings import validated
from vcap_lib.data.columns import PREDICTIONS, TRUTH, VIDEO, Columns
from vcap_lib.data.layouts import read_id_lines, unquoted, with_possible_header, without_titles
from vcap_lib.data.media import matching_ids
from vcap_lib.data.model import CAPTION, Caption, Event, Seconds, Video
from vcap_lib.data.records import as_table, read_source, record_table
from vcap_lib.data.rows import listed_texts, predicted_columns, table_events
from vcap_lib.data.tables import SEPARATORS, InputTable, letters, text_table
from vcap_lib.data.times import holds_spans

type Predictions = dict[str, list[Event]]


class _PredictedEvent(BaseModel):
    sentence: Caption | None
    timestamp: tuple[Seconds, Seconds] | None = None


def read_predictions(
    path: str | Path,
    order: Sequence[str | Video] = (),
    encoding: str | None = None,
    remark: Remark = warn,
    columns: Columns | None = None,
) -> Predictions:
    """Each video's predicted events, of one sentence each. A video whose prediction is null is left out.

    `order` is the references, or their ids. Bare lines are matched to them in turn, and a log without ids by the true
    captions that it repeats.
    """
    path = Path(path)
    columns = columns or Columns()
    source = read_source(path, encoding)
    for key in ("results", "predictions"):
        if isinstance(source, dict) and isinstance(source.get(key), dict | list):
            source = source[key]
    if isinstance(source, dict) and _is_plain_submission(source, path, columns):
        return _read_submission(source, path)
    if table := as_table(source, path, columns, PREDICTIONS):
        if isinstance(source, list) and {"image_id", "caption"} <= set(
            table.names
        ):  # COCO's, whatever other ids it has
            table.given.setdefault("video", table.names.index("image_id"))
        _find_videos(table, [video for video in order if isinstance(video, Video)])
        return _read_table(table, remark)
    try:
        return _read_text(str(source), [each.id if isinstance(each, Video) else each for each in order], path, remark)
    except InputError as error:
        raise with_possible_header(error, str(source), video="KEY", caption="KEY") from None


def _is_submitted(events: Any) -> bool:
    return isinstance(events, list) and all(isinstance(each, dict) and "sentence" in each for each in events)


def _is_plain_submission(videos: dict[str, list[Any]], path: Path, columns: Columns) -> bool:
    """Whether the text is under `sentence`, and any times under `timestamp`."""
    if not all(map(_is_submitted, videos.values())):
        return False
    table = record_table({name: events for name, events in videos.items() if events}, path, columns)
    other_text = any(table.names[at] != "sentence" for at in predicted_columns(table))
    other_times = ("timestamp" not in table.names or table.given) and holds_spans(table)
    return not other_text and not other_times


def _read_submission(videos: dict[str, list[Any]], path: Path) -> Predictions:
    """Unlike a table's, these events keep the file's order."""
    shape = TypeAdapter(list[_PredictedEvent])
    predictions = {}
    for name, raw in videos.items():
        events = validated(shape, raw, f"{path}: video '{name}'")
        said = [Event((each.sentence,), *(each.timestamp or ())) for each in events if each.sentence is not None]
        if said or not events:
            predictions[name] = said
    return predictions


def _read_table(table: InputTable, remark: Remark) -> Predictions:
    predictions: Predictions = {}
    for _, name, events in table_events(table, predicted_columns(table), "prediction"):
        predictions.setdefault(name, []).extend(events)
    table.report_ignored(remark)
    return {name: sorted(events, key=lambda event: event.start) for name, events in predictions.items()}


def _find_videos(table: InputTable, references: list[Video]) -> None:
    """A log without ids gains a column of them, from the references that it repeats."""
    truth = table.named([TRUTH, "labels?", "answers?"], "reference")
    if table.named(VIDEO, "video") or not truth or not references or not predicted_columns(table):
        return
    videos_of: dict[str, set[str]] = defaultdict(set)
    for video in references:
        for text in (text for events in video.annotations for event in events for text in event.sentences):
            videos_of[letters(text)].add(video.id)
    fitting = []
    for where, cells in table.rows:
        each = [videos_of[letters(str(text))] for text in listed_texts(cells[truth[0]], where)]
        fitting.append(set.intersection(*each) if each else set())
    if len(fitting) == len(references) and all(video.id in ids for video, ids in zip(references, fitting, strict=True)):
        fitting = [{video.id} for video in references]
    for number, ids in enumerate(fitting, 1):
        if len(ids) != 1:
            cause = f"it names no videos, and '{table.names[truth[0]]}' of entry {number} fits {len(ids)} references"
            raise table.refusal(cause, video="KEY")
    table.add("video", [min(ids) for ids in fitting])
    table.taken.add(truth[0])


def _read_text(text: str, order: Sequence[str], path: Path, remark: Remark) -> Predictions:
    separator = _separator_after_ids(text, order)
    if separator is None:
        return _read_lines(text, order, path)
    if separator in "\t ":
        videos = read_id_lines(text if separator == "\t" else re.sub(r"(?m)^ *(\S+) ", "\\1\t", text), path)
        return {video.id: [Event((each,)) for each in video.events[0].sentences] for video in videos}
    return _read_table(text_table(without_titles(text, separator), path, (0, separator, ["video", "caption"])), remark)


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
        scores = list(event.confidence)
        confidence = {"confidence": round(sum(scores) / len(scores), 1), "confidences": scores} if scores else {}
        return {"sentence": event.sentences[0], **timestamp, **confidence}

    results = {name: [entry(event) for event in events] for name, events in predictions.items()}
    return {"version": "VERSION 1.0", "results": results, "external_data": {}}
