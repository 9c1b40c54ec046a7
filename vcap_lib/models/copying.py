"""A copy mechanism for any network: a pointer over the event's borrowed words, mixed with the softmax by a gate.

It follows the pointer sentinel mixture of Merity et al. (2017). The first slot holds no word, and the pointer's weight
on it is the gate. A borrowed word that the vocabulary lacks is written as the vocabulary's size plus the word's slot.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from vcap_lib.models.inputs import BORROWED, WORD_VECTOR_WIDTH, Borrowed, Inputs, Sentences, State, Stream
from vcap_lib.models.layers import Dropout
from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.text.vocabulary import PAD, UNKNOWN

_MOST_MENTIONS = 4  # that are told apart
_BIAS_SCALE = 3.0  # the biases start at 0, and this lets them grow faster than the other weights


class BorrowedEncoder(nn.Module):
    """A bidirectional LSTM over the borrowed words."""

    def __init__(self, slots: int, width: int, dropout: float) -> None:
        super().__init__()
        self.from_vector = nn.Linear(WORD_VECTOR_WIDTH, width)
        self.from_weight = nn.Linear(1, width)
        self.norm = nn.LayerNorm(width)
        self.places = nn.Parameter(torch.zeros(slots, width))
        self.mentions = nn.Embedding.from_pretrained(torch.zeros(_MOST_MENTIONS, width), freeze=False)
        self.forwards = nn.LSTM(width, width // 2, batch_first=True)
        self.backwards = nn.LSTM(width, width - width // 2, batch_first=True)
        self.dropout = Dropout(dropout)

    def forward(self, borrowed: Borrowed, embedded: Tensor) -> Tensor:
        """(events, slots, width), given the network's own embeddings of the words."""
        words = borrowed.words
        mentions = (words[:, None] == words[..., None]).sum(-1).clamp(max=_MOST_MENTIONS)
        x = self.norm(embedded + self.from_vector(borrowed.vectors))
        x = x + self.from_weight(borrowed.weights[..., None]) + self.mentions(mentions - 1) + self.places[: x.shape[1]]
        x = self.dropout(x)

        # Each row is reversed within its own length, so that neither direction reads the padding first.
        lengths = (words != PAD).sum(1, keepdim=True)
        mirrored = (lengths - 1 - torch.arange(x.shape[1], device=x.device)).remainder(x.shape[1])
        mirrored = mirrored[..., None]
        ahead = self.forwards(x)[0]
        back = self.backwards(x.gather(1, mirrored.expand_as(x)))[0]
        back = back.gather(1, mirrored.expand_as(back))
        return x + self.dropout(torch.cat([ahead, back], -1))


