"""Downloading one file, which resumes and gets its name only once it is whole."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from vcap_lib import __version__
from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say

_CHUNK = 2**16
_SECONDS_OF_SILENCE = 60
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")


class _BrokenError(Exception):
    """A fault of the connection. Those of the disk stay OSErrors."""


def download(url: str, target: Path) -> None:
    """A broken connection is taken up again for as long as each try gets further."""
    part, version = _companions(target)
    while True:
        before = _size(part)
        try:
            _complete(url, target)
        except _BrokenError as error:
            if _size(part) <= before:
                raise InputError(
                    f"{url}: {error}. Fetch again to go on, or get the file elsewhere and save it as {target}"
                ) from None
            say(f"{target.name}: {error}; going on")
        else:
            version.write_text(str(part.stat().st_mtime_ns), "utf-8")
            part.replace(target)
            return


def discard(target: Path) -> None:
    """Remove a file that `download` made. One that the user put there stays."""
    part, version = _companions(target)
    if target.exists() and version.exists() and version.read_text("utf-8") == str(target.stat().st_mtime_ns):
        target.unlink()
    part.unlink(missing_ok=True)
    version.unlink(missing_ok=True)


def _companions(target: Path) -> tuple[Path, Path]:
    """The bytes so far, and their version: the server's name for it, and once they are whole, the file's time."""
    return target.with_name(f"{target.name}.part"), target.with_name(f".{target.name}.version")


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _complete(url: str, target: Path) -> None:
    part, version = _companions(target)
    known = version.read_text("utf-8") if version.exists() else ""
    with _network():
        response = _open(url, _size(part), known)
    with response:
        if response.headers.get_content_type() == "text/html":
            raise _BrokenError("the server sent a web page instead of the file")
        start, total = _extent(response)
        interval = 0.2 if sys.stderr.isatty() else 15
        timing = {"delay": interval, "mininterval": interval}
        bar = tqdm(desc=target.name, initial=start, total=total, unit="B", unit_scale=True, **timing)
        with bar, part.open("ab") as file:
            file.truncate(start)
            version.write_text(_version(response), "utf-8")
            while chunk := _read(response):
                bar.update(file.write(chunk))
    if total is not None and _size(part) != total:
        raise _BrokenError(f"the connection ended after {_size(part):,} of {total:,} bytes")


def _open(url: str, have: int, version: str) -> HTTPResponse:
    """A response that goes on from within the first `have` bytes of this `version`, or else from the file's start.

    Servers may ignore If-Range and round a range, so it is the response's own headers that decide.
    """
    resumes = bool(have and version)
    headers = {"User-Agent": f"vcap/{__version__}"}
    if resumes:
        headers["Range"] = f"bytes={have}-"
    try:
        response = urlopen(Request(url, headers=headers), timeout=_SECONDS_OF_SILENCE)
    except HTTPError as error:
        if resumes and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return _open(url, 0, "")
        raise
    if response.status == HTTPStatus.OK and "Content-Range" not in response.headers:
        return response
    if match := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "")):
        start = int(match[1])
        if start == 0 or (resumes and start <= have and _version(response) == version):
            return response
    response.close()
    if not resumes:
        raise _BrokenError("the server sent a part of the file instead of the whole")
    return _open(url, 0, "")


def _extent(response: HTTPResponse) -> tuple[int, int | None]:
    """Where in the file an unread response starts, and the whole file's size if the server gives it."""
    if match := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "")):
        return int(match[1]), int(match[2])
    return 0, response.length


def _version(response: HTTPResponse) -> str:
    """What tells this version of the file from others. Empty if nothing does, and then a download cannot resume."""
    tag = response.headers.get("ETag", "")
    _, size = _extent(response)
    if tag and not tag.startswith("W/"):  # a weak tag promises no equal bytes
        return f"{tag} {size}"
    modified = response.headers.get("Last-Modified")
    return f"{tag} {modified} {size}" if modified else ""


def _read(response: HTTPResponse) -> bytes:
    with _network():
        return response.read1(_CHUNK)


@contextmanager
def _network() -> Iterator[None]:
    try:
        yield
    except HTTPError as error:
        raise _BrokenError(f"the server answered {error.code} {error.reason}") from None
    except (OSError, HTTPException) as error:
        raise _BrokenError(getattr(error, "reason", error)) from None
