"""A bank: captions with a unit vector for each entry, stored in parts."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import model_validator

from vcap_lib.base.arrays import create_hdf5, mapped, unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import replacing
from vcap_lib.base.settings import Settings
from vcap_lib.data.model import CaptionedImage
from vcap_lib.features.events import EventFeatures

_SCHEMA = pa.schema(
    {"id": pa.string(), "captions": pa.list_(pa.string()), "file": pa.string(), "member": pa.string()},
    metadata={"format": "1"},
)


class BankSettings(Settings):
    captions: str | None = None
    images: str | None = None
    vectors: str | None = None
    backbone: str | None = None
    shards: str | None = None
    training_events: bool | Literal["videos"] = False  # "videos" leaves out `supervision.captions`

    @model_validator(mode="after")
    def _needs_one_source(self) -> Self:
        if sum(map(bool, (self.captions, self.shards, self.training_events))) != 1:
            raise ValueError("a bank needs exactly one of captions, shards and training_events")
        if self.vectors and not self.backbone:
            raise ValueError("stored vectors need `backbone`, the name of the network that made them")
        return self


def write_bank_part(path: Path, entries: Sequence[CaptionedImage], vectors: np.ndarray) -> None:
    """Write the entries to `path` as Parquet, and their vectors beside it."""
    if entries:
        with replacing(path.with_suffix(".h5")) as scratch, create_hdf5(scratch) as file:
            file["vectors"] = unit_length(vectors).astype(np.float16)
    rows = [
        {"id": each.id, "captions": each.captions, "file": each.file and str(each.file), "member": each.member}
        for each in entries
    ]
    with replacing(path) as scratch:
        pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), scratch)


class Bank:
    """The parts in these folders as one list of entries. Vectors stay on disk."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._parts = [part for folder in folders for part in sorted(folder.glob("part-*.h5"))]
        if not self._parts:
            raise InputError("the bank holds no usable entry")
        tables = [pq.read_table(part.with_suffix(".parquet")) for part in self._parts]
        self._table = pa.concat_tables(tables)
        widths = {mapped(part, "vectors").shape[1] for part in self._parts}
        if len(widths) > 1:
            raise InputError(f"the banks' vectors differ in width: {sorted(widths)}")
        (self.width,) = widths

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, row: int) -> CaptionedImage:
        (entry,) = self._table.slice(row, 1).to_pylist()
        return CaptionedImage(
            entry["id"], tuple(entry["captions"]), entry["file"] and Path(entry["file"]), entry["member"]
        )

    def files(self) -> list[Path]:
        """Those of the vectors."""
        return list(self._parts)

    def ids(self) -> pa.ChunkedArray:
        return self._table["id"]

    def captions(self) -> list[list[str]]:
        return self._table["captions"].to_pylist()

    def by_folder(self) -> list["Bank"]:
        return [Bank([folder]) for folder, _ in groupby(part.parent for part in self._parts)]

    def blocks(self, centred: bool = False) -> Iterator[np.ndarray]:
        """The vectors, part by part. Each is unmapped after use, so they do not add up in memory.

        `centred` takes each folder's own mean away, as one may hold pictures and another texts.
        """
        for _, group in groupby(self._parts, lambda part: part.parent):
            parts = list(group)
            if not centred:
                yield from (mapped(part, "vectors") for part in parts)
                continue
            total = sum(mapped(part, "vectors").sum(0, float) for part in parts)
            mean = total / sum(len(mapped(part, "vectors")) for part in parts)
            yield from (unit_length(mapped(part, "vectors") - mean) for part in parts)


def query_vectors(features: EventFeatures, query: str, centre: bool = False) -> np.ndarray:
    vectors = features.middles if query == "middle" else features.means()
    return vectors - features.mean if centre else vectors
