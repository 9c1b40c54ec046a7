"""A captioner that writes word by word. Training and the searches are written once against this."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from torch import Tensor, nn

from vcap_lib.models.dropout import Dropout
from vcap_lib.models.inputs import Inputs, Sentences, State
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.models.unrolling import unroll


class Network(nn.Module, ABC):
    """A subclass makes `embedding` and `output`, and writes `encode` and `forward`."""

    Settings: ClassVar[type[NetworkSettings]] = NetworkSettings
    embedding: nn.Embedding
    output: nn.Linear  # from a hidden state to a logit for each word; callers apply it, to real tokens alone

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

    def read(self, inputs: Inputs, sentences: Sentences, previous: Tensor | None = None) -> Tensor:
        """Teacher forcing: the hidden states (tokens, width) that tell `sentences.words[sentences.mask]`.

        `previous` gives each row the row of the sentence before it, or -1. Without it there is no context.
        """
        words = self.dropout(self.embedding(sentences.shifted[sentences.mask]))
        return self.dropout(unroll(self.start, self, self.encode(inputs), words, sentences.mask, previous))
