"""Every source of captions or times as one list of records, and that as a table with a column for each key."""

import csv
import datetime
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import is_json, parse_json, read_text
from vcap_lib.data.columns import (
    PREDICTED,
    PREDICTIONS,
    REFERENCES,
    VIDEO,
    Columns,
    columns_named,
    is_named,
    meaning,
    plain,
)
from vcap_lib.data.media import files_under
from vcap_lib.data.model import Event
from vcap_lib.data.subtitles import SUBTITLE_SUFFIXES, parse_subtitles, read_subtitles
from vcap_lib.data.tables import Header, InputTable, find_header, text_table
from vcap_lib.data.times import has_spans

_MAX_KEYS = 200
_MAX_NESTED_KEYS = 2000
_MAX_DEPTH = 8
_SUBTITLES = re.compile(r"\s*(WEBVTT|\d+ *\n[\d:.,]+ *-->)")
_TIMED_LINE = re.compile(r"^ *\d+:\d\d[\d:.,]* *-+>? *\d+:\d\d", re.MULTILINE)
_LANGUAGE = re.compile(r"\.[a-z]{2}(-[A-Za-z]+)?$")

type Source = str | list[Any] | dict[str, Any]


def read_source(path: Path, encoding: str | None = None) -> Source:
    """What JSON holds, or the records of a folder, a Parquet file or subtitles. Other files give their text."""
    if path.is_dir():
        return _text_records(path, encoding) or subtitle_records(path, encoding)
    if path.is_file() and path.suffix.lower() == ".parquet":
        return _parquet_records(path)
    if path.is_file() and path.suffix.lower() == ".xlsx":
        return _workbook_text(path)
    text = read_text(path, encoding)
    if path.suffix.lower() in SUBTITLE_SUFFIXES or _SUBTITLES.match(text):
        return _cue_records(parse_subtitles(text, path))
    return parse_json(text, path) if is_json(text) else text


def video_named_by(file: Path) -> str:
    """`clip.srt`, `clip.en.vtt` and `clip.srt.gz` are of the video `clip`."""
    return _LANGUAGE.sub("", Path(file.name.removesuffix(".gz")).stem)


def _cue_records(cues: list[Event], **shared: str) -> list[dict[str, Any]]:
    return [{**shared, "start": cue.start, "end": cue.end, "caption": cue.sentences[0]} for cue in cues]


def _text_records(folder: Path, encoding: str | None) -> list[dict[str, Any]]:
    """Each `ID.txt` is one caption."""
    records = []
    for file in files_under(folder, {".txt"}):
        text = read_text(file, encoding)
        if _TIMED_LINE.search(text):
            raise InputError(
                f"{file}: holds times, where a bare caption is expected. Give timed captions as SRT or VTT"
            )
        name = file.relative_to(folder).with_suffix("").as_posix()
        records.append({"video": name, "caption": " ".join(text.split())})
    return records


def subtitle_records(folder: Path, encoding: str | None) -> list[dict[str, Any]]:
    """The cues of each `ID.srt` or `ID.vtt`."""
    records = []
    files: dict[str, Path] = {}
    for file in files_under(folder, SUBTITLE_SUFFIXES):
        name = (file.parent / video_named_by(file)).relative_to(folder).as_posix()
        if files.setdefault(name, file) != file:
            raise InputError(f"{folder}: {files[name].name} and {file.name} are of one video. Keep one")
        records += _cue_records(read_subtitles(file, encoding), video=name)
    if not records:
        raise InputError(f"{folder}: this folder holds no ID.srt or ID.vtt, nor captions as ID.txt")
    return records


