"""The processes that train one model together."""

import os
from typing import Any

import torch
from torch import nn


def launched_by_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


class Processes:
    """One process, unless made by `from_torchrun`. Each takes its share of every batch, so the batch size stays."""

    def __init__(self, accelerator: Any = None) -> None:
        self._accelerator = accelerator
        self.rank: int = accelerator.process_index if accelerator else 0
        self.count: int = accelerator.num_processes if accelerator else 1

    @classmethod
    def from_torchrun(cls) -> "Processes":
        from accelerate import Accelerator, DistributedDataParallelKwargs

        # The context's weights rest in a batch of first sentences.
        sharing = DistributedDataParallelKwargs(find_unused_parameters=True)
        return cls(Accelerator(cpu=not torch.cuda.is_available(), kwargs_handlers=[sharing]))

    def prepare(self, module: nn.Module) -> nn.Module:
        """From now on, `backward` leaves it with the mean of all processes' gradients."""
        return self._accelerator.prepare(module) if self.count > 1 else module

    def add(self, value: float) -> float:
        """The sum over all processes. It returns once all have called it."""
        if self.count == 1:
            return value
        own = torch.tensor(value, dtype=torch.float64, device=self._accelerator.device)
        return float(self._accelerator.reduce(own, "sum"))

    def leave(self) -> bool:
        """End the group once all have arrived. True for the one process that goes on alone."""
        if self.count > 1:
            self.add(0)
            self._accelerator.end_training()
            self._accelerator, self.count = None, 1
            del os.environ["WORLD_SIZE"]  # so that its children do not look for the group
        return self.rank == 0
