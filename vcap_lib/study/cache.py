"""Stages, each stored under a key made of its settings, its inputs' keys and its format version.

A stage is finished once its manifest is written. Until then its folder keeps what can be resumed from.
"""

import hashlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout
from pydantic import BaseModel

from vcap_lib import __version__
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import REFERENCE
from vcap_lib.base.progress import progress, say
from vcap_lib.training.processes import Processes

MANIFEST = "manifest.json"


class WaitingForShards(Exception):
    """This shard has done its parts of a stage, and others have not done theirs yet."""


@dataclass
class Cache:
    root: Path
    shard: tuple[int, int] = (0, 1)  # this process's number from 0, and how many there are
    processes: Processes = field(default_factory=Processes)
    announce: bool = False
    seconds: dict[str, float] = field(default_factory=dict)  # of each stage made here, by its name and key
    announced: set[str] = field(default_factory=set)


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
    if isinstance(value, str) and (reference := REFERENCE.fullmatch(value)) and Path(reference["file"]).is_file():
        # A user's own component is known by its code, so an edit reruns what it touches.
        return f"{hashlib.sha256(Path(reference['file']).read_bytes()).hexdigest()[:16]}:{reference['name']}"
    return value


class Stage:
    name: ClassVar[str]
    version: ClassVar[int] = 1
    collective: ClassVar[bool] = False  # whether all processes of torchrun make it together
    label = ""

    def __init__(self, cache: Cache, depends_on: Any, *inputs: "Stage | None") -> None:
        self.cache = cache
        self.inputs = [stage for stage in inputs if stage is not None]
        self.depends_on = _plain(depends_on)
        self.key: str = digest([self.name, self.version, self.depends_on, [stage.key for stage in self.inputs]])
        self._folder = cache.root / self.name / self.key

    def __str__(self) -> str:
        return f"{self.name} {self.label}".strip()

    def make(self, folder: Path) -> None:
        """Write the stage's files. Its inputs are finished by now."""
        raise NotImplementedError

    @cached_property
    def folder(self) -> Path:
        """The finished stage. It is made first, with whatever it needs, unless the cache has it."""
        if self.is_finished():
            self._announce_other_code()
            return self._folder
        build(self.inputs)
        started = time.monotonic()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._make_parts()
        processes = self.cache.processes if self.collective else Processes()
        lock: AbstractContextManager[Any] = self._lock() if processes.rank == 0 else nullcontext()
        with lock:
            # Another run may have finished it meanwhile. Under torchrun, the first process decides for all.
            if processes.add(processes.rank == 0 and not self.is_finished()):
                if processes.rank == 0 and not isinstance(self, PartedStage):
                    say(f"making {self}")
                self.make(self._folder)
                if processes.rank == 0:
                    self._finish(time.monotonic() - started)
            processes.add(0)
        return self._folder

    def _make_parts(self) -> None:
        """Only a `PartedStage` has any."""

    def _lock(self, part: str = "") -> FileLock:
        return FileLock(self.cache.root / "locks" / f"{self.key}{part}.lock")

    def _manifest(self) -> dict[str, Any] | None:
        try:
            return read_json(self._folder / MANIFEST)
        except InputError:
            return None

    def is_finished(self) -> bool:
        if (manifest := self._manifest()) is None:
            return False
        sizes = self._sizes()
        damaged = [self._folder / name for name, size in manifest["files"].items() if sizes.get(name) != size]
        if damaged:
            say(f"{damaged[0]} is missing or cut short, so {self} has to be made again")
            (self._folder / MANIFEST).unlink(missing_ok=True)
        for file in damaged:
            for sibling in file.parent.glob(f"{file.stem}.*"):  # the files of one part stand or fall together
                sibling.unlink(missing_ok=True)
        return not damaged

    def _sizes(self) -> dict[str, int]:
        files = (file for file in self._folder.rglob("[!.]*") if file.is_file() and file.name != MANIFEST)
        return {file.relative_to(self._folder).as_posix(): file.stat().st_size for file in files}

    def _finish(self, seconds: float) -> None:
        scraps = [*self._folder.glob(".*"), *self._folder.glob("checkpoint.*")]
        manifest = {
            "format": self.version,
            "stage": self.name,
            "made_by": code_version(),
            "seconds": round(seconds, 2),
            "depends_on": self.depends_on,
            "inputs": [f"{stage.name}/{stage.key}" for stage in self.inputs],
            "files": {name: size for name, size in self._sizes().items() if self._folder / name not in scraps},
        }
        write_json(self._folder / MANIFEST, manifest)
        for file in scraps:
            file.unlink(missing_ok=True)
        self.cache.seconds[f"{self.name}/{self.key}"] = seconds

    def seconds(self) -> float:
        return float(read_json(self.folder / MANIFEST)["seconds"])

    def _announce_other_code(self) -> None:
        made_by = (self._manifest() or {}).get("made_by")
        if self.cache.announce and made_by != code_version() and self.name not in self.cache.announced:
            self.cache.announced.add(self.name)
            say(f"reusing {self.name} made by vcap {made_by}; `--force {self.name}` makes it again")

    def forget(self) -> None:
        if self._folder.exists():
            with self._lock():
                (self._folder / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(self._folder)


class PartedStage(Stage):
    """A stage of independent parts. Processes that share the cache share them out, and a rerun skips the done ones."""

    suffix: ClassVar[str]
    sharded: ClassVar[bool] = True  # whether `--shard` divides the parts

    def parts(self) -> Sequence[Callable[[Path], None]]:
        """Each writes one file, atomically, at the path that it is given."""
        raise NotImplementedError

    def make(self, folder: Path) -> None:
        """Nothing is left to do once the parts are there."""

    def _make_parts(self) -> None:
        parts = self.parts()
        paths = [self._folder / f"part-{number:05d}{self.suffix}" for number in range(len(parts))]
        first, shards = self.cache.shard if self.sharded else (0, 1)
        own = range(first, len(parts), shards)
        for patience in (0, -1):  # first the parts that nobody is working on; then wait for the others
            waiting = [number for number in own if not paths[number].exists()]
            if waiting and patience == 0:
                say(f"making {self}")
            for number in progress(waiting, str(self)):
                with suppress(Timeout), self._lock(f"-{number}").acquire(timeout=patience):
                    if not paths[number].exists():
                        parts[number](paths[number])
        if not all(path.exists() for path in paths):
            raise WaitingForShards(str(self))


def build(stages: Iterable[Stage]) -> None:
    """A shard goes on to the other stages while one of them waits."""
    waiting = None
    for stage in stages:
        try:
            stage.folder  # noqa: B018 (reading it builds it)
        except WaitingForShards as error:
            waiting = error
    if waiting:
        raise waiting


def upstream(stages: Iterable[Stage], stop_at: Callable[[Stage], bool] = lambda stage: False) -> list[Stage]:
    """These stages and all that they need, each once and after its inputs."""
    seen: set[str] = set()

    def visit(stage: Stage) -> Iterator[Stage]:
        if stage.key not in seen:
            seen.add(stage.key)
            if not stop_at(stage):
                for each in stage.inputs:
                    yield from visit(each)
                yield stage

    return [each for stage in stages for each in visit(stage)]


def following(stages: Iterable[Stage], names: Sequence[str]) -> list[Stage]:
    """Among these and their inputs, the stages with one of the names and all that follow from them."""
    found: dict[str, Stage] = {}
    for stage in upstream(stages):
        if stage.name in names or any(each.key in found for each in stage.inputs):
            found[stage.key] = stage
    return list(found.values())
