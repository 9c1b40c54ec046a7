"""Timing two ways of doing one job."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from vcap_lib.base.kernels import fast_kernels


@dataclass(frozen=True)
class Measurement:
    """`ours` and `baseline` are rates, in `unit`. `check` says how their results were compared."""

    ours: float
    baseline: float
    unit: str
    agree: bool
    check: str
    work: str
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    def now() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    started = now()
    result = work()
    return now() - started, result


@fast_kernels()
def race[A, B](ours: Callable[[], A], baseline: Callable[[], B], rounds: int = 3) -> tuple[float, float, A, B]:
    """The median seconds of each, and their results. They get the same kernels, and take turns."""
    turns = [(timed(ours), timed(baseline)) for _ in range(rounds)]
    first, second = zip(*turns, strict=True)
    return median(each[0] for each in first), median(each[0] for each in second), first[-1][1], second[-1][1]


@torch.inference_mode()
def matrix_rate(device: torch.device) -> float:
    """The best GFLOP/s of a large float32 product."""
    inputs = torch.randn(2048, 2048, device=device)
    layer = torch.nn.Linear(2048, 2048).to(device)
    return 2 * 2048**3 / min(timed(lambda: layer(inputs))[0] for _ in range(5)) / 1e9


class FlopCounter(TorchDispatchMode):
    """Adds up the operations of all matrix products."""

    total = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        name = operation.overloadpacket.__name__
        if name in ("mm", "bmm", "addmm", "matmul", "linear"):
            self.total += 2 * result.numel() * args[name == "addmm"].shape[-1]
        return result
