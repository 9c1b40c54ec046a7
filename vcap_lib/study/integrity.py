"""Whether a stage's files are still as they were written."""

import json
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

_ALWAYS_READ_UP_TO = 256 * 2**20


def description(folder: Path, files: Iterable[Path]) -> dict[str, Any]:
    """For a manifest: each file's size, its checksum, and when it was last touched."""
    named = {file.relative_to(folder).as_posix(): file for file in files}
    return {
        "files": {name: file.stat().st_size for name, file in named.items()},
        "checksums": {name: [_checksum(file, _touched(file)), _touched(file)] for name, file in named.items()},
    }


def damaged_files(folder: Path, manifest: Mapping[str, Any]) -> list[Path]:
    """A large stage is read through only where a file has been touched."""
    is_small = sum(manifest["files"].values()) <= _ALWAYS_READ_UP_TO

    def is_whole(file: Path, size: int, checksum: int | None = None, touched: int = 0) -> bool:
        if not file.is_file() or file.stat().st_size != size:
            return False
        now = _touched(file)
        return checksum is None or (now == touched and not is_small) or _checksum(file, now) == checksum

    checksums = manifest.get("checksums", {})  # the first release kept none
    files = manifest["files"].items()
    return [folder / name for name, size in files if not is_whole(folder / name, size, *checksums.get(name, ()))]


def opens(part: Path) -> bool:
    """For the parts of a stage that has no manifest. A power cut can empty a file that was renamed into place."""
    import h5py
    import pyarrow.parquet as pq

    try:
        if part.suffix == ".json":
            json.loads(part.read_bytes())
        elif part.suffix == ".parquet":
            pq.read_metadata(part)
        else:
            h5py.File(part, "r", locking=False).close()
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None):  # the disk's fault, which may pass
            raise
        return False
    return True


def remove_part(file: Path) -> None:
    """The files of one part stand or fall together."""
    for sibling in file.parent.glob(f"{file.stem}.*"):
        sibling.unlink(missing_ok=True)


def _touched(file: Path) -> int:
    return file.stat().st_ctime_ns


@cache
def _checksum(file: Path, touched: int) -> int:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
