"""From a table to videos and events: which columns hold the id, the true text and a model's text."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vcap_lib.base.errors import InputError
from vcap_lib.base.settings import validated
from vcap_lib.data.columns import (
    OUTPUTS,
    PREDICTED,
    PREDICTIONS,
    PROMPT,
    REFERENCES,
    STATEMENTS,
    TRUTH,
    VIDEO,
    columns_named,
    is_named,
    plain,
)
from vcap_lib.data.model import CAPTION, NAME, SPLITS, Event, Video, merge_shared_spans, split_name
from vcap_lib.data.records import video_named_by
from vcap_lib.data.tables import InputTable, Row, has_value
from vcap_lib.data.times import duration_reader, holds_only_times, span_reader, words_of

_MSVD = ("videoid", "start", "end", "language", "description")
_SPLIT_WORDS = {"split", "splits", "set", "subset", "partition", "fold", "train", "training", "val", "test"}
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
_LIST = re.compile(r"""\s*\[\s*['"\]]""")
# Columns that may hold words, but no caption.
_NO_CAPTION = (*VIDEO, PROMPT, STATEMENTS, ".*(label|category|title|name|note|comment|token)s?", "model|method|source")


def reference_columns(table: InputTable) -> list[int]:
    """The columns of the true text. Beside a column of true sentences, `caption` holds a model's."""
    if "reference" in table.given:
        return [table.given["reference"]]
    chosen = list(filter(table.holds_sentences, table.named([TRUTH]))) or table.named(REFERENCES, "caption")
    is_truth = not chosen or is_named(table.meanings[chosen[0]], TRUTH)
    if not is_truth and chosen[0] in table.given.values():  # the user may have meant it as the model's
        return _without_rivals(table, chosen, _other_texts(table), "reference")
    return chosen


def predicted_columns(table: InputTable) -> list[int]:
    """The columns of a model's text. Results often keep the prompt and the true text too, so any doubt is refused."""
    if "prediction" in table.given:
        return [table.given["prediction"]]
    chosen = table.named(PREDICTIONS, "caption")
    if not chosen:
        return []
    name = table.meanings[chosen[0]]
    if is_named(name, *OUTPUTS):
        table.take(chosen, "prediction")
    if chosen[0] == table.given.get("reference"):
        return _without_rivals(table, chosen, _other_texts(table), "prediction")
    if is_named(name, *PREDICTED):
        return chosen
    rivals = columns_named(table.meanings, PREDICTED)
    is_output = is_named(name, *OUTPUTS) and len(table.paths[chosen[0]]) == 1
    if "caption" not in table.given and not is_output:
        others = (at for at in _other_texts(table) if at != table.given.get("reference"))
        rivals += [at for at in others if not is_named(table.meanings[at], TRUTH)]
    return _without_rivals(table, chosen, rivals, "prediction")


def _other_texts(table: InputTable) -> list[int]:
    possible = (at for at, name in enumerate(table.meanings) if not is_named(name, *_NO_CAPTION))
    return list(filter(table.holds_sentences, possible))


def _without_rivals(table: InputTable, chosen: list[int], rivals: list[int], role: str) -> list[int]:
    for at in rivals:
        if at not in chosen and not table.are_equal(at, chosen[0]):
            cause = f"both '{table.names[chosen[0]]}' and '{table.names[at]}' could hold the {role}"
            raise table.refusal(cause, **{role: "KEY"})
    return chosen


def read_table(table: InputTable) -> list[Video]:
    if set(_MSVD) <= set(map(plain, table.names)):
        return _read_msvd(table)
    events: dict[str, list[Event]] = defaultdict(list)
    split = table.take([at for at in table.named(["split", "subset"], "split") if table.is_filled(at)], "split")
    duration_of = duration_reader(table)
    statements = _statement_column(table)
    rows = list(table_events(table, reference_columns(table), "reference"))
    split = _split_by_values(table) if split is None else split
    splits: dict[str, str] = {}
    durations: dict[str, float | None] = {}
    for row, name, found in rows:
        if found and statements is not None and has_value(row[1], statements):
            listed = (validated(CAPTION, text, row[0]) for text in listed_texts(row[1][statements], row[0]))
            found[0] = replace(found[0], statements=tuple(listed))
        events[name] += found
        durations[name] = durations.get(name) or duration_of(row)
        if split is not None and row[1][split] not in ("", None):
            part = split_name(str(row[1][split]))
            if splits.setdefault(name, part) != part:
                raise InputError(f"{row[0]}: '{name}' is in two splits, {splits[name]} and {part}")
    return [
        Video(name, merge_shared_spans(sorted(found, key=lambda event: event.start)), durations[name], splits.get(name))
        for name, found in events.items()
    ]


def _statement_column(table: InputTable) -> int | None:
    """A column `events` holds statements only if its cells are lists of texts."""
    named = table.named([STATEMENTS], "statements")
    if "statements" not in table.given:
        named = [at for at in named if all(map(_LIST.match, table.values(at)))]
    return table.take(named, "statements")


def table_events(table: InputTable, captions: list[int], role: str) -> Iterator[tuple[Row, str, list[Event]]]:
    """Each row with its video, and an event for each text in the columns `captions`. A null prediction gives none."""
    video = table.column("video", VIDEO)
    table.taken.update(captions)
    if table.rows and (not captions or (video is None and not holds_only_times(table))):
        raise _unknown_layout(table, video, captions, role)
    captions.sort(key=lambda at: (len(plain(table.names[at])), plain(table.names[at])))  # 2 before 10
    names = [table.names[at] for at in captions]
    is_nested = any(len(table.paths[at]) > 1 for at in captions)
    if is_nested or len({name.lower() for name in names}) > len(set(map(plain, names))):  # as "caption (en)" and "(tr)"
        table.take(captions, role)
    spans_of = span_reader(table)
    for row in table.rows:
        where, cells = row
        name = video_named_by(table.path) if video is None else video_of(row, video)
        given = [cells[at] for at in captions if has_value(cells, at)] or [cells[captions[0]]]
        texts = [text for cell in given for text in listed_texts(cell, where)]
        if role == "prediction" and all(text in (None, "NaN") for text in texts):
            continue
        texts = [validated(CAPTION, text, f"{where}, id '{name}': {names[0]}") for text in texts]
        spans = spans_of(row)
        if len(spans) not in (1, len(texts)):
            raise InputError(f"{where}: {len(spans)} spans but {len(texts)} captions")
        yield row, name, [Event((text,), *spans[at % len(spans)]) for at, text in enumerate(texts)]


def _unknown_layout(table: InputTable, video: int | None, captions: list[int], role: str) -> InputError:
    lacking = [what for what, lacks in [("video", video is None), (role, not captions)] if lacks]
    keys = {
        "video": "KEY" if video is None else table.names[video],
        "caption" if role == "prediction" else role: table.names[captions[0]] if captions else "KEY",
    }
    return table.refusal(f"no column is known to hold the {' or the '.join(lacking)}", **keys)


def video_of(row: Row, column: int | None) -> str:
    if column is None or not has_value(row[1], column):
        raise InputError(f"{row[0]}: the row names no video")
    cell = row[1][column]
    if isinstance(cell, list) and len(cell) != 1:
        raise InputError(f"{row[0]}: the row names {len(cell)} videos, where one is expected")
    return validated(NAME, cell[0] if isinstance(cell, list) else cell, row[0])


def listed_texts(cell: Any, where: str) -> list[Any]:
    """A cell's captions. pandas saves a list as Python prints it, and an array likewise but without commas."""
    if isinstance(cell, list):
        return cell[0] if len(cell) == 1 and isinstance(cell[0], list) else cell
    if not isinstance(cell, str) or not _LIST.match(cell):
        return [cell]
    try:
        if not re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", cell).strip()):
            raise ValueError
        return [json.loads(text) if text[0] == '"' else ast.literal_eval(text) for text in _QUOTED.findall(cell)]
    except (ValueError, SyntaxError):
        raise InputError(f"{where}: {cell[:40]} starts as a list of captions, but is none") from None


def _split_by_values(table: InputTable) -> int | None:
    """Whatever its name, a column that mostly says train, val or test is the split."""

    def is_split(values: list[str]) -> bool:
        return 2 * sum(split_name(value) in SPLITS for value in values) > len(values)

    column = table.take([at for at in table.left() if is_split(table.values(at))], "split")
    for at in table.left() if column is None else ():
        if words_of(table.meanings[at]) & _SPLIT_WORDS:
            raise InputError(
                f"{table.path}: the column '{table.names[at]}' looks like a split, but does not say train, val or "
                "test. Name it 'split' to use its values, or rename it"
            )
    return column


def _read_msvd(table: InputTable) -> list[Video]:
    """Its start and end name the clip that was cut out of a longer video."""
    columns = [table.column(name) or 0 for name in _MSVD]
    captions = defaultdict(list)
    for row in table.rows:
        _, start, end, language, text = (row[1][at] for at in columns)
        if str(language).lower() == "english":
            captions[f"{video_of(row, columns[0])}_{start}_{end}"].append(validated(CAPTION, text, row[0]))
    return [Video(name, (Event(tuple(texts)),)) for name, texts in captions.items()]
