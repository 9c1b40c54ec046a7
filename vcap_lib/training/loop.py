"""The one training loop. It resumes from its last checkpoint, and shares batches between the processes of torchrun."""

import json
import math
import os
import random
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from vcap_lib.base.device import mixed_precision
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import replacing
from vcap_lib.base.kernels import fast_kernels, keep_freed_memory
from vcap_lib.base.progress import say
from vcap_lib.base.weights import save_weights
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.training.monitor import Monitor

CHECKPOINT_SECONDS = 300

type History = list[dict[str, float]]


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
            self._accelerator = None
            self.count = 1
            del os.environ["WORLD_SIZE"]  # so that its children do not look for the group
        return self.rank == 0


@dataclass(frozen=True)
class Sums:
    """A batch's summed loss and how many things it is summed over. `logs` holds (sum, count) of other figures."""

    loss: Tensor
    count: int
    logs: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Task[T]:
    """`validate` returns figures to record, among them "selection_score": the epoch with the highest is kept."""

    batches: Callable[[int, random.Random], Iterable[Sequence[T]]]
    objective: Callable[[Sequence[T], int], Sums]
    validate: Callable[[], Mapping[str, float]]


@dataclass(frozen=True)
class _Checkpoint:
    """The state of training at the end of an epoch. Its tensors are copies, which the next epoch leaves alone."""

    history: History
    weights: dict[str, Tensor]
    best: dict[str, Tensor]
    moments: dict[int, dict[str, Tensor]]  # the optimizer's, by the number of their parameter


class _Objective[T](nn.Module):
    """The whole loss as one forward pass, which is what Accelerate averages gradients over."""

    def __init__(self, model: nn.Module, task: Task[T]) -> None:
        super().__init__()
        self.model = model
        self.task = task

    def forward(self, items: Sequence[T], epoch: int) -> tuple[Tensor, Sums]:
        with mixed_precision(next(self.parameters()).device):
            sums = self.task.objective(items, epoch)
        return sums.loss, sums


