"""A setting that picks a part takes a built-in name, `file.py:Name`, or from Python the object itself."""

import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from vcap_lib.base.cells import Cell
from vcap_lib.base.code import with_neighbours
from vcap_lib.base.errors import InputError, unknown

REFERENCE = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")

_cells: dict[str, Cell] = {}


def with_references(value: Any) -> Any:
    """Settings hold text, so each function or class among them gives way to a name that `look_up` knows."""
    if isinstance(value, dict):
        return {with_references(key): with_references(each) for key, each in value.items()}
    if not callable(value):
        return value
    cell = Cell(value)
    _cells[reference := f"cell-{cell.identity}.py:{cell.name}"] = cell
    return reference


def look_up(kind: str, name: str, built_in: Mapping[str, Any]) -> Any:
    if name in built_in:
        return built_in[name]
    if name in _cells:
        return _cells[name].value
    reference = REFERENCE.fullmatch(name)
    if reference is None:
        raise unknown(kind, name, built_in)
    file = Path(reference["file"])
    if not file.is_file():
        raise InputError(f"{file}: no such file, so the {kind} '{reference['name']}' cannot be loaded")
    members = vars(_load(file, tuple(with_neighbours(file, file.parent).items())))
    if reference["name"] not in members:
        raise unknown(f"name in {file}:", reference["name"], [key for key in members if not key.startswith("_")])
    return members[reference["name"]]


def code_of(name: str) -> dict[str, bytes]:
    """The files that make a user's part, its own first; none for a built-in one."""
    if name in _cells:
        return _cells[name].files(name.partition(":")[0])
    reference = REFERENCE.fullmatch(name)
    return with_neighbours(file, file.parent) if reference and (file := Path(reference["file"])).is_file() else {}


def whole_code_of(name: str) -> dict[str, bytes]:
    """The same, for use in another process. A cell's part may lean on objects that only this one has."""
    if name in _cells:
        _cells[name].require_whole()
    return code_of(name)


def short_name(name: str) -> str:
    """For people to read: without a file's folder."""
    return _cells[name].name if name in _cells else Path(name).name


@cache
def _load(file: Path, sources: tuple[tuple[str, bytes], ...]) -> ModuleType:
    """The sources are part of the cache key, so that a notebook sees an edit without a restart."""
    for path, _ in sources[1:]:
        sys.modules.pop(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
    if len(sources) > 1:
        sys.path.insert(0, str(file.parent))  # as for a script
    module = sys.modules[f"vcap_plugin_{file.stem}"] = ModuleType(f"vcap_plugin_{file.stem}")
    module.__file__ = str(file)
    # Python would trust stored bytecode after an edit that kept the file's size, within the same second.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(sources[0][1], file, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = writes_bytecode
    return module
