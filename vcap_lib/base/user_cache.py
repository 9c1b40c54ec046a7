"""Arrays that are slow to make and belong to no study, kept between runs in the user's cache folder.

Nothing here may stop a run: what cannot be read is made again, and what cannot be written is not kept.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from vcap_lib.base.files import replacing

type Arrays = Mapping[str, np.ndarray]

MOST_BYTES = 2**30
_SUFFIX = ".vcap.npz"
_LONGEST_WAIT = 120  # seconds, for another process that is making the same arrays


def folder() -> Path:
    """Raises an OSError if the user has none."""
    try:
        path = user_cache_path("vcap")
    except RuntimeError as error:
        raise OSError(error) from None
    if not path.is_absolute():
        raise OSError(f"{path}: the user has no home folder")
    return path


def load(name: str, fields: Iterable[str]) -> Arrays | None:
    """These arrays of an entry, or None if it is missing or damaged. The file holds a checksum of each."""
    try:
        path = folder() / f"{name}{_SUFFIX}"
        with path.open("rb") as file, np.load(file) as stored:
            arrays = {field: stored[field] for field in fields}
    except Exception:  # numpy and zipfile answer damage with a dozen kinds of error
        return None
    with suppress(OSError):
        os.utime(path)
    return arrays


def save(name: str, arrays: Arrays) -> None:
    """Store an entry, and delete those that have gone unused longest until all fit in `MOST_BYTES`."""
    with suppress(OSError):
        with replacing(folder() / f"{name}{_SUFFIX}") as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
        statuses = {path: path.stat() for path in folder().glob(f"*{_SUFFIX}")}  # scratch files too
        total = 0
        for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime):
            total += statuses[path].st_size
            if total > MOST_BYTES:
                path.unlink(missing_ok=True)


def load_or_make(name: str, fields: Iterable[str], make: Callable[[], Arrays]) -> Arrays:
    """Of several processes that lack the entry, one makes it and the others wait."""
    if arrays := load(name, fields):
        return arrays
    from filelock import FileLock

    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            held.enter_context(FileLock(folder() / "lock", timeout=_LONGEST_WAIT))
        if arrays := load(name, fields):
            return arrays
        arrays = make()
        save(name, arrays)
        return arrays
