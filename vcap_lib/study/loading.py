"""From study files, dictionaries and KEY=VALUE pairs to one mapping of settings."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from vcap_lib.base.cells import CellPart
from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.files import read_text
from vcap_lib.base.plugins import REFERENCE
from vcap_lib.base.settings import map_values

MAX_STUDY_CHARACTERS = 100_000
MAX_DEPTH = 20


def packaged(folder: str) -> Path:
    """`studies` and `notebooks` lie inside an installed package, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def find_study(name: str, beside: Path = Path()) -> Path:
    built_in = {file.stem: file for file in sorted(packaged("studies").glob("*.yaml"))}
    if name in built_in:
        return built_in[name]
    if (beside / name).is_file():
        return (beside / name).resolve()
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{beside / name}: no such file")
    raise unknown("study", name, built_in)


def read_study(path: Path, encoding: str | None = None, visited: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path in visited:
        raise InputError(f"{path}: this study extends itself")
    content = _parse(read_text(path, encoding), str(path), path.parent)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected settings, as lines of 'key: value'")
    return with_parent(content, path.parent, encoding, (*visited, path))


def with_parent(
    content: Mapping[str, Any], folder: Path, encoding: str | None = None, visited: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """The settings on top of those of the study that they say they `extend`."""
    own = {key: value for key, value in content.items() if key != "extends"}
    if content.get("extends") is None:
        return own
    return merged(read_study(find_study(str(content["extends"]), folder), encoding, visited), own)


def from_python(settings: Any) -> Any:
    """Settings as a study file would give them: paths as text, and each function or class as a part."""

    def converted(value: Any) -> Any:
        if isinstance(value, Path):
            return str(value)
        if callable(value):
            return CellPart(value)
        return _absolute(value, Path.cwd())

    return map_values(settings, converted)


def _absolute(value: Any, folder: Path) -> Any:
    """`file.py:Name` with the file's whole path. Any other value stays."""
    if isinstance(value, str) and (reference := REFERENCE.fullmatch(value)):
        return f"{(folder / reference['file']).resolve()}:{reference['name']}"
    return value


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"'{assignment}' should read KEY=VALUE, as in generator.epochs=5")
        settings = merged(settings, nested(key.strip(), _parse(value, f"the value of {key}", Path.cwd())))
    return settings


def nested(key: str, value: Any) -> dict[str, Any]:
    first, _, rest = key.partition(".")
    return {first: nested(rest, value) if rest else value}


def merged(base: Mapping[str, Any], *layers: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key, and null takes one away. Anything else replaces what was there."""
    result = dict(base)
    for layer in layers:
        for key, value in layer.items():
            if isinstance(result.get(key), dict) and isinstance(value, dict):
                result[key] = merged(result[key], value)
            elif isinstance(result.get(key), dict) and value is None:
                del result[key]
            else:
                result[key] = value
    return result


def _parse(text: str, where: str, folder: Path) -> Any:
    if len(text) > MAX_STUDY_CHARACTERS:
        raise InputError(f"{where}: longer than the limit of {MAX_STUDY_CHARACTERS:,} characters")
    budget = iter(range(MAX_STUDY_CHARACTERS))  # aliases can unfold a few lines into millions of values

    def checked(value: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH or next(budget, None) is None:
            raise RecursionError
        if isinstance(value, dict):
            return {checked(str(key)): checked(each, depth + 1) for key, each in value.items()}
        if isinstance(value, list):
            return [checked(each, depth + 1) for each in value]
        return _absolute(value, folder)

    try:
        return checked(yaml.load(text, _Loader))
    except RecursionError:
        raise InputError(f"{where}: nested beyond the limit of {MAX_DEPTH} levels, or too large") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{where}: {line}not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{where}: not valid YAML: {str(error).splitlines()[0]}") from None


class _Loader(yaml.SafeLoader):
    """YAML lets the later of two equal keys win, which would drop a whole section without a word."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.Node] = set()
        self._keys = 0

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in () if node in self._checked else node.value:  # once merged, a mapping repeats keys rightly
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' appears twice", problem_mark=key.start_mark)
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else key)
        self._checked.add(node)
        super().flatten_mapping(node)
        self._keys += len(node.value)
        if self._keys > MAX_STUDY_CHARACTERS:
            problem = f"merge keys (<<) unfold beyond the limit of {MAX_STUDY_CHARACTERS:,} keys"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