class CrossAttention(nn.Module):
    """A Transformer's block, in which the network's hidden states attend over the encoded words."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.heads = math.gcd(width, 4)
        self.query = nn.Linear(width, width)
        self.projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.dropout = Dropout(dropout)

    def forward(self, hidden: Tensor, values: Tensor, real: Tensor) -> Tensor:
        queries, values = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in (self.query(hidden), values))
        attended = scaled_dot_product_attention(queries, values, values, real[:, None, None])
        hidden = hidden + self.dropout(self.projection(attended.transpose(1, 2).flatten(2)))
        return hidden + self.dropout(self.mlp(hidden))


class Copying(Network):
    """The `decoder` is a network of this `kind`. It gets a weighted mean of the encoded words as one more stream."""

    def __init__(
        self, kind: type[Network], settings: NetworkSettings, stream_widths: Mapping[str, int], vocabulary_size: int
    ) -> None:
        super().__init__(settings, stream_widths, vocabulary_size)
        self.copy_words = settings.copy_words
        width = settings.width
        self.decoder = kind(settings, {**stream_widths, BORROWED: width}, vocabulary_size)
        self.encoder = BorrowedEncoder(settings.copy_words + 1, width, settings.dropout)
        self.importance = nn.Linear(width, 1)
        self.cross_attention = CrossAttention(width, settings.dropout)
        self.query = nn.Linear(width, width)
        self.attended = nn.Linear(width, width)
        # Learnt biases: against writing a word twice, and for going on with the slot after the last word.
        self.biases = nn.Linear(width, 3)
        self.repeat_bias = nn.Parameter(torch.zeros(vocabulary_size))
        nn.init.zeros_(self.biases.weight)
        nn.init.zeros_(self.biases.bias)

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
        values = self.encoder(borrowed, self.embedding(self._known(borrowed.words)))  # (events, slots, width)
        mean = self.importance(values).mT.masked_fill(~real[:, None], -torch.inf).softmax(-1) @ values
        memory = {"copy/values": values.index_select(0, inputs.event), "copy/words": borrowed.words[inputs.event]}
        return replace(inputs, streams=inputs.streams | {BORROWED: Stream(mean, real[:, :1])}), memory

    def _log_probabilities(self, hidden: Tensor, real: Tensor, memory: State, last: Tensor, written: Tensor) -> Tensor:
        """(tokens, vocabulary + slots), for the places of `hidden` (rows, longest, width) that are `real`.

        At each place, `last` (rows, longest) is the last word, and `written` (rows, longest, count) all words so far.
        """
        values, words = memory["copy/values"], memory["copy/words"]
        hidden = self.cross_attention(hidden, values, words != PAD)
        for_written, for_following, for_repeating = (_BIAS_SCALE * self.biases(hidden)).split(1, -1)

        # Attention over the slots. The gate's slot gets no bias.
        is_written = (words[:, None, 1:, None] == written[:, :, None]).any(-1)
        follows_last = words[:, None, :-1] == last[..., None]
        scores = self.query(hidden) @ values.mT * hidden.shape[-1] ** -0.5  # (rows, longest, slots)
        scores = scores + pad(for_written * is_written + for_following * follows_last, (1, 0))
        scores = scores.masked_fill(words[:, None] == PAD, -torch.inf)
        attended = scores.softmax(-1) @ values

        # The softmax over the vocabulary.
        logits = self.output(hidden[real] + self.dropout(self.attended(attended[real]))).float()
        written = self._known(written[real])
        repeats = (_BIAS_SCALE * self.repeat_bias[written] + for_repeating[real]) * (written > UNKNOWN)
        generated = logits.scatter_add(1, written, repeats.float()).log_softmax(-1)  # (tokens, vocabulary)

        # The pointer prefers the slots whose word the softmax expects here, and so needs to learn no grammar.
        words = words[real.nonzero()[:, 0]]  # (tokens, slots)
        expected = generated.gather(1, self._known(words[:, 1:]))
        pointer = (scores[real] + pad(expected, (1, 0))).softmax(-1)
        gate = pointer[:, :1]
        mixed = pad(gate * generated.exp(), (0, words.shape[1])).scatter_add(1, words[:, 1:], pointer[:, 1:])

        size = generated.shape[1]
        no_word = words != size + torch.arange(words.shape[1], device=words.device)
        return mixed.clamp(min=1e-30).log().masked_fill(pad(no_word, (size, 0)), -torch.inf)

    def encode(self, inputs: Inputs) -> State:
        inputs, memory = self._encode_words(inputs)
        return self.decoder.encode(inputs) | memory | {"copy/written": inputs.event.new_zeros(len(inputs.event), 0)}

    def start(self, memory: State, context: Tensor | None) -> State:
        return self.decoder.start(memory, context) | _pointer_memory(memory)

    def forward(self, word: Tensor, state: State) -> State:
        return self.decoder(word, state) | _pointer_memory(state)

    def step(self, words: Tensor, state: State) -> State:
        written = torch.cat([state["copy/written"], words[:, None]], 1)
        return self.decoder.step(self._known(words), state) | _pointer_memory(state) | {"copy/written": written}

    def next_logits(self, state: State) -> Tensor:
        written = state["copy/written"]
        last = written[:, -1:]
        real = torch.ones_like(last, dtype=torch.bool)
        return self._log_probabilities(state["hidden"][:, None], real, state, last, written[:, None])

    def read(self, inputs: Inputs, sentences: Sentences, previous: Tensor | None = None) -> Tensor:
        return self.decoder.read(self._encode_words(inputs)[0], Sentences(self._known(sentences.words)), previous)

    def read_logits(self, inputs: Inputs, sentences: Sentences, previous: Tensor | None = None) -> Tensor:
        inputs, memory = self._encode_words(inputs)
        hidden = self.decoder.read(inputs, Sentences(self._known(sentences.words)), previous)
        real = sentences.mask
        padded = hidden.new_zeros(*real.shape, hidden.shape[1]).masked_scatter(real[..., None], hidden)
        last = sentences.shifted
        written = last[:, None].expand(-1, last.shape[1], -1).tril()
        return self._log_probabilities(padded, real, memory, last, written)


def _pointer_memory(state: State) -> State:
    return {name: state[name] for name in ("copy/values", "copy/words", "copy/written")}
