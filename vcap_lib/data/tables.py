"""Rows under named columns, from separated text or JSON records, and the times that they hold."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import Remark

# Patterns of column names, as `plain` leaves them. The first that fits is taken.
_USUAL = ("video", "videoid", "clip", "file", "filename", "image", "imageid", "clipid")
_FILES = ("(video|clip|image|img)(file)?name", "(video|clip|image|img)(file|path)")
VIDEO = (*_USUAL, *_FILES, "id", "(file)?path", "vid|vidid|img|imgid|youtubeid", "name|key")
CAPTIONS = tuple(rf"{name}s?(\d*|[a-e])" for name in ("caption", "sentence", "description", "text"))
TRUTH = r"(reference|ref|gt|groundtruth|gold|true|target)(caption|sentence|text)?s?\d*|captions?(gt|ref|true)"
REFERENCES = (*CAPTIONS, TRUTH, "encap", "chcap", "narration", "paragraph", "comment")
# Beside any of these, `caption` holds the reference.
OUTPUTS = (
    "(predicted|pred|generated|model)(caption|sentence|text|answer)s?|captions?(pred|predicted|generated)"
    "|predicted|preds?|generated|generations?|predictions?|hyps?|hypothes[ie]s|candidates?",
    "(model)?(response|completion)s?",
    "(model)?outputs?(caption|text)?",
)
PREDICTIONS = (*OUTPUTS, *CAPTIONS)
SEPARATORS = "\t,;|"
_TOTALS = re.compile(r" *totals?[\d.,: ]*", re.IGNORECASE)
_WORDS = re.compile(r"[^\W\d_],? +[^\W\d_]|[^\0-\u036f]{4}")  # other scripts may have no spaces
_TITLE_LINES = 20
_MAX_KEYS = 200

type Header = tuple[int, str, list[str]]
type Row = tuple[str, list[Any]]
type Span = tuple[float, float]

_START = {"start", "starts", "begin", "beginning", "from", "onset", "t0"}
_END = {"end", "ends", "stop", "finish", "to", "until", "offset"}
_PAIR = {"timestamp", "timestamps", "segment", "segments", "span", "spans", "interval", "time", "times"}
_LENGTH = {"duration", "length"}
_FRAMES = {"frame", "frames"}
_UNITS = {
    word: seconds
    for words, seconds in [
        ("s sec secs second seconds", 1.0),
        ("ms msec msecs millis millisecond milliseconds", 1e-3),
        ("us microseconds", 1e-6),
        ("min mins minute minutes", 60.0),
        ("hr hrs hour hours", 3600.0),
    ]
    for word in words.split()
}
_FILLERS = {"time", "timestamp", "t", "ts", "at", "in", "event", "segment", "clip", "number", "index", "idx"}
_TIME_WORDS = {*_START, *_END, *_PAIR, *_FRAMES, *_UNITS, "timecode", "t1"} - {"s", "us", "to", "from", "segment"}
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?((?:\d{1,12}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]\d\d?)?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def plain(name: str) -> str:
    """`Video ID (required)` is the column `videoid`, and `Caption (2)` is `caption2`."""
    return re.sub(r"\((?!\d+\))[^()]*\)|[\W_]", "", name.lower())


def columns_named(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    keys = list(map(plain, names))
    found = ([at for at, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
    return next(filter(None, found), [])


@dataclass
class InputTable:
    """Each row is its place, for messages, and its cells. Columns that no reader takes are reported."""

    path: Path
    names: list[str]
    rows: list[Row]
    taken: set[int] = field(default_factory=set)

    def take(self, columns: Sequence[int]) -> int | None:
        """The one column among those that could serve a purpose."""
        if len(columns) > 1:
            first, second = (self.names[at] for at in columns[:2])
            raise InputError(f"{self.path}: the columns '{first}' and '{second}' could be the same thing. Keep one")
        self.taken.update(columns)
        return columns[0] if columns else None

    def column(self, *patterns: str) -> int | None:
        return self.take(columns_named(self.names, patterns))

    def values(self, column: int) -> list[str]:
        return [str(cells[column]) for _, cells in self.rows if cells[column] not in ("", None)]

    def is_filled(self, column: int) -> bool:
        return any(_is_filled(cells, column) for _, cells in self.rows)

    def left(self) -> list[int]:
        """The columns that hold something and were not taken."""
        return [at for at in range(len(self.names)) if at not in self.taken and self.is_filled(at)]

    def holds_sentences(self, column: int) -> bool:
        """Whether most of the column's cells are texts of several words, or lists of texts."""
        cells = [cells[column] for _, cells in self.rows]
        texts = [str(cell) for cell in cells if cell and isinstance(cell, str | list)]
        return 2 * sum(bool(_WORDS.search(text)) for text in texts) > len(texts)

    def report_ignored(self, remark: Remark) -> None:
        if names := [f"'{self.names[at]}'" if self.names[at] else f"number {at + 1}" for at in self.left()]:
            remark(f"files whose columns {', '.join(names)} were ignored", self.path.name)


