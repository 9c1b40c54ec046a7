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

from vcap_lib.base import user_cache

# METEOR adds spaces, and drops dots and hyphens, but never cuts a run of these characters. So a phrase's key
# is the start of its runs, joined. Phrases that share a key only bring entries that METEOR then passes over.
_RUN = re.compile(rb"[a-z0-9]+")
_OUTSIDE_RUNS = _RUN.sub(b"", bytes(range(256))).replace(b"\n", b"")
_KEY_LENGTH = 20
_FIELDS = ("phrases", "starts", "keys", "entries")


class ParaphraseIndex:
    """Of a gzipped table that has three lines for each entry: a number that METEOR ignores, and two phrases."""

    def __init__(self, table: Path) -> None:
        with table.open("rb") as file:
            file.seek(-8, 2)
            content = file.read().hex()  # gzip ends with the checksum and length of its content
        name = f"paraphrases-{content}-{crc32(Path(__file__).read_bytes()):08x}"
        arrays = user_cache.load_or_make(name, _FIELDS, lambda: _index(table))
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


def _index(table: Path) -> user_cache.Arrays:
    """The distinct phrases as lines of one text, where each starts, their keys, and each entry's two phrases."""
    import pyarrow as pa

    sides = []
    rest = b""
    with pa.input_stream(table) as file:
        while block := file.read(2**18):
            lines = (rest + block).split(b"\n")
            whole = (len(lines) - 1) // 3 * 3
            rest = b"\n".join(lines[whole:])
            del lines[whole:], lines[::3]
            sides.append(pa.array(lines, pa.binary()))
    numbered = pa.chunked_array(sides).dictionary_encode().combine_chunks()
    del sides
    text = b"\n".join(numbered.dictionary.to_pylist()) + b"\n"
    phrases = np.frombuffer(text, np.uint8)
    joined_runs = text.translate(None, _OUTSIDE_RUNS).splitlines()
    return {
        "phrases": phrases,
        "starts": np.append(0, np.flatnonzero(phrases == ord("\n")) + 1).astype(np.int32),
        "keys": _codes(joined[:_KEY_LENGTH] for joined in joined_runs),
        "entries": numbered.indices.to_numpy().reshape(-1, 2).T.copy(),
    }
