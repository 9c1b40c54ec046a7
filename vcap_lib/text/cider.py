"""CIDEr-D between many pairs of sentences at once, for choosing a caption. Reported scores come from `evaluation`."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from vcap_lib.base.arrays import create_hdf5, open_hdf5
from vcap_lib.text.vocabulary import split_words

_LONGEST_GRAM = 4
_LENGTH_SIGMA = 6.0


def _grams(words: Sequence[str]) -> list[tuple[int, int]]:
    """Each n-gram as its checksum and n - 1. Checksums let a model carry frequencies without anybody's text."""
    return [
        (zlib.crc32(" ".join(words[at : at + more + 1]).encode()), more)
        for more in range(_LONGEST_GRAM)
        for at in range(len(words) - more)
    ]


@dataclass(frozen=True)
class Frequencies:
    """In how many of the `documents` each n-gram occurs. One that is not listed counts as occurring in one."""

    grams: np.ndarray  # sorted
    counts: np.ndarray
    documents: int

    @classmethod
    def of(cls, documents: Iterable[Iterable[str]]) -> "Frequencies":
        """A document is an event's sentences."""
        found = [
            np.array(list({gram for text in texts for gram, _ in _grams(split_words(text))}), np.uint32)
            for texts in documents
        ]
        grams, counts = np.unique(np.concatenate(found), return_counts=True)
        return cls(grams[counts > 1], counts[counts > 1].astype(np.uint32), len(found))

    def rarity(self, grams: np.ndarray) -> np.ndarray:
        wanted = grams.astype(np.uint32)
        first, after = self.grams.searchsorted(wanted, "left"), self.grams.searchsorted(wanted, "right")
        counts = np.ones(len(grams))
        counts[first < after] = self.counts[first[first < after]]
        return np.log(self.documents / counts)

    def write(self, path: Path) -> None:
        with create_hdf5(path) as file:
            file["documents"] = self.documents
            for name, column in {"grams": self.grams, "counts": self.counts}.items():
                file.create_dataset(name, data=column, compression="gzip", shuffle=True)

    @classmethod
    def read(cls, path: Path) -> "Frequencies":
        with open_hdf5(path) as file:
            return cls(file["grams"][:], file["counts"][:], int(file["documents"][()]))


@dataclass(frozen=True)
class Uses:
    """Some sentences' n-grams. All but `lengths` have a row for each use of one."""

    sentences: np.ndarray
    keys: np.ndarray  # the n-gram, and which use of it in its sentence this is
    weights: np.ndarray  # its rarity, over the norm of its sentence's n-grams of that size
    counts: np.ndarray  # how often its sentence uses it
    lengths: np.ndarray  # each sentence's, in words


class Cider:
    def __init__(self, frequencies: Frequencies) -> None:
        self._frequencies = frequencies
        self._uses = lru_cache(maxsize=20_000)(_uses)

    def uses(self, sentences: Sequence[str]) -> Uses:
        tables = [self._uses(sentence) for sentence in sentences]
        rows = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        grams, sizes, uses, counts = np.concatenate(tables).T
        weights = self._frequencies.rarity(grams)
        groups = rows * _LONGEST_GRAM + sizes
        weights /= np.sqrt(np.bincount(groups, counts * weights**2))[groups] + 1e-12
        return Uses(rows, uses << 32 | grams, weights, counts, np.bincount(rows[sizes == 0], minlength=len(tables)))

    def between(self, candidates: Sequence[str], references: Sequence[str]) -> np.ndarray:
        """(candidates, references): each pair's CIDEr-D, from 0 to 10."""
        uses = self.uses([*candidates, *references])
        count = len(candidates)
        # With a column for the k-th use of each n-gram, CIDEr-D's clipping is part of a plain product.
        distinct, columns = np.unique(uses.keys, return_inverse=True)
        values = np.where(uses.sentences < count, uses.weights, uses.counts * uses.weights)
        vectors = csr_array((values, (uses.sentences, columns)), (len(uses.lengths), len(distinct)))
        cosines = (vectors[:count] @ vectors[count:].T).toarray()
        return cosines * length_factors(uses.lengths[:count], uses.lengths[count:])


def length_factors(candidates: np.ndarray, references: np.ndarray) -> np.ndarray:
    """For each pair of lengths, what turns the summed cosines into CIDEr-D."""
    return 10 / _LONGEST_GRAM * np.exp(-(np.subtract.outer(candidates, references) ** 2) / (2 * _LENGTH_SIGMA**2))


def _uses(sentence: str) -> np.ndarray:
    """A row for each use of an n-gram: its checksum, n - 1, which use this is, and how many there are."""
    counts = Counter(_grams(split_words(sentence)))
    rows = [(gram, size, use, count) for (gram, size), count in counts.items() for use in range(count)]
    return np.array(rows, np.int64).reshape(-1, 4)


class CiderIndex:
    """`Cider.between(candidates, references) @ weights`, for very many fixed references. This is speed alone."""

    def __init__(self, cider: Cider, references: Sequence[str]) -> None:
        self._cider = cider
        uses = cider.uses(references)
        self._keys, rows = np.unique(uses.keys, return_inverse=True)
        shape = len(self._keys), len(references)
        self._table = csr_array((uses.counts * uses.weights, (rows, uses.sentences)), shape, np.float32)
        self._lengths, self._length_of = np.unique(uses.lengths, return_inverse=True)

    def against(self, candidates: Sequence[str], weights: np.ndarray) -> np.ndarray:
        """Only the candidates' n-grams are read, and references of one length are summed first."""
        uses = self._cider.uses(candidates)
        count = len(weights)
        places = self._keys.searchsorted(uses.keys)
        known = places < self._keys.searchsorted(uses.keys, "right")
        rows, row_of_use = np.unique(places[known], return_inverse=True)
        by_length = csr_array((weights, self._length_of, np.arange(count + 1)), (count, len(self._lengths)), np.float32)
        sums = (self._table[rows] @ by_length).toarray()  # (n-grams, lengths)
        sentences = uses.sentences[known]
        gains = (sums[row_of_use] * length_factors(uses.lengths, self._lengths)[sentences]).sum(1)
        return np.bincount(sentences, uses.weights[known] * gains, len(candidates))


def central_caption(captions: Sequence[str]) -> str:
    """The caption whose words and word pairs the others use most."""
    bags = [{*words, *pairwise(words)} for words in map(split_words, captions)]
    uses = Counter(gram for bag in bags for gram in bag)
    shares = [sum(uses[gram] - 1 for gram in bag) / max(len(bag), 1) ** 0.5 for bag in bags]
    return captions[shares.index(max(shares))]
