"""Each query's nearest bank entries by cosine (Eq. 9), through faiss where it can be loaded."""

import math
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.code import checksum
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import replacing
from vcap_lib.base.progress import progress, say
from vcap_lib.retrieval.bank import Bank

EXACT_UP_TO = 200_000
_TRAINING_POINTS_A_LIST = 40
_QUERIES_AT_ONCE = 2048
_TIE_NOISE = 1e-2
_SEARCH_ON_A_GPU = """
import sys, faiss, numpy
index = faiss.index_cpu_to_gpus_list(faiss.IndexFlatIP(8), gpus=[int(sys.argv[1])])
index.add(numpy.eye(8, dtype="float32"))
assert index.search(numpy.eye(8, dtype="float32"), 1)[1][:, 0].tolist() == list(range(8))
"""


type Hits = list[tuple[int, float]]
"""Rows of the bank with their cosines, the nearest first."""


def _faiss_is_usable() -> bool:
    """pip's faiss for macOS brings its own OpenMP, which crashes beside torch's. conda-forge's shares torch's."""
    found = find_spec("faiss")
    return bool(found and found.origin and not any(Path(found.origin).parent.glob(".dylibs/libomp*")))


@cache
def _faiss_runs_on(card: int) -> bool:
    """Without kernels for a card, faiss aborts its process and raises nothing. So another process tries first."""
    trial = subprocess.run([sys.executable, "-P", "-c", _SEARCH_ON_A_GPU, str(card)], capture_output=True)
    if trial.returncode:
        say("warning: the installed faiss cannot search on this GPU, so it searches on the CPU")
    return not trial.returncode


class _TorchIndex:
    """What faiss's exact index does, for a machine without faiss."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._bank = np.concatenate(list(blocks), dtype=np.float32)

    def search(self, queries: np.ndarray, count: int) -> tuple[Any, Any]:
        import torch

        bank = torch.from_numpy(self._bank)
        best = [(part @ bank.T).topk(min(count, len(bank))) for part in torch.tensor(queries).float().split(64)]
        return torch.cat([each.values for each in best]), torch.cat([each.indices for each in best])


class Index:
    """Exact for a small bank. A large one is cut into lists, kept at one byte a number, and searched on the CPU."""

    def __init__(
        self, blocks: Callable[[], Iterable[np.ndarray]], size: int, width: int, exact: bool | None = None
    ) -> None:
        """`blocks()` yields the bank's unit vectors in order, and may be called twice."""
        if not _faiss_is_usable():
            self._index: Any = _TorchIndex(blocks())
            return
        import faiss

        if exact is None:
            exact = size <= EXACT_UP_TO
        if exact:
            self._index = faiss.IndexFlatIP(width)
            card = int(os.environ.get("LOCAL_RANK", 0))
            if faiss.get_num_gpus() and _faiss_runs_on(card):
                self._index = faiss.index_cpu_to_gpus_list(self._index, gpus=[card])
        else:
            lists = int(math.sqrt(size))
            self._index = faiss.index_factory(width, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
            self._index.nprobe = max(8, lists // 100)
            self._index.cp.spherical = True
            share = min(1, _TRAINING_POINTS_A_LIST * lists / size)
            chance = np.random.default_rng(0)
            sample = [block[chance.random(len(block)) < 1.05 * share] for block in blocks()]
            self._index.train(np.concatenate(sample, dtype=np.float32))
        for block in progress(blocks(), "indexing"):
            self._index.add(np.asarray(block, np.float32))

    @classmethod
    def of(cls, vectors: np.ndarray, exact: bool | None = None) -> "Index":
        return cls(lambda: [unit_length(vectors)], len(vectors), vectors.shape[1], exact)

    def search(self, queries: np.ndarray, count: int) -> list[list[tuple[int, float]]]:
        """For each query, at most `count` pairs of row and cosine, the nearest first."""
        cosines, rows = self._index.search(unit_length(queries), count)
        # faiss fills up with row -1, which Python would read as the last row.
        return [
            [(row, cosine) for row, cosine in zip(found, values, strict=True) if row >= 0]
            for found, values in zip(rows.tolist(), cosines.tolist(), strict=True)
        ]


class StoredIndex(Index):
    """A large bank's index is built once. It is then mapped from `file`, so processes share its memory."""

    def __init__(self, file: Path, blocks: Callable[[], Iterable[np.ndarray]], size: int, width: int) -> None:
        if size <= EXACT_UP_TO or not _faiss_is_usable():
            super().__init__(blocks, size, width)
            return
        import faiss

        with suppress(RuntimeError):  # not there, or cut short
            self._index = faiss.read_index(str(file), faiss.IO_FLAG_MMAP | faiss.IO_FLAG_READ_ONLY)
            return
        super().__init__(blocks, size, width, exact=False)
        try:
            with replacing(file) as scratch:
                faiss.write_index(self._index, str(scratch))
        except (OSError, RuntimeError):
            say(f"warning: {file} could not be written, so the index will be built again next time")


def find_neighbours(
    bank: Bank, queries: np.ndarray, videos: Sequence[str], pool: int, tie_seed: int | None = None, centre: bool = False
) -> list[Hits]:
    """The `pool` nearest entries of each query, never one whose id is that of the query's own video."""
    if queries.shape[1] != bank.width:
        raise InputError(f"the queries are {queries.shape[1]} wide and the bank {bank.width}: they need one backbone")
    chance = np.random.default_rng(tie_seed)

    def jittered(vectors: np.ndarray) -> np.ndarray:
        """With a seed, equal vectors become slightly unequal, and differently so for every query."""
        if tie_seed is None:
            return vectors
        return unit_length(unit_length(vectors) + _TIE_NOISE * unit_length(chance.standard_normal(vectors.shape)))

    def blocks() -> Iterator[np.ndarray]:
        return map(jittered, bank.blocks(centre))

    rows = np.flatnonzero(pc.is_in(bank.ids(), pa.array(set(videos), pa.string())))
    owners = dict(zip(rows.tolist(), bank.ids().take(rows).to_pylist(), strict=True))
    spare = max(Counter(owners.values()).values(), default=0)
    if tie_seed is None:
        index: Index = StoredIndex(_index_file(bank, centre), blocks, len(bank), bank.width)
    else:
        index = Index(blocks, len(bank), bank.width)
    neighbours = []
    for start in progress(range(0, len(queries), _QUERIES_AT_ONCE), "searching"):
        found = index.search(jittered(queries[start : start + _QUERIES_AT_ONCE]), pool + spare)
        for video, hits in zip(videos[start:], found, strict=False):
            neighbours.append([hit for hit in hits if owners.get(hit[0]) != video][:pool])
    return neighbours


def _index_file(bank: Bank, centre: bool) -> Path:
    """Beside the bank's last part, and named after all of them as they are now."""
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in bank.files()]
    return bank.files()[-1].with_name(f"index-{checksum(repr([stamps, centre]).encode())}.faiss")
