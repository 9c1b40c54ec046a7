"""Names for large inputs, which last while their content does and are quick to find again.

An input is named after the sizes and times of change with which a cache first met its content. A copy gets that name.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vcap_lib.base.progress import progress
from vcap_lib.study.cache import digest
from vcap_lib.study.notes import Notes

_WATCHED, _HASHED = 100, 10_000  # how many files of a bank's folder


class Fingerprints:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    def of_path(self, path: Path, sampled: bool = False) -> str:
        """Of a file or a folder. With `sampled`, a later call looks only at the folders and at a few of the files."""
        note = f"path-{digest([str(path.absolute()), sampled])}"
        known = self._notes.read(note)
        if known and known["state"] == _state(path / name for name in known["watched"]):
            return known["name"]
        folders, files = _walk(path)
        stamps = _stamps(path, files)
        watched = [*folders, *(_spread(files, _WATCHED) if sampled else files)]
        record = {"watched": [str(each.relative_to(path)) for each in watched], "state": _state(watched)}

        def settle() -> str:
            sizes = [(name.partition("/")[2], size) for name, size, _ in stamps]
            hashed = _spread(files, _HASHED) if sampled else files
            name = self._first_name([sizes, [*map(_content, progress(hashed, f"reading {path.name}"))]], digest(stamps))
            self._notes.write(note, record | {"name": name})
            return name

        return self._notes.once_in_use(note, settle) or digest(stamps)

    def of_videos(self, videos: Mapping[str, Path], folder: Path) -> str:
        stamped = digest({name: _stamps(path, _walk(path)[1]) for name, path in videos.items()})

        def settle() -> str:
            if not (name := self._notes.read(f"videos-{stamped}")):
                name = self._first_name(self.contents(videos, folder), stamped)
                self._notes.write(f"videos-{stamped}", name)
            return name

        return self._notes.once_in_use(stamped, settle) or stamped

    def contents(self, videos: Mapping[str, Path], folder: Path) -> dict[str, str]:
        """A hash of each video. Only those that are new in `folder`, or changed, are read."""
        note = f"contents-{digest(str(folder.absolute()))}"
        with self._notes.locked(note):  # shards start together, and one reading is enough
            known, found = self._notes.read(note) or {}, {}
            for name, path in progress(videos.items(), "reading videos"):
                files = _walk(path)[1]
                if (stamp := digest([str(path), _stamps(path, files)])) not in known:
                    known[stamp] = digest([*map(_content, files)])
                found[name] = known[stamp]
            self._notes.write(note, known)
        return found

    def _first_name(self, content: Any, stamped: str) -> str:
        note = f"name-{digest(content)}"
        if not (name := self._notes.read(note)):
            self._notes.write(note, name := stamped)
        return name


def _walk(path: Path) -> tuple[list[Path], list[Path]]:
    """The folders, and the visible files."""
    walked = list(path.walk(follow_symlinks=True))
    files = [parent / name for parent, _, names in walked for name in names] or [path]
    return [each[0] for each in walked], sorted(each for each in files if each.is_file() and each.name[0] != ".")


def _stamps(path: Path, files: Iterable[Path]) -> list[tuple[str, int, int]]:
    return [(file.relative_to(path.parent).as_posix(), (at := file.stat()).st_size, at.st_mtime_ns) for file in files]


def _state(paths: Iterable[Path]) -> str | None:
    """A folder's times move when a file in it is added, removed or replaced."""
    try:
        return digest([(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(os.stat, paths)])
    except OSError:
        return None


def _spread(files: Sequence[Path], most: int) -> Sequence[Path]:
    return files[:: max(1, math.ceil(len(files) / most))]


def _content(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:  # whoever needs the file reports that
        return f"{file} at {file.stat().st_mtime_ns}"
