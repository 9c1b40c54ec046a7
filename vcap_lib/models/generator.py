"""The thesis's generator: an LSTM that reads streams, phrases and the previous sentence (Eq. 10-15)."""

from collections.abc import Mapping

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from vcap_lib.base.plugins import PartName, look_up
from vcap_lib.models.attention import VisualStreams
from vcap_lib.models.fusions import FUSIONS, Fusion, PhraseAttention
from vcap_lib.models.inputs import Inputs, State, gather, phrase_vectors
from vcap_lib.models.layers import lstm_update
from vcap_lib.models.network import Network, Stepper
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.models.tabled import TabledGenerator
from vcap_lib.text.vocabulary import PAD


class GeneratorSettings(NetworkSettings):
    fusion: PartName = "none"
    context_from: NonNegativeInt = 10

    def reads_phrases(self) -> bool:
        return self.fusion != "none"

    def reads_context(self, epoch: int) -> bool:
        return epoch >= self.context_from


class Generator(Network):
    Settings = GeneratorSettings

    def __init__(self, settings: GeneratorSettings, stream_widths: Mapping[str, int], vocabulary_size: int) -> None:
        super().__init__(settings, stream_widths, vocabulary_size)
        self.width = width = settings.width
        fusion = look_up("fusion", settings.fusion, FUSIONS)(width)
        self.streams = VisualStreams(stream_widths, width, settings.dropout)
        self.embedding = nn.Embedding(vocabulary_size, width, padding_idx=PAD)
        self.fusion = fusion
        # One LSTM over (visual, word with phrases, hidden, context). The context's share is the same at every step.
        self.gates = nn.Linear(width + fusion.output_width + width, 4 * width)
        self.context_gates = nn.Linear(width, 4 * width, bias=False)
        nn.init.zeros_(self.context_gates.weight)  # switching the context on then disturbs nothing
        self.output = nn.Linear(width, vocabulary_size)

    def encode(self, inputs: Inputs) -> State:
        phrases, kinds = phrase_vectors(inputs, self.embedding)
        streams = gather(self.streams.encode(inputs.streams), inputs.event)
        return {"event": inputs.event} | streams | self.fusion.prepare(self.dropout(phrases), kinds)

    def start(self, memory: State, context: Tensor | None) -> State:
        zeros = self.gates.weight.new_zeros(len(memory["event"]), self.width)
        state = memory | {"hidden": zeros, "cell": zeros, "position": zeros[:, 0].long()}
        return state if context is None else state | {"context": self.context_gates(context)}

    def forward(self, word: Tensor, state: State) -> State:
        # Each stream is attended over time. Their sum is what one linear layer over their concatenation gives.
        visual = sum(self.streams(state["hidden"], state), torch.zeros_like(word))  # (rows, width)
        # Eq. 11-14: the phrases join the word. Without them, the next lines are AdvInf's Eq. 10.
        fused, weights = self.fusion(word, state)  # (rows, fusion's width), (rows, slots)
        # Eq. 15, with the previous sentence's last state.
        gates = self.gates(torch.cat([visual, fused, state["hidden"]], 1)) + state.get("context", 0)
        hidden, cell = lstm_update(gates, state["cell"])  # each (rows, width)

        state = state | {"hidden": hidden, "cell": cell, "position": state["position"] + 1}
        return state if weights is None else state | {"attention": weights}

    def for_sampling(self, state: State) -> tuple[Stepper, State]:
        """The tables hold these equations alone, so a subclass or another fusion steps by its own."""
        if type(self) is Generator and type(self.fusion) in (Fusion, PhraseAttention) and self.gates.weight.is_cpu:
            tabled = TabledGenerator(self, state)
            return tabled, tabled.first
        return self, state
