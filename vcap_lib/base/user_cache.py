"""Arrays that are slow to make and belong to no study, kept between runs in the user's cache folder.

Nothing here may stop a run: what cannot be read is made again, and what cannot be written is not kept.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from hashlib import blake2b
from itertools import batched
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from vcap_lib.base.files import replacing
from vcap_lib.base.progress import progress

type Arrays = Mapping[str, np.ndarray]

MOST_BYTES = 2**30
_LEAST_BYTES = 2**20  # that a file counts as, so that their number is bounded too
_SUFFIX = ".vcap.npz"
_LONGEST_WAIT = 120  # seconds, for another process that is making the same arrays
_FEWEST_TEXTS = 500  # that are worth a search of the files
_TEXTS_IN_A_FILE = 1024


def kept_arrays(name: str, fields: Iterable[str], make: Callable[[], Arrays]) -> Arrays:
    """The arrays that `make` gives. `name` must change with all that they depend on.

    Of several processes that lack them, one makes them and the others wait.
    """
    if arrays := _use(name, fields):
        return arrays
    from filelock import FileLock

    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            held.enter_context(FileLock(folder() / "lock", timeout=_LONGEST_WAIT))
        if arrays := _use(name, fields):
            return arrays
        arrays = make()
        _save(name, arrays)
        return arrays


def kept_rows(
    label: str, version: str, texts: Sequence[str], make: Callable[[Sequence[str]], np.ndarray]
) -> dict[str, np.ndarray]:
    """Each text's row of the array that `make` gives. `version` must change with all else that the rows depend on.

    `make` gets the texts that have no stored row, in their order and some at a time.
    """
    if len(texts) < _FEWEST_TEXTS:
        return dict(zip(texts, make(texts), strict=True)) if texts else {}
    prefix = f"{label}-{_digest(version)}-"
    wanted = {_digest(text).encode(): text for text in texts}
    rows = {}
    for name in _names(prefix):
        listed = _load(name, ["digests"])
        if listed and wanted.keys() & listed["digests"].tolist() and (stored := _use(name, ["digests", "rows"])):
            for digest, row in zip(stored["digests"].tolist(), stored["rows"], strict=True):
                if digest in wanted:
                    rows[wanted.pop(digest)] = row.copy()
    for digests in progress(list(batched(wanted, _TEXTS_IN_A_FILE)), label):
        missing = [wanted[digest] for digest in digests]
        made = make(missing)
        _save(prefix + _digest(repr(digests)), {"digests": np.array(digests), "rows": made})
        rows.update(zip(missing, made, strict=True))
    return rows


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def folder() -> Path:
    """Raises an OSError if the user has no home."""
    with suppress(RuntimeError):
        if (path := user_cache_path("vcap")).is_absolute():
            return path
    raise OSError("the user has no home folder")


def _names(prefix: str) -> list[str]:
    try:
        return sorted(path.name.removesuffix(_SUFFIX) for path in folder().glob(f"{prefix}*{_SUFFIX}"))
    except OSError:
        return []


def _load(name: str, fields: Iterable[str]) -> Arrays | None:
    """These arrays of a file, or None if it is missing or damaged. It holds a checksum of each."""
    try:
        with (folder() / f"{name}{_SUFFIX}").open("rb") as file, np.load(file) as stored:
            return {field: stored[field] for field in fields}
    except Exception:  # numpy and zipfile answer damage with many kinds of error
        return None


def _use(name: str, fields: Iterable[str]) -> Arrays | None:
    """As `_load`, and the file becomes the last to be deleted."""
    with suppress(OSError):
        os.utime(folder() / f"{name}{_SUFFIX}")
    return _load(name, fields)


def _save(name: str, arrays: Arrays) -> None:
    """Write a file, and delete those that have gone unused longest until all fit in `MOST_BYTES`."""
    with suppress(OSError):
        with replacing(folder() / f"{name}{_SUFFIX}") as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
        statuses = {path: path.stat() for path in folder().glob(f"*{_SUFFIX}")}  # with killed processes' scratch files
        total = 0
        for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime_ns):
            total += max(statuses[path].st_size, _LEAST_BYTES)
            if total > MOST_BYTES:
                path.unlink(missing_ok=True)
