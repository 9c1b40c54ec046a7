"""Writing into a user's folder: vcap replaces only the files that it wrote, and its CSV files hold no formula."""

import filecmp
import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import write_text
from vcap_lib.base.progress import say

if TYPE_CHECKING:
    import pandas as pd

RECORD, OUTDATED = ".vcap-files.jsonl", "outdated"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# One YouTube id in 64 starts with a hyphen, and must still match its video. Without brackets, it can call nothing.
_YOUTUBE_ID = re.compile(r"-[\w.-]{10,}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Written:
    """What the record says of one file."""

    checksum: str = ""
    source: str = ""  # what the file was made from, where several things could claim its name
    unsure: bool = False  # the file is vcap's, but the checksum may be out of date, as after a killed process


class OutputFolder:
    """A folder with a record of the files that vcap wrote there. Names are relative to it, with forward slashes.

    The record is only ever appended to, so processes need no lock to share it. A name's last line counts.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries: dict[str, Written] = {}
        self._read_to = 0

    def record(self) -> Mapping[str, Written]:
        """Only the lines that are new since the last call are read, so a folder may hold any number of files."""
        with suppress(FileNotFoundError), (self.path / RECORD).open("rb") as lines:
            lines.seek(self._read_to)
            for line in lines:
                if line.endswith(b"\n"):  # the last may still be growing
                    self._read_to += len(line)
                with suppress(ValueError, TypeError):  # cut short by a full disk
                    name, entry = json.loads(line)
                    self._entries[name] = Written(**entry)
                    if self._entries[name] == Written():
                        del self._entries[name]
        return self._entries

    def matching(self, patterns: Iterable[str]) -> list[str]:
        """The names of the files that match, but for hidden ones."""
        files = {file for pattern in patterns for file in self.path.glob(pattern) if file.is_file()}
        return sorted(file.relative_to(self.path).as_posix() for file in files if not file.name.startswith("."))

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that exist, and that vcap did not write or that were edited since."""
        record = self.record()
        entries = {name: record.get(name, Written()) for name in names if os.path.lexists(self.path / name)}
        return [name for name, entry in entries.items() if not entry.unsure and not self._is_as(name, entry)]

    def require_own(self, names: Iterable[str]) -> None:
        """Raise an InputError if writing these files would replace somebody's work."""
        if foreign := self.foreign(names):
            raise InputError(
                f"{self.path}: holds files that vcap would replace, but did not write or that were edited since: "
                f"{some(foreign, 10)}. Rename, move or delete them, or give another folder with --out"
            )

    def adopt(self, names: Iterable[str]) -> None:
        """Count these files as vcap's, though their content cannot be checked."""
        self._append({name: Written(unsure=True) for name in names})

    @contextmanager
    def writing(self, names: Collection[str], patterns: Collection[str] = (), source: str = "") -> Iterator[None]:
        """Record the files that the block writes, among `names` and those that match `patterns`.

        If it replaces one that is not, byte for byte, what vcap made from `source`, that is kept in `outdated/`.
        """
        record = self.record()
        before = {name: self._stamp(name) for name in [*names, *self.matching(patterns)]}
        entries = {name: record.get(name, Written()) for name in before}
        own = {name for name, entry in entries.items() if entry.source == source and self._is_as(name, entry)}
        copies = {name: self._keep_a_copy(name) for name in before if before[name] and name not in own}
        self._append({name: replace(entries[name], source=source, unsure=True) for name in own.union(names)})
        try:
            yield
        finally:
            after = {name: self._stamp(name) for name in [*names, *self.matching(patterns)]}
            written = [name for name, stamp in after.items() if stamp and stamp != before.get(name)]
            self._append({name: entries[name] for name in own.union(names).difference(written)})
            self._append({name: Written(self._checksum(name), source) for name in written})
            self._drop_needless(copies)

    def set_aside(self, name: str) -> None:
        """Move a file to `outdated/`."""
        self._keep_a_copy(name)
        (self.path / name).unlink()
        self._append({name: Written()})

    def _keep_a_copy(self, name: str) -> Path | None:
        """The new copy in `outdated/`, numbered if its name is taken; or None if an equal one is there."""
        file = self.path / name
        copy = self.path / OUTDATED / name
        numbers = count(2)
        while os.path.lexists(copy):
            if copy.is_file() and filecmp.cmp(file, copy, shallow=False):
                return None
            copy = copy.with_name(f"{file.stem}-{next(numbers)}{file.suffix}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
        return copy

    def _drop_needless(self, copies: dict[str, Path | None]) -> None:
        """Delete the copies of files that still hold the same, and say which others are kept."""
        kept = []
        for name, copy in copies.items():
            if not self._stamp(name) or (copy and not filecmp.cmp(self.path / name, copy, shallow=False)):
                kept.append(name)
            elif copy:
                copy.unlink()
                with suppress(OSError):  # it holds other files
                    os.removedirs(copy.parent)
        if kept:
            say(f"these files may have held your work, and are kept in {self.path / OUTDATED}: {some(kept)}")

    def _is_as(self, name: str, entry: Written) -> bool:
        return bool(entry.checksum) and (self.path / name).is_file() and self._checksum(name) == entry.checksum

    def _checksum(self, name: str) -> str:
        with (self.path / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _stamp(self, name: str) -> tuple[int, int, int] | None:
        """Changes whenever the file is written. None if there is no file."""
        if not (self.path / name).is_file():
            return None
        stat = (self.path / name).stat()
        return stat.st_ino, stat.st_size, stat.st_mtime_ns

    def _append(self, entries: dict[str, Written]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        lines = "".join("\n" + json.dumps([name, asdict(entry)]) for name, entry in entries.items())
        with (self.path / RECORD).open("ab") as file:
            file.write(lines.encode())


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    write_text(path, table.map(_as_text).rename(columns=_as_text).to_csv(index=False, lineterminator="\n"))


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _YOUTUBE_ID.fullmatch(cell) else cell
