"""The one training loop. It resumes after any epoch, and shares batches between the processes of torchrun."""

import json
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from vcap_lib.base.device import keep_freed_memory, mixed_precision
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import replacing
from vcap_lib.base.progress import progress, say
from vcap_lib.base.settings import Settings
from vcap_lib.training.processes import Processes

type History = list[dict[str, float]]


class TrainingSettings(Settings):
    epochs: PositiveInt = 50
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 5e-4
    decay: float = Field(default=0.8, gt=0, le=1)
    decay_every: PositiveInt = 3
    weight_decay: float = Field(default=0.0, ge=0)
    clip: PositiveFloat | None = 0.1
    validate_every: PositiveInt = 1


@dataclass(frozen=True)
class Sums:
    """A batch's summed loss and how many things it is summed over. `logs` holds (sum, count) of other figures."""

    loss: Tensor
    count: int
    logs: Mapping[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Task[T]:
    """`validate` returns figures to record, among them "merit": the epoch with the highest is kept."""

    batches: Callable[[int, random.Random], Iterable[Sequence[T]]]
    objective: Callable[[Sequence[T], int], Sums]
    validate: Callable[[], Mapping[str, float]]


def make_optimizer(model: nn.Module, settings: TrainingSettings) -> torch.optim.Adam:
    return torch.optim.Adam(model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True)


def update(
    model: nn.Module, optimizer: torch.optim.Adam, loss: Tensor | None, clip: float | None, processes: Processes
) -> None:
    optimizer.zero_grad()
    if loss is not None:
        loss.backward()
    processes.add_gradients(model)
    if clip:
        nn.utils.clip_grad_value_(model.parameters(), clip)
    optimizer.step()


def fit[T](
    model: nn.Module,
    task: Task[T],
    settings: TrainingSettings,
    seed: int,
    folder: Path,
    processes: Processes | None = None,
) -> History:
    """Train, leave the best epoch's weights in `model`, and return a row of figures for each epoch."""
    keep_freed_memory()
    processes = processes or Processes()
    optimizer = make_optimizer(model, settings)
    checkpoint = folder / "checkpoint.safetensors"
    history, best = _resume(checkpoint, model, optimizer)
    for epoch in range(len(history), settings.epochs):
        # Seeding each epoch afresh makes a resumed run equal to an unbroken one.
        torch.manual_seed(random.Random(f"{seed}/{epoch}/{processes.rank}").getrandbits(63))
        optimizer.param_groups[0]["lr"] = settings.learning_rate * settings.decay ** (epoch // settings.decay_every)
        batches = list(task.batches(epoch, random.Random(f"{seed}/{epoch}")))
        row = {"epoch": epoch + 1} | _train_epoch(model, optimizer, task, batches, epoch, settings.clip, processes)
        if (epoch + 1) % settings.validate_every == 0 or epoch + 1 == settings.epochs:
            model.eval()
            with torch.inference_mode():
                row |= task.validate()
            if row["merit"] > max((each["merit"] for each in history if "merit" in each), default=-math.inf):
                best = {name: tensor.detach().clone() for name, tensor in model.state_dict().items()}
            if processes.rank == 0:
                figures = ", ".join(
                    f"{name} {value:.3f}"
                    for name, value in row.items()
                    if name not in ("epoch", "merit") and ":" not in name
                )
                say(f"  epoch {epoch + 1}/{settings.epochs}: {figures}")
        history.append(row)
        if processes.rank == 0:
            _save(checkpoint, model, optimizer, history, best)
    model.load_state_dict(best)
    model.eval()
    return history


def _train_epoch[T](
    model: nn.Module,
    optimizer: torch.optim.Adam,
    task: Task[T],
    batches: list[Sequence[T]],
    epoch: int,
    clip: float | None,
    processes: Processes,
) -> dict[str, float]:
    model.train()
    totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2, dtype=torch.float64))
    for batch in progress(batches, f"epoch {epoch + 1}"):
        own = batch[processes.rank :: processes.count]
        with mixed_precision(next(model.parameters()).device):
            sums = task.objective(own, epoch) if own else None
        count = processes.add(sums.count if sums else 0)
        update(model, optimizer, sums.loss / count if sums else None, clip, processes)
        if sums:
            for name, pair in {"loss": (sums.loss.item(), sums.count), **sums.logs}.items():
                totals[name] += torch.tensor(pair)
            if not totals["loss"].isfinite().all():
                raise InputError(f"the loss stopped being finite in epoch {epoch + 1}. Lower the learning rate")
    return {name: processes.add(float(total)) / processes.add(float(count)) for name, (total, count) in totals.items()}


def _save(path: Path, model: nn.Module, optimizer: torch.optim.Adam, history: History, best: dict[str, Tensor]) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    tensors |= {f"best/{name}": tensor for name, tensor in best.items()}
    for number, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"adam/{number}/{name}": tensor for name, tensor in moments.items()}
    with replacing(path) as scratch:
        save_weights(tensors, scratch, history=json.dumps(history))


def save_weights(tensors: Mapping[str, Tensor], path: Path, **metadata: str) -> None:
    # safetensors' own writer makes a file that other users of a shared cache cannot read.
    plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    path.write_bytes(save(plain, {"format": "1", **metadata}))


def _resume(path: Path, model: nn.Module, optimizer: torch.optim.Adam) -> tuple[History, dict[str, Tensor]]:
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
