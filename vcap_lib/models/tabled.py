"""The generator's step for many samples of each event, with less work and the same result.

The LSTM's gates are linear in the attended vectors and in the word. So each frame, phrase and word is multiplied by
the gates' weights once, and a step adds up rows of those tables. The samples of an event share its keys.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear

from vcap_lib.models.attention import Attention
from vcap_lib.models.fusions import PhraseAttention
from vcap_lib.models.inputs import State
from vcap_lib.models.layers import lstm_update

if TYPE_CHECKING:
    from vcap_lib.models.generator import Generator


class TabledGenerator:
    """Steps as `model` does from `state`, a row an event. Its own first state is `first`.

    The model's fusion is `none` or `attention`.
    """

    def __init__(self, model: "Generator", state: State) -> None:
        self.model = model
        self.next_logits = model.next_logits
        hidden = state["hidden"]
        from_visual, self.from_fused, self.from_hidden = model.gates.weight.split(model.width, 1)
        self.constant = (model.gates.bias + state.get("context", 0)).expand(len(hidden), -1)  # (events, 4 * width)
        self.attentions: list[tuple[Attention, Tensor, Tensor, Tensor]] = []  # each with its keys, mask and table
        for name, attention in zip(model.streams.names, model.streams.attentions, strict=True):
            assert isinstance(attention, Attention)
            table = linear(state[f"{name}/values"], from_visual)  # (events, steps, 4 * width)
            if f"{name}/keys" in state:
                self.attentions.append((attention, state[f"{name}/keys"], state[f"{name}/mask"], table))
            else:
                self.constant = self.constant + table[:, 0]
        if isinstance(model.fusion, PhraseAttention):
            from_phrase = model.fusion.combine.weight[:, model.width :]
            table = linear(linear(state["phrases"], from_phrase), self.from_fused)
            self.attentions.append((model.fusion.attention, state["phrase_keys"], state["phrase_mask"], table))
        self.word_table: dict[int, Tensor] = {}
        rows = torch.arange(len(hidden), device=hidden.device)
        self.first = {"event": rows, "parent": rows, "hidden": hidden, "cell": state["cell"]}

    def step(self, words: Tensor, state: State) -> State:
        # Rows that were copied from one parent differ in their word alone.
        parents, parent_of_row = state["parent"].unique(return_inverse=True)
        rows = torch.arange(len(words), device=words.device)
        children = torch.empty_like(parents).scatter_(0, parent_of_row, rows)
        gates = self._without_word(state["hidden"].index_select(0, children), state["event"][children])
        gates = gates.index_select(0, parent_of_row).add_(self._of_words(words.tolist()))
        hidden, cell = lstm_update(gates, state["cell"])
        return {"event": state["event"], "parent": rows, "hidden": hidden, "cell": cell}

    def _without_word(self, hidden: Tensor, event: Tensor) -> Tensor:
        """The gates (rows, 4 * width), but for the word's share."""
        gates = linear(hidden, self.from_hidden).add_(self.constant.index_select(0, event))
        for attention, keys, mask, table in self.attentions:
            weights = attention.weigh(hidden, keys.index_select(0, event), mask[event])
            slots = event[:, None] * keys.shape[1] + torch.arange(keys.shape[1], device=event.device)
            gates += embedding_bag(slots, table.flatten(0, 1), mode="sum", per_sample_weights=weights)
        return gates

    def _of_words(self, words: list[int]) -> Tensor:
        """The words' share of the gates (rows, 4 * width)."""
        model = self.model
        if new := sorted(set(words) - self.word_table.keys()):
            fused = model.embedding(self.first["event"].new_tensor(new))
            if isinstance(model.fusion, PhraseAttention):
                fused = linear(fused, model.fusion.combine.weight[:, : model.width], model.fusion.combine.bias)
            self.word_table.update(zip(new, linear(fused, self.from_fused), strict=True))
        return torch.stack([self.word_table[word] for word in words])
