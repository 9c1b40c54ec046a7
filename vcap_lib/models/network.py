"""A captioner that writes word by word. Training and the searches are written once against this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

from vcap_lib.models.inputs import Inputs, Sentences, State, gather
from vcap_lib.models.layers import Dropout
from vcap_lib.models.recurrence import joint_weight_gradients
from vcap_lib.models.settings import NetworkSettings


class Stepper(Protocol):
    """The part of a `Network` that a search uses."""

    def step(self, words: Tensor, state: State) -> State: ...

    def next_logits(self, state: State) -> Tensor: ...


class Network(nn.Module, ABC):
    """A subclass makes `embedding` and `output`, and writes `encode` and `forward`."""

    Settings: ClassVar[type[NetworkSettings]] = NetworkSettings
    embedding: nn.Embedding
    output: nn.Linear  # from a hidden state to a logit for each word; callers apply it, to real tokens alone
    copy_words = 0  # how many borrowed words its inputs have to hold

    def __init__(self, settings: NetworkSettings, stream_widths: Mapping[str, int], vocabulary_size: int) -> None:
        super().__init__()
        self.dropout = Dropout(settings.dropout)

    @abstractmethod
    def encode(self, inputs: Inputs) -> State:
        """All that is known of a sentence before its first word, as tensors with a row a sentence."""

    def start(self, memory: State, context: Tensor | None) -> State:
        """The first state. `context` is the last hidden state of the video's previous sentence, if it has one."""
        return memory

    @abstractmethod
    def forward(self, word: Tensor, state: State) -> State:
        """Read the last word's embedding (rows, width). The new state has "hidden", from which the next is told."""

    def step(self, words: Tensor, state: State) -> State:
        return self(self.embedding(words), state)

    def next_logits(self, state: State) -> Tensor:
        """(rows, words), for the word after those that `state` has read."""
        return self.output(state["hidden"])

    def for_sampling(self, state: State) -> tuple[Stepper, State]:
        """What draws many samples for each row of `state`, and its first state. A network may have a quicker form."""
        return self, state

    def read_logits(self, inputs: Inputs, sentences: Sentences, previous: Tensor | None = None) -> Tensor:
        """(tokens, words), from the hidden states of `read`."""
        return self.output(self.read(inputs, sentences, previous))

    def read(self, inputs: Inputs, sentences: Sentences, previous: Tensor | None = None) -> Tensor:
        """Teacher forcing: the hidden states (tokens, width) that tell `sentences.words[sentences.mask]`.

        `previous` gives each row the row of the sentence before it, or -1. Without it there is no context.
        """
        words = self.dropout(self.embedding(sentences.shifted[sentences.mask]))
        return self.dropout(unroll(self.start, self, self.encode(inputs), words, sentences.mask, previous))


def unroll(
    start: Callable[[State, Tensor | None], State],
    advance: Callable[[Tensor, State], State],
    memory: State,
    words: Tensor,
    mask: Tensor,
    previous: Tensor | None,
) -> Tensor:
    """The hidden states of stepping through one sentence after another, each started from the end of the one before.

    It takes all sentences at once and skips their padding, for speed alone.
    `words` and the result have a row for each true place of `mask` (sentences, longest).
    """
    rounds = [_by_step(mask, rows) for rows in _rounds(previous, mask)]
    order = torch.cat([tokens for _, tokens, _ in rounds])
    rows_of_steps = [count for _, _, counts in rounds for count in counts]
    steps = iter(words.index_select(0, order).split(rows_of_steps))
    outputs: list[Tensor] = []
    last = None  # each sentence's hidden state at its own end
    with joint_weight_gradients(words, rows_of_steps):
        for rows, _, counts in rounds:
            state = start(gather(memory, rows), None if last is None or previous is None else last[previous[rows]])
            finished = []
            for count, staying in zip(counts, [*counts[1:], 0], strict=True):
                state = advance(next(steps), state)
                outputs.append(state["hidden"])
                if staying < count:
                    finished.append(state["hidden"][staying:])
                    state = gather(state, slice(staying))
            ends = torch.cat(finished[::-1])
            last = ends.new_zeros(len(mask), ends.shape[1]).index_copy(0, rows, ends)
    return torch.cat(outputs).index_select(0, order.argsort())


def _rounds(previous: Tensor | None, mask: Tensor) -> list[Tensor]:
    """The rows of all first sentences, then of all second ones, and so on."""
    if previous is None:
        return [torch.arange(len(mask), device=mask.device)]
    rounds = [(previous < 0).nonzero()[:, 0]]
    while len(following := torch.isin(previous, rounds[-1]).nonzero()[:, 0]):
        rounds.append(following)
    return rounds


def _by_step(mask: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """Order these rows' tokens step by step, the longest sentence first, so that finished rows fall off the end.

    Returns the sorted rows, the tokens' numbers, and how many rows each step has.
    """
    rows = rows[mask[rows].sum(1).argsort(descending=True, stable=True)]
    numbers = mask.flatten().cumsum(0).view_as(mask) - 1
    alive = mask[rows].T
    return rows, numbers[rows].T[alive], [count for count in alive.sum(1).tolist() if count]
