"""A Transformer decoder. Its prompt is the event's frames, the retrieved phrases and the previous sentences.

The prompt's tokens see each other. A word sees the prompt and the words before it, whose keys are kept in the state.
"""

from collections.abc import Mapping
from typing import Literal, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from vcap_lib.models.inputs import EARLIER_TOKENS, EMPTY, Inputs, Sentences, State, phrase_vectors
from vcap_lib.models.layers import Dropout, StreamProjection
from vcap_lib.models.network import Network
from vcap_lib.models.packed import read_packed
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.text.vocabulary import PAD


class TransformerSettings(NetworkSettings):
    width: int = Field(default=256, ge=2, le=8192)
    layers: int = Field(default=2, ge=1, le=100)
    heads: PositiveInt = 4
    phrases: bool = False
    context: int = Field(default=40, ge=0, le=EARLIER_TOKENS)  # tokens of the previous sentences
    dropout: float = Field(default=0.2, ge=0, lt=1)
    epochs: PositiveInt = 10
    optimizer: Literal["adam", "adamw"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    warmup: float = Field(default=1.0, ge=0)
    decay: float = Field(default=0.7, gt=0, le=1)
    decay_every: PositiveInt = 2
    weight_decay: float = Field(default=0.1, ge=0)
    choose_by: Literal["METEOR", "CIDEr-D", "cross-entropy"] = "CIDEr-D"

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"the width, {self.width}, should be a multiple of the {self.heads} heads")
        return self

    def reads_phrases(self) -> bool:
        return self.phrases


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm_1 = nn.LayerNorm(width)
        self.norm_2 = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, past: Tensor | None, visible: Tensor) -> tuple[Tensor, Tensor]:
        """`x` is (rows, new, width), and `past` holds the keys and values of the tokens before it."""
        attended, cache = self.attend(self.query_key_value(self.norm_1(x)), past, visible)
        return self.update(x, attended), cache

    def attend(self, qkv: Tensor, past: Tensor | None, visible: Tensor) -> tuple[Tensor, Tensor]:
        qkv = self.by_head(qkv)
        cache = qkv[:, 1:] if past is None else torch.cat([past, qkv[:, 1:]], 3)  # (rows, 2, heads, all, head's width)
        query, keys, values = qkv[:, 0], *cache.unbind(1)
        scores = query @ keys.mT * query.shape[-1] ** -0.5  # (rows, heads, new, all)
        attended = scores.masked_fill(~visible[:, None], -torch.inf).softmax(-1) @ values
        return attended.transpose(1, 2).flatten(2), cache

    def by_head(self, qkv: Tensor) -> Tensor:
        """From (rows, new, 3 * width) to (rows, 3, heads, new, head's width)."""
        return qkv.unflatten(2, (3, self.heads, -1)).permute(0, 2, 3, 1, 4)

    def update(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.dropout(self.projection(attended))
        return x + self.dropout(self.mlp(self.norm_2(x)))


class Transformer(Network):
    Settings = TransformerSettings

    def __init__(self, settings: TransformerSettings, stream_widths: Mapping[str, int], vocabulary_size: int) -> None:
        super().__init__(settings, stream_widths, vocabulary_size)
        self.settings = settings
        width, dropout = settings.width, settings.dropout
        self.streams = list(stream_widths)
        self.projections = nn.ModuleList(StreamProjection(*each, width, dropout) for each in stream_widths.items())
        self.embedding = nn.Embedding(vocabulary_size, width)
        # What a token is and where it stands: a frame's step, a phrase's kind, an earlier or a present word's place.
        self.frame_places = nn.Parameter(torch.zeros(len(stream_widths), max(3, settings.steps), width))
        self.phrase_kinds = nn.Embedding(3, width)
        self.earlier_places = nn.Embedding(settings.context, width)
        self.word_places = nn.Embedding(settings.max_words + 1, width)
        self.blocks = nn.ModuleList(Block(width, settings.heads, dropout) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, vocabulary_size)
        for table in (self.embedding, self.phrase_kinds, self.earlier_places, self.word_places):
            nn.init.normal_(table.weight, std=0.1)

    def prompt(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Its tokens (rows, count, width), and which of them are not padding."""
        tokens = []
        real = []
        for name, project, places in zip(self.streams, self.projections, self.frame_places, strict=True):
            stream = inputs.streams[name]
            tokens.append((project(stream.steps) + places[: stream.steps.shape[1]]).index_select(0, inputs.event))
            real.append(stream.mask[inputs.event])
        if self.settings.phrases:
            phrases, kinds = phrase_vectors(inputs, self.embedding)
            tokens.append(self.dropout(phrases + self.phrase_kinds(kinds)))
            real.append(kinds != EMPTY)
        earlier = inputs.earlier.flip(1)[:, : self.settings.context]  # the latest word first
        tokens.append(self.dropout(self.embedding(earlier) + self.earlier_places.weight[: earlier.shape[1]]))
        real.append(earlier != PAD)
        return torch.cat(tokens, 1), torch.cat(real, 1)

    @staticmethod
    def visible_in_prompt(seen: Tensor) -> Tensor:
        """(rows, tokens, tokens). Each token sees itself too, as a prompt may be padding alone."""
        return seen[:, None] | torch.eye(seen.shape[1], dtype=torch.bool, device=seen.device)

    @staticmethod
    def visible_to_words(seen: Tensor, new: int) -> Tensor:
        """(rows, new, all): what was `seen` before, and no later word."""
        with_new = torch.cat([seen, seen.new_ones(len(seen), new)], 1)
        return with_new[:, None].expand(-1, new, -1).tril(seen.shape[1])

    def encode(self, inputs: Inputs) -> State:
        x, seen = self.prompt(inputs)
        state = {"seen": seen, "position": torch.zeros_like(inputs.event)}
        for number, block in enumerate(self.blocks):
            x, state[f"cache {number}"] = block(x, None, self.visible_in_prompt(seen))
        return state

    def forward(self, word: Tensor, state: State) -> State:
        """Read one word a row (rows, width), or several at once (rows, new, width)."""
        x = word.view(len(word), -1, word.shape[-1])
        new = x.shape[1]
        x = self.dropout(x + self.word_places(state["position"][:, None] + torch.arange(new, device=x.device)))
        visible = self.visible_to_words(state["seen"], new)
        after = {"seen": visible[:, -1], "position": state["position"] + new}
        for number, block in enumerate(self.blocks):
            x, after[f"cache {number}"] = block(x, state[f"cache {number}"], visible)
        return after | {"hidden": self.norm(x).view_as(word)}

    def read(self, inputs: Inputs, sentences: Sentences, previous: Tensor | None = None) -> Tensor:
        return read_packed(self, inputs, sentences)
