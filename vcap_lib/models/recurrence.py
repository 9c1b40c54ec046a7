"""The weight gradient of a linear layer in a recurrence, as one product for all steps.

Autograd forms it at every step and adds it to the sum so far. With few rows a step, that is mostly memory traffic.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

_LEAST_WEIGHTS = 100_000  # of a layer; below this, the bookkeeping costs more than it saves
_LEAST_WIDTH = 256  # likewise, of a network


def joint_weight_gradients(words: Tensor, rows: Sequence[int]) -> AbstractContextManager[object]:
    """For a block that reads `words` (tokens, width) in steps of so many `rows`. Values and gradients stay the same."""
    pays = words.requires_grad and words.is_cpu and words.shape[1] >= _LEAST_WIDTH
    if not pays or torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active():
        return nullcontext()
    return _JointGradients(rows)


class _JointGradients(TorchFunctionMode):
    """Takes over each large linear layer that is applied once a step. Any other call is left as it is."""

    def __init__(self, rows: Sequence[int]) -> None:
        super().__init__()
        self.rows = rows
        self.layers: dict[Tensor, tuple[list[Tensor], tuple[Tensor, ...]]] = {}

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is linear and not kwargs:
            return self._linear(*args)
        return function(*args, **(kwargs or {}))

    def _linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        is_trained = isinstance(weight, nn.Parameter) and weight.requires_grad and torch.is_grad_enabled()
        if not is_trained or weight.numel() < _LEAST_WEIGHTS:
            return linear(inputs, weight, bias)
        if weight not in self.layers:
            recorded: list[Tensor] = []
            self.layers[weight] = recorded, _AllSteps.apply(weight, recorded, self.rows)
        recorded, placeholders = self.layers[weight]
        step = len(recorded)
        if step == len(self.rows) or inputs.shape[:-1] != (self.rows[step],):
            return linear(inputs, weight, bias)
        recorded.append(inputs.detach())
        return _Step.apply(inputs, weight, bias, placeholders[step])


class _AllSteps(torch.autograd.Function):
    """Gives a placeholder for each step's output, and so receives all their gradients at once."""

    @staticmethod
    def forward(context: Any, weight: Tensor, recorded: list[Tensor], rows: Sequence[int]) -> tuple[Tensor, ...]:
        context.recorded = recorded
        context.set_materialize_grads(False)
        return tuple(weight.new_zeros(()).expand(count, len(weight)) for count in rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, None, None]:
        reached = [pair for pair in zip(gradients, context.recorded, strict=False) if pair[0] is not None]
        if not reached:
            return None, None, None
        of_outputs, inputs = map(torch.cat, zip(*reached, strict=True))
        return of_outputs.T @ inputs, None, None


class _Step(torch.autograd.Function):
    """A linear layer that hands its output's gradient to the placeholder, and none to the weight."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, placeholder: Tensor) -> Tensor:
        context.save_for_backward(inputs, weight)
        return linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        of_inputs = gradient @ weight if context.needs_input_grad[0] else None
        of_bias = gradient.sum(0) if context.needs_input_grad[2] else None
        if torch.is_grad_enabled():  # a gradient of this gradient must reach the inputs, which were recorded detached
            return of_inputs, gradient.T @ inputs, of_bias, None
        return of_inputs, None, of_bias, gradient
