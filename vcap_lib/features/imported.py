"""Features that were made elsewhere: reading an array for each id, and checking that the arrays fit their stream."""

import pickle
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vcap_lib.base.arrays import open_hdf5
from vcap_lib.base.errors import InputError, some
from vcap_lib.data.media import FileFinder, files_under, without_extension
from vcap_lib.data.model import Video
from vcap_lib.features.streams import Rows, StreamSettings

type FeatureSource = Callable[[str], Rows | None]
type Shapes = Sequence[tuple[Video, int, int]]  # each video with its rows and their width

_NUMPY, _TORCH, _PICKLE = {".npy", ".npz"}, {".pt", ".pth"}, {".pkl", ".pickle", ".p", ".pk", ".joblib"}
_FORMATS = "Store an array for each id in HDF5, .npz or .pt, or as a folder of ID.npy or ID.pt"
_NO_PICKLES = f"pickles are not loaded, since they can run code. {_FORMATS}"


def import_features(path: Path) -> FeatureSource:
    """An array for each id: in an HDF5, .npz or .pt file, or as a folder of .npy, .npz or .pt files."""
    names, read = _open_folder(path) if path.is_dir() else _open_file(path)

    @cache
    def with_extensions() -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in names:
            found[without_extension(name)].append(name)
        return found

    def look_up(name: str) -> np.ndarray | None:
        for spelling in dict.fromkeys([name, without_extension(name)]):
            if (vectors := read(spelling)) is not None:
                return vectors
        if len(longer := with_extensions().get(name, [])) > 1:
            raise InputError(f"{path}: '{name}' could be {some(longer)}. Give its extension too")
        return read(longer[0]) if longer else None

    def source(name: str) -> Rows | None:
        try:
            vectors = look_up(name)
            vectors = look_up(name.removeprefix("v_")) if vectors is None else vectors
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: the features of '{name}' cannot be read ({error})") from None
        if vectors is None or vectors.size == 0:
            return None
        if vectors.dtype.kind not in "fiub" or not np.isfinite(vectors).all():
            raise InputError(f"{path}: the features of '{name}' hold something other than finite numbers")
        # Pooled CNN outputs often keep axes of length one, as (rows, width, 1, 1).
        vectors = np.atleast_2d(np.squeeze(vectors) if vectors.ndim > 2 else vectors)
        if vectors.ndim > 2:
            raise InputError(f"{path}: the features of '{name}' have the shape {vectors.shape}, not (rows, width)")
        return Rows(vectors)

    return source


def _open_folder(folder: Path) -> tuple[Iterable[str], Callable[[str], np.ndarray | None]]:
    if not (files := files_under(folder, _NUMPY) or files_under(folder, _TORCH)):
        cause = _NO_PICKLES if files_under(folder, _PICKLE) else f"holds no file of features. {_FORMATS}"
        raise InputError(f"{folder}: {cause}")
    finder = FileFinder(folder, files)

    def read(name: str) -> np.ndarray | None:
        file = finder.find(name)
        return None if file is None else _only_array(_load(file), f"{file}")

    return {file.stem for file in files}, read


def _open_file(path: Path) -> tuple[Iterable[str], Callable[[str], np.ndarray | None]]:
    arrays = _load(path)
    if not isinstance(arrays, Mapping):
        raise InputError(f"{path}: one array has no ids. {_FORMATS}")
    if len(arrays) == 2 and set(arrays) == {"names", "vectors"} and path.suffix.lower() in _NUMPY | _TORCH:
        arrays = dict(zip(map(str, _only_array(arrays, f"{path}", "names")), arrays["vectors"], strict=False))
    return arrays, lambda name: _only_array(arrays[name], f"{path}: '{name}'") if name in arrays else None


def _load(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix in _PICKLE:
        raise InputError(f"{path}: {_NO_PICKLES}")
    if suffix in _NUMPY:
        return _load_numpy(path)
    return _load_torch(path) if suffix in _TORCH else open_hdf5(path)


def _load_numpy(path: Path) -> np.ndarray | Mapping[str, np.ndarray]:
    try:
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = _NO_PICKLES if "pickle" in str(error) else str(error)
        raise InputError(f"{path}: not a whole NumPy file of numbers ({cause})") from None


def _load_torch(path: Path) -> Any:
    try:
        stored = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise InputError(f"{path}: holds something other than tensors, and {_NO_PICKLES}") from None
    except Exception as error:  # a damaged file can fail anywhere in torch's reader
        raise InputError(f"{path}: not a whole PyTorch file ({str(error).partition('\n')[0]})") from None
    return {str(name): each for name, each in stored.items()} if isinstance(stored, Mapping) else stored


def _only_array(stored: Any, where: str, key: str | None = None) -> np.ndarray:
    """The array itself, or the one array in a group, as in ActivityNet's `ID/c3d_features`."""
    if isinstance(stored, Mapping) and key is None and len(stored) != 1:
        raise InputError(f"{where} holds {len(stored)} arrays, where one is expected")
    try:
        array = stored[key or next(iter(stored))] if isinstance(stored, Mapping) else stored
        # NumPy has no bfloat16.
        return np.asarray(array.detach().float() if isinstance(array, torch.Tensor) else array)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{where}: {_NO_PICKLES if 'pickle' in str(error) else error}") from None


def check_widths(shapes: Shapes) -> None:
    widths = {width: video.id for video, _, width in reversed(shapes)}
    if len(widths) > 1:
        listed = " and ".join(f"{width} for '{name}'" for width, name in sorted(widths.items())[:2])
        counts = {rows for _, rows, _ in shapes}
        hint = f". Every array has {min(counts)} rows, so they may be transposed: store them as (rows, width)"
        raise InputError(f"the features differ in width: {listed}{hint if len(counts) == 1 < min(counts) else ''}")


def check_rows(shapes: Shapes, settings: StreamSettings) -> None:
    """Of imported features, whose rows have no times of their own."""
    each = {rows / len(video.events): (video, rows) for video, rows, _ in shapes}
    fixed = len(each) == 1 and min(each).is_integer()
    if settings.rows == "events" and each and not fixed:
        found = " and ".join(f"'{v.id}' has {len(v.events)} events and {rows} rows" for v, rows in [*each.values()][:2])
        raise InputError(f"`rows: events` needs the same number of rows for every event, but {found}")
    if fixed and "rows" not in settings.model_fields_set and not settings.seconds_per_row:
        count = int(min(each))
        videos = [video for video, _, _ in shapes]
        # Where all videos have as many events, this may as well be a fixed number of frames a video.
        telling = len({len(video.events) for video in videos}) > 1 or (count == 3 and settings.pooling != "spans")
        if telling and not all(_reads_alike(video, count) for video in videos):
            rows = "row" if count == 1 else "rows"
            raise InputError(
                f"every video has {count} {rows} of features for each of its events. Set the stream's "
                "`rows` to `events` if each event has its own, or to `time` if they are spread over the video"
            )


def _reads_alike(video: Video, count: int) -> bool:
    """Whether rows that are spread over the video fall into their own events anyway."""
    spans = np.repeat([event.span(video.duration) for event in video.events], count, 0)
    times = (np.arange(len(spans)) + 0.5) / len(spans) * (video.duration or 1.0)
    return bool(((spans[:, 0] <= times) & (times < spans[:, 1])).all())
