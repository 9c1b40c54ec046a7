"""The visual, language and pair discriminators (Eq. 16-20). Each gives the probability that a sentence is true."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, batched
from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import linear

from vcap_lib.models.attention import VisualStreams
from vcap_lib.models.inputs import SentenceContext, Sentences, Stream, Words, gather
from vcap_lib.models.layers import Dropout
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.text.vocabulary import END, PAD

type Head = Literal["concat", "interaction"]


class DiscriminatorSettings(TrainingSettings):
    width: int = Field(default=512, ge=2, le=8192)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    head: Head = "concat"
    negative_weight: PositiveFloat = 0.5
    rounds: PositiveInt = 10
    epochs: PositiveInt = 10


class Discriminator(nn.Module):
    """`forward` is the equation, on the inputs that it needs. Training, rewards and scorers call `probabilities`."""

    def probabilities(self, sentences: Sequence[Words], context: SentenceContext) -> Tensor:
        """(sentences,): the probability that each is a true one."""
        raise NotImplementedError


class VisualDiscriminator(Discriminator):
    """Does the bag of words fit the event? (Eq. 16-17)"""

    def __init__(self, stream_widths: Mapping[str, int], vocabulary_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.bag = nn.Embedding(vocabulary_size, width, padding_idx=PAD)
        nn.init.normal_(self.bag.weight, std=0.05)
        self.streams = VisualStreams(stream_widths, width, dropout)
        self.visual = nn.ModuleList(nn.Linear(width, width) for _ in stream_widths)  # U
        self.textual = nn.ModuleList(nn.Linear(width, width) for _ in stream_widths)  # V
        self.scores = nn.ModuleList(nn.Linear(width, 1) for _ in stream_widths)
        self.mixture = nn.Linear(width, len(stream_widths), bias=False)  # a
        self.dropout = Dropout(dropout)

    def forward(self, sentences: Sequence[Words], streams: Mapping[str, Stream], event: Tensor) -> Tensor:
        # A word counts once, as in AdvInf. With counts, saying a fitting word twice would raise the score.
        words = Sentences.of([tuple(sorted(set(words))) for words in sentences], event.device).words
        sentence = self.dropout((self.bag(words) * (words > END)[..., None]).sum(1))  # (rows, width)
        attended = self.streams(sentence, gather(self.streams.encode(streams), event))
        layers = zip(attended, self.visual, self.textual, self.scores, strict=True)
        fits = [score(visual(seen).tanh() * textual(sentence).tanh()) for seen, visual, textual, score in layers]
        probabilities = torch.cat(fits, 1).float().sigmoid()  # Eq. 16: (rows, streams)
        return (self.mixture(sentence).softmax(-1) * probabilities).sum(1)  # Eq. 17

    def probabilities(self, sentences: Sequence[Words], context: SentenceContext) -> Tensor:
        return self(sentences, *context.streams())


class SentenceEncoder(nn.Module):
    """The last states of a bidirectional LSTM, side by side."""

    def __init__(self, vocabulary_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width, padding_idx=PAD)
        self.forwards = nn.LSTM(width, width, batch_first=True)
        self.backwards = nn.LSTM(width, width, batch_first=True)
        self.dropout = Dropout(dropout)

    def forward(self, sentences: Sequence[Words]) -> Tensor:
        ahead = last_states(self.forwards, self.embedding, sentences)
        behind = last_states(self.backwards, self.embedding, [words[::-1] for words in sentences])
        return self.dropout(torch.cat([ahead, behind], 1))  # (sentences, 2 * width)


class LanguageDiscriminator(Discriminator):
    """Is the sentence fluent? (Eq. 18)"""

    def __init__(self, vocabulary_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.encoder = SentenceEncoder(vocabulary_size, width, dropout)
        self.score = nn.Linear(2 * width, 1)

    def forward(self, sentences: Sequence[Words]) -> Tensor:
        return self.score(self.encoder(sentences))[:, 0].float().sigmoid()

    def probabilities(self, sentences: Sequence[Words], context: SentenceContext) -> Tensor:
        return self(sentences)


class PairDiscriminator(Discriminator):
    """Does the sentence go with another: the one before it (Eq. 19), or the closest caption (Eq. 20)?

    The published head, `concat`, has the logit f(other) + g(sentence), so it ranks sentences alike whatever
    the other is. `interaction` also sees the product and the absolute difference of the two.
    """

    def __init__(self, vocabulary_size: int, width: int, dropout: float, head: Head) -> None:
        super().__init__()
        self.head = head
        self.encoder = SentenceEncoder(vocabulary_size, width, 0.0)
        self.dropout = Dropout(dropout)  # after the comparison, or a repeated sentence would not look repeated
        self.score = nn.Linear((4 if head == "concat" else 8) * width, 1)

    def forward(self, sentences: Sequence[Words], others: Sequence[Words]) -> Tensor:
        other, sentence = self.encoder([*others, *sentences]).chunk(2)
        features = [other, sentence]
        if self.head == "interaction":
            features += [other * sentence, (other - sentence).abs()]
        return self.score(self.dropout(torch.cat(features, 1)))[:, 0].float().sigmoid()

    def _of_pairs(self, sentences: Sequence[Words], others: Sequence[Words | None]) -> Tensor:
        """A sentence that has no other to go with gets 0."""
        has_other = self.score.weight.new_tensor([other is not None for other in others])
        if all(other is None for other in others):
            return torch.zeros_like(has_other)
        return has_other * self(sentences, [other or () for other in others])


class PairwiseDiscriminator(PairDiscriminator):
    """Eq. 19"""

    def probabilities(self, sentences: Sequence[Words], context: SentenceContext) -> Tensor:
        return self._of_pairs(sentences, context.previous)


class SimilarityDiscriminator(PairDiscriminator):
    """Eq. 20"""

    def probabilities(self, sentences: Sequence[Words], context: SentenceContext) -> Tensor:
        return self._of_pairs(sentences, context.retrieved)


def build_discriminator(
    kind: str, settings: DiscriminatorSettings, stream_widths: Mapping[str, int], vocabulary_size: int
) -> Discriminator:
    """An untrained one of a kind in `DISCRIMINATORS`."""
    sizes = vocabulary_size, settings.width, settings.dropout
    if kind == "visual":
        return VisualDiscriminator(stream_widths, *sizes)
    if kind == "language":
        return LanguageDiscriminator(*sizes)
    if kind == "pairwise":
        return PairwiseDiscriminator(*sizes, settings.head)
    return SimilarityDiscriminator(*sizes, settings.head)


def last_states(lstm: nn.LSTM, embedding: nn.Embedding, sentences: Sequence[Words]) -> Tensor:
    """(sentences, width): the hidden state after each sentence's words and the end token. Nothing is read twice."""
    # Under any autocast, cuDNN's LSTM would run in float16, whose small gradients vanish without loss scaling.
    with torch.autocast(embedding.weight.device.type, enabled=False):
        if torch.is_grad_enabled() or not embedding.weight.is_cpu:
            return _by_length(lstm, embedding, sentences)
        return _sharing_prefixes(lstm, embedding, sentences)