def make_optimizer(model: nn.Module, settings: TrainingSettings) -> Optimizer:
    if settings.optimizer == "adam":
        return torch.optim.Adam(
            model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
    groups = [  # biases and the gains of normalisation do not decay
        {"params": [each for each in model.parameters() if each.dim() > 1], "weight_decay": settings.weight_decay},
        {"params": [each for each in model.parameters() if each.dim() <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, settings.learning_rate, fused=True)


def learning_rate(settings: TrainingSettings, epoch: int, share_done: float) -> float:
    warmth = min(1.0, (epoch + share_done) / settings.warmup) if settings.warmup else 1.0
    return warmth * settings.learning_rate * settings.decay ** (epoch // settings.decay_every)


def update(model: nn.Module, optimizer: Optimizer, loss: Tensor, clip: float | None) -> None:
    optimizer.zero_grad()
    loss.backward()
    if clip:
        nn.utils.clip_grad_value_(model.parameters(), clip)
    optimizer.step()


class _Terminated(BaseException):
    """SIGTERM has arrived."""


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM still ends the process, but only after the block's `finally`. A program's own handler is left alone."""

    def unwind(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@_unwinding_on_sigterm()
@fast_kernels()
def fit[T](
    model: nn.Module,
    task: Task[T],
    settings: TrainingSettings,
    seed: int,
    folder: Path,
    processes: Processes | None = None,
    curves: Path | None = None,
) -> History:
    """Train, leave the best epoch's weights in `model`, and return a row of figures for each epoch.

    The checkpoint lies in `folder`, and TensorBoard's files in `curves`. A checkpoint is four times the model, so each
    epoch's stays in memory. The last is written when training ends for any reason, and every `CHECKPOINT_SECONDS`.
    """
    keep_freed_memory()
    processes = processes or Processes()
    optimizer = make_optimizer(model, settings)
    path = folder / "checkpoint.safetensors"
    history, best = _resume(path, model, optimizer)
    objective = processes.prepare(_Objective(model, task))
    monitor = Monitor(settings.epochs, len(history), curves, speaks=processes.rank == 0)
    unsaved = None
    saved_at = monotonic()
    try:
        while not is_over(history, settings):
            epoch = len(history)
            # Seeding each epoch afresh makes a resumed run equal to an unbroken one.
            torch.manual_seed(random.Random(f"{seed}/{epoch}/{processes.rank}").getrandbits(63))
            batches = list(task.batches(epoch, random.Random(f"{seed}/{epoch}")))
            row = _train_epoch(objective, optimizer, batches, epoch, settings, processes, monitor)
            if (epoch + 1) % settings.validate_every == 0 or epoch + 1 == settings.epochs:
                row |= _validate(model, task, processes)
            history.append(row)
            weights = _copied(model.state_dict())
            if kept_epoch(history) is row:
                best = weights
            if processes.rank == 0:
                moments = {number: _copied(each) for number, each in optimizer.state_dict()["state"].items()}
                unsaved = _Checkpoint(list(history), weights, best, moments)
            monitor.epoch(row)
            if unsaved and monotonic() - saved_at >= CHECKPOINT_SECONDS:
                _save(path, unsaved)
                unsaved = None
                saved_at = monotonic()
    finally:
        if unsaved:
            _save(path, unsaved)
        monitor.close()
    if not best:
        raise InputError("validation never gave a finite figure, so no epoch can be kept. Lower the learning rate")
    model.load_state_dict(best)
    model.eval()
    return history


def is_over(history: History, settings: TrainingSettings) -> bool:
    """After the last epoch, or once the last `patience` validations have together gained no more than `min_gain`."""
    if len(history) >= settings.epochs:
        return True
    scores = [row["selection_score"] for row in _validated(history)]
    if not settings.patience or len(scores) <= settings.patience:
        return False
    return max(scores[-settings.patience :]) - max(scores[: -settings.patience]) <= settings.min_gain


def kept_epoch(history: History) -> dict[str, float] | None:
    """The first of those with the highest selection score."""
    return max(_validated(history), key=lambda row: row["selection_score"], default=None)


def _validated(history: History) -> History:
    return [row for row in history if math.isfinite(row.get("selection_score", math.nan))]


def _train_epoch[T](
    objective: nn.Module,
    optimizer: Optimizer,
    batches: list[Sequence[T]],
    epoch: int,
    settings: TrainingSettings,
    processes: Processes,
    monitor: Monitor,
) -> dict[str, float]:
    objective.train()
    totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2, dtype=torch.float64))
    for number, batch in enumerate(batches, 1):
        rate = learning_rate(settings, epoch, number / len(batches))
        for group in optimizer.param_groups:
            group["lr"] = rate
        # A process that a small batch leaves without work must still take part, so it counts for nothing.
        own = batch[processes.rank :: processes.count]
        weight = 1 if own else 0
        loss, sums = objective(own or batch[:1], epoch)
        share = weight * processes.count / processes.add(weight * sums.count)  # the gradients are averaged
        update(objective, optimizer, share * loss, settings.clip)
        for name, pair in {"loss": (loss.item(), sums.count), **sums.logs}.items():
            totals[name] += weight * torch.tensor(pair)
        if not totals["loss"].isfinite().all():
            raise InputError(f"the loss stopped being finite in epoch {epoch + 1}. Lower the learning rate")
        monitor.step(epoch, number, len(batches), loss.item() / sums.count, rate)
    means = {name: processes.add(float(total)) / processes.add(float(count)) for name, (total, count) in totals.items()}
    return {"epoch": epoch + 1} | means


def _validate(model: nn.Module, task: Task, processes: Processes) -> dict[str, float]:
    model.eval()
    with torch.inference_mode():
        figures = dict(task.validate())
    # Processes may round differently, and all must keep the same epoch and stop together.
    figures["selection_score"] = processes.add(figures["selection_score"]) / processes.count
    return figures


def _copied(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


def _save(path: Path, checkpoint: _Checkpoint) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in checkpoint.weights.items()}
    tensors |= {f"best/{name}": tensor for name, tensor in checkpoint.best.items()}
    for number, moments in checkpoint.moments.items():
        tensors |= {f"adam/{number}/{name}": tensor for name, tensor in moments.items()}
    with replacing(path) as scratch:
        save_weights(tensors, scratch, history=json.dumps(checkpoint.history))


def _resume(path: Path, model: nn.Module, optimizer: Optimizer) -> tuple[History, dict[str, Tensor]]:
    """Load any checkpoint into the model and the optimizer. Returns its history and its best weights."""
    if not path.exists():
        return [], {}
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            history = json.loads(file.metadata()["history"])
            for key in file.keys():  # noqa: SIM118 (not a mapping)
                group, _, name = key.rpartition("/")
                groups[group][name] = file.get_tensor(key).clone()
    except SafetensorError:
        say(f"  {path} is damaged, so training starts again")
        return [], {}
    model.load_state_dict(groups["model"])
    moments = {int(group.removeprefix("adam/")): each for group, each in groups.items() if group.startswith("adam/")}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    say(f"  resuming after epoch {len(history)}")
    return history, groups["best"]
