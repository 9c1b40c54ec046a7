"""Sampling and greedy search, with the work shared between samples that begin alike."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from vcap_lib.decoding.searches import Candidates, collect, next_word_scores
from vcap_lib.models.inputs import State, gather
from vcap_lib.models.network import Stepper
from vcap_lib.text.vocabulary import END, START

_BLOCK = 64


def event_draws(seed: int, videos: Sequence[str], position: int, shape: tuple[int, int]) -> Tensor:
    """Each event has its own random numbers, so its caption does not depend on its batch or shard."""
    generators = [np.random.default_rng([seed, zlib.crc32(name.encode()), position]) for name in videos]
    return torch.from_numpy(np.stack([generator.random(shape, np.float32) for generator in generators]))


def greedy(model: Stepper, state: State, max_words: int) -> Candidates:
    rows = next(iter(state.values()))
    return sample(model, state, torch.zeros(len(rows), 1, max_words + 1, device=rows.device), 0)


def sample(model: Stepper, state: State, draws: Tensor, temperature: float) -> Candidates:
    """One sample for each row of `draws` (events, samples, max_words + 1), which holds uniform random numbers.

    Samples that have agreed so far share one decoder row. Each still picks its words with its own
    numbers, so the result is that of decoding every sample alone. Temperature 0 is greedy.
    """
    events, samples, steps = draws.shape
    draws = draws.flatten(0, 1)
    event = torch.arange(events, device=draws.device)
    row_of_sample = event.repeat_interleave(samples)
    prefixes = torch.full((events, 1), START, device=draws.device)
    totals = torch.zeros(events, device=draws.device)
    finished = []
    for position in range(steps):
        state = model.step(prefixes[:, -1], state)
        scores = next_word_scores(model, state, position, steps - 1)
        if temperature == 0:
            picked = scores.argmax(-1)[row_of_sample]
        else:
            picked = _pick(_in_blocks(scores, temperature), row_of_sample, draws[:, position])
        branches, row_of_sample, counts = (row_of_sample * scores.shape[1] + picked).unique(
            return_inverse=True, return_counts=True
        )
        parent, word = branches // scores.shape[1], branches % scores.shape[1]
        totals, event, ended = totals[parent] + scores[parent, word], event[parent], word == END
        done = parent[ended]
        finished.append((prefixes[done], event[ended], counts[ended], totals[ended], state["hidden"][done]))
        if ended.all():
            break
        going, still_sampling = ~ended, ~ended[row_of_sample]
        draws, row_of_sample = draws[still_sampling], (going.cumsum(0) - 1)[row_of_sample[still_sampling]]
        prefixes = torch.cat([prefixes[parent], word[:, None]], 1)[going]
        totals, event, state = totals[going], event[going], gather(state, parent[going])
    return collect(finished)


def _in_blocks(scores: Tensor, temperature: float) -> Tensor:
    """The probabilities at this temperature, as (rows, blocks, words of a block). The last block ends in zeros."""
    rows, words = scores.shape
    padded = scores.new_empty(rows, words + -words % _BLOCK)
    padded[:, words:] = -torch.inf
    torch.div(scores.detach(), temperature, out=padded[:, :words])
    return padded.softmax(-1).view(rows, -1, _BLOCK)


def _pick(blocks: Tensor, rows: Tensor, draws: Tensor) -> Tensor:
    """Invert each row's cumulative distribution: first over blocks of words, then within the block."""
    ends = nn.functional.pad(blocks.sum(-1).double().cumsum(-1), (1, 0))[rows]  # (samples, blocks + 1)
    target = draws.double()[:, None] * ends[:, -1:]
    block = torch.searchsorted(ends, target, right=True) - 1
    low, high = ends.gather(1, block), ends.gather(1, block + 1)
    within = blocks[rows, block[:, 0]].double().cumsum(-1)
    share = ((target - low) / (high - low)).clamp(max=1 - 1e-12)
    return (block * _BLOCK + torch.searchsorted(within, share * within[:, -1:], right=True))[:, 0]
