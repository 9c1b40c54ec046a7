"""A function or class that is given as an object, as from a notebook's cell, written out as a module with all it uses.

The object itself is what runs. The module is what the cache knows it by, and what a saved model carries.
"""

import ast
import builtins
import hashlib
import inspect
import linecache
import pickle
import symtable
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import _lru_cache_wrapper
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from vcap_lib.base.code import ast_hash, checksum, is_installed, module_name, own_imports
from vcap_lib.base.errors import InputError, some
from vcap_lib.base.plugins import MAKE_AGAIN, Part

type Definition = ast.FunctionDef | ast.ClassDef | ast.Lambda

_ADDING = {"append", "extend", "add", "update"}


class CellPart(Part):
    """It is known by its code and by the values that it uses, as they are when this object is made."""

    def __init__(self, value: Any) -> None:
        name = getattr(value, "__name__", type(value).__name__)
        self.name = name if name.isidentifier() else "function"
        self.value = value
        self._module = _Module(self.name, value)
        self.given_values = self._module.hashes
        self.sources = {"cell.py": self._module.source()} | self._module.files

        # What cannot be hashed is never taken for an earlier one.
        once = uuid.uuid4().hex if self._module.has_unhashed else ""
        self._identity = checksum(repr([self._module.hashes, once]).encode())

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CellPart) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def name_in_keys(self) -> str:
        return f"{self.name} {self._identity}"

    def code(self) -> dict[str, str]:
        """Its name in keys covers its code."""
        return {}

    def require_current(self) -> None:
        for name, then in self._module.definitions.items():
            now = vars(sys.modules[then.__module__]).get(name, then)
            if now is not then and _source_of(now) != _source_of(then):
                raise InputError(f"{name} has been defined again. {MAKE_AGAIN}")

    def values(self) -> dict[str, str]:
        return _Module(self.name, self.value).hashes

    def prepare(self) -> None:
        """What `functools.cache` remembers may come from other values, or from a file that has been replaced."""
        state = self.state()
        for function in _Module(self.name, self.value).memoised:
            if vars(function).get("__filled_by__") != state:
                function.cache_clear()
                function.__filled_by__ = state

    def require_whole(self) -> None:
        if self._module.unwritten:
            raise InputError(
                f"{self.name} cannot be saved with a model, as {some(self._module.unwritten)} cannot be written as "
                f"code. Put it into a file, and name it as 'file.py:{self.name}'"
            )


