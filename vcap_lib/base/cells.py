"""A function or class from a notebook's cell, written out as a module with all that it uses.

The object itself is what runs. The module is what the cache knows it by, and what a saved model carries.
"""

import ast
import builtins
import hashlib
import inspect
import pickle
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from vcap_lib.base.code import checksum, meaning, with_neighbours
from vcap_lib.base.definitions import definition_of, functions_of, outer_names, require_unedited
from vcap_lib.base.errors import InputError, some

_CHANGING = {"append", "extend", "add", "update", "setdefault"}


class Cell:
    def __init__(self, value: Any) -> None:
        name = getattr(value, "__name__", type(value).__name__)
        self.value, self.name = value, name if name.isidentifier() else "function"
        self._home = getattr(value, "__module__", None)
        self._seen: dict[str, Any] = {}
        self._lines: list[str] = []
        self._marks: list[str] = []  # what tells this code from other code
        self._neighbours: dict[str, bytes] = {}
        self._unwritten: list[str] = []
        if self._is_the_users(self._home):
            require_unedited(sys.modules.get(str(self._home)))
        self._add(self.name, value)
        self.identity = checksum(" ".join([*self._marks, *map(meaning, self._neighbours.values())]).encode())

    def require_whole(self) -> None:
        if self._unwritten:
            raise InputError(
                f"{self.name} cannot be saved with a model, as {some(self._unwritten)} cannot be written as code. "
                f"Put it into a file, and name it as 'file.py:{self.name}'"
            )

    def files(self, name: str) -> dict[str, bytes]:
        return {name: "\n\n".join([*self._lines, ""]).encode()} | self._neighbours

    def _write(self, line: str) -> None:
        self._lines.append(line)
        self._marks.append(meaning(line.encode()))

    def _add(self, name: str, value: Any, is_scratch: bool = False) -> None:
        if name in self._seen:
            if self._seen[name] is not value:  # two closures give one name two values
                self._add_opaque(name, value)
            return
        self._seen[name] = value
        module = getattr(value, "__module__", None)
        if isinstance(value, ModuleType):
            self._carry(value)
            self._write(f"import {value.__name__} as {name}")
        elif module == self._home and self._is_the_users(module) and isinstance(value, type | FunctionType):
            self._add_definition(name, value)
        elif module != "__main__" and getattr(sys.modules.get(str(module)), _name(value), None) is value:
            self._carry(sys.modules[str(module)])
            self._write(f"from {module} import {_name(value)} as {name}")
        elif (literal := _literal(value)) and is_scratch:
            self._lines.append(f"{name} = {literal}")
        elif literal:
            self._write(f"{name} = {literal}")
        elif is_scratch:
            self._lines.append(f"{name} = {type(value).__name__}()")
        else:
            self._add_opaque(name, value)

    def _add_definition(self, name: str, value: Any) -> None:
        if (node := definition_of(value)) is None:
            self._add_opaque(name, value)
            return
        source, own_name = ast.unparse(node), getattr(node, "name", None)
        scope = dict(vars(sys.modules.get(value.__module__, builtins)))
        for function in functions_of(value):
            scope |= function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
            self._marks.append(_fingerprint([function.__defaults__, function.__kwdefaults__]))
        changed = _changed_names(node)
        for used in outer_names(source):
            if used in scope and used != own_name:
                # A log or a memo that the code fills itself is no part of what the code is.
                self._add(used, scope[used], used in changed and type(scope[used]) in (list, dict, set))
        self._write(source if own_name else f"{name} = {source}")
        if own_name not in (None, name):
            self._write(f"{name} = {own_name}")

    def _add_opaque(self, name: str, value: Any) -> None:
        self._unwritten.append(name)
        self._marks.append(_fingerprint(value))

    def _carry(self, module: ModuleType) -> None:
        if self._is_the_users(module.__name__) and module.__file__:
            require_unedited(module)
            file = Path(module.__file__)
            depth = module.__name__.count(".") + (file.name == "__init__.py")
            self._neighbours |= with_neighbours(file, file.parents[depth])

    @staticmethod
    def _is_the_users(module: str | None) -> bool:
        if str(module).partition(".")[0] in {*sys.stdlib_module_names, "vcap_lib"}:
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
        return not {"site-packages", "dist-packages"} & set(Path(file).parts)


def _name(value: Any) -> str:
    return str(getattr(value, "__name__", ""))


def _literal(value: Any) -> str | None:
    """The value as code, if it is made of text and numbers."""
    if type(value) in (set, frozenset) and (items := _literal(sorted(value, key=repr))):
        return f"{type(value).__name__}({items})"  # a set's own order differs from process to process
    if type(value) in (str, bytes, int, float, bool, type(None), tuple, list, dict):
        with suppress(ValueError, SyntaxError):
            ast.literal_eval(text := repr(value))
            return text
    return None


def _changed_names(definition: ast.AST) -> set[str]:
    """The names in `name.append(...)`, `name[...] = ...` and the like."""
    return {
        node.value.id
        for node in ast.walk(definition)
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name)
        if isinstance(node.ctx, ast.Store) or getattr(node, "attr", None) in _CHANGING
    }


def _fingerprint(value: Any) -> str:
    """Of any object's content. The pickle is only hashed. What cannot be pickled is never taken for an earlier one."""
    import cloudpickle
    import torch

    content = hashlib.sha256()

    class Hasher(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> str | None:
            if not isinstance(part, torch.Tensor):  # whose own pickle holds its address
                return None
            content.update(part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
            return f"{part.dtype} {part.shape}"

    try:
        Hasher(SimpleNamespace(write=content.update)).dump(value)
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
        return uuid.uuid4().hex
    return content.hexdigest()
