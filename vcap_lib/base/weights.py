"""Writing a network's weights."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save
from torch import Tensor


def save_weights(tensors: Mapping[str, Tensor], path: Path, **metadata: str) -> None:
    # safetensors' own writer makes a file that other users of a shared cache cannot read.
    # The copies let tied weights through, which it would refuse.
    plain = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    path.write_bytes(save(plain, {"format": "1", **metadata}))
