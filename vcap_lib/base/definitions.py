"""Finding the source of a function or class that is alive, as one from a notebook's cell is."""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any

from vcap_lib.base.errors import InputError

type Definition = ast.FunctionDef | ast.ClassDef | ast.Lambda


def functions_of(value: Any) -> list[FunctionType]:
    """A function without its decorators, or a class's own methods."""
    members = vars(value).values() if isinstance(value, type) else [value]
    plain = (inspect.unwrap(getattr(each, "__func__", each)) for each in members if not isinstance(each, type))
    own = (each for each in plain if isinstance(each, FunctionType) and each.__module__ == value.__module__)
    return [each for each in own if each.__code__.co_filename != "<string>"]  # a dataclass's are generated


def definition_of(value: Any) -> Definition | None:
    functions, home = functions_of(value), sys.modules.get(value.__module__)
    if functions:
        code = functions[0].__code__
        nodes = _named("".join(linecache.getlines(code.co_filename)), value.__name__)
        found = [node for node in nodes if _first_line(node) <= code.co_firstlineno <= (node.end_lineno or 0)]
        return found[0] if len(found) == 1 else None
    # Nothing says where a class without methods stood, so it is taken to be the last of its name.
    sources = getattr(home, "In", None) or ["".join(linecache.getlines(getattr(home, "__file__", "")))]
    return next((node for source in reversed(sources) for node in _named(source, value.__name__)), None)


def _named(source: str, name: str) -> list[Definition]:
    with suppress(SyntaxError):
        nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, Definition.__value__))
        return [node for node in nodes if getattr(node, "name", "<lambda>") == name]
    return []


def _first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", [])))


def outer_names(source: str) -> list[str]:
    """The names that this source uses and does not bind."""

    def names(table: symtable.SymbolTable) -> Iterator[str]:
        yield from (each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced())
        yield from (name for child in table.get_children() for name in names(child))

    return sorted(set(names(symtable.symtable(source, "cell", "exec"))))


def require_unedited(module: ModuleType | None) -> None:
    """Otherwise what the loaded code gives would be stored as the result of the edited code."""
    if not isinstance(loader := getattr(module, "__loader__", None), SourceFileLoader):
        return

    def nested(code: CodeType) -> set[CodeType]:
        return {code}.union(*(nested(each) for each in code.co_consts if isinstance(each, CodeType)))

    on_disk = nested(compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True))
    members = [each for each in vars(module).values() if isinstance(each, type | FunctionType)]
    loaded = {function.__code__ for each in members for function in functions_of(each)}
    if any(code.co_filename == loader.path for code in loaded - on_disk):
        raise InputError(f"{loader.path} has changed since it was imported. Restart, or name it as 'file.py:Name'")
