"""A stage: a step of a study whose result is stored under a key.

The key has two halves. The first hashes the stage's settings and the contents of its inputs, and the second the code
that runs. Both cover the stages before it. So an edit to the code makes a new result beside the old one.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from vcap_lib.base.code import library_code
from vcap_lib.base.plugins import Part
from vcap_lib.base.settings import map_values, values_in
from vcap_lib.base.versions import code_version
from vcap_lib.cache.keys import Content, digest
from vcap_lib.cache.store import Cache, Entry, Manifest

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder

FORMAT = 1

# These change no result. What a stage takes from another stage's file, it gets through that stage's key.
_NOT_IN_KEYS = ("cache/", "study/", "base/errors.py", "base/progress.py", "training/monitor.py")


@dataclass(frozen=True)
class Chunk:
    """A share of a stage's work that is done by itself. `write` makes `files` atomically, under the lock `name`."""

    name: str
    files: Sequence[Path]
    write: Callable[[], None]

    def is_done(self) -> bool:
        return all(file.exists() for file in self.files)


class Stage:
    """A subclass names what it depends on, makes its files in `folder`, and reads them back. A `Builder` builds it."""

    name: ClassVar[str]
    collective: bool = False  # whether all processes of torchrun make it together
    label = ""
    reads: Sequence["Stage"] = ()  # the stages without which its result cannot be read

    def __init__(
        self,
        cache: Cache,
        settings: Mapping[str, Any],
        inputs: Iterable["Stage | None"] = (),
        on_request: Iterable["Stage | None"] = (),
        modules: Iterable[str] = (),
    ) -> None:
        """`on_request` are inputs that are built only if they are asked for.

        `modules` are those that it runs beyond what its own file imports, such as its network's.
        """
        self.cache = cache
        self.inputs = list(filter(None, inputs))
        self.on_request = list(filter(None, on_request))
        self.parts = [each for each in values_in(settings) if isinstance(each, Part)]
        self.files_read: dict[Path, str] = {}  # each with the hash of its content that is in the key
        self.settings = map_values(settings, self._in_keys)

        classes = [each.__module__ for each in type(self).__mro__ if each is not Stage]
        imported = [name for part in self.parts for name in part.imports()]
        self.code = library_code(frozenset([*classes, *modules, *imported]), _NOT_IN_KEYS)

        before = [*self.inputs, *self.on_request]
        self.own_code = {str(part): part.code() for part in self.parts}  # with that of the stages before it
        for stage in before:
            self.own_code |= stage.own_code
        self.settings_key: str = digest([self.name, self.settings, [stage.settings_key for stage in before]])
        code_key = digest([self.code, list(self.own_code.values()), [stage.key for stage in before]])
        self.key: str = f"{self.settings_key}-{code_key[:12]}"
        self.entry = Entry(cache.root / self.name / self.key)

    def _in_keys(self, value: Any) -> Any:
        """A file stands for its content, and a user's part for its name and for the files that it reads."""
        if isinstance(value, Path):
            value = self.cache.checksums.of(value)
        if isinstance(value, Content):
            self.files_read[value.path] = value.hash
            return value.hash
        if isinstance(value, Part):
            number = self.parts.index(value)  # two files may share a name
            return " ".join([f"{number}.", value.name_in_keys(), *map(self._in_keys, value.paths)])
        return value

    def __str__(self) -> str:
        return f"{self.name} {self.label}".strip()

    @property
    def folder(self) -> Path:
        return self.entry.folder

    def is_finished(self) -> bool:
        return self.entry.is_finished()

    def validate(self) -> None:
        """Refuse now what would otherwise fail after hours of work on the inputs."""

    def chunks(self, builder: "Builder") -> Sequence[Chunk]:
        """Work that processes can share out, and that a rerun skips once it is done. The inputs are built by now."""
        return []

    def numbered_chunks(self, suffix: str, writers: Iterable[Callable[[Path], None]]) -> list[Chunk]:
        """A chunk for each writer, which is given the path `part-NUMBER.SUFFIX`."""
        chunks = []
        for number, write in enumerate(writers):
            file = self.folder / f"part-{number:05d}{suffix}"
            chunks.append(Chunk(f"{self.key}-{number}", [file], partial(write, file)))
        return chunks

    def make(self, builder: "Builder") -> None:
        """Write the files that no chunk writes."""

    def checked_files(self) -> list[Path]:
        """The files that the manifest lists, and whose loss makes the stage unfinished."""
        return self.entry.files()

    def warnings(self) -> list[str]:
        """What should be said whenever the finished stage is used."""
        return []

    def record(self) -> Manifest:
        """What the manifest says of how the stage is made. Each input stands with the hash of its content."""
        return {
            "format": FORMAT,
            "stage": self.name,
            "label": self.label,
            "made_by": code_version(),
            "settings": self.settings,
            "inputs": {stage.entry.name: stage.content() for stage in self.inputs},
            "code": self.code,
            "own_code": self.own_code,
        }

    def content(self) -> str | None:
        """A hash of its files, once it is finished."""
        return (self.entry.manifest() or {}).get("content")

    def forget(self) -> None:
        if self.folder.exists():
            self.entry.remove()


def upstream(
    stages: Iterable[Stage], stop_at: Callable[[Stage], bool] = lambda stage: False, on_request: bool = False
) -> list[Stage]:
    """These stages and all that they need, each once and after its inputs."""
    seen: set[str] = set()

    def visit(stage: Stage) -> Iterator[Stage]:
        if stage.key in seen:
            return
        seen.add(stage.key)
        if stop_at(stage):
            for each in stage.reads:
                yield from visit(each)
            return
        for each in [*stage.inputs, *stage.on_request] if on_request else stage.inputs:
            yield from visit(each)
        yield stage

    return [each for stage in stages for each in visit(stage)]


def downstream(stages: Iterable[Stage], names: Sequence[str]) -> list[Stage]:
    """Among these and their inputs, the stages with one of the names and all that follow from them."""
    found: dict[str, Stage] = {}
    for stage in upstream(stages, on_request=True):
        if stage.name in names or any(each.key in found for each in (*stage.inputs, *stage.on_request)):
            found[stage.key] = stage
    return list(found.values())
