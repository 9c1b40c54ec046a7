"""Tables with a header row: a user's own, and MSVD's original CSV."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vcap_lib.base.errors import InputError
from vcap_lib.base.settings import validated
from vcap_lib.data.fields import CAPTION
from vcap_lib.data.model import Event, Video, merge_shared_spans

_SPELLINGS = {
    "video": ("video", "videoid", "clip", "file", "filename", "image", "imageid", "id"),
    "caption": ("caption", "sentence", "description", "text"),
    "start": ("start", "starttime"),
    "end": ("end", "endtime"),
    "split": ("split", "subset"),
    "language": ("language",),
}
_TITLE_LINES = 20
_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?(\d{1,9}(?:[.,]\d*)?|[.,]\d+)")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]

    def column(self, role: str) -> int | None:
        return next((self.names.index(name) for name in _SPELLINGS[role] if name in self.names), None)


def find_header(text: str, roles: Sequence[str] = ("video", "caption")) -> Header | None:
    """The first line that names a column for each of the roles. Titles may stand above it."""
    for number, line in enumerate(islice(io.StringIO(text), _TITLE_LINES), 1):
        for separator in "\t,;|":
            # "Start (s)" and "video_id" are the columns "start" and "videoid".
            names = [re.sub(r"\([^()]*\)|[^a-z]", "", cell.lower()) for cell in line.split(separator)]
            header = Header(number, separator, names)
            if all(header.column(role) is not None for role in roles):
                return header
    return None


def read_table(text: str, header: Header, path: Path) -> list[Video]:
    is_msvd = {"videoid", "start", "end", "language", "description"} <= set(header.names)
    events: dict[str, list[Event]] = defaultdict(list)
    splits: dict[str, str] = {}
    for where, row in _rows(text, header, path):
        if is_msvd and row["language"].lower() != "english":
            continue
        if not row["video"]:
            raise InputError(f"{where}: the row names no video")
        caption = (validated(CAPTION, row["caption"], where),)
        if is_msvd:  # its start and end name the clip that was cut out of a longer video
            events[f"{row['video']}_{row['start']}_{row['end']}"].append(Event(caption))
            continue
        events[row["video"]].append(Event(caption, *_span(row, where)))
        if row["split"] and splits.setdefault(row["video"], row["split"].lower()) != row["split"].lower():
            raise InputError(f"{where}: '{row['video']}' is in two splits, {splits[row['video']]} and {row['split']}")
    return [
        Video(name, merge_shared_spans(sorted(rows, key=lambda event: event.start)), split=splits.get(name))
        for name, rows in events.items()
    ]


def read_spans(text: str, header: Header, path: Path) -> dict[str, list[tuple[float, float]]]:
    """Each video's distinct spans. A table without a video column has them under the empty name."""
    spans: dict[str, dict[tuple[float, float], None]] = defaultdict(dict)
    for where, row in _rows(text, header, path):
        if header.column("video") is not None and not row["video"]:
            raise InputError(f"{where}: the row names no video")
        spans[row["video"]][_span(row, where)] = None
    return {name: list(each) for name, each in spans.items()}


def _span(row: dict[str, str], where: str) -> tuple[float, float]:
    start = _seconds(row["start"], where) if row["start"] else 0.0
    return start, _seconds(row["end"], where) if row["end"] else math.inf


def _rows(text: str, header: Header, path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    columns = {role: header.column(role) for role in _SPELLINGS}
    for column in columns.values():
        if column is not None and header.names.count(header.names[column]) > 1:
            raise InputError(f"{path}: line {header.line}: two columns are named '{header.names[column]}'")
    body = islice(io.StringIO(text), header.line, None)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            where, line = f"{path}: line {line}", header.line + reader.line_num + 1
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header.names) :]):
                raise InputError(f"{where}: more cells than columns. Put quotes round text that holds the separator")
            if any(cells):
                yield where, {role: "" if at is None or at >= len(cells) else cells[at] for role, at in columns.items()}
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: a quotation mark is out of place ({error})") from None


def _seconds(cell: str, where: str) -> float:
    match = _TIME.fullmatch(cell)
    if match is None:
        raise InputError(f"{where}: '{cell[:40]}' is not a time. Write seconds, mm:ss or h:mm:ss")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
