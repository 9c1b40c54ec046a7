"""An index of METEOR's five million paraphrases, which picks out those that can match in some texts.

METEOR uses an entry only where both of its phrases occur, so a table without the others gives the same scores.
"""

import gzip
import re
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from zlib import crc32

import numpy as np

from vcap_lib.base.user_cache import Arrays, kept_arrays

# METEOR adds spaces, and drops dots and hyphens, but never cuts a run of these characters. So a phrase's key
# is the start of its runs, joined. Phrases that share a key only bring entries that METEOR then passes over.
_RUN = re.compile(rb"[a-z0-9]+")
_OUTSIDE_RUNS = _RUN.sub(b"", bytes(range(256))).replace(b"\n", b"")
_KEY_LENGTH = 20
_VERSION = crc32(Path(__file__).read_bytes())
_FIELDS = ("phrases", "starts", "keys", "entries")


class ParaphraseIndex:
    """Of a gzipped table that has three lines for each entry: a number that METEOR ignores, and two phrases."""

    def __init__(self, table: Path) -> None:
        with table.open("rb") as file:
            file.seek(-8, 2)
            content = file.read().hex()  # gzip ends with the checksum and length of its content
        name = f"paraphrases-{content}-{_VERSION:08x}"
        arrays = kept_arrays(name, _FIELDS, lambda: _index(table))
        self._phrases, self._starts, self._keys, self._entries = (arrays[field] for field in _FIELDS)

    def phrases_in(self, texts: Iterable[str]) -> np.ndarray:
        """For each phrase of the table, whether it may occur in one of the texts."""
        keys = {b""}
        for text in set(texts):
            runs = _RUN.findall(text.lower().encode(errors="replace"))
            for at in range(len(runs)):
                for joined in accumulate(runs[at : at + _KEY_LENGTH]):
                    keys.add(joined[:_KEY_LENGTH])
                    if len(joined) >= _KEY_LENGTH:
                        break
        present = np.zeros(2**26, bool)
        present[_codes(keys)] = True
        return present[self._keys]

    def entries_of(self, phrases: np.ndarray) -> np.ndarray:
        """The numbers of the entries that pair two of these phrases, in rising order."""
        first, second = self._entries
        entries = np.flatnonzero(phrases[first])
        return entries[phrases[second[entries]]]

    def table_of(self, entries: np.ndarray) -> bytes:
        """A gzipped table of these entries. METEOR breaks ties by their order."""
        text = self._phrases.data
        chosen = self._entries[:, entries]
        spans = zip(*self._starts[chosen].tolist(), *self._starts[chosen + 1].tolist(), strict=True)
        lines = (b"0\n%b%b" % (text[start:end], text[other:other_end]) for start, other, end, other_end in spans)
        return gzip.compress(b"".join(lines), compresslevel=0)


def _codes(keys: Iterable[bytes]) -> np.ndarray:
    """A number below 2**26 for each key."""
    return np.fromiter(map(crc32, keys), np.uint32) >> 6


def _index(table: Path) -> Arrays:
    """The distinct phrases as lines of one text, where each starts, their keys, and each entry's two phrases."""
    distinct, numbers = _numbered_phrases(table)
    text = b"\n".join(distinct) + b"\n"
    del distinct
    phrases = np.frombuffer(text, np.uint8)
    return {
        "phrases": phrases,
        "starts": np.append(0, np.flatnonzero(phrases == ord("\n")) + 1).astype(np.int32),
        "keys": _codes(joined[:_KEY_LENGTH] for joined in text.translate(None, _OUTSIDE_RUNS).splitlines()),
        "entries": numbers.reshape(-1, 2).T.copy(),
    }


def _numbered_phrases(table: Path) -> tuple[np.ndarray, np.ndarray]:
    """The distinct phrases, and the number of each phrase of the table among them."""
    import pyarrow as pa
    from pyarrow import csv

    blocks = csv.open_csv(
        table,
        csv.ReadOptions(column_names=["line"], use_threads=False),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types={"line": pa.binary()}),
    )
    phrases = []
    lines = 0
    for block in blocks:
        phrases.append(block["line"].filter(np.arange(lines, lines + len(block)) % 3 > 0))
        lines += len(block)
    numbered = pa.chunked_array(phrases).dictionary_encode().combine_chunks()
    phrases.clear()
    pa.default_memory_pool().release_unused()
    return numbered.dictionary.to_numpy(zero_copy_only=False), numbered.indices.to_numpy()
