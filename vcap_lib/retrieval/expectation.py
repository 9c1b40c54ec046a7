"""The CIDEr-D that a sentence can be expected to get for an event, by kernel ridge regression over the banks."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.retrieval.bank import Bank
from vcap_lib.text.cider import Cider, CiderIndex

MOST_ENTRIES = 20_000  # their kernel takes 1.6 GB
# Both were chosen by cross-validation on the training clips of msrvtt-5k.
SHARPNESS, RIDGE = 2.0, 0.5


def kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """exp(sharpness * (cosine - 1)) of unit vectors, without a second array of its size."""
    values = first @ second.T
    values -= 1
    values *= SHARPNESS
    return np.exp(values, out=values)


class Regression:
    """Unlike a softmax over the nearest, it lets near copies share one weight, and some weights are negative."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = unit_length(vectors).astype(np.float32)
        table = kernel(self._vectors, self._vectors)
        table[np.diag_indices_from(table)] += RIDGE
        self._factor = cho_factor(table.T, overwrite_a=True, check_finite=False)

    def shifts(self, queries: np.ndarray) -> np.ndarray:
        """(queries, entries): how far each weight lies from an equal share. A row adds up to 0."""
        near = kernel(unit_length(queries).astype(np.float32), self._vectors)
        weights = cho_solve(self._factor, near.T, check_finite=False).T
        return weights - weights.mean(1, keepdims=True)


def require_small(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise InputError(
            f"the scorer 'expected' takes banks of up to {MOST_ENTRIES:,} entries, and one has {entries:,}. "
            "The scorer 'agreement' takes any"
        )


class Expectation:
    """CIDEr-D is a mean over references, so weights that predict the references predict the score."""

    def __init__(self, bank: Bank, cider: Cider) -> None:
        sources = bank.by_folder()
        require_small(max(map(len, sources)))
        # Pictures and texts lie in separate cones, and each tells something that the other does not.
        self._regressions = [Regression(np.concatenate(list(each.blocks(centred=True)))) for each in sources]
        self._ids = bank.ids().to_numpy()
        numbers: dict[str, int] = {}
        shares, places = [], []
        for row, captions in enumerate(bank.captions()):
            shares += [1 / len(captions) for _ in captions]
            places += [(numbers.setdefault(caption, len(numbers)), row) for caption in captions]
        self._shares = csr_array((shares, np.transpose(places)), (len(numbers), len(bank)), np.float32)
        self._index = CiderIndex(cider, list(numbers))

    def weights(self, queries: np.ndarray, videos: Sequence[str]) -> np.ndarray:
        """(queries, entries): an equal share, plus each bank's shifts. A query's own video gets none."""
        weights = 1 / len(self._ids) + np.hstack([each.shifts(queries) for each in self._regressions])
        return np.where(self._ids == np.array(videos, object)[:, None], 0, weights)

    def of(self, sentences: Sequence[str], weights: np.ndarray) -> np.ndarray:
        """Each sentence's CIDEr-D against every entry's captions, summed by one row of `weights`."""
        return self._index.against(sentences, self._shares @ weights)
