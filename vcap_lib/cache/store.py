"""The cache's folder: an entry for each stage that was begun, with a manifest of what made it and what it holds."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.files import write_json
from vcap_lib.cache.keys import Checksums, digest

type Manifest = dict[str, Any]

MANIFEST = "manifest.json"
UNFINISHED = ".code.json"  # the manifest of an entry that has been begun
_KEY = re.compile(r"[0-9a-f]{16}(-[0-9a-f]+)?")
_ALWAYS_READ_UP_TO = 256 * 2**20


def default_root(runs: Path) -> Path:
    """The cache lies beside the runs' folders, so that studies share it."""
    return Path(os.environ.get("VCAP_CACHE") or runs / "vcap-cache").resolve()


@dataclass(frozen=True)
class Entry:
    """The folder `CACHE/STAGE/KEY`. It is finished once it has a manifest, and until then holds what can be resumed."""

    folder: Path

    @property
    def stage(self) -> str:
        return self.folder.parent.name

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.folder.name}"

    def _read(self, name: str) -> Manifest | None:
        with suppress(OSError, ValueError):
            content = json.loads((self.folder / name).read_bytes())
            return content if isinstance(content, dict) else None
        return None

    def manifest(self) -> Manifest | None:
        """None unless vcap has finished the entry."""
        manifest = self._read(MANIFEST)
        return manifest if manifest and manifest.get("stage") == self.stage and "files" in manifest else None

    def record(self) -> Manifest | None:
        """The manifest, finished or not. None for a folder that is not vcap's."""
        return self.manifest() or self._read(UNFINISHED)

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())

    def files(self) -> list[Path]:
        """All but the manifests and scratch files."""
        return sorted(file for file in self.folder.rglob("[!.]*") if file.is_file() and file != self.folder / MANIFEST)

    def lock(self, part: str = "") -> FileLock:
        return FileLock(self.folder.parents[1] / "locks" / f"{part or self.folder.name}.lock")

    def begin(self, record: Manifest) -> None:
        write_json(self.folder / UNFINISHED, record)

    def finish(self, record: Manifest, files: Iterable[Path]) -> None:
        """Write the manifest, with each file's size and checksum. Its "content" is a hash of them all."""
        named = {file.relative_to(self.folder).as_posix(): file for file in files}
        sizes = {name: file.stat().st_size for name, file in named.items()}
        checksums = {name: [_crc(file), file.stat().st_ctime_ns] for name, file in named.items()}
        content = self.content_hash(named)
        write_json(self.folder / MANIFEST, {"content": content} | record | {"files": sizes, "checksums": checksums})
        (self.folder / UNFINISHED).unlink(missing_ok=True)

    def content_hash(self, names: Iterable[str]) -> str:
        return digest({name: _crc(self.folder / name) for name in names})

    def damaged_files(self) -> list[Path]:
        """Those that are no longer as the manifest lists them. Of a large entry, only touched files are read."""
        manifest = self.manifest() or {"files": {}}
        is_large = sum(manifest["files"].values()) > _ALWAYS_READ_UP_TO
        damaged = []
        for name, size in manifest["files"].items():
            file = self.folder / name
            crc, touched = manifest.get("checksums", {}).get(name, (None, 0))
            if not file.is_file() or file.stat().st_size != size:
                damaged.append(file)
            elif is_large and file.stat().st_ctime_ns == touched:
                continue
            elif crc is not None and _crc(file) != crc:
                damaged.append(file)
        return damaged

    def is_finished(self) -> bool:
        return self.manifest() is not None and not self.damaged_files()

    def remove(self, wait: bool = True) -> bool:
        """Without `wait`, it stays if a run is making it, and the answer is False."""
        locks = [self.lock(file.stem) for file in self.folder.parents[1].glob(f"locks/{self.folder.name}-*.lock")]
        with suppress(Timeout), self.lock().acquire(timeout=-1 if wait else 0):
            for lock in locks:
                with lock.acquire(timeout=-1 if wait else 0):
                    pass
            (self.folder / MANIFEST).unlink(missing_ok=True)
            if self.folder.exists():
                shutil.rmtree(self.folder)
            return True
        return False


def _crc(file: Path) -> int:
    status = file.stat()
    return _crc_at(file, status.st_size, status.st_ctime_ns)


@cache
def _crc_at(file: Path, size: int, touched: int) -> int:
    crc = 0
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            crc = zlib.crc32(block, crc)
    return crc


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.checksums = Checksums(root / "checksums.json")

    def entries(self, pattern: str = "*/*") -> list[Entry]:
        """The folders that vcap has made, among those that match."""
        folders = (each for each in sorted(self.root.glob(pattern)) if _KEY.fullmatch(each.name) and each.is_dir())
        return [entry for entry in map(Entry, folders) if entry.record() is not None]


def choose(entries: Sequence[Entry], names: Sequence[str]) -> list[Entry]:
    """The entries that these names stand for. A name is a stage, `STAGE/KEY`, or `unfinished`."""
    called = {entry: [entry.stage, entry.name, "" if entry.manifest() else "unfinished"] for entry in entries}
    for name in names:
        if name != "unfinished" and not any(name in each for each in called.values()):
            known = [each.name if "/" in name else each.stage for each in entries]
            raise unknown("entry", name, dict.fromkeys([*known, "unfinished"]))
    return [entry for entry in entries if set(called[entry]) & set(names)]


def open_cache(root: Path) -> list[Entry]:
    """All entries of a folder that should be a cache."""
    entries = Cache(root).entries()
    if not entries and not (root / "checksums.json").exists():
        raise InputError(f"{root}: not a cache. Give the folder with --cache, or set VCAP_CACHE")
    return entries
