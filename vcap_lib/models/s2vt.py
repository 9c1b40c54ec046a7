"""S2VT (Venugopalan et al., 2015): two stacked LSTMs read the frames and then write the words.

While frames are read, the word input is zero; while words are written, the frame input is zero.
"""

from collections.abc import Mapping
from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from vcap_lib.base.errors import unknown
from vcap_lib.models.inputs import Inputs, State, gather
from vcap_lib.models.layers import StreamProjection, lstm_update
from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.text.vocabulary import PAD


class S2vtSettings(NetworkSettings):
    stream: str | None = None
    steps: int = Field(default=40, ge=1, le=1000)
    max_words: int = Field(default=28, ge=1, le=1000)
    copy_words: Literal[0] = 0  # it reads one stream alone
    choose_by: Literal["METEOR", "CIDEr-D", "cross-entropy"] = "cross-entropy"
    epochs: PositiveInt = 3000
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 1e-4
    decay_every: PositiveInt = 200
    weight_decay: float = Field(default=1e-5, ge=0)
    clip: PositiveFloat | None = None

    def streams_read(self, streams: list[str]) -> list[str]:
        if self.stream and self.stream not in streams:
            raise unknown("stream", self.stream, streams)
        return [self.stream or streams[0]]

    def reads_context(self, epoch: int) -> bool:
        return False


class S2VT(Network):
    Settings = S2vtSettings

    def __init__(self, settings: S2vtSettings, stream_widths: Mapping[str, int], vocabulary_size: int) -> None:
        super().__init__(settings, stream_widths, vocabulary_size)
        width = settings.width
        ((self.stream, stream_width),) = stream_widths.items()
        self.projections = nn.ModuleList([StreamProjection(self.stream, stream_width, width, settings.dropout)])
        self.embedding = nn.Embedding(vocabulary_size, width, padding_idx=PAD)
        self.lower_from_frame = nn.Linear(width, 4 * width, bias=False)
        self.lower_recurrent = nn.Linear(width, 4 * width)
        self.upper_from_lower = nn.Linear(width, 4 * width, bias=False)
        self.upper_from_word = nn.Linear(width, 4 * width, bias=False)
        self.upper_recurrent = nn.Linear(width, 4 * width)
        with torch.no_grad():  # open forget gates let the frames survive until the words
            for layer in (self.lower_recurrent, self.upper_recurrent):
                layer.bias[width : 2 * width] = 1.0
        self.output = nn.Linear(width, vocabulary_size)

    def encode(self, inputs: Inputs) -> State:
        """Read each clip's frames, once for all its captions."""
        stream = inputs.streams[self.stream]
        frames = self.projections[0](stream.steps)  # (clips, steps, width)
        lower, lower_hidden, lower_cell = _read(self.lower_recurrent, self.lower_from_frame(frames), stream.mask)
        _, hidden, cell = _read(self.upper_recurrent, self.upper_from_lower(lower), stream.mask)
        state = {"lower_hidden": lower_hidden, "lower_cell": lower_cell, "hidden": hidden, "cell": cell}
        return gather(state, inputs.event)

    def forward(self, word: Tensor, state: State) -> State:
        """Write one word: the lower LSTM goes on without a frame, and the upper one reads it and the last word."""
        lower, lower_cell = lstm_update(self.lower_recurrent(state["lower_hidden"]), state["lower_cell"])
        gates = self.upper_from_lower(lower) + self.upper_from_word(word) + self.upper_recurrent(state["hidden"])
        hidden, cell = lstm_update(gates, state["cell"])  # each (rows, width)
        return {"lower_hidden": lower, "lower_cell": lower_cell, "hidden": hidden, "cell": cell}


def _read(recurrent: nn.Linear, drives: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """An LSTM over `drives` (clips, steps, 4 * width): all its outputs, and its state after the last real step."""
    hidden = cell = drives.new_zeros(len(drives), recurrent.in_features)
    outputs = []
    for drive, real in zip(drives.unbind(1), mask[..., None].unbind(1), strict=True):
        new_hidden, new_cell = lstm_update(drive + recurrent(hidden), cell)
        hidden, cell = torch.where(real, new_hidden, hidden), torch.where(real, new_cell, cell)
        outputs.append(hidden)
    return torch.stack(outputs, 1), hidden, cell
