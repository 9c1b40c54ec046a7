"""One step of an LSTM, for networks that sum its gates from several inputs."""

from torch import Tensor


def lstm_update(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The new hidden state and cell, from the summed gate inputs (rows, 4 * width)."""
    gated, candidate = gates.split([3 * cell.shape[1], cell.shape[1]], 1)
    write, keep, show = gated.sigmoid().chunk(3, 1)
    cell = (keep * cell).addcmul(write, candidate.tanh())
    return show * cell.tanh(), cell
