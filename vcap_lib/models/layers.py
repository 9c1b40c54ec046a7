"""The layers that all networks share: dropout, one step of an LSTM, and the projection of a stream."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """Each random 64-bit number decides four places, so the rate is rounded to a multiple of 1 / 65,536."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training or not self.p or inputs.device.type != "cpu":
            return super().forward(inputs)
        dropped = min(round(self.p * _LEVELS), _LEVELS - 1)
        draws = torch.empty(-(-inputs.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: inputs.numel()].view(inputs.shape) >= dropped - _LEVELS // 2
        return inputs * kept.to(inputs.dtype).mul_(_LEVELS / (_LEVELS - dropped))


def lstm_update(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The new hidden state and cell, from the summed gate inputs (rows, 4 * width)."""
    gated, candidate = gates.split([3 * cell.shape[1], cell.shape[1]], 1)
    write, keep, show = gated.sigmoid().chunk(3, 1)
    cell = (keep * cell).addcmul(write, candidate.tanh())
    return show * cell.tanh(), cell


class StreamProjection(nn.Module):
    """Centre and scale the named stream by the training events' moments, then project it to the model's width."""

    mean: Tensor
    scale: Tensor

    def __init__(self, stream: str, stream_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.stream = stream
        self.register_buffer("mean", torch.zeros(stream_width))
        self.register_buffer("scale", torch.ones(()))
        self.dropout = Dropout(dropout)
        self.linear = nn.Linear(stream_width, width)

    def forward(self, steps: Tensor) -> Tensor:
        return self.dropout(self.linear((steps - self.mean) / self.scale))
