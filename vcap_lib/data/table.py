"""Rows under named columns, from separated text or from JSON records."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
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
REFERENCES = (*CAPTIONS, r"(reference|ref)s?\d*", "encap", "chcap", "narration", "paragraph", "comment")
# Beside a column of predictions, `caption` holds the reference.
PREDICTIONS = ("(predicted|pred|generated)(caption|sentence|text)?s?|predictions?|hypothesis", *CAPTIONS, "output")
SEPARATORS = "\t,;|"
_TOTALS = re.compile(r" *totals?[\d.,: ]*", re.IGNORECASE)
_TITLE_LINES = 20
_MAX_KEYS = 200

type Header = tuple[int, str, list[str]]
type Row = tuple[str, list[Any]]


def plain(name: str) -> str:
    """`Video ID (required)` is the column `videoid`, and `Caption (2)` is `caption2`."""
    return re.sub(r"\((?!\d+\))[^()]*\)|[\W_]", "", name.lower())


def columns_named(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    keys = list(map(plain, names))
    found = ([at for at, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
    return next(filter(None, found), [])


@dataclass
class Table:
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

    def left(self) -> list[int]:
        """The columns that hold something and were not taken."""
        filled = (at for at in range(len(self.names)) if any(cells[at] not in ("", None) for _, cells in self.rows))
        return [at for at in filled if at not in self.taken]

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


def text_table(text: str, path: Path, header: Header) -> Table:
    header_line, separator, names = header
    body = islice(io.StringIO(text), header_line, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], header_line + 1
    try:
        for cells in reader:
            where, line = f"{path}: line {line}", header_line + reader.line_num + 1
            cells = [cell.strip() for cell in cells] + [""] * (len(names) - len(cells))
            if any(cells[len(names) :]):
                raise InputError(f"{where}: more cells than columns. Put quotes round text that holds the separator")
            # Files that were joined repeat their header, and spreadsheets add up their columns.
            if any(cells) and cells != names and not _TOTALS.fullmatch(" ".join(cells)):
                rows.append((where, cells))
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: a quotation mark is out of place ({error})") from None
    return Table(path, names, rows)


def json_table(content: Any, path: Path) -> Table:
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
    return Table(path, names, [(f"{path}: {place}", list(map(record.get, names))) for place, record in placed])


def is_record(content: Any) -> bool:
    """JSON Lines of a single line look like any other mapping, but for their keys."""
    names = list(content) if isinstance(content, dict) and len(content) <= _MAX_KEYS else []
    return bool(columns_named(names, VIDEO) and columns_named(names, REFERENCES + PREDICTIONS))
