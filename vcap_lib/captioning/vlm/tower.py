"""The frozen vision tower's output, kept on disk by the pixels that gave it."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from vcap_lib.base.code import checksum
from vcap_lib.base.files import replacing
from vcap_lib.base.weights import save_weights

_USUAL_OUTPUTS = {"pooler_output", "last_hidden_state", "hidden_states", "attentions"}


def remember_tower(network: Any, folder: Path) -> None:
    """A model that takes more from its tower than the pictures' tokens is left to run it every time."""
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    if not (look := getattr(network.base_model, "get_image_features", None)):
        return

    def remembered(*arguments: Any, **named: Any) -> Any:
        given = [each for each in (*arguments, *named.values()) if isinstance(each, Tensor)]
        content = b"".join(str(each.shape).encode() + each.float().cpu().numpy().tobytes() for each in given)
        file = folder / f"{checksum(content)}.safetensors"
        try:
            stored = load_file(file, str(network.device))
        except (OSError, SafetensorError):
            seen = look(*arguments, **named)
            if getattr(seen, "pooler_output", None) is not None and seen.keys() <= _USUAL_OUTPUTS:
                _keep(seen.pooler_output, file)
            return seen
        tokens: Any = stored["all"] if "all" in stored else [stored[str(at)] for at in range(len(stored))]
        return BaseModelOutputWithPooling(pooler_output=tokens)

    network.base_model.get_image_features = torch.no_grad()(remembered)


def _keep(tokens: Any, file: Path) -> None:
    """Some models give one tensor, and others one for each picture."""
    named = {"all": tokens} if isinstance(tokens, Tensor) else {str(at): each for at, each in enumerate(tokens)}
    with replacing(file) as scratch:
        save_weights(named, scratch)
