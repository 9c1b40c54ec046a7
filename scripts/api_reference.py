"""Write docs/api.md from the signatures and docstrings of each package's `__all__`."""

import ast
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import vcap_lib
from vcap_lib.base.files import write_text

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
_WIDTH = 100
_HANDED_OUT = ("Unit", "EventView")  # users never make these, so their constructors may change
_ONLY = {"Captioner": ("needs", "fit", "save", "load", "write")}  # its other members may change
_INTRODUCTION = """\
<!-- fmt:off -->
# API reference

The public names of `vcap_lib`, which later releases keep. [Your own idea](extending.md) shows them at work, and
[Settings](settings.md) has the keys of a study. `python scripts/api_reference.py` writes this page from the docstrings.
"""


def reference() -> str:
    names = [f"vcap_lib.{each.name}" for each in pkgutil.iter_modules(vcap_lib.__path__) if each.ispkg]
    packages = [each for each in map(import_module, ["vcap_lib", *names]) if hasattr(each, "__all__")]
    home = {name: package for package in packages for name in package.__all__}  # the main names stand in two
    rows = [f"| `{each.__name__}` | {', '.join(_link(home[n], n) for n in _names(each))} |" for each in packages]
    blocks = [_INTRODUCTION.strip(), "\n".join(["| Package | Names |", "|---|---|", *rows])]
    for package in packages:
        blocks += [f"## `{package.__name__}`", _prose(package.__doc__)]
        for name in (name for name in _names(package) if home[name] is package):
            blocks += [f"### `{_title(package, name)}`", *describe(name, getattr(package, name))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def describe(name: str, value: Any) -> Iterator[str]:
    """Blocks of Markdown. Signatures are taken as written, so the page does not depend on libraries' versions."""
    if inspect.isclass(value):
        yield from _class(value)
    elif callable(value):
        yield _code(_signature(name, _definition(value)))
        yield _prose(value.__doc__)
    else:
        yield _code(f"{name} = {value!r}")


def _class(kind: type) -> Iterator[str]:
    own = _definition(kind)
    library = kind.__module__.partition(".")[0]
    fields, methods = {}, {}
    for each in (base for base in reversed(kind.__mro__) if base.__module__.startswith(library)):
        lines = _source(each).splitlines()
        for node in _definition(each).body:
            if isinstance(node, ast.AnnAssign | ast.Assign):
                target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
                fields[ast.unparse(target)] = lines[node.lineno - 1 : node.end_lineno]  # with its comment
            elif isinstance(node, ast.FunctionDef):
                methods[node.name] = node
    if own.name in _HANDED_OUT:
        methods.pop("__init__", None)
    if only := _ONLY.get(own.name):
        fields = {name: lines for name, lines in fields.items() if name in only}
        methods = {name: node for name, node in methods.items() if name in only}
    bases = f"({', '.join(map(ast.unparse, own.bases))})" if own.bases else ""
    shown = [line for name, lines in fields.items() if _is_public(name) for line in lines]
    yield _code("\n".join([f"class {own.name}{bases}{':' * bool(shown)}", *shown]))
    yield _prose(ast.get_docstring(own))
    yield "\n".join(_member(own.name, node) for name, node in methods.items() if _is_public(name))


def _member(owner: str, node: ast.FunctionDef) -> str:
    marks = {ast.unparse(each).rpartition(".")[2] for each in node.decorator_list}
    if marks & {"property", "cached_property"}:
        head = f".{node.name}" + (f": {ast.unparse(node.returns)}" if node.returns else "")
    else:
        of_class = marks & {"classmethod", "staticmethod"}
        name = owner if node.name == "__init__" else f"{owner if of_class else ''}.{node.name}"
        head = _signature(name, node, wrapped=False)
    text = ("Abstract. " * ("abstractmethod" in marks) + _prose(ast.get_docstring(node))).strip()
    return f"- `{head}`" + (f"<br>\n{textwrap.indent(text, '  ')}" if text else "")


def _signature(name: str, node: ast.FunctionDef, wrapped: bool = True) -> str:
    parameters = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args)).replace("=", " = ")
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    if wrapped and len(name + parameters + returns) > _WIDTH:
        parameters = "\n    " + re.sub(r", (?=\*|\w+: )", ",\n    ", parameters) + ",\n"
    return f"{name}({parameters}){returns}"


def _is_public(name: str) -> bool:
    return name in ("__init__", "__call__") or not (name.startswith("_") or name == "model_config")


def _names(package: ModuleType) -> list[str]:
    return sorted(package.__all__, key=str.lower)


def _title(package: ModuleType, name: str) -> str:
    return f"{package.__name__.rpartition('.')[2]}.{name}"


def _link(package: ModuleType, name: str) -> str:
    anchors = [_title(package, each).replace(".", "").lower() for each in _names(package)]
    at = _names(package).index(name)
    earlier = anchors[:at].count(anchors[at])  # `Estimate` and `estimate` differ only in case
    return f"[`{name}`](#{anchors[at]}{f'-{earlier}' if earlier else ''})"


def _source(value: Any) -> str:
    return textwrap.dedent(inspect.getsource(inspect.unwrap(value)))


def _definition(value: Any) -> Any:
    return ast.parse(_source(value)).body[0]


def _code(text: str) -> str:
    return f"```python\n{text}\n```"


def _prose(docstring: str | None) -> str:
    """Outside code, `<` and `*` are plain signs, as in `<eos>`."""
    pieces = re.split(r"(`[^`]*`|^ {4}.*$)", inspect.cleandoc(docstring or ""), flags=re.MULTILINE)
    return "".join(piece if at % 2 else re.sub(r"[<*]", r"\\\g<0>", piece) for at, piece in enumerate(pieces))


if __name__ == "__main__":
    write_text(PAGE, reference())
