"""A word-by-word network of your own: a GRU that starts from the mean of an event's frames."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vcap_lib.models import Inputs, Network, NetworkSettings, StreamProjection


class GruSettings(NetworkSettings):
    """These join `width`, `epochs`, `learning_rate` and the other settings that every network has."""

    word_width: int = 64


class GRU(Network):
    Settings = GruSettings

    def __init__(self, settings: GruSettings, stream_widths: Mapping[str, int], vocabulary_size: int) -> None:
        super().__init__(settings, stream_widths, vocabulary_size)
        self.stream, stream_width = next(iter(stream_widths.items()))
        self.project = StreamProjection(self.stream, stream_width, settings.width, settings.dropout)
        self.embedding = nn.Embedding(vocabulary_size, settings.word_width)
        self.cell = nn.GRUCell(settings.word_width + settings.width, settings.width)
        self.output = nn.Linear(settings.width, vocabulary_size)

    def encode(self, inputs: Inputs) -> dict[str, Tensor]:
        stream = inputs.streams[self.stream]
        real = stream.mask[..., None]  # (events, steps, 1)
        seen = (self.project(stream.steps) * real).sum(1) / real.sum(1)  # (events, width)
        seen = seen.index_select(0, inputs.event)  # a row for each sentence
        return {"seen": seen, "hidden": seen.tanh()}

    def forward(self, word: Tensor, state: dict[str, Tensor]) -> dict[str, Tensor]:
        return state | {"hidden": self.cell(torch.cat([word, state["seen"]], 1), state["hidden"])}
