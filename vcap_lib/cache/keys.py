"""Hashes of settings and of the contents of inputs."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from vcap_lib.base.code import checksum
from vcap_lib.base.files import files_in, stamps, write_json
from vcap_lib.base.progress import progress

UNREADABLE = "unreadable"


def digest(value: Any) -> str:
    """Of anything that JSON can hold."""
    return checksum(json.dumps(value, sort_keys=True).encode())


@dataclass(frozen=True)
class Content:
    """A file or folder, with a hash of what it holds. That is `UNREADABLE` if the system cannot read it just now."""

    path: Path
    hash: str


class Checksums:
    """Hashes of files and folders by their content, so that a copy has the same.

    Each is remembered in `memo` by the path and by its files' sizes and times, and so is read only once.
    """

    def __init__(self, memo: Path) -> None:
        self._memo = memo
        self._new: dict[str, list[str]] = {}

    @cached_property
    def _known(self) -> dict[str, list[str]]:
        return self._read_memo()

    def _read_memo(self) -> dict[str, list[str]]:
        with suppress(OSError, ValueError):
            return json.loads(self._memo.read_bytes())
        return {}

    def of(self, path: Path) -> Content:
        name = str(path.absolute())
        state = digest(stamps(path))
        known_state, content = self._known.get(name, ("", ""))
        if known_state == state:
            return Content(path, content)
        try:
            content = _hash_of_folder(path) if path.is_dir() else file_hash(path)[:16]
        except OSError:
            return Content(path, UNREADABLE)
        self._known[name] = self._new[name] = [state, content]
        return Content(path, content)

    def commit_of(self, name: str, commit: str | None) -> str | None:
        """The commit of a hub name. Where it is None, as on a node without a network, the last one that was seen."""
        if commit and self._known.get(f"hub:{name}") != [commit]:
            self._known[f"hub:{name}"] = self._new[f"hub:{name}"] = [commit]
        return next(iter(self._known.get(f"hub:{name}", ())), None)

    def save(self) -> None:
        if self._new:
            with suppress(OSError):  # a cache that cannot be written to can still be read
                write_json(self._memo, self._read_memo() | self._new, indent=None)
            self._new = {}


def _hash_of_folder(folder: Path) -> str:
    files = progress(files_in(folder), f"reading {folder.name}")
    return digest([[file.relative_to(folder).as_posix(), file_hash(file)] for file in files])


def file_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
