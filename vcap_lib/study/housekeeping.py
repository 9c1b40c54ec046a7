"""`vcap cache`: what takes the space, and removing what is chosen."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from filelock import FileLock, Timeout

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.study.cache import MANIFEST, read_manifest
from vcap_lib.study.staleness import UNRECORDED, changed_files

STATES = ("stale", "unfinished")


@dataclass(frozen=True)
class Entry:
    folder: Path
    size: int
    made: date
    state: str  # empty for a finished stage of the present code
    label: str

    @property
    def stage(self) -> str:
        return self.folder.parent.name

    @property
    def name(self) -> str:
        return f"{self.stage}/{self.folder.name}"


def entries(root: Path) -> list[Entry]:
    """The largest first."""
    if not (root / "locks").is_dir() and not any(root.glob(f"*/*/{MANIFEST}")):
        raise InputError(f"{root}: not a cache. Give the folder with --cache, or set VCAP_CACHE")
    found = []
    for folder in (each for each in root.glob("*/" + "[0-9a-f]" * 16 + "*") if each.is_dir()):
        manifest = read_manifest(folder) or {}
        state = "unfinished" if not manifest else "stale" if changed_files(manifest.get("code", UNRECORDED)) else ""
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        found.append(Entry(folder, size, date.fromtimestamp(folder.stat().st_mtime), state, manifest.get("label", "")))
    return sorted(found, key=lambda entry: -entry.size)


def chosen(among: Sequence[Entry], names: Sequence[str]) -> list[Entry]:
    """A name is a stage, `STAGE/KEY`, or a state."""
    for name in names:
        if name not in STATES and not any(name in (entry.stage, entry.name) for entry in among):
            raise unknown(
                "entry", name, dict.fromkeys([*(each.name if "/" in name else each.stage for each in among), *STATES])
            )
    return [entry for entry in among if {entry.stage, entry.name, entry.state} & set(names)]


def remove(entry: Entry) -> bool:
    """False if a run is making it now."""
    locks, key = entry.folder.parents[1] / "locks", entry.folder.name
    with suppress(Timeout), FileLock(locks / f"{key}.lock", timeout=0):
        for of_a_part in locks.glob(f"{key}-*.lock"):
            with FileLock(of_a_part, timeout=0):
                pass
        (entry.folder / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(entry.folder)
        return True
    return False