def header_lines(text: str) -> Iterator[Header]:
    """Each way to read a header: its line, the separator and the names. Titles may stand above it."""
    for number, line in enumerate(islice(io.StringIO(text), _TITLE_LINES), 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
            yield number, separator, [cell.strip() for cell in cells]


def find_header(text: str, captions: Sequence[str] = REFERENCES) -> Header | None:
    """The first line that names a column of videos and one of captions."""
    fitting = (
        each for each in header_lines(text) if columns_named(each[2], VIDEO) and columns_named(each[2], captions)
    )
    return next(fitting, None)


def text_table(text: str, path: Path, header: Header) -> InputTable:
    header_line, separator, names = header
    body = islice(io.StringIO(text), header_line, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    line = header_line + 1
    try:
        for cells in reader:
            where = f"{path}: line {line}"
            line = header_line + reader.line_num + 1
            cells = [cell.strip() for cell in cells] + [""] * (len(names) - len(cells))
            if any(cells[len(names) :]):
                raise InputError(f"{where}: more cells than columns. Put quotes round text that holds the separator")
            # Files that were joined repeat their header, and spreadsheets add up their columns.
            if any(cells) and cells != names and not _TOTALS.fullmatch(" ".join(cells)):
                rows.append((where, cells))
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: a quotation mark is out of place ({error})") from None
    return InputTable(path, names, rows)


def json_table(content: Any, path: Path) -> InputTable:
    """From a list of records, one record, or a mapping from each id to its texts or records."""
    if is_record(content):
        content = [content]
    if isinstance(content, dict):
        placed = [
            (f"video '{name}'", {**(each if isinstance(each, dict) else {"caption": each}), "video": name})
            for name, value in content.items()
            for each in (value if isinstance(value, list) and value else [value])
        ]
    else:
        placed = [(f"entry {number}", record) for number, record in enumerate(content, 1)]
    for place, record in placed:
        if not isinstance(record, dict):
            raise InputError(f"{path}: {place}: expected a mapping of keys to values")
    names = list({name: None for _, record in placed for name in record})
    if len(names) > _MAX_KEYS:
        raise InputError(
            f"{path}: its entries have {len(names):,} different keys. Expected an id and a caption in each"
        )
    return InputTable(path, names, [(f"{path}: {place}", list(map(record.get, names))) for place, record in placed])


def keyed_table(records: list[Any], id_key: str, path: Path) -> InputTable:
    """From records that name their video under `id_key`, whatever other ids they have."""
    table = json_table(records, path)
    table.names = [{"video": id_key, id_key: "video"}.get(name, name) for name in table.names]
    return table


def is_record(content: Any) -> bool:
    """JSON Lines of a single line look like any other mapping, but for their keys."""
    names = list(content) if isinstance(content, dict) and len(content) <= _MAX_KEYS else []
    return bool(columns_named(names, VIDEO) and columns_named(names, REFERENCES + PREDICTIONS))


def words_of(name: str) -> set[str]:
    """`startTime (ms)` and `STARTTIME_MS` hold start, time and ms. A hint such as `mm:ss` says nothing new."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("µ", "u")
    name = re.sub(r"(h+:)?m+:s+([.,]\w+)?", "", name)
    name = re.sub(r"\b(start|begin|end|stop)(?=time|sec|ms|frame)|\bt(?=start|end)", r"\g<0> ", name)
    return set(re.findall(r"[^\W_]+", name))


def _time_columns(names: list[str], kind: set[str], also: frozenset[str] = frozenset()) -> list[int]:
    """The columns of this kind. Frames count only where nothing else does, and a bare name beats the rest."""
    known = {*kind, *also, *_FILLERS, *_UNITS, *_FRAMES}
    found = {at: words for at, words in enumerate(map(words_of, names)) if words & kind and also <= words <= known}
    bare = [at for at, words in found.items() if words - {"time"} <= kind]
    return bare or [at for at, words in found.items() if not words & _FRAMES] or list(found)


def has_spans(names: list[str]) -> bool:
    return bool(_time_columns(names, _START) and _time_columns(names, _END | _LENGTH)) and len(names) > 1


def names_times(names: Iterable[str]) -> bool:
    """Whether any of these is a name for a start, an end, or both."""
    return bool(_time_columns(list(names), _START | _END | _PAIR))


def holds_spans(table: InputTable) -> bool:
    """Whether any row gives a start, an end, or both."""
    if _filled_time_columns(table, _START) or _filled_time_columns(table, _END):
        return True
    return any(_holds_pairs([value]) for at in _filled_time_columns(table, _PAIR) for value in table.values(at))


def span_reader(table: InputTable) -> Callable[[Row], list[Span]]:
    """Call this after the other columns were taken. A row has one span, unless a cell lists several."""
    start = table.take(_filled_time_columns(table, _START))
    end = table.take(_filled_time_columns(table, _END))
    length = table.take(_filled_time_columns(table, _LENGTH)) if start is not None and end is None else None
    last = end if length is None else length
    pairs = [at for at in _filled_time_columns(table, _PAIR) if _holds_pairs(table.values(at))]
    pair = table.take(pairs) if start is None or last is None else None
    if pair is None and (start is None or last is None):
        _refuse_other_times(table)
    starts, lasts, either = (_seconds_reader(table, at) for at in (start, last, pair))

    def spans(row: Row) -> list[Span]:
        where, cells = row
        if pair is not None and _is_filled(cells, pair):
            times = [either(row, cell) for cell in _listed_times(str(cells[pair]))]
            return list(zip(times[::2], times[1::2], strict=True))
        if not _is_filled(cells, start) and not _is_filled(cells, end):
            return [(0.0, math.inf)]
        if start is None or not _is_filled(cells, start):
            raise InputError(f"{where}: the event has an end but no start. Give both, or neither for the whole video")
        first = starts(row, cells[start])
        if last is None or not _is_filled(cells, last):
            raise InputError(f"{where}: the event has a start but no end. Give both, or neither for the whole video")
        if length is None:
            return [(first, lasts(row, cells[last]))]
        return [(first, first + lasts(row, cells[last]))]

    return spans


def _is_filled(cells: list[Any], column: int | None) -> bool:
    return column is not None and cells[column] not in ("", None)


def _filled_time_columns(table: InputTable, kind: set[str]) -> list[int]:
    """An empty column must not hide one that has the times."""
    names = [name if table.is_filled(at) else "" for at, name in enumerate(table.names)]
    return _time_columns(names, kind)


def duration_reader(table: InputTable) -> Callable[[Row], float | None]:
    """Only `video_duration` is the video's: a bare `duration` is as often the event's."""
    column = table.take(_time_columns(table.names, {"duration"}, frozenset({"video"})))
    seconds = _seconds_reader(table, column)

    def duration(row: Row) -> float | None:
        if column is None or not _is_filled(row[1], column):
            return None
        return seconds(row, row[1][column]) or None

    return duration


def _listed_times(cell: str) -> list[str]:
    """The times in `[0, 5]`, `[[0, 5], [5, 9]]` or `0:00 - 0:05`."""
    parts = re.split(r"[][(),\s'\"]+" if cell[0] in "[(" else r"\s*(?:-->|-|–|to)\s*", cell)
    return list(filter(None, parts))


def _holds_pairs(values: list[str]) -> bool:
    listed = list(map(_listed_times, values))
    return bool(listed) and all(len(times) % 2 == 0 and all(map(_TIME.fullmatch, times)) for times in listed)


def _refuse_other_times(table: InputTable) -> None:
    for at in table.left():
        words = words_of(table.names[at])
        clock = all(":" in value and _TIME.fullmatch(value) for value in table.values(at))
        if (words & _TIME_WORDS or clock) and not words & {*_LENGTH, "id", "rate", "count", "num"}:
            raise InputError(
                f"{table.path}: the column '{table.names[at]}' looks like times, but gives no span. "
                "Name two columns 'start' and 'end', with a unit as in 'start_ms', or rename this one"
            )


def _seconds_reader(table: InputTable, column: int | None) -> Callable[[Row, object], float]:
    name = "" if column is None else table.names[column]
    words = words_of(name)
    units = {_UNITS[word] for word in words if word in _UNITS}
    rate = table.column("fps|framerate") if words & _FRAMES else None
    if (words & _FRAMES and rate is None) or (words & {"index", "idx", "number"} and not words & _FRAMES):
        raise InputError(f"{table.path}: the column '{name}' counts frames. Add a column 'fps', or give seconds")
    if len(units) > 1:
        raise InputError(f"{table.path}: the column '{name}' names two units")
    unit = units.pop() if units else 1.0
    marks = set() if column is None else _decimal_marks(table)

    def seconds(row: Row, cell: object) -> float:
        where = f"{row[0]}: '{cell!s:.40}'"
        fine = unit < 1 or rate is not None
        if isinstance(cell, str) and _GROUPED.fullmatch(cell) and (fine or cell[-4] not in marks):
            raise InputError(f"{where} in '{name}' could be thousands or a fraction. Write 1265 or 1.2650, say")
        value = _number(cell)
        if value is None or (":" in str(cell) and (fine or unit > 60)):
            raise InputError(f"{where} is not a time in '{name}'. Write a plain number, or seconds as mm:ss or h:mm:ss")
        if rate is None:
            return value if unit == 1 or ":" in str(cell) else round(value * unit, 6)
        if not (fps := _number(row[1][rate])):
            raise InputError(f"{row[0]}: '{row[1][rate]!s:.40}' is not a frame rate")
        return value / fps

    return seconds


def _decimal_marks(table: InputTable) -> set[str]:
    """Whether 1,265 and 1.265 are fractions is told by the table's other numbers."""
    numbers = (value for at in table.taken for value in table.values(at) if _TIME.fullmatch(value))
    return {mark for value in numbers if not _GROUPED.fullmatch(value) for mark in ".," if mark in value} or {"."}


def _number(cell: object) -> float | None:
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if not (match := _TIME.fullmatch(str(cell))):
        return None
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
