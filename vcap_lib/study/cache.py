"""The folder that stages are stored in, and how their keys are made."""

import hashlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from vcap_lib import __version__
from vcap_lib.base.code import checksum, meaning
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json
from vcap_lib.base.plugins import REFERENCE, code_of
from vcap_lib.base.progress import say
from vcap_lib.base.settings import each_text
from vcap_lib.study.notes import Notes
from vcap_lib.training.loop import Processes

MANIFEST = "manifest.json"


@dataclass
class Cache:
    root: Path
    shard: tuple[int, int] = (0, 1)  # this process's number from 0, and how many there are
    processes: Processes = field(default_factory=Processes)
    seconds: dict[str, float] = field(default_factory=dict)  # of each stage made here, by its name and key
    curves: Path | None = None  # where TensorBoard's files go
    titles: dict[str, str] = field(default_factory=dict)  # by key, the variant and seed that a stage is made for
    announced: set[str] = field(default_factory=set)
    is_trial: bool = False  # networks are then trained for one epoch
    announces: bool = True  # a job leaves that to its run

    def title(self, key: str) -> str:
        return self.titles.get(key, key[:8])

    def announce(self, lines: Iterable[str]) -> None:
        """Say each only once."""
        for line in lines:
            if self.announces and line not in self.announced:
                self.announced.add(line)
                say(line)

    @cached_property
    def notes(self) -> Notes:
        return Notes(self.root)

    def plain(self, value: Any) -> Any:
        """Settings as JSON, in which a user's file is known by its code. So an edit reruns what it touches."""
        return each_text(_plain(value), self._known_by_code)

    def _known_by_code(self, text: str) -> str:
        reference = REFERENCE.fullmatch(text)
        if not reference or not Path(reference["file"]).is_file():
            return text
        # Keys have always held a checksum of the bytes. Every file of one meaning takes that of the first one seen.
        sources = list(code_of(text).values())
        note = f"code-{digest(list(map(meaning, sources)))}"
        if not (name := self.notes.read(note)):
            name = checksum(b"".join(sources))
            self.notes.once_in_use(note, lambda: self.notes.write(note, name))
        return f"{name}:{reference['name']}"


def default_root(runs: Path) -> Path:
    """The cache lies beside the runs' folders, so that studies share it."""
    return Path(os.environ.get("VCAP_CACHE") or runs / "vcap-cache").resolve()


@cache
def code_version() -> str:
    checkout = Path(__file__).resolve().parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return __version__
    commit = subprocess.run(["git", "rev-parse", "--short", "HEAD"], cwd=checkout, capture_output=True, text=True)
    return f"{__version__} at {commit.stdout.strip() or 'an unknown commit'}"


def read_manifest(folder: Path) -> dict[str, Any] | None:
    with suppress(InputError):
        if isinstance(manifest := read_json(folder / MANIFEST), dict) and "files" in manifest:
            return manifest
    return None


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_plain(value), sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        # Without the defaults, a release that adds a setting still finds what earlier ones stored.
        return _plain(value.model_dump(exclude_defaults=True))
    if isinstance(value, dict):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value


def texts_in(settings: Any) -> list[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    each_text(_plain(settings), note)
    return found
