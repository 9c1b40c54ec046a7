"""Matrix products through oneDNN, which on AMD's processors with AVX-512 is over twice as fast as torch's default, MKL.

The kernels are exchanged below autograd. So every network gains, a user's too, and none has to know of it.
"""

import ctypes
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor, nn

_LEAST_MULTIPLICATIONS = 2_000_000  # below this, the call costs more than it saves
_exchanged: list[torch.library.Library] = []


@cache
def onednn_is_faster() -> bool:
    """On Intel's processors it only loses, since it compiles a kernel for each new number of rows.

    Without AVX-512 it is a tenth slower on AMD's too.
    """
    description = Path("/proc/cpuinfo")
    processor = description.read_text() if description.exists() else platform.processor()
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.backends.mkldnn.is_available() and "AuthenticAMD" in processor and is_wide


@contextmanager
def fast_kernels() -> Iterator[None]:
    if _exchanged or not onednn_is_faster():
        yield
        return
    _exchanged.append(torch.library.Library("aten", "IMPL"))
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns of any exchange
            _exchanged[0].impl("mm", _mm, "CPU")
            _exchanged[0].impl("addmm", _addmm, "CPU")
        yield
    finally:
        _exchanged.clear()  # torch's own kernels return once the library is dropped


def _suits(left: Tensor, right: Tensor) -> bool:
    fit = left.dim() == right.dim() == 2 and left.shape[1] == len(right) and left.dtype == right.dtype == torch.float32
    return fit and left.numel() * right.shape[1] >= _LEAST_MULTIPLICATIONS and 0 not in right.stride()


def _onednn(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    weight = right.T if right.is_contiguous() else right.T.contiguous()
    return torch.ops.mkldnn._linear_pointwise(left, weight, bias, "none", [], "")


def _mm(left: Tensor, right: Tensor) -> Tensor:
    # With `out`, it is another operator, which still has torch's kernel.
    return _onednn(left, right) if _suits(left, right) else torch.mm(left, right, out=left.new_empty(0))


def _addmm(bias: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == alpha == 1 and _suits(left, right) and bias.shape == right.shape[1:] and bias.dtype == left.dtype:
        return _onednn(left, right, bias.contiguous())
    return torch.addmm(bias, left, right, beta=beta, alpha=alpha, out=left.new_empty(0))


def infer_through_onednn(network: nn.Module) -> None:
    """Make a frozen network's linear layers use oneDNN, where that is faster."""

    def forward(layer: nn.Linear, inputs: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu"):
            return nn.Linear.forward(layer, inputs)
        return torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, "none", [], "")

    if not onednn_is_faster():
        return
    for layer in network.modules():
        if type(layer) is nn.Linear and layer.weight.is_cpu:
            layer.forward = partial(forward, layer)  # type: ignore[method-assign]


def keep_freed_memory() -> None:
    """glibc hands every large tensor back to the system, and paging it in again takes a fifth of a training step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**29)
