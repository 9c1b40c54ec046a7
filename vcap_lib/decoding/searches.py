"""The settings of a search, its candidates, and beam search for any word-by-word network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from vcap_lib.base.settings import Settings
from vcap_lib.models.inputs import Sentences, State, Words, gather
from vcap_lib.models.network import Stepper
from vcap_lib.text.vocabulary import END, PAD, START, UNKNOWN

type SearchName = Literal["greedy", "beam", "sample"]


class DecodingSettings(Settings):
    samples: int = Field(default=100, ge=1, le=10_000)
    temperature: float = Field(default=0.2, ge=0)
    beam: int = Field(default=3, ge=1, le=1000)
    normalise: bool = False


class Search(DecodingSettings):
    """How a captioner is to look for its candidates."""

    name: SearchName
    seed: int
    interpolate: float = 0.0


@dataclass(frozen=True)
class Candidates:
    """Distinct sentences for a batch of events. Each field has a row a sentence."""

    words: list[Words]
    event: Tensor  # the event's row in the batch
    count: Tensor  # how many samples came out as this sentence
    log_probability: Tensor  # at temperature 1, the end token included
    hidden: Tensor | None = None  # a network's last hidden state, which is the next event's context
    sentences: Sequence[str] = ()  # as written, where `words` cannot spell them


def next_word_scores(model: Stepper, state: State, position: int, max_words: int) -> Tensor:
    """Log-probabilities (rows, vocabulary). No sentence is empty, too long, or holds the unknown token."""
    logits = model.next_logits(state).float()
    logits[:, [PAD, START, UNKNOWN] + ([END] if position == 0 else [])] = -torch.inf
    scores = logits.log_softmax(-1)
    if position == max_words:
        scores[:, END + 1 :] = -torch.inf
    return scores


def beam(model: Stepper, state: State, size: int, max_words: int, normalise: bool = False) -> Candidates:
    """The sentences that finish in a beam of `size`. A finished sentence leaves its place to the others.

    The search ends when no prefix can beat the best of them: in total or, with `normalise`, per token.
    """
    events, device = len(rows := next(iter(state.values()))), rows.device
    event = torch.arange(events, device=device)
    place = torch.zeros_like(event)
    prefixes = torch.full((events, 1), START, device=device)
    totals = torch.zeros(events, device=device)
    best_finished = torch.full((events,), -torch.inf, device=device)
    finished = []
    for position in range(max_words + 1):
        state = model.step(prefixes[:, -1], state)
        scores = next_word_scores(model, state, position, max_words)
        row_best, row_words = (totals[:, None] + scores).topk(min(size, scores.shape[1]))
        table = row_best.new_full((events, size, row_best.shape[1]), -torch.inf)
        table[event, place] = row_best
        row_at = event.new_zeros(events, size)
        row_at[event, place] = torch.arange(len(event), device=device)
        best, cell = table.flatten(1).topk(size)
        # Totals only fall, so a prefix can at best keep its total for the longest sentence.
        hopes = best / (max_words + 1) if normalise else best
        event, place = (hopes > best_finished[:, None]).nonzero().unbind(1)
        parent = row_at[event, cell[event, place] // row_best.shape[1]]
        word, totals = row_words[parent, cell[event, place] % row_best.shape[1]], best[event, place]
        ended, going = word == END, word != END
        done = parent[ended]
        finished.append((prefixes[done], event[ended], torch.ones_like(done), totals[ended], state["hidden"][done]))
        best_finished.scatter_reduce_(0, event[ended], totals[ended] / (position + 1 if normalise else 1), "amax")
        if ended.all():
            break
        prefixes = torch.cat([prefixes[parent], word[:, None]], 1)[going]
        totals, event, place, state = totals[going], event[going], place[going], gather(state, parent[going])
    return collect(finished)


def with_sentences(found: Candidates, model: Stepper, state: State, given: Sequence[Sequence[Words]]) -> Candidates:
    """`found` and each event's `given` sentences. The model reads them, so they too have a probability and a state."""
    assert found.hidden is not None
    known = set(zip(found.event.tolist(), found.words, strict=True))
    new = [(event, words) for event, each in enumerate(given) for words in each if (event, words) not in known]
    if not new:
        return found
    event, sentences = found.event.new_tensor([event for event, _ in new]), [words for _, words in new]
    padded, state = Sentences.of(sentences, event.device), gather(state, event)
    totals, hidden = torch.zeros(len(new), device=event.device), found.hidden[:1]
    for position, (read, written) in enumerate(zip(padded.shifted.T, padded.words.T, strict=True)):
        state = model.step(read, state)
        scores = next_word_scores(model, state, position, padded.words.shape[1])
        totals += scores.gather(1, written[:, None])[:, 0].where(written != PAD, 0)
        hidden = state["hidden"].where(written[:, None] == END, hidden)
    old = found.event, found.count, found.log_probability, found.hidden
    columns = zip(old, (event, torch.zeros_like(event), totals, hidden), strict=True)
    event, count, totals, hidden = map(torch.cat, columns)
    return Candidates(found.words + sentences, event, count, totals, hidden)


def collect(finished: list[tuple[Tensor, Tensor, Tensor, Tensor, Tensor]]) -> Candidates:
    prefixes, *columns = zip(*finished, strict=True)
    words = [tuple(row[1:]) for group in prefixes for row in group.tolist()]
    event, count, totals, hidden = map(torch.cat, columns)
    return Candidates(words, event, count, totals, hidden)
