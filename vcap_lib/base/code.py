"""What Python source means, comments and formatting aside, and what it imports."""

import ast
import hashlib
import sys
from functools import lru_cache
from pathlib import Path


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@lru_cache(maxsize=1000)
def _tree(source: bytes) -> ast.Module:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # whoever runs it will say where
        return ast.Module([ast.Expr(ast.Constant(source))], [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [line for line in node.body if not _is_docstring(line)]
    return tree


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


@lru_cache(maxsize=1000)
def meaning(source: bytes) -> str:
    return checksum(ast.unparse(_tree(source)).encode())


@lru_cache(maxsize=1000)
def imported(source: bytes, package: str = "") -> frozenset[str]:
    """The dotted names of all that it imports, anywhere. Some are members of a module, and no modules."""
    names = set()
    for node in ast.walk(_tree(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            module = ".".join(filter(None, [*parents, node.module]))
            names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return frozenset(names)


def with_neighbours(file: Path, folder: Path) -> dict[str, bytes]:
    """The source of `file` and of the modules in `folder` that it needs, by their paths under it."""
    sources: dict[str, bytes] = {}
    waiting = [file.relative_to(folder)]
    while waiting:
        if (path := waiting.pop()).as_posix() in sources or not (folder / path).is_file():
            continue
        source = sources[path.as_posix()] = (folder / path).read_bytes()
        for name in sorted(imported(source, ".".join(path.parent.parts))):
            parts = name.split(".")
            if parts[0] and parts[0] not in {*sys.stdlib_module_names, "vcap_lib"}:
                waiting += [Path(*parts[:count], "__init__.py") for count in range(1, len(parts) + 1)]
                waiting.append(Path(*parts).with_suffix(".py"))
    return sources
