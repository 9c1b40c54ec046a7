"""Additive attention, and the visual streams that it reads."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from vcap_lib.models.inputs import State, Stream
from vcap_lib.models.layers import StreamProjection


class Attention(nn.Module):
    """Weigh slots by a query (Eq. 11-13). `key` is U and b, `query` is W, and `score` is psi."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width // 2)
        self.query = nn.Linear(width, width // 2, bias=False)
        self.score = nn.Linear(width // 2, 1, bias=False)

    def forward(self, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.weigh(query, keys, mask)
        return (weights[..., None] * values).sum(1), weights  # Eq. 13: (rows, width)

    def weigh(self, query: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        # The keys were projected once an event; only the query changes from word to word.
        scores = (keys + self.query(query)[:, None]).tanh_() @ self.score.weight[0]  # Eq. 11: (rows, slots)
        return torch.where(mask, scores, -torch.inf).softmax(-1)  # Eq. 12


class VisualStreams(nn.Module):
    """A projection and a temporal attention for each stream."""

    def __init__(self, stream_widths: Mapping[str, int], width: int, dropout: float) -> None:
        super().__init__()
        self.names = list(stream_widths)
        self.projections = nn.ModuleList(StreamProjection(*each, width, dropout) for each in stream_widths.items())
        self.attentions = nn.ModuleList(Attention(width) for _ in stream_widths)

    def encode(self, streams: Mapping[str, Stream]) -> State:
        memory = {}
        for name, project, attention in zip(self.names, self.projections, self.attentions, strict=True):
            assert isinstance(attention, Attention)
            values = memory[f"{name}/values"] = project(streams[name].steps)
            if values.shape[1] > 1:  # a single step leaves nothing to weigh
                memory |= {f"{name}/keys": attention.key(values), f"{name}/mask": streams[name].mask}
        return memory

    def forward(self, query: Tensor, memory: State) -> list[Tensor]:
        """One attended vector (rows, width) for each stream."""
        return [
            attention(query, memory[f"{name}/keys"], memory[f"{name}/values"], memory[f"{name}/mask"])[0]
            if f"{name}/keys" in memory
            else memory[f"{name}/values"].squeeze(1)
            for name, attention in zip(self.names, self.attentions, strict=True)
        ]
