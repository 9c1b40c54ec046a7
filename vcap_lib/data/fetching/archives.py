"""Reading the files in a zip or tar archive, which is told by its content."""

import hashlib
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import progress

_PLAIN_NAME = re.compile(r"[\w-][\w.-]*")


def members(archive: Path, pattern: str) -> Iterator[tuple[re.Match[str], bytes]]:
    """Each file whose path ends in the regular expression `pattern`: the match, and the file's content."""
    found = False
    try:
        for path, content in progress(_files(archive), f"reading {archive.name}"):
            match = re.search(f"(?<![^/])(?:{pattern})$", path)
            if match and _PLAIN_NAME.fullmatch(path.rpartition("/")[2]):
                yield match, content.read()
                found = True
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"{archive}: damaged, cut short or no archive") from None
    if not found:
        raise InputError(f"{archive}: holds no file like {pattern}")


def unpack(archive: Path, pattern: str, folder: Path) -> None:
    """Copy the `members` into `folder`. Of two with one name the larger stays, as the other may be a preview.

    Only a plain file's last name is used, so no path or link in the archive can lead out of the folder.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for match, content in members(archive, pattern):
        file = folder / match[0].rpartition("/")[2]
        if not file.exists() or file.stat().st_size < len(content):
            file.write_bytes(content)


def checksum(file: Path, pattern: str = "") -> str:
    """The SHA-256 of the file, or with a `pattern`, of its members' names and contents, however they were packed."""
    if not pattern:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    lines = [f"{hashlib.sha256(content).hexdigest()}  {match[0]}\n" for match, content in members(file, pattern)]
    return hashlib.sha256("".join(sorted(lines)).encode()).hexdigest()


def _files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile() and (stream := tarred.extractfile(member)):
                    yield member.name, stream
    else:
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                with zipped.open(entry) as content:
                    yield entry.filename, content
