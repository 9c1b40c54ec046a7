"""The ways in which retrieved phrases join the previous word's embedding (thesis, 5.3.1)."""

import torch
from torch import Tensor, nn

from vcap_lib.models.attention import Attention
from vcap_lib.models.inputs import EMPTY, NOUN, VERB, State


class Fusion(nn.Module):
    """No phrases, as in AdvInf. A subclass is built with the model's width and sets `output_width`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.output_width = width

    def prepare(self, phrases: Tensor, kinds: Tensor) -> State:
        """Once a sentence. `phrases` is (rows, slots, width), and zero where `kinds` is EMPTY."""
        return {}

    def forward(self, word: Tensor, state: State) -> tuple[Tensor, Tensor | None]:
        """The LSTM's input (rows, output_width), and any weights over the slots.

        `state` holds what `prepare` returned, the previous "hidden" state and the word's "position".
        """
        return word, None


def masked_mean(phrases: Tensor, mask: Tensor) -> Tensor:
    return (phrases * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class Concat(Fusion):
    """Phrase t at step t, and zeros once the phrases have run out."""

    def __init__(self, width: int) -> None:
        super().__init__(2 * width)

    def prepare(self, phrases: Tensor, kinds: Tensor) -> State:
        return {"phrases": phrases}

    def forward(self, word: Tensor, state: State) -> tuple[Tensor, None]:
        phrases = state["phrases"]
        slot = state["position"].clamp(max=phrases.shape[1] - 1)  # the last slot is always empty
        return torch.cat([word, phrases[torch.arange(len(word), device=word.device), slot]], 1), None


class AvgPool(Fusion):
    """The mean of all phrases."""

    def __init__(self, width: int) -> None:
        super().__init__(2 * width)

    def prepare(self, phrases: Tensor, kinds: Tensor) -> State:
        return {"phrases": masked_mean(phrases, kinds != EMPTY)}

    def forward(self, word: Tensor, state: State) -> tuple[Tensor, None]:
        return torch.cat([word, state["phrases"]], 1), None


class AvgPoolConcat(AvgPool):
    """The mean of the nouns beside the mean of the verbs."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.output_width = 3 * width

    def prepare(self, phrases: Tensor, kinds: Tensor) -> State:
        return {"phrases": torch.cat([masked_mean(phrases, kinds == kind) for kind in (NOUN, VERB)], 1)}


class AvgPoolLinearConcat(AvgPoolConcat):
    """Those two means through a linear layer."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.output_width = 2 * width
        self.linear = nn.Linear(2 * width, width)

    def prepare(self, phrases: Tensor, kinds: Tensor) -> State:
        return {"phrases": self.linear(super().prepare(phrases, kinds)["phrases"])}


class PhraseAttention(Fusion):
    """Attention over the phrases and one empty slot, the no-bias option (Eq. 11-14)."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.attention = Attention(width)
        self.combine = nn.Linear(2 * width, width)

    def prepare(self, phrases: Tensor, kinds: Tensor) -> State:
        filled = (kinds != EMPTY).sum(1, keepdim=True)
        mask = torch.arange(kinds.shape[1], device=kinds.device) <= filled  # the first empty slot takes part
        return {"phrases": phrases, "phrase_keys": self.attention.key(phrases), "phrase_mask": mask}

    def forward(self, word: Tensor, state: State) -> tuple[Tensor, Tensor]:
        attended, weights = self.attention(
            state["hidden"], state["phrase_keys"], state["phrases"], state["phrase_mask"]
        )
        return self.combine(torch.cat([word, attended], 1)), weights  # Eq. 14


FUSIONS = {
    "none": Fusion,
    "concat": Concat,
    "avgpool": AvgPool,
    "avgpool_concat": AvgPoolConcat,
    "avgpool_linear_concat": AvgPoolLinearConcat,
    "attention": PhraseAttention,
}