class _Module:
    """The lines that define a value under a name, and a hash of each thing that they use."""

    def __init__(self, name: str, value: Any) -> None:
        self.hashes: dict[str, str] = {}
        self.files: dict[str, bytes] = {}  # the user's own modules that it imports
        self.definitions: dict[str, Any] = {}  # the functions and classes that stand at the top level of their module
        self.unwritten: list[str] = []  # the names of objects that are no code
        self.memoised: list[Any] = []  # the functions under `functools.cache`
        self.has_unhashed = False
        self._home = getattr(value, "__module__", None)
        self._seen: dict[str, Any] = {}
        self._lines: list[str] = []
        if _is_the_users(self._home):
            _require_unedited(sys.modules.get(str(self._home)))
        self._add(name, value)
        self._add_imports()

    def source(self) -> bytes:
        return "\n\n".join([*self._lines, ""]).encode()

    def _note(self, name: str, content_hash: str) -> None:
        self.hashes[name] = self.hashes.get(name, "") + content_hash

    def _write(self, name: str, line: str) -> None:
        self._lines.append(line)
        self._note(name, ast_hash(line.encode()))

    def _add(self, name: str, value: Any) -> None:
        if name in self._seen:
            if self._seen[name] is not value:  # two closures give one name two values
                self._add_object(name, value)
            return
        self._seen[name] = value
        self._note_memoised(value)
        module = getattr(value, "__module__", None)
        own_name = str(getattr(value, "__name__", ""))
        if isinstance(value, ModuleType):
            self._write(name, f"import {value.__name__} as {name}")
        elif module == self._home and _is_the_users(module) and isinstance(value, type | FunctionType):
            self._add_definition(name, value)
        elif module != "__main__" and getattr(sys.modules.get(str(module)), own_name, None) is value:
            self._write(name, f"from {module} import {own_name} as {name}")
        elif literal := _literal(value):
            self._write(name, f"{name} = {literal}")
        elif module == self._home and isinstance(getattr(value, "__wrapped__", None), FunctionType):
            self._add_definition(name, value)  # as under functools.cache
        else:
            self._add_object(name, value)

    def _note_memoised(self, value: Any) -> None:
        if isinstance(value, _lru_cache_wrapper) and _is_the_users(value.__module__):
            self.memoised.append(value)

    def _add_definition(self, name: str, value: Any) -> None:
        node = _definition_of(value)
        if node is None:
            self._add_object(name, value)
            return
        source = ast.unparse(node)
        own_name = getattr(node, "name", None)
        scope = dict(vars(sys.modules.get(value.__module__, builtins)))
        if scope.get(name) is value:
            self.definitions[name] = value
        for function in _functions_of(value):
            enclosed = dict(inspect.getclosurevars(function).nonlocals)
            scope |= function.__globals__ | enclosed
            for each in enclosed:  # they become globals of the module
                source = source.replace(f"nonlocal {each}", f"global {each}")
            self._note(name, self._hash([function.__defaults__, function.__kwdefaults__]))
        logs = _only_added_to(node)
        for used in _outer_names(source):
            if used not in scope or used == own_name:
                continue
            if used not in logs or not isinstance(scope[used], list | dict | set | int | float):
                self._add(used, scope[used])
            elif used not in self._seen:  # a saved model needs it, but it is no part of what the code is
                self._lines.append(f"{used} = {_literal(scope[used]) or type(scope[used]).__name__ + '()'}")
        self._write(name, source if own_name else f"{name} = {source}")
        if own_name not in (None, name):
            self._write(name, f"{name} = {own_name}")

    def _add_object(self, name: str, value: Any) -> None:
        self.unwritten.append(name)
        self._note(name, self._hash(value))

    def _add_imports(self) -> None:
        for path, file in own_imports(self.source(), Path.cwd()).items():
            module = sys.modules.get(module_name(path))
            _require_unedited(module)
            # Its variables may have been set from a cell, or be those from before an edit.
            for name, member in vars(module).items() if module else ():
                self._note_memoised(member)
                if not name.startswith("__") and (literal := _literal(member)):
                    self._note(f"{module_name(path)}.{name}", checksum(literal.encode()))
            self.files[path] = file.read_bytes()
            self._note(path, ast_hash(self.files[path]))

    def _hash(self, value: Any) -> str:
        """Of any object's content. The pickle is only hashed, and never loaded."""
        import cloudpickle
        import torch

        content = hashlib.sha256()
        modules = set()  # a pickle only names the classes and functions of these

        class Hasher(cloudpickle.Pickler):
            def persistent_id(self, part: Any) -> str | None:
                if isinstance(part, type | FunctionType | _lru_cache_wrapper):
                    modules.add(part.__module__)
                if not isinstance(part, torch.Tensor):  # whose own pickle holds its address
                    return None
                content.update(part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
                return f"{part.dtype} {part.shape}"

        try:
            Hasher(SimpleNamespace(write=content.update)).dump(value)
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
            self.has_unhashed = True
            return type(value).__name__
        modules &= sys.modules.keys() - {"__main__"}
        self._lines += [f"import {module}" for module in sorted(filter(_is_the_users, modules))]
        return content.hexdigest()


def _is_the_users(module: str | None) -> bool:
    if str(module).partition(".")[0] in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(str(module)), "__file__", None)
    return not (file and is_installed(Path(file)))


