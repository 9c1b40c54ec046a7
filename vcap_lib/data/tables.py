"""Rows under named columns, and how separated text gives them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import Remark
from vcap_lib.data.columns import columns_named, how_to_name, meaning

SEPARATORS = "\t,;|"
_TOTALS = re.compile(r" *totals?[\d.,: ]*", re.IGNORECASE)
_WORDS = re.compile(r"[^\W\d_],? +[^\W\d_]|[^\0-\u036f]{4}")  # other scripts may have no spaces
_TITLE_LINES = 20

type Header = tuple[int, str, list[str]]
type Row = tuple[str, list[Any]]


@dataclass
class InputTable:
    """Each row is its place, for messages, and its cells. Columns that no reader takes are reported.

    A column has a path of keys, which is longer than one where records are nested. `given` are those that a user named.
    """

    path: Path
    paths: list[tuple[str, ...]]
    rows: list[Row]
    given: dict[str, int] = field(default_factory=dict)
    taken: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.names = [".".join(path) for path in self.paths]
        self.meanings = list(map(meaning, self.paths))

    def add(self, name: str, values: Sequence[Any]) -> None:
        self.paths.append(tuple(name.split(".")))
        self.names.append(name)
        self.meanings.append(meaning(self.paths[-1]))
        for (_, cells), value in zip(self.rows, values, strict=True):
            cells.append(value)

    def named(self, patterns: Sequence[str], role: str = "") -> list[int]:
        """The column given for `role`, or else those whose name fits. Nested ones count where no other does."""
        if role in self.given:
            return [self.given[role]]
        outer = [name if len(path) == 1 else "" for name, path in zip(self.meanings, self.paths, strict=True)]
        return columns_named(outer, patterns) or columns_named(self.meanings, patterns)

    def take(self, columns: Sequence[int], role: str) -> int | None:
        """The one column among those that could serve as `role`."""
        if len(columns) > 1:
            first, second = (self.names[at] for at in columns[:2])
            raise self.refusal(f"the columns '{first}' and '{second}' could be the same thing", **{role: first})
        self.taken.update(columns)
        return columns[0] if columns else None

    def column(self, role: str, patterns: Sequence[str] = ()) -> int | None:
        return self.take(self.named(patterns or [role], role), role)

    def refusal(self, cause: str, **keys: str) -> InputError:
        given = {role: self.names[at] for role, at in self.given.items() if role != "caption"}
        return InputError(f"{self.path}: {cause}. {how_to_name(self.names, **given | keys)}")

    def values(self, column: int) -> list[str]:
        return [str(cells[column]) for _, cells in self.rows if has_value(cells, column)]

    def is_filled(self, column: int) -> bool:
        return any(has_value(cells, column) for _, cells in self.rows)

    def are_equal(self, first: int, second: int) -> bool:
        """In their words, so that a paragraph equals the list of its sentences."""
        return all(letters(str(cells[first])) == letters(str(cells[second])) for _, cells in self.rows)

    def near(self) -> list[int]:
        """The filled columns, but for those nested where nothing was taken: such times need not be the caption's."""
        parents = {(), *(self.paths[at][:-1] for at in self.taken)}
        return [at for at, path in enumerate(self.paths) if path[:-1] in parents and self.is_filled(at)]

    def left(self) -> list[int]:
        return [at for at in self.near() if at not in self.taken]

    def holds_sentences(self, column: int) -> bool:
        """Whether most of the column's cells are texts of several words, or lists of texts."""
        cells = [cells[column] for _, cells in self.rows]
        texts = [str(cell) for cell in cells if cell and isinstance(cell, str | list)]
        return 2 * sum(bool(_WORDS.search(text)) for text in texts) > len(texts)

    def report_ignored(self, remark: Remark) -> None:
        used = {self.paths[at][0] for at in self.taken if len(self.paths[at]) > 1}
        ignored = {
            f"'{path[0]}'" if path[0] else f"number {at + 1}": None
            for at, path in enumerate(self.paths)
            if at not in self.taken and path[0] not in used and self.is_filled(at)
        }
        if ignored:
            remark(f"files whose columns {', '.join(ignored)} were ignored", self.path.name)


def letters(text: str) -> str:
    return re.sub(r"\W", "", unicodedata.normalize("NFC", text).lower())


def has_value(cells: list[Any], column: int | None) -> bool:
    return column is not None and cells[column] not in ("", None)


def header_lines(text: str) -> Iterator[Header]:
    """Each way to read a header: its line, the separator and the names. Titles may stand above it."""
    for number, line in enumerate(islice(io.StringIO(text), _TITLE_LINES), 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
            yield number, separator, [cell.strip() for cell in cells]


def find_header(text: str, fits: Callable[[list[str]], object]) -> Header | None:
    """The first line whose names fit."""
    return next((header for header in header_lines(text) if fits(header[2])), None)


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
                rows.append((where, cells[: len(names)]))
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: a quotation mark is out of place ({error})") from None
    return InputTable(path, [(name,) for name in names], rows)
