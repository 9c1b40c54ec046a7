"""The tensors that every network is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from vcap_lib.text.vocabulary import END, PAD, START

PHRASE_SLOTS = 15
EARLIER_TOKENS = 128
EMPTY, NOUN, VERB = range(3)
BORROWED = "borrowed words"  # the name of their stream
WORD_VECTOR_WIDTH = 300  # pretrained word vectors are cut or padded to this

type State = dict[str, Tensor]
"""Every tensor has the same rows first, so a search can copy or drop hypotheses without knowing the model."""

type Words = tuple[int, ...]


def gather(state: State, rows: Tensor | slice) -> State:
    if isinstance(rows, slice):
        return {name: tensor[rows] for name, tensor in state.items()}
    return {name: tensor.index_select(0, rows) for name, tensor in state.items()}


@dataclass(frozen=True)
class Stream:
    steps: Tensor  # (events, steps, width)
    mask: Tensor  # (events, steps), true where a step is real


@dataclass(frozen=True)
class Borrowed:
    """The words that a network may copy, in slots. The first slot holds the start token."""

    words: Tensor  # (events, slots); where the vocabulary lacks a word, its size plus the word's first slot
    vectors: Tensor  # (events, slots, WORD_VECTOR_WIDTH), which tell what such a word means
    weights: Tensor  # (events, slots), from 0 to 1


@dataclass(frozen=True)
class Inputs:
    """A row is a sentence to write. Rows of one event share its streams, and each has its own phrases."""

    streams: dict[str, Stream]
    event: Tensor  # (rows,)
    phrase_words: Tensor  # (rows, slots, words)
    phrase_kinds: Tensor  # (rows, slots): EMPTY, NOUN or VERB; the filled slots come first
    earlier: Tensor  # (rows, tokens): the video's last sentences, each with its end token, padded on the left
    borrowed: Borrowed | None = None  # for a network that copies

    def rows(self, rows: Tensor | list[int]) -> "Inputs":
        names = ("event", "phrase_words", "phrase_kinds", "earlier")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})


@dataclass(frozen=True)
class SentenceContext:
    """What a discriminator may compare sentences with. The lists have a row a sentence, which may be None."""

    streams: Callable[[], tuple[Mapping[str, Stream], Tensor]]  # reads the events' streams, and each sentence's event
    previous: Sequence[Words | None]  # the sentence before it in its video
    retrieved: Sequence[Words | None]  # its event's closest retrieved caption


def phrase_vectors(inputs: Inputs, embedding: nn.Embedding) -> tuple[Tensor, Tensor]:
    """The mean of each phrase's embeddings (rows, slots, width), and its kind. Every row ends in an empty slot."""
    slots = int((inputs.phrase_kinds != EMPTY).sum(1).max()) + 1
    words = inputs.phrase_words[:, :slots]
    real = (words != PAD)[..., None]  # (rows, slots, words, 1)
    return (embedding(words) * real).sum(2) / real.sum(2).clamp(min=1), inputs.phrase_kinds[:, :slots]


def earlier_tokens(paragraphs: Sequence[Sequence[Words]], device: torch.device | None) -> Tensor:
    """`Inputs.earlier`, from the sentences before each row's."""
    rows = [
        [word for words in each[-EARLIER_TOKENS:] for word in (*words, END)][-EARLIER_TOKENS:] for each in paragraphs
    ]
    longest = max(map(len, rows))
    return torch.tensor([[PAD] * (longest - len(row)) + row for row in rows], dtype=torch.long, device=device)


@dataclass(frozen=True)
class Sentences:
    """Padded sentences that finish with the end token."""

    words: Tensor  # (rows, longest)

    @classmethod
    def of(cls, sentences: Sequence[Words], device: torch.device | None = None) -> "Sentences":
        longest = max(map(len, sentences))
        return cls(
            torch.tensor([(*words, END) + (PAD,) * (longest - len(words)) for words in sentences], device=device)
        )

    @property
    def mask(self) -> Tensor:
        return self.words != PAD

    @property
    def shifted(self) -> Tensor:
        """What a decoder reads in order to write `words`."""
        return nn.functional.pad(self.words[:, :-1], (1, 0), value=START)
