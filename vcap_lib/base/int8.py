"""A frozen network's linear layers in 8-bit integers, multiplied by ONNX Runtime on the CPU."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

# Without VNNI, a processor adds two products in 16 bits. With weights up to 64, that cannot overflow.
_WEIGHT_LEVELS = 64
_TINY = 1e-20

_PRODUCT = """
<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
product (float[M, K] rows, float[M] row_steps, uint8[M] middles, int8[K, N] weights, float[N] weight_steps)
=> (float[M, N] product)
<float one = {1}, uint8 middle = {128}>
{
    bytes = QuantizeLinear <axis = 0> (rows, row_steps, middles)
    product = com.microsoft.MatMulIntegerToFloat (bytes, weights, one, weight_steps, middle)
}
"""


@cache
def _session(threads: int) -> Any:
    """One serves all layers, as each would keep threads of its own."""
    import onnx.parser
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores between two layers
    model = onnx.parser.parse_model(_PRODUCT).SerializeToString()
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def infer_in_int8(layers: Iterable[nn.Module]) -> int:
    """Exchange the `forward` of those that are linear, and return how many are."""
    linear = []
    for layer in layers:
        if type(layer) is nn.Linear:
            linear.append(layer)
        # Transformers' approximate GELU would now take a tenth of the time. The exact one takes a quarter as long.
        if type(layer).__name__ == "GELUTanh":
            layer.forward = nn.functional.gelu
    for layer in linear:
        steps = layer.weight.detach().abs().amax(1).clamp(min=_TINY) / _WEIGHT_LEVELS
        weights = (layer.weight.detach().T / steps).round().to(torch.int8).contiguous()
        bias = torch.zeros_like(steps) if layer.bias is None else layer.bias.detach()
        layer.forward = partial(_linear, weights, steps, bias)  # type: ignore[method-assign]
    return len(linear)


def _linear(weights: Tensor, weight_steps: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
    rows = inputs.detach().reshape(-1, len(weights)).contiguous()
    # Each token has a step of its own. So a few large ones cost the others nothing, and the batch plays no part.
    steps = torch.maximum(rows.amax(1), -rows.amin(1)).clamp(min=_TINY) / 127
    middles = torch.full_like(steps, 128, dtype=torch.uint8)
    given = {"rows": rows, "row_steps": steps, "middles": middles, "weights": weights, "weight_steps": weight_steps}
    (product,) = _session(torch.get_num_threads()).run(None, {name: each.numpy() for name, each in given.items()})
    outputs = torch.from_numpy(product)
    return torch.addcmul(bias, outputs, steps[:, None], out=outputs).view(*inputs.shape[:-1], -1)
