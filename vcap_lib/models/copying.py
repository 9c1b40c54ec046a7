"""A copy mechanism for any network: a pointer over the event's borrowed words, mixed with the softmax by a gate.

It follows the pointer sentinel mixture of Merity et al. (2017). The first slot holds no word, and the attention on it
is the gate. A borrowed word that the vocabulary lacks is written as the vocabulary's size plus the word's slot.
"""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from vcap_lib.models.inputs import BORROWED, WORD_HASHES, Inputs, Sentences, State, Stream
from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.text.vocabulary import PAD, UNKNOWN


class Copying(Network):
    """The `decoder` is a network of this `kind`. It is given the encoded words as one more stream."""

    def __init__(
        self, kind: type[Network], settings: NetworkSettings, stream_widths: Mapping[str, int], vocabulary_size: int
    ) -> None:
        super().__init__(settings, stream_widths, vocabulary_size)
        self.copy_words = settings.copy_words
        width = settings.width
        self.decoder = kind(settings, {**stream_widths, BORROWED: width}, vocabulary_size)
        self.hash_embedding = nn.Embedding(WORD_HASHES, width)  # it tells apart the words that the vocabulary lacks
        nn.init.zeros_(self.hash_embedding.weight)
        self.weight_embedding = nn.Linear(1, width)
        self.input_norm = nn.LayerNorm(width)
        self.places = nn.Parameter(torch.zeros(settings.copy_words + 1, width))
        self.convolutions = nn.ModuleList(nn.Conv1d(width, width, 3, padding=step, dilation=step) for step in (1, 2))
        self.query = nn.Linear(width, width)
        self.attended = nn.Linear(width, width)

    @property
    def embedding(self) -> nn.Embedding:  # type: ignore[override]
        return self.decoder.embedding

    @property
    def output(self) -> nn.Linear:  # type: ignore[override]
        return self.decoder.output

    def _known(self, words: Tensor) -> Tensor:
        return words.where(words < self.embedding.num_embeddings, UNKNOWN)

    def _encode_words(self, inputs: Inputs) -> tuple[Inputs, State]:
        """The inputs with the borrowed words as a stream, and what the pointer needs for each row."""
        borrowed = inputs.borrowed
        assert borrowed
        real = borrowed.words != PAD  # (events, slots)
        x = self.embedding(self._known(borrowed.words)) + self.hash_embedding(borrowed.hashes)
        x = self.input_norm(x) + self.weight_embedding(borrowed.weights[..., None]) + self.places[: x.shape[1]]
        x = self.dropout(x)
        for convolution in self.convolutions:
            x = x + self.dropout(convolution((x * real[..., None]).mT).mT.relu())  # (events, slots, width)
        memory = {"copy/values": x.index_select(0, inputs.event), "copy/words": borrowed.words[inputs.event]}
        return replace(inputs, streams=inputs.streams | {BORROWED: Stream(x, real)}), memory

    def _log_probabilities(self, hidden: Tensor, real: Tensor, memory: State) -> Tensor:
        """(tokens, vocabulary + slots), for the places of `hidden` (rows, longest, width) that are `real`."""
        values, words = memory["copy/values"], memory["copy/words"]
        scores = self.query(hidden) @ values.mT * hidden.shape[-1] ** -0.5  # (rows, longest, slots)
        attention = scores.masked_fill(words[:, None] == PAD, -torch.inf).softmax(-1)
        attended = (attention @ values)[real]
        attention = attention[real].float()
        words = words[real.nonzero()[:, 0]]  # (tokens, slots)

        gate = attention[:, :1]
        generated = self.output(hidden[real] + self.dropout(self.attended(attended))).float().softmax(-1)
        mixed = nn.functional.pad(gate * generated, (0, words.shape[1])).scatter_add(1, words[:, 1:], attention[:, 1:])

        size = generated.shape[1]
        no_word = words != size + torch.arange(words.shape[1], device=words.device)
        return mixed.clamp(min=1e-30).log().masked_fill(nn.functional.pad(no_word, (size, 0)), -torch.inf)

    def encode(self, inputs: Inputs) -> State:
        inputs, memory = self._encode_words(inputs)
        return self.decoder.encode(inputs) | memory

    def start(self, memory: State, context: Tensor | None) -> State:
        return self.decoder.start(memory, context) | _pointer_memory(memory)

    def forward(self, word: Tensor, state: State) -> State:
        return self.decoder(word, state) | _pointer_memory(state)

    def step(self, words: Tensor, state: State) -> State:
        return self.decoder.step(self._known(words), state) | _pointer_memory(state)

    def next_logits(self, state: State) -> Tensor:
        hidden = state["hidden"][:, None]
        return self._log_probabilities(hidden, torch.ones_like(hidden[..., 0], dtype=torch.bool), state)

    def read(self, inputs: Inputs, sentences: Sentences, previous: Tensor | None = None) -> Tensor:
        return self.decoder.read(self._encode_words(inputs)[0], Sentences(self._known(sentences.words)), previous)

    def read_logits(self, inputs: Inputs, sentences: Sentences, previous: Tensor | None = None) -> Tensor:
        inputs, memory = self._encode_words(inputs)
        hidden = self.decoder.read(inputs, Sentences(self._known(sentences.words)), previous)
        real = sentences.mask
        padded = hidden.new_zeros(*real.shape, hidden.shape[1]).masked_scatter(real[..., None], hidden)
        return self._log_probabilities(padded, real, memory)


def _pointer_memory(state: State) -> State:
    return {name: state[name] for name in ("copy/values", "copy/words")}
