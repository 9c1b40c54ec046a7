"""HDF5 files whose arrays are mapped from disk, so that memory follows the batch and not the data set."""

import io
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from vcap_lib.base.errors import InputError

FORMAT = 1


class _QuietFile(io.FileIO):
    """Keeps a failed write to itself. HDF5 cannot close a file after one, and then crashes the process."""

    fault: OSError | None = None

    def write(self, content: Buffer) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest and not self.fault:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.fault = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.fault = error
            return 0


@contextmanager
def create_hdf5(path: Path) -> Iterator[h5py.File]:
    with _QuietFile(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                file.attrs["format"] = FORMAT
                yield file
        finally:
            if stream.fault:
                raise OSError(stream.fault.errno, stream.fault.strerror, str(path))


def open_hdf5(path: Path) -> h5py.File:
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise InputError(
            f"{path}: " + (f"not a whole HDF5 file ({error})" if path.exists() else "no such file")
        ) from None
    return file


def mapped(path: Path, name: str) -> np.ndarray:
    """A dataset that was stored in one piece, without compression."""
    with open_hdf5(path) as file:
        dataset = file[name]
        return np.memmap(path, dataset.dtype, "r", dataset.id.get_offset(), dataset.shape)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
