"""Extracted features on disk, in parts."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np

from vcap_lib.base.arrays import create_hdf5, open_hdf5
from vcap_lib.features.imported import import_features as import_features
from vcap_lib.features.streams import Rows


def write_part(path: Path, rows: Mapping[str, Rows], faults: Mapping[str, str]) -> None:
    """Groups are numbered, since an id may hold a slash."""
    with create_hdf5(path) as file:
        file["ids"] = np.array(list(rows), h5py.string_dtype())
        file["faults"] = np.array(list(faults.values()), h5py.string_dtype())
        file["faulty"] = np.array(list(faults), h5py.string_dtype())
        for number, each in enumerate(rows.values()):
            # With a checksum, damage is not copied on when a later stage takes these rows over.
            file.create_dataset(f"{number}/vectors", data=each.vectors.astype(np.float32), fletcher32=True)
            file[f"{number}"].attrs["lost"] = each.lost
            file[f"{number}/times"] = each.times


class FeatureStore:
    """The extracted parts in a folder. Call it with a video's id."""

    def __init__(self, folder: Path) -> None:
        self._places: dict[str, tuple[Path, int]] = {}
        self.faults: dict[str, str] = {}
        self._open = lru_cache(maxsize=2)(open_hdf5)
        for path in sorted(folder.glob("part-*.h5")):
            file = self._open(path)
            self._places |= {name: (path, number) for number, name in enumerate(file["ids"].asstr()[:])}
            # Early parts do not say whose each fault is.
            self.faults |= zip(file.get("faulty", file["faults"]).asstr()[:], file["faults"].asstr()[:], strict=True)

    def __call__(self, name: str) -> Rows | None:
        if name not in self._places:
            return None
        path, number = self._places[name]
        group = self._open(path)[str(number)]
        return Rows(group["vectors"][:], group["times"][:], int(group.attrs.get("lost", 0)))