def _by_length(lstm: nn.LSTM, embedding: nn.Embedding, sentences: Sequence[Words]) -> Tensor:
    """Each distinct sentence among others of its length. Padded batches get the fused kernel, and packed ones not."""
    device = embedding.weight.device
    distinct = sorted(dict.fromkeys(sentences), key=len)
    groups = [Sentences.of(group, device).words for group in batched(distinct, 64 if device.type == "cpu" else 4096)]
    # One look-up for all groups, since each would bring a gradient the size of the whole table.
    vectors = embedding(torch.cat([words.flatten() for words in groups])).split([words.numel() for words in groups])
    states = [lstm(flat.view(*words.shape, -1))[0][words == END] for words, flat in zip(groups, vectors, strict=True)]
    rows = {words: row for row, words in enumerate(distinct)}
    # Plain indexing would add up a repeated row's gradients in whatever order the threads come.
    return torch.cat(states).index_select(0, torch.tensor([rows[words] for words in sentences], device=device))


def _sharing_prefixes(lstm: nn.LSTM, embedding: nn.Embedding, sentences: Sequence[Words]) -> Tensor:
    """An event's samples begin and end alike, so each prefix is read once, and each word projected once."""
    levels: list[dict[tuple[int, int], int]] = [{} for _ in range(1 + max(map(len, sentences)))]
    ends = []
    for words in sentences:
        node = 0
        for level, word in zip(levels, (*words, END), strict=False):
            node = level.setdefault((node, word), len(level))
        ends.append((len(words), node))
    sizes = [len(level) for level in levels]
    parents, words_read = torch.tensor([edge for level in levels for edge in level]).T
    distinct, of_node = words_read.unique(return_inverse=True)
    from_word, recurrent, *biases = lstm.parameters()
    drives = linear(embedding(distinct), from_word, biases[0] + biases[1])
    hidden = cell = drives.new_zeros(1, lstm.hidden_size)
    states = []
    for parent, drive in zip(parents.split(sizes), of_node.split(sizes), strict=True):
        going_on, branch = parent.unique(return_inverse=True)
        gates = linear(hidden.index_select(0, going_on), recurrent).index_select(0, branch)
        write, keep, candidate, show = gates.add_(drives.index_select(0, drive)).chunk(4, 1)
        cell = cell.index_select(0, parent).mul_(keep.sigmoid_()).addcmul_(write.sigmoid_(), candidate.tanh_())
        hidden = cell.tanh().mul_(show.sigmoid_())
        states.append(hidden)
    starts = list(accumulate(sizes, initial=0))
    return torch.cat(states)[[starts[depth] + node for depth, node in ends]]
