"""Hashes of Python source that ignore comments and formatting, and the files that a piece of code imports."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from vcap_lib.base.errors import InputError, some

LIBRARY = Path(__file__).resolve().parents[1]


def _read_library() -> dict[str, bytes]:
    return {file.relative_to(LIBRARY).as_posix(): file.read_bytes() for file in LIBRARY.rglob("[!.]*.py")}


# Python keeps running the code that it has imported, whatever happens to the files afterwards.
_RUNNING = _read_library()

_OPENS_A_LOG = re.compile(
    r"(open\(\w+, |[\w.]+(\(\w+\))?\.open\()(mode=)?'a[bt]?'|logging\.(FileHandler|basicConfig)\("
)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _parse(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # whoever runs it will say where
        return ast.Module([ast.Expr(ast.Tuple([ast.Constant(source)]))], [])


@lru_cache(maxsize=1000)
def ast_hash(source: bytes, with_docstrings: bool = True) -> str:
    tree = _parse(source)
    if not with_docstrings:
        for node in _statements(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                node.body = [line for line in node.body if not _is_docstring(line)]
    return checksum(ast.unparse(tree).encode())


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """This node and all statements in it, except those under `if TYPE_CHECKING`, which never run."""
    yield node
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        children = iter(node.orelse)
    for child in children:
        if not isinstance(child, ast.expr):
            yield from _statements(child)


@lru_cache(maxsize=1000)
def imported(source: bytes, package: str = "") -> frozenset[str]:
    """The dotted names of all that the source imports, anywhere. Some are members of a module, and no modules."""
    names = set()
    for node in _statements(_parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            module = ".".join(filter(None, [*parents, node.module]))
            names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return frozenset(names)


@cache
def library_code(modules: frozenset[str], left_out: tuple[str, ...] = ()) -> dict[str, str]:
    """A hash for each of these modules of vcap and for all that they import, by file.

    Imports of files whose path starts with one of `left_out` are not followed.
    """
    code: dict[str, str] = {}
    waiting = [file for name in modules if (file := _library_file(name))]
    while waiting:
        file = waiting.pop()
        if file not in code:
            code[file] = ast_hash(_RUNNING[file], with_docstrings=False)
            found = map(_library_file, imported(_RUNNING[file]))
            waiting += [each for each in found if each and not each.startswith(left_out)]
    return dict(sorted(code.items()))


@cache
def _library_file(name: str) -> str | None:
    """The file of vcap that a dotted name stands for. A name that a package exports leads to where it is defined."""
    top, *inner = name.split(".")
    if top != LIBRARY.name or not inner:
        return None
    file = "/".join(inner) + ".py"
    if file in _RUNNING:
        return file
    if LIBRARY.joinpath(*inner[:-1]).is_dir() and not LIBRARY.joinpath(*inner).is_dir():
        member = getattr(import_module(name.rpartition(".")[0]), inner[-1], None)
        return _library_file(getattr(member, "__module__", ""))
    return None


def require_unedited_library() -> None:
    """For a notebook, whose kernel would otherwise show the results of the code as it was before an edit."""
    edited = []
    on_disk = _read_library()
    for file in on_disk | _RUNNING:
        now = on_disk.get(file, b"")
        then = _RUNNING.get(file, b"")
        if now != then and ast_hash(now, with_docstrings=False) != ast_hash(then, with_docstrings=False):
            edited.append(f"{LIBRARY.name}/{file}")
    if edited:
        raise InputError(f"{some(edited)} has changed since it was imported. Restart the kernel")


def only_appends_to(source: bytes, name: str) -> bool:
    """Whether the source uses this variable for nothing but to open a log, as in `open(name, "a")`."""
    uses = set()
    harmless: set[ast.AST] = set()
    for node in ast.walk(_parse(source)):
        if isinstance(node, ast.Name) and node.id == name:
            uses.add(node)
        elif isinstance(node, ast.If):
            harmless.add(node.test)
        elif isinstance(node, ast.Call) and _OPENS_A_LOG.match(ast.unparse(node)):
            harmless.update(ast.walk(node))
    return bool(uses) and uses <= harmless


def is_installed(file: Path) -> bool:
    """Whether the file belongs to Python, to an installed package or to vcap, and so is not the user's own."""
    in_packages = bool({"site-packages", "dist-packages"} & set(file.parts))
    return in_packages or file.is_relative_to(LIBRARY) or file.is_relative_to(Path(ast.__file__).parent)


def own_imports(source: bytes, folder: Path, package: str = "") -> dict[str, Path]:
    """The user's own files that a source in `folder` imports, directly or not, by their paths under `sys.path`."""
    files: dict[str, Path] = {}
    folders = [folder]
    waiting = [(source, package)]
    while waiting:
        source, package = waiting.pop()
        folders += _folders_put_on_path(source, folder)
        for name in sorted(imported(source, package)):
            for path, file in _module_files(name.split("."), folders):
                if path.as_posix() not in files:
                    files[path.as_posix()] = file
                    waiting.append((file.read_bytes(), ".".join(path.parent.parts)))
    return files


def module_name(path: str) -> str:
    """Of a path under `sys.path`."""
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _folders_put_on_path(source: bytes, folder: Path) -> list[Path]:
    """A function may extend `sys.path` only once it is called. So the folders that such a source names count too."""
    if b"sys.path" not in source:
        return []
    constants = (node.value for node in ast.walk(_parse(source)) if isinstance(node, ast.Constant))
    names = [each for each in constants if isinstance(each, str) and each.isprintable() and len(each) < 250]
    bases = [folder, folder.parent, Path.cwd()]
    return [base / name for name in names for base in bases if (base / name).is_dir()]


def _module_files(parts: Sequence[str], folders: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """A module's file and those of the packages above it, each as a relative and an absolute path."""
    if not parts[0] or parts[0] in sys.stdlib_module_names or parts[0] == LIBRARY.name:
        return
    paths = [Path(*parts[:count], "__init__.py") for count in range(1, len(parts) + 1)]
    paths.append(Path(*parts).with_suffix(".py"))
    for folder in [*folders, *_import_folders(parts[0])]:
        files = [(path, (folder / path).resolve()) for path in paths if (folder / path).is_file()]
        if files:
            yield from ((path, file) for path, file in files if not is_installed(file))
            return


def _import_folders(top: str) -> list[Path]:
    """Where Python finds this top-level module: on `sys.path`, or through an editable install."""
    try:
        spec = find_spec(top)
    except ValueError:  # it was made in memory
        return []
    if spec is None:
        return []
    return [Path(place).parent for place in spec.submodule_search_locations or filter(None, [spec.origin])]
