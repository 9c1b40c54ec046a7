"""What a table says of videos: a user's own, JSON records such as VATEX's, and MSVD's original CSV."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.settings import validated
from vcap_lib.data.fields import CAPTION, NAME
from vcap_lib.data.model import SPLITS, Event, Video, merge_shared_spans, split_name
from vcap_lib.data.spans import duration_reader, span_reader, words_of
from vcap_lib.data.table import REFERENCES, VIDEO, Row, Table, columns_named, plain

_MSVD = ("videoid", "start", "end", "language", "description")
_SPLIT_WORDS = {"split", "splits", "set", "subset", "partition", "fold", "train", "training", "val", "test"}
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")


def read_table(table: Table) -> list[Video]:
    if set(_MSVD) <= set(map(plain, table.names)):
        return _read_msvd(table)
    events: dict[str, list[Event]] = defaultdict(list)
    split, duration_of = table.column("split", "subset"), duration_reader(table)
    rows = list(table_events(table, REFERENCES))
    split = _split_by_values(table) if split is None else split
    splits: dict[str, str] = {}
    durations: dict[str, float | None] = {}
    for row, name, found in rows:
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


def table_events(table: Table, caption_names: Sequence[str]) -> Iterator[tuple[Row, str, list[Event]]]:
    """Each row with its video, and an event for each of its captions."""
    video, captions = table.column(*VIDEO), columns_named(table.names, caption_names)
    if table.rows and (video is None or not captions):
        raise InputError(f"{table.path}: expected the keys 'video' and 'caption', and found {some(table.names)}")
    captions.sort(key=lambda at: (len(plain(table.names[at])), plain(table.names[at])))  # 2 before 10
    names = [table.names[at] for at in captions]
    if len({name.lower() for name in names}) > len(set(map(plain, names))):  # as "caption (en)" and "caption (tr)"
        table.take(captions)
    table.taken.update(captions)
    spans_of = span_reader(table)
    for row in table.rows:
        where, cells = row
        name = video_of(row, video)
        given = [cells[at] for at in captions if cells[at] not in ("", None)] or [cells[captions[0]]]
        texts = [
            validated(CAPTION, text, f"{where}, id '{name}': {names[0]}")
            for cell in given
            for text in _listed(cell, where)
        ]
        spans = spans_of(row)
        if len(spans) not in (1, len(texts)):
            raise InputError(f"{where}: {len(spans)} spans but {len(texts)} captions")
        yield row, name, [Event((text,), *spans[at % len(spans)]) for at, text in enumerate(texts)]


def video_of(row: Row, column: int | None) -> str:
    if column is None or row[1][column] in ("", None):
        raise InputError(f"{row[0]}: the row names no video")
    return validated(NAME, row[1][column], row[0])


def _listed(cell: Any, where: str) -> list[Any]:
    """A cell's captions. pandas saves a list as Python prints it, and an array likewise but without commas."""
    if not isinstance(cell, str) or not re.match(r"""\[\s*['"\]]""", cell):
        return cell if isinstance(cell, list) else [cell]
    try:
        if not re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", cell)):
            raise ValueError
        return [json.loads(text) if text[0] == '"' else ast.literal_eval(text) for text in _QUOTED.findall(cell)]
    except (ValueError, SyntaxError):
        raise InputError(f"{where}: {cell[:40]} starts as a list of captions, but is none") from None


def _split_by_values(table: Table) -> int | None:
    """Whatever its name, a column that mostly says train, val or test is the split."""

    def is_split(values: list[str]) -> bool:
        return 2 * sum(split_name(value) in SPLITS for value in values) > len(values)

    column = table.take([at for at in table.left() if is_split(table.values(at))])
    for at in table.left() if column is None else ():
        if words_of(table.names[at]) & _SPLIT_WORDS:
            raise InputError(
                f"{table.path}: the column '{table.names[at]}' looks like a split, but does not say train, val or "
                "test. Name it 'split' to use its values, or rename it"
            )
    return column


def _read_msvd(table: Table) -> list[Video]:
    """Its start and end name the clip that was cut out of a longer video."""
    columns = [table.column(name) or 0 for name in _MSVD]
    captions = defaultdict(list)
    for row in table.rows:
        _, start, end, language, text = (row[1][at] for at in columns)
        if str(language).lower() == "english":
            captions[f"{video_of(row, columns[0])}_{start}_{end}"].append(validated(CAPTION, text, row[0]))
    return [Video(name, (Event(tuple(texts)),)) for name, texts in captions.items()]
