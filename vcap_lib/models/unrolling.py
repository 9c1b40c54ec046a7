"""A network's steps over a batch of paragraphs, without padding. This is speed alone.

The result is that of stepping through one sentence after another, each started from the end of the one before it.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from vcap_lib.models.inputs import State, gather


def unroll(
    start: Callable[[State, Tensor | None], State],
    advance: Callable[[Tensor, State], State],
    memory: State,
    words: Tensor,
    mask: Tensor,
    previous: Tensor | None,
) -> Tensor:
    """`words` and the result have a row for each true place of `mask` (sentences, longest)."""
    rounds = [_by_step(mask, rows) for rows in _rounds(previous, mask)]
    order = torch.cat([tokens for _, tokens, _ in rounds])
    steps = iter(words.index_select(0, order).split([count for _, _, counts in rounds for count in counts]))
    outputs: list[Tensor] = []
    last = None  # each sentence's hidden state at its own end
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
    numbers, alive = mask.flatten().cumsum(0).view_as(mask) - 1, mask[rows].T
    return rows, numbers[rows].T[alive], [count for count in alive.sum(1).tolist() if count]
