"""A user's own parts. A setting that picks a part takes a built-in name, `file.py:Name`, or a function or class."""

import inspect
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from vcap_lib.base.code import ast_hash, imported, module_name, own_imports
from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.files import stamps

REFERENCE = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")
MAKE_AGAIN = "Make the unit again, or the study if its settings hold the function"


class Part:
    """A user's function or class, with all that its results depend on."""

    name: str  # for people to read
    value: Any
    sources: dict[str, bytes]  # its code as files, its own first
    paths: Sequence[Path] = ()  # the files and folders that it reads
    given_values: Mapping[str, str] = {}  # its `values` when this object was made

    def reading(self, paths: Iterable[Path]) -> Self:
        """A copy that also depends on these files and folders."""
        part = copy(self)
        part.paths = [*self.paths, *paths]
        return part

    @property
    def folder(self) -> Path:
        """Where relative paths in its code may start."""
        return Path.cwd()

    def own_source(self) -> bytes:
        """The first of `sources`. Asking for it runs nothing."""
        return next(iter(self.sources.values()))

    def state(self) -> str:
        """Changes with its code and with the files that it reads."""
        return repr([self.name_in_keys(), self.code(), list(map(stamps, self.paths))])

    def name_in_keys(self) -> str:
        return self.name

    def code(self) -> dict[str, str]:
        """A hash of each of its files. Docstrings count, as one may be a prompt."""
        return {path: ast_hash(source) for path, source in self.sources.items()}

    def imports(self) -> set[str]:
        return {name for source in self.sources.values() for name in imported(source)}

    def require_current(self) -> None:
        """Refuse if its code has been edited since this object was made."""

    def values(self) -> dict[str, str]:
        """A hash of each variable that it reads from outside its own files, as that is now."""
        return {}

    def prepare(self) -> None:
        """Before it runs: see that it will use the code and files that are in its key."""

    def require_whole(self) -> None:
        """Refuse if `sources` are not enough to run it in another process."""


type PartName = str | Part


class FilePart(Part):
    """`file.py:Name`. The file is imported when the part is first needed, and an edit after that does not reach it."""

    def __init__(self, reference: str) -> None:
        file, _, self.member = reference.rpartition(":")
        self.file = Path(file)
        self.name = f"{self.file.name}:{self.member}"

    def __repr__(self) -> str:
        return f"{self.file}:{self.member}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | FilePart) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def folder(self) -> Path:
        return self.file.parent

    def own_source(self) -> bytes:
        return self.file.read_bytes() if self.file.is_file() else b""

    @cached_property
    def _loaded(self) -> tuple[ModuleType, dict[str, bytes]]:
        if not self.file.is_file():
            raise InputError(f"{self.file}: no such file, so '{self.member}' cannot be loaded")
        module = _import_file(self.file.resolve(), self.paths)
        return module, self._read_sources()

    def _read_sources(self) -> dict[str, bytes]:
        source = self.file.read_bytes()
        others = own_imports(source, self.file.resolve().parent)
        return {self.file.name: source} | {path: file.read_bytes() for path, file in others.items()}

    @property
    def sources(self) -> dict[str, bytes]:  # type: ignore[override]
        return self._loaded[1]

    @property
    def value(self) -> Any:
        members = vars(self._loaded[0])
        if self.member not in members:
            raise unknown(f"name in {self.file}:", self.member, [key for key in members if not key.startswith("_")])
        return members[self.member]

    def _edited_files(self) -> list[str]:
        now = self._read_sources() if self.file.is_file() else self.sources
        return [path for path, then in self.code().items() if path not in now or ast_hash(now[path]) != then]

    def require_current(self) -> None:
        if self._edited_files():
            raise InputError(f"{self.name} has been edited since this unit was made. Get a new unit from the study")

    def prepare(self) -> None:
        """A module that it imports only once it is called would be read as it is by then."""
        for path in self._edited_files():
            if path != self.file.name and module_name(path) not in sys.modules:
                raise InputError(f"{path}, which {self.name} imports, has been edited since the run began. Run again")


def _import_file(file: Path, paths: Sequence[Path]) -> ModuleType:
    """Import it like a script. It is imported anew once it, one of its own imports or one of `paths` has changed.

    So a notebook sees an edit without a restart, and a model that the module keeps in memory follows its checkpoint.
    """
    name = f"vcap_plugin_{file.stem}"
    source = file.read_bytes()
    module = sys.modules.get(name)
    if module is None or module.__file__ != str(file) or _has_changed(module, [file, *paths]):
        others = own_imports(source, file.parent)
        _forget_if_changed(others, paths)
        if others:
            sys.path.insert(0, str(file.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        _run(source, module)

    others = own_imports(source, file.parent)  # with what it has put on `sys.path`
    seen = {path: stamps(path) for path in [file, *others.values(), *paths]}
    for each in [module, *filter(None, map(sys.modules.get, map(module_name, others)))]:
        vars(each).setdefault("__stamps__", {}).update(seen)
        vars(each).setdefault("__imported_at__", time.time_ns())
    return module


def _has_changed(module: ModuleType, paths: Sequence[Path]) -> bool:
    """Whether any of its code or of these paths is no longer as the module met it."""
    seen = vars(module).get("__stamps__")
    if seen is None:
        return True
    # It may have read a file before anything named that.
    if any(written > module.__imported_at__ for path in paths if path not in seen for *_, written in stamps(path)):
        return True
    return any(stamps(path) != then for path, then in seen.items() if path.suffix == ".py" or path in paths)


def _forget_if_changed(files: Mapping[str, Path], paths: Sequence[Path]) -> None:
    loaded = {module_name(path): file for path, file in files.items() if module_name(path) in sys.modules}
    for name, file in loaded.items():
        module = sys.modules[name]
        if Path(module.__file__ or "").resolve() != file or _has_changed(module, paths):
            for each in loaded:
                del sys.modules[each]
            invalidate_caches()
            return


def _run(source: bytes, module: ModuleType) -> None:
    # Python would trust stored bytecode after an edit that kept the file's size, within the same second.
    writes_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        exec(compile(source, str(module.__file__), "exec"), vars(module))
    except BaseException:
        del sys.modules[module.__name__]
        raise
    finally:
        sys.dont_write_bytecode = writes_bytecode


def look_up(kind: str, name: PartName, built_in: Mapping[str, Any]) -> Any:
    """The function or class that a setting names. `kind` is for the message."""
    if isinstance(name, Part):
        return name.value
    if name in built_in:
        return built_in[name]
    if REFERENCE.fullmatch(name):
        return FilePart(name).value
    raise unknown(kind, name, built_in)


def short_name(name: PartName) -> str:
    """For people to read: without a file's folder."""
    return name.name if isinstance(name, Part) else Path(name).name


def require_callable(function: Callable[..., Any], name: PartName, given: str, options: Mapping[str, Any]) -> None:
    """Refuse a function that cannot take one argument, which `given` describes, and these keyword arguments."""
    try:
        inspect.signature(function).bind(None, **options)
    except TypeError as error:
        raise InputError(f"{short_name(name)} cannot be called with {given} and its options: {error}") from None
