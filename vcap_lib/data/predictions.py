"""Prediction files: the ActivityNet submission layout, COCO results, and one caption a line."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import is_json, parse_json, read_text
from vcap_lib.base.settings import validated
from vcap_lib.data.fields import CAPTION, Caption, Seconds, entries
from vcap_lib.data.ids import matching_ids
from vcap_lib.data.json_layouts import CocoCaption
from vcap_lib.data.model import Event

type Predictions = dict[str, list[Event]]


class _PredictedEvent(BaseModel):
    sentence: Caption
    timestamp: tuple[Seconds, Seconds] | None = None


def read_predictions(path: str | Path, order: Sequence[str] = ()) -> Predictions:
    """Each video's predicted events, of one sentence each. Plain lines are matched to the ids in `order`."""
    path = Path(path)
    text = read_text(path)
    if not is_json(text):
        return _read_lines(text, order, path)
    content = parse_json(text, path)
    if isinstance(content, dict) and isinstance(content.get("predictions"), list):
        content = content["predictions"]
    predictions: Predictions = {}
    if isinstance(content, list):
        for entry in entries(CocoCaption, content, path, "the results", "image_id"):
            predictions.setdefault(entry.image_id, []).append(Event((entry.caption,)))
        return predictions
    if not isinstance(content.get("results"), dict):
        raise InputError(f"{path}: expected a list of COCO results, or an object whose 'results' maps videos to events")
    shape = TypeAdapter(list[_PredictedEvent])
    for name, raw in content["results"].items():
        events = validated(shape, raw, f"{path}: video '{name}'")
        predictions[name] = [Event((event.sentence,), *(event.timestamp or ())) for event in events]
    return predictions


def _read_lines(text: str, order: Sequence[str], path: Path) -> Predictions:
    lines = text.removesuffix("\n").split("\n")
    if len(lines) != len(order):  # an empty line is an empty caption only where the count then fits
        lines = [line for line in lines if line.strip()]
    if len(lines) != len(order):
        raise InputError(f"{path}: {len(lines):,} captions without ids cannot be matched to {len(order):,} videos")
    if all("\t" in line for line in lines):
        raise InputError(f"{path}: every line holds a tab. Write the captions alone, or use a JSON layout for ids")
    return {
        name: [Event((validated(CAPTION, line, f"{path}: video '{name}'"),))]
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
