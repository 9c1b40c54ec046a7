"""Which of vcap's code made a stage, and whether that is still the code on disk."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from vcap_lib.base.code import checksum, imported, meaning

type Code = dict[str, list[str]]
"""For each file of the library, the checksums of its bytes and of its meaning."""

LIBRARY = Path(__file__).resolve().parents[1]
EARLIER_RELEASE = "an earlier release"
UNRECORDED: Code = {EARLIER_RELEASE: ["", ""]}

_WITHOUT_EFFECT = {"__init__.py", "base/errors.py", "base/progress.py", "training/monitor.py"}
_WITHOUT_EFFECT |= {"study/cache.py", "study/stage.py"}
_WITHOUT_EFFECT |= {"models/catalogue.py"}  # a stage names the one network that it uses
# A running kernel keeps the code that it imported, whatever happens to the files afterwards.
_RUNNING = {file.relative_to(LIBRARY).as_posix(): file.read_bytes() for file in LIBRARY.rglob("[!.]*.py")}


def running_code(modules: Iterable[str]) -> Code:
    """Of these modules, and of all in the library that they import."""
    code: Code = {}
    waiting = list(modules)
    while waiting:
        package, _, inner = waiting.pop().partition(".")
        for file in (f"{inner.replace('.', '/')}{end}" for end in (".py", "/__init__.py")):
            if package == LIBRARY.name and file in _RUNNING and file not in code and file not in _WITHOUT_EFFECT:
                code[file] = [checksum(_RUNNING[file]), meaning(_RUNNING[file])]
                waiting += imported(_RUNNING[file])
    return code


def changed_files(code: Mapping[str, list[str]]) -> set[str]:
    def is_unchanged(file: Path, same_bytes: str, same_meaning: str) -> bool:
        source = _read(file, file.stat().st_ctime_ns) if file.is_file() else None
        return source is not None and (checksum(source) == same_bytes or meaning(source) == same_meaning)

    return {file for file, checksums in code.items() if not is_unchanged(LIBRARY / file, *checksums)}


def oldest(records: Iterable[Code]) -> Code:
    """One record for several. Where they differ on a file, the version that is no longer on disk counts."""
    joined: Code = {}
    for code in records:
        joined = code | joined | {file: code[file] for file in changed_files(code)}
    return joined


@cache
def _read(file: Path, changed: int) -> bytes:
    return file.read_bytes()
