"""The times in a table: which columns hold them, and in what unit."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from vcap_lib.base.errors import InputError
from vcap_lib.data.columns import TIME_ROLES
from vcap_lib.data.tables import InputTable, Row, has_value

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


def words_of(name: str) -> set[str]:
    """`startTime (ms)` and `STARTTIME_MS` hold start, time and ms. A hint such as `mm:ss` says nothing new."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("µ", "u")
    name = re.sub(r"(h+:)?m+:s+([.,]\w+)?|\bss\.msec", "", name)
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


def holds_only_times(table: InputTable) -> bool:
    """Whether the table has spans, and no column is left that could name several videos."""
    kinds = {*_START, *_END, *_LENGTH}
    return has_spans(_time_names(table)) and all(
        words_of(_time_names(table)[at]) & kinds or len(set(table.values(at))) == 1 for at in table.left()
    )


def span_reader(table: InputTable) -> Callable[[Row], list[Span]]:
    """Call this after the other columns were taken. A row has one span, unless a cell lists several."""
    start = table.take(_filled_time_columns(table, _START), "start")
    end = table.take(_filled_time_columns(table, _END), "end")
    length = table.take(_filled_time_columns(table, _LENGTH), "end") if start is not None and end is None else None
    last = end if length is None else length
    pairs = [at for at in _filled_time_columns(table, _PAIR) if _holds_pairs(table.values(at))]
    pair = table.take(pairs, "timestamp") if start is None or last is None else None
    if pair is None and (start is None or last is None):
        _refuse_other_times(table)
    starts, lasts, either = (_seconds_reader(table, at) for at in (start, last, pair))

    def spans(row: Row) -> list[Span]:
        where, cells = row
        if pair is not None and has_value(cells, pair):
            times = [either(row, cell) for cell in _listed_times(str(cells[pair]))]
            return list(zip(times[::2], times[1::2], strict=True))
        if not has_value(cells, start) and not has_value(cells, end):
            return [(0.0, math.inf)]
        if start is None or not has_value(cells, start):
            raise InputError(f"{where}: the event has an end but no start. Give both, or neither for the whole video")
        firsts = [starts(row, cell) for cell in _as_list(cells[start])]
        if last is None or not has_value(cells, last):
            raise InputError(f"{where}: the event has a start but no end. Give both, or neither for the whole video")
        others = [lasts(row, cell) for cell in _as_list(cells[last])]
        if len(firsts) != len(others):
            raise InputError(f"{where}: {len(firsts)} starts but {len(others)} ends")
        return [
            (first, other if length is None else first + other) for first, other in zip(firsts, others, strict=True)
        ]

    return spans


def _as_list(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]


def _time_names(table: InputTable) -> list[str]:
    """A column that a user named goes by its role and its own unit. An empty one must not hide one with times."""
    names = [""] * len(table.names)
    given = {role: at for role, at in table.given.items() if role in TIME_ROLES}
    for role, at in given.items():
        units = words_of(table.meanings[at]) & ({*_UNITS, *_FRAMES} - {"s"})
        names[at] = " ".join([role, *units])
    if given.keys() <= {"fps"}:
        for at in table.near():
            names[at] = table.meanings[at]
    return names


def _filled_time_columns(table: InputTable, kind: set[str]) -> list[int]:
    """ELAN writes one time in several notations, as in `End Time - ss.msec`. The first of them serves."""
    names = _time_names(table)
    notations: dict[object, int] = {}
    for at in _time_columns(names, kind):
        notations.setdefault(frozenset(words_of(names[at])) if " - " in names[at] else at, at)
    return list(notations.values())


def duration_reader(table: InputTable) -> Callable[[Row], float | None]:
    """Only `video_duration` is the video's: a bare `duration` is as often the event's."""
    column = table.take(_time_columns(table.names, {"duration"}, frozenset({"video"}))[:1], "")
    seconds = _seconds_reader(table, column)

    def duration(row: Row) -> float | None:
        if column is None or not has_value(row[1], column):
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
        words = words_of(table.meanings[at])
        clock = all(":" in value and _TIME.fullmatch(value) for value in table.values(at))
        if (words & _TIME_WORDS or clock) and not words & {*_LENGTH, "id", "rate", "count", "num"}:
            cause = f"the column '{table.names[at]}' looks like times, but gives no span. Rename it if it holds none"
            raise table.refusal(cause, start="KEY", end="KEY")


def _seconds_reader(table: InputTable, column: int | None) -> Callable[[Row, object], float]:
    name = "" if column is None else table.names[column]
    words = set() if column is None else words_of(_time_names(table)[column] or name)
    units = {_UNITS[word] for word in words if word in _UNITS}
    rate = table.column("fps", ["fps|framerate"]) if words & _FRAMES else None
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
