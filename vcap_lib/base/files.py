"""Reading users' text, and writing so that no half-written file is ever seen."""

import codecs
import gzip
import json
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say

MAX_TEXT_BYTES = 2**30
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),  # first, as one of them starts like UTF-16's
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
_FILLED = re.compile(r"\S")


type Remark = Callable[[str, str], None]


def warn(rule: str, name: str) -> None:
    """Where a reader's remark goes if nobody collects it."""
    say(f"warning: {rule}: {name}")


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with every line end as a line feed. `encoding` applies only if the file is not Unicode."""
    if path.is_dir() or not path.exists():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 GiB for a text file")
    text = decode(_unpacked(path), str(path), encoding)
    if text.lstrip().startswith("```"):
        raise InputError(f"{path}: starts with a Markdown fence. Remove the lines of ```")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a whole gzip file ({error})") from None
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of 1 GiB for a text file")
    return content


def decode(content: bytes, where: str, encoding: str | None = None) -> str:
    """The text of `content`, which is Unicode or else in `encoding`. A refusal starts with `where`."""
    try:
        used = _encoding_of(content, encoding)
        text = content.decode(used)
    except LookupError:
        raise InputError(f"unknown encoding '{encoding}'. Give a name such as cp1252 or gbk") from None
    except UnicodeDecodeError as error:
        text = content.decode(used, errors="replace")
        if "\0" not in text:
            line = len(re.split("\r\n?|\n", content[: error.start].decode(used, errors="replace")))
            raise InputError(
                f"{where}: line {line} is not {used.upper()}. Save the file as UTF-8, or name its encoding, "
                "as in --encoding cp1252 (in a study, data.encoding: cp1252)"
            ) from None
    if "\0" in text:
        raise InputError(f"{where}: not a text file. Save a spreadsheet as .xlsx or CSV, and text as UTF-8")
    return text.removeprefix("\ufeff")


def _encoding_of(content: bytes, named: str | None) -> str:
    """One command reads several files, so those that are Unicode stay so whatever encoding is named."""
    named = codecs.lookup(named or "utf-8").name
    for encoding, marks in _BYTE_ORDER_MARKS.items():
        if content.startswith(marks):
            return encoding
    if named != "utf-8" and b"\0" not in content:
        with suppress(UnicodeDecodeError):
            content.decode("utf-8")
            return "utf-8"
    return named


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold something. Only a line feed ends one: captions may hold other separators."""
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def is_json(text: str) -> bool:
    return text.lstrip()[:1] in ("{", "[")


def parse_json(text: str, path: Path) -> Any:
    """JSON Lines give a list."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if mapping.setdefault(key, value) != value:
                raise ValueError(f"the key '{key}' appears twice with different values")
        return mapping

    decoder = json.JSONDecoder(object_pairs_hook=without_repeats, parse_constant=str, strict=False)
    values, end = [], 0
    try:
        while start := _FILLED.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
        return values[0] if len(values) == 1 else values or json.loads(text)
    except RecursionError:
        raise InputError(f"{path}: JSON nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None


def read_json(path: Path, encoding: str | None = None) -> Any:
    return parse_json(read_text(path, encoding), path)


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's files at any depth, without hidden ones and Python's bytecode."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    files = []
    for parent, folders, names in path.walk(follow_symlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        files += [parent / name for name in names if not name.startswith(".")]
    return sorted(file for file in files if file.is_file())


def stamps(path: Path) -> list[tuple[str, int, int, int]]:
    """The name, size and times of each of `files_in`. They change whenever one is written."""
    statuses = {str(file): file.stat() for file in files_in(path)}
    return [(name, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in statuses.items()]


def link_or_copy(file: Path, target: Path) -> None:
    """For files that are only ever replaced, and never written in place."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(file.resolve())
    except OSError:
        shutil.copyfile(file, target)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(value, indent=indent) + "\n")
