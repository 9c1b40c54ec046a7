"""Teacher forcing for the Transformer, with less work and the same result.

Sentences with the same prompt share one reading of it, and only attention sees any padding.
"""

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from vcap_lib.models.inputs import Inputs, Sentences

if TYPE_CHECKING:
    from vcap_lib.models.transformer import Block, Transformer


def read_packed(model: "Transformer", inputs: Inputs, sentences: Sentences) -> Tensor:
    """The hidden states (tokens, width) that `Transformer.forward` gives for the sentences' real tokens."""
    distinct, prompt_of_row = _distinct_prompts(inputs)
    prompt, seen = model.prompt(distinct)
    among_prompt = model.visible_in_prompt(seen)

    rows, longest = sentences.words.shape
    row, position = sentences.mask.nonzero().unbind(1)
    places = row * longest + position
    words = model.dropout(model.embedding(sentences.shifted[row, position]) + model.word_places(position))
    visible = model.visible_to_words(seen[prompt_of_row], longest)

    blocks = cast(list["Block"], list(model.blocks))
    for block in blocks:
        if block is blocks[-1]:  # no word reads what this block would make of the prompt
            cache = block.by_head(block.query_key_value(block.norm_1(prompt)))[:, 1:]
        else:
            prompt, cache = block(prompt, None, among_prompt)
        qkv = block.query_key_value(block.norm_1(words))
        padded = qkv.new_zeros(rows * longest, qkv.shape[1]).index_copy(0, places, qkv).view(rows, longest, -1)
        attended, _ = block.attend(padded, cache.index_select(0, prompt_of_row), visible)
        words = block.update(words, attended.flatten(0, 1).index_select(0, places))
    return model.norm(words)


def _distinct_prompts(inputs: Inputs) -> tuple[Inputs, Tensor]:
    """One row for each distinct prompt, and which of them each row has."""
    content = [inputs.event[:, None], inputs.phrase_words.flatten(1), inputs.phrase_kinds, inputs.earlier]
    first_rows: dict[tuple[int, ...], int] = {}
    firsts = [first_rows.setdefault(tuple(each), row) for row, each in enumerate(torch.cat(content, 1).tolist())]
    distinct, prompt_of_row = inputs.event.new_tensor(firsts).unique(return_inverse=True)
    return inputs.rows(distinct), prompt_of_row
