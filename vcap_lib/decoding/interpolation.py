"""A network's next word, interpolated with the words that follow the same context in the event's retrieved captions.

This is Jelinek-Mercer interpolation with a bigram and then a trigram model, both counted anew for each event.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from vcap_lib.models.inputs import State
from vcap_lib.models.network import Stepper
from vcap_lib.text.vocabulary import END, START, Vocabulary

_CONTEXT_WORDS = 2
_HALF_TRUSTED = 0.05  # a context that this share of the captions has gets half of the weight


class NgramCounts:
    """For each event, the weighted counts of the words that follow each context of `length` words."""

    def __init__(self, captions: Sequence[Sequence[tuple[list[int], float]]], length: int, size: int) -> None:
        self._length = length
        self._rows: dict[tuple[int, ...], int] = {}  # by the event and the context; row 0 is for any other
        rows, following, weights = [], [], []
        for event, weighted in enumerate(captions):
            for caption, weight in weighted:
                words = [*[START] * length, *caption, END]
                for at in range(length, len(words)):
                    rows.append(self._rows.setdefault((event, *words[at - length : at]), len(self._rows) + 1))
                    following.append(words[at])
                    weights.append(weight)
        self._counts = csr_array((weights, (rows, following)), (len(self._rows) + 1, size), np.float32)

    def after(self, event: Tensor, last_words: Tensor) -> Tensor:
        """(rows, vocabulary), for each row's event (rows,) and its last words (rows, count)."""
        keys = torch.cat([event[:, None], last_words[:, -self._length :]], 1).tolist()
        counts = self._counts[[self._rows.get(tuple(key), 0) for key in keys]]
        return torch.from_numpy(counts.toarray()).to(event.device)


def count_ngrams(pools: Iterable[Mapping[str, float]], vocabulary: Vocabulary) -> list[NgramCounts]:
    """Bigrams and trigrams. `pools` has each event's captions, with weights that add up to 1."""
    captions = [[(vocabulary.encode(caption), weight) for caption, weight in pool.items()] for pool in pools]
    return [NgramCounts(captions, length, len(vocabulary)) for length in range(1, _CONTEXT_WORDS + 1)]


def interpolated(model: Stepper, state: State, ngrams: Sequence[NgramCounts], weight: float) -> tuple[Stepper, State]:
    """What any search takes in place of `model` and its first `state`, which has a row an event."""
    rows = next(iter(state.values()))
    event = torch.arange(len(rows), device=rows.device)
    last = event.new_full((len(event), _CONTEXT_WORDS), START)
    return _Interpolated(model, ngrams, weight), state | {"ngrams/event": event, "ngrams/last": last}


@dataclass(frozen=True)
class _Interpolated:
    model: Stepper
    ngrams: Sequence[NgramCounts]
    weight: float

    def step(self, words: Tensor, state: State) -> State:
        last = torch.cat([state["ngrams/last"][:, 1:], words[:, None]], 1)
        return self.model.step(words, state) | {"ngrams/event": state["ngrams/event"], "ngrams/last": last}

    def next_logits(self, state: State) -> Tensor:
        probabilities = self.model.next_logits(state).float().softmax(-1)
        for ngrams in self.ngrams:
            counts = ngrams.after(state["ngrams/event"], state["ngrams/last"])
            counts = pad(counts, (0, probabilities.shape[1] - counts.shape[1]))  # a pointer has more words
            total = counts.sum(1, keepdim=True)
            share = self.weight / (total + _HALF_TRUSTED)
            probabilities = (1 - share * total) * probabilities + share * counts
        return probabilities.log()
