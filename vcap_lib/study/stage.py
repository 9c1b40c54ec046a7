"""Stages, each stored under a key made of its settings, its inputs' keys and its format version.

A stage is finished once its manifest is written. Until then its folder keeps what can be resumed from.
"""

import json
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from vcap_lib.base.code import imported, meaning
from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import code_of, short_name
from vcap_lib.base.progress import progress, say
from vcap_lib.study.cache import MANIFEST, Cache, code_version, digest, read_manifest, texts_in
from vcap_lib.study.integrity import damaged_files, description, opens, remove_part
from vcap_lib.study.staleness import EARLIER_RELEASE, UNRECORDED, Code, changed_files, oldest, running_code
from vcap_lib.training.loop import Processes

_BEGUN_BY = ".code.json"


class WaitingForShards(Exception):
    """This shard has done its parts of a stage, and others have not done theirs yet."""


class Stage:
    name: ClassVar[str]
    version: ClassVar[int] = 1
    collective: ClassVar[bool] = False  # whether all processes of torchrun make it together
    label = ""
    on_request: Sequence["Stage"] = ()  # inputs that are made only if they are read

    def __init__(self, cache: Cache, depends_on: Any, *inputs: "Stage | None") -> None:
        self.cache = cache
        self.inputs = [stage for stage in inputs if stage is not None]
        self.depends_on = cache.plain(depends_on)
        keys = [stage.key for stage in (*self.inputs, *self.on_request)]
        self.key: str = digest([self.name, self.version, self.depends_on, keys])
        self._folder = cache.root / self.name / self.key
        self._is_ready = False
        # The user's own parts, each with its files as they are now.
        self._own_code = {text: code for text in texts_in(depends_on) if (code := code_of(text))}

    def __str__(self) -> str:
        return f"{self.name} {self.label}".strip()

    def make(self, folder: Path) -> None:
        """Write the stage's files. Its inputs are finished by now."""
        raise NotImplementedError

    def foresee(self) -> None:
        """Refuse now what would otherwise fail after hours of work on the inputs."""

    def warnings(self) -> list[str]:
        """What should be said whenever the finished stage is used."""
        return []

    def modules(self) -> list[str]:
        """The code that makes it, with whatever that imports."""
        sources = (source for code in self._own_code.values() for source in code.values())
        return [type(self).__module__, *(name for source in sources for name in imported(source))]

    @property
    def folder(self) -> Path:
        """The finished stage. It is made first, with whatever it needs, unless the cache has it."""
        if not self._is_ready:
            if not self.is_finished():
                self._build()
            self._is_ready = True
        self.cache.announce([*self.staleness(), *(f"warning: {line}" for line in self.warnings())])
        return self._folder

    def _build(self) -> None:
        self.foresee()
        build(self.inputs)
        started = time.monotonic()
        self._begin()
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

    def _begin(self) -> None:
        """Note the code, which may be another by the time that the stage is resumed."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self.cache.notes.catch_up()
        resumed = any(file.name.startswith(("part-", "checkpoint.")) for file in self._folder.iterdir())
        code = oldest([running_code(self.modules()), self._begun_by() if resumed else {}])
        (self._folder / _BEGUN_BY).write_text(json.dumps(code))

    def _begun_by(self) -> Code:
        with suppress(InputError):
            return read_json(self._folder / _BEGUN_BY)
        return {}

    def _make_parts(self) -> None:
        """Only a `PartedStage` has any."""

    def _lock(self, part: str = "") -> FileLock:
        return FileLock(self.cache.root / "locks" / f"{self.key}{part}.lock")

    def is_finished(self) -> bool:
        if (manifest := read_manifest(self._folder)) is None:
            return False
        if damaged := damaged_files(self._folder, manifest):
            say(f"{damaged[0]} is missing or damaged, so {self} has to be made again")
            (self._folder / _BEGUN_BY).write_text(json.dumps(self._code()))  # of the parts that are left
            (self._folder / MANIFEST).unlink(missing_ok=True)
        for file in damaged:
            remove_part(file)
        return not damaged

    def _finish(self, seconds: float) -> None:
        scraps = [*self._folder.glob(".*"), *self._folder.glob("checkpoint.*")]
        files = (file for file in self._folder.rglob("[!.]*") if file.is_file() and file.name != MANIFEST)
        own = [running_code(self.modules()), self._begun_by()]
        manifest = {
            "format": self.version,
            "stage": self.name,
            "label": self.label,
            "made_by": code_version(),
            "seconds": round(seconds, 2),
            "depends_on": self.depends_on,
            "inputs": [f"{stage.name}/{stage.key}" for stage in self.inputs],
            **description(self._folder, (file for file in files if file not in scraps)),
            "code": oldest([*own, *(stage._code() for stage in (*self.inputs, *self.on_request))]),
        }
        write_json(self._folder / MANIFEST, manifest)
        for file in scraps:
            file.unlink(missing_ok=True)
        self.cache.seconds[f"{self.name}/{self.key}"] = seconds

    def seconds(self) -> float:
        return float(read_json(self.folder / MANIFEST)["seconds"])

    def _code(self) -> Code:
        """What made this stage and all before it."""
        return manifest.get("code", UNRECORDED) if (manifest := read_manifest(self._folder)) else {}

    def stale_stages(self) -> dict["Stage", set[str]]:
        """Where code that has changed since first went into this stage's result, with the files."""
        if not (wanted := changed_files(self._code())):
            return {}
        stages = upstream([self], also_on_request=True)
        changed = {stage.key: changed_files(stage._code()) & wanted for stage in stages}
        earlier = {stage: [changed[each.key] for each in (*stage.inputs, *stage.on_request)] for stage in stages}
        return {stage: new for stage in stages if (new := changed[stage.key].difference(*earlier[stage]))}

    def staleness(self) -> list[str]:
        def cause(files: set[str]) -> str:
            return EARLIER_RELEASE if EARLIER_RELEASE in files else f"other code ({some(sorted(files), 3)})"

        return [
            f"stale: {stage} was made by {cause(files)}, and so were the results that follow from it. To make them "
            f'again, add `--force {stage.name}` to `vcap run`, or restart Python and call `unit.forget("{stage.name}")`'
            for stage, files in self.stale_stages().items()
        ] + [
            f"stale: {stage} is of {short_name(part)} as it was before an edit. To make it again, get a new unit"
            for stage in upstream([self])
            for part, code in stage._own_code.items()
            if list(map(meaning, code.values())) != list(map(meaning, code_of(part).values()))
        ]

    def forget(self) -> None:
        self._is_ready = False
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
        for file in self._folder.glob("part-*"):
            if not opens(file):
                say(f"{file} is damaged, and is made again")
                remove_part(file)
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


def upstream(
    stages: Iterable[Stage], stop_at: Callable[[Stage], bool] = lambda stage: False, also_on_request: bool = False
) -> list[Stage]:
    """These stages and all that they need, each once and after its inputs."""
    seen: set[str] = set()

    def visit(stage: Stage) -> Iterator[Stage]:
        if stage.key not in seen:
            seen.add(stage.key)
            if not stop_at(stage):
                for each in (*stage.inputs, *(stage.on_request if also_on_request else ())):
                    yield from visit(each)
                yield stage

    return [each for stage in stages for each in visit(stage)]


def following(stages: Iterable[Stage], names: Sequence[str]) -> list[Stage]:
    """Among these and their inputs, the stages with one of the names and all that follow from them."""
    found: dict[str, Stage] = {}
    for stage in upstream(stages, also_on_request=True):
        if stage.name in names or any(each.key in found for each in (*stage.inputs, *stage.on_request)):
            found[stage.key] = stage
    return list(found.values())