def _literal(value: Any) -> str | None:
    """The value as code, if it is made of text and numbers."""
    if type(value) in (set, frozenset) and (items := _literal(sorted(value, key=repr))):
        return f"{type(value).__name__}({items})"  # a set's own order differs from process to process
    if type(value) in (str, bytes, int, float, bool, type(None), tuple, list, dict):
        with suppress(ValueError, SyntaxError):
            ast.literal_eval(repr(value))
            return repr(value)
    return None


def _only_added_to(definition: ast.AST) -> set[str]:
    """The names of logs and counters: they stand only in statements like `name.append(...)` and `name[...] += 1`."""
    written = set()
    for node in ast.walk(definition):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(target, method))) if method in _ADDING:
                written.add(target)
            case ast.AugAssign(ast.Subscript(target)) | ast.Assign([ast.Subscript(target)]) | ast.AugAssign(target):
                written.add(target)
    names = [node for node in ast.walk(definition) if isinstance(node, ast.Name)]
    return {node.id for node in names} - {node.id for node in names if node not in written}


def _outer_names(source: str) -> list[str]:
    """The names that this source uses and does not bind."""

    def names(table: symtable.SymbolTable) -> Iterator[str]:
        for each in table.get_symbols():
            if each.is_global() and (each.is_referenced() or each.is_declared_global()):
                yield each.get_name()
        yield from (name for child in table.get_children() for name in names(child))

    return sorted(set(names(symtable.symtable(source, "cell", "exec"))))


def _functions_of(value: Any) -> list[FunctionType]:
    """A function without its decorators, or a class's own methods."""
    members = vars(value).values() if isinstance(value, type) else [value]
    plain = (inspect.unwrap(getattr(each, "__func__", each)) for each in members if not isinstance(each, type))
    own = (each for each in plain if isinstance(each, FunctionType) and each.__module__ == value.__module__)
    return [each for each in own if each.__code__.co_filename != "<string>"]  # a dataclass's are generated


def _source_of(value: Any) -> str | None:
    node = _definition_of(value) if hasattr(value, "__name__") and hasattr(value, "__module__") else None
    return ast.unparse(node) if node else None


def _definition_of(value: Any) -> Definition | None:
    if functions := _functions_of(value):
        code = functions[0].__code__
        nodes = _definitions_in("".join(linecache.getlines(code.co_filename)), value.__name__)
        found = [node for node in nodes if _first_line(node) <= code.co_firstlineno <= (node.end_lineno or 0)]
        return found[0] if len(found) == 1 else None

    # Nothing says where a class without methods stood, so it is taken to be the last of its name.
    home = sys.modules.get(value.__module__)
    sources = getattr(home, "In", None) or ["".join(linecache.getlines(getattr(home, "__file__", "")))]
    return next((node for source in reversed(sources) for node in _definitions_in(source, value.__name__)), None)


def _definitions_in(source: str, name: str) -> list[Definition]:
    with suppress(SyntaxError):
        nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, Definition.__value__))
        return [node for node in nodes if getattr(node, "name", "<lambda>") == name]
    return []


def _first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", [])))


def _require_unedited(module: ModuleType | None) -> None:
    """Otherwise what the loaded code gives would be stored as the result of the edited code."""
    loader = getattr(module, "__loader__", None)
    if not isinstance(loader, SourceFileLoader):
        return

    def nested(code: CodeType) -> set[CodeType]:
        return {code}.union(*(nested(each) for each in code.co_consts if isinstance(each, CodeType)))

    on_disk = nested(compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True))
    members = [each for each in vars(module).values() if isinstance(each, type | FunctionType)]
    loaded = {function.__code__ for each in members for function in _functions_of(each)}
    if any(code.co_filename == loader.path for code in loaded - on_disk):
        raise InputError(f"{loader.path} has changed since it was imported. Restart, or name it as 'file.py:Name'")
