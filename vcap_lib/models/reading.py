"""An LSTM's last state for each of many sentences, without reading anything twice. This is speed alone."""

from collections.abc import Sequence
from itertools import accumulate, batched

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from vcap_lib.models.inputs import Sentences, Words
from vcap_lib.text.vocabulary import END


def last_states(lstm: nn.LSTM, embedding: nn.Embedding, sentences: Sequence[Words]) -> Tensor:
    """(sentences, width): the hidden state after each sentence's words and the end token."""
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
        write, keep, candidate, show = (drives[drive] + linear(hidden[going_on], recurrent)[branch]).chunk(4, 1)
        cell = keep.sigmoid() * cell[parent] + write.sigmoid() * candidate.tanh()
        hidden = show.sigmoid() * cell.tanh()
        states.append(hidden)
    starts = list(accumulate(sizes, initial=0))
    return torch.cat(states)[[starts[depth] + node for depth, node in ends]]