def _parquet_records(path: Path) -> list[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            # A data set may hold its videos too.
            texts = [
                column.path.split(".list.")[0]
                for column in file.schema
                if column.physical_type != "BYTE_ARRAY" or column.logical_type.type != "NONE"
            ]
            return file.read(texts).to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a Parquet file that can be read ({error})") from None


def _workbook_text(path: Path) -> str:
    """The sheet that holds the table, with tabs between its cells."""
    import openpyxl

    texts = {}
    try:
        sheets = openpyxl.load_workbook(path, data_only=True).worksheets
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: not a workbook that can be read ({error})") from None
    for sheet in sheets:
        text = io.StringIO()
        rows = ([_as_shown(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows())
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
        if text.getvalue().strip():
            texts[sheet.title] = text.getvalue()
    tables = [name for name, text in texts.items() if table_header(text, REFERENCES + PREDICTIONS)] or list(texts)
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets '{tables[0]}' and '{tables[1]}' both hold a table. Save each on its own")
    return texts[tables[0]] if tables else ""


def _as_shown(value: Any, number_format: str) -> Any:
    """Excel stores a typed 1:05 as an hour and five minutes. It is read as it is shown, as from CSV."""
    if isinstance(value, datetime.time) and "s" not in number_format.lower():
        return f"{value.hour}:{value.minute:02d}"
    return value.total_seconds() if isinstance(value, datetime.timedelta) else value


def table_header(text: str, captions: Sequence[str] = REFERENCES) -> Header | None:
    """The line that names one of `captions`, if there are any, and a column of videos or else a start and an end."""
    if not captions:
        return find_header(text, has_spans)
    header = find_header(text, lambda names: columns_named(names, VIDEO) and columns_named(names, captions))
    return header or find_header(text, lambda names: has_spans(names) and columns_named(names, captions))


def is_record(content: Any) -> bool:
    """JSON Lines of a single line look like any other mapping, but for their keys."""
    if not isinstance(content, dict) or len(content) > _MAX_KEYS:
        return False
    has_video = any(is_named(key, *VIDEO) and not _holds_records(value) for key, value in content.items())
    has_text = columns_named(list(content), [*REFERENCES, *PREDICTIONS, "conversations|messages"])
    is_log = any(is_named(key, *PREDICTED) and isinstance(value, str) for key, value in content.items())
    return bool(has_video and has_text) or is_log


def as_table(source: Source, path: Path, columns: Columns, captions: Sequence[str]) -> InputTable | None:
    """None for a text without a header: no line holds a key of `columns`, or the names that `table_header` asks for."""
    if not isinstance(source, str):
        return record_table(source, path, columns)
    keys = {key.lower() for key in columns.keys}
    header = table_header(source, captions)
    header = header or find_header(source, lambda names: len(names) > 1 and keys & set(map(str.lower, names)))
    return _with_given(text_table(source, path, header), columns) if header else None


def record_table(content: list[Any] | dict[str, Any], path: Path, columns: Columns) -> InputTable:
    """From a list of records, one record, or a mapping from each id to its texts or records."""
    records = _placed_records(content, path, columns)
    outer = {key for _, record in records for key in record}
    if len(outer) > _MAX_KEYS:
        raise InputError(
            f"{path}: its entries have {len(outer):,} different keys. Expected an id and a caption in each"
        )
    flat = [_flat(record) for _, record in records]
    paths = list({key: None for cells in flat for key in cells})
    if len(paths) > _MAX_NESTED_KEYS:
        paths = [key for key in paths if len(key) == 1]
    paths = _distinct(paths, flat)
    rows = [(place, list(map(cells.get, paths))) for (place, _), cells in zip(records, flat, strict=True)]
    table = InputTable(path, paths, rows)
    for key in columns.keys:  # a user may also count into a list, as in `choices.0.text`
        found = [_follow(record, key) for _, record in records]
        if key not in table.names and any(value is not None and not isinstance(value, dict) for value in found):
            table.add(key, found)
    return _with_given(table, columns)


def _placed_records(content: Any, path: Path, columns: Columns) -> list[tuple[str, dict[str, Any]]]:
    if isinstance(content, dict):
        content = next((content[key] for key in ("logs", "data") if _holds_records(content.get(key))), content)
    if is_record(content) or any(_follow(content, key) for key in columns.keys if isinstance(content, dict)):
        content = [content]
    if isinstance(content, dict):
        return [
            (f"{path}: video '{name}'", {**(each if isinstance(each, dict) else {"caption": each}), "video": name})
            for name, value in content.items()
            for each in (value if isinstance(value, list) and value else [value])
        ]
    for number, record in enumerate(content, 1):
        if not isinstance(record, dict):
            raise InputError(f"{path}: entry {number}: expected a mapping of keys to values")
    return [(f"{path}: entry {number}", record) for number, record in enumerate(content, 1)]


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _flat(record: dict[str, Any]) -> dict[tuple[str, ...], Any]:
    """Each value under its path of keys. The values of a list of records become a list under each key."""
    found = defaultdict(list)
    for path, value in _leaves(record, ()):
        found[path].append(value)
    flat = {}
    for path, values in found.items():
        filled = [value for value in values if value is not None]
        flat[path] = filled if len(filled) > 1 else next(iter(filled), None)
    return flat


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """A turn of a conversation goes by its speaker: `messages.gpt.value`, and next `messages.gpt2.value`."""
    if isinstance(value, dict) and (value or not path) and len(path) < _MAX_DEPTH:
        for key, each in value.items():
            yield from _leaves(each, (*path, key))
    elif _holds_records(value) and len(path) < _MAX_DEPTH:
        turns: Counter[str] = Counter()
        for each in value:
            speaker = plain(str(each.get("role", each.get("from")) or ""))
            if speaker.isalpha():
                turns[speaker] += 1
                said = {key: part for key, part in each.items() if key not in ("role", "from")}
                yield from _leaves(said, (*path, f"{speaker}{turns[speaker] if turns[speaker] > 1 else ''}"))
            else:
                yield from _leaves(each, path)
    else:
        yield path, None if isinstance(value, float) and math.isnan(value) else value


def _distinct(paths: list[tuple[str, ...]], flat: list[dict[tuple[str, ...], Any]]) -> list[tuple[str, ...]]:
    """Without the copies that a log keeps under each metric, and without a null that stands for a nested record."""
    parents = {path[:length] for path in paths for length in range(1, len(path))}
    seen: dict[str, list[list[Any]]] = defaultdict(list)
    kept = []
    for path in paths:
        values = [cells.get(path) for cells in flat]
        is_copy = len(path) > 1 and values in seen[meaning(path)]
        if not is_copy and (path not in parents or any(values)):
            seen[meaning(path)].append(values)
            kept.append(path)
    return kept


def _follow(value: Any, key: str) -> Any:
    for step in key.split("."):
        if isinstance(value, list) and re.fullmatch(r"-?\d+", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _with_given(table: InputTable, columns: Columns) -> InputTable:
    table.given = columns.found_in(table.names)
    return table
