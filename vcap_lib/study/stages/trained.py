"""What the stages that train a network share."""

from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.weights import save_weights
from vcap_lib.models.layers import StreamProjection
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.material import Material
from vcap_lib.training.loop import History, Processes, Task, fit, kept_epoch

MAX_PARAMETERS = 10**9  # training holds up to eleven copies, which is 44 GB


class TrainedStage(Stage):
    """A stage that leaves a network's weights and a row of figures for each epoch."""

    material: Material
    seed: int
    kind: str
    epochs = 1  # as its settings have them, once it has been trained here

    def build(self, stream_widths: dict[str, int], vocabulary_size: int) -> nn.Module:
        raise NotImplementedError

    @property
    def _sizes(self) -> tuple[dict[str, int], int]:
        return self.material.examples.stream_widths, len(self.material.vocabulary)

    def shapes(self, sizes: tuple[dict[str, int], int] | None = None) -> dict[str, torch.Size]:
        """Of the parameters. Without `sizes`, for the least streams and vocabulary, which needs no input."""
        try:
            with torch.device("meta"):  # which allots no memory
                model = self.build(*sizes or (dict.fromkeys(self.material.reading.streams, 1), 5))
        except (RuntimeError, NotImplementedError):  # a user's network may need real tensors
            return {}
        return {name: each.shape for name, each in model.named_parameters()}

    def foresee(self) -> None:
        self._require_size(self.shapes())

    def _require_size(self, shapes: dict[str, torch.Size]) -> None:
        if (size := sum(shape.numel() for shape in shapes.values())) > MAX_PARAMETERS:
            raise InputError(f"{self} has at least {size:,} parameters, and the limit is {MAX_PARAMETERS:,}")

    def fresh(self) -> nn.Module:
        self._require_size(self.shapes(self._sizes))
        torch.manual_seed(self.seed)
        model = self.build(*self._sizes)
        for projection in (module for module in model.modules() if isinstance(module, StreamProjection)):
            stream = self.material.features(projection.stream)
            projection.mean.copy_(torch.from_numpy(stream.mean))
            projection.scale.fill_(stream.scale)
        return model.to(best_device())

    def train(self, folder: Path, model: nn.Module, task: Task, settings: TrainingSettings) -> None:
        self.epochs = settings.epochs
        if self.cache.is_trial:
            settings = settings.model_copy(update={"epochs": 1})
        processes = self.cache.processes if self.collective else Processes()
        curves = self.cache.curves and self.cache.curves / self.cache.title(self.key) / self.kind
        history = fit(model, task, settings, self.seed, folder, processes, curves)
        if processes.rank == 0:
            self.save(folder, model, history)

    def at_chance(self, kept: dict[str, float]) -> str | None:
        """Why the kept epoch's figures are no better than guessing, if they are not."""
        raise NotImplementedError

    def warnings(self) -> list[str]:
        reason = read_json(self._folder / "history.json").get("at_chance")
        return [f"{self} is still at chance: {reason}"] if reason else []

    def save(self, folder: Path, model: nn.Module, history: History) -> None:
        save_weights(model.state_dict(), folder / "weights.safetensors")
        write_json(
            folder / "history.json",
            {"format": 1, "epochs": history, "at_chance": self.at_chance(kept_epoch(history) or {})},
        )

    @cached_property
    def network(self) -> nn.Module:
        weights = load_file(self.folder / "weights.safetensors")
        model = self.build(*self._sizes)
        try:
            model.load_state_dict(weights)
        except RuntimeError:
            raise InputError(
                f"the stored weights of {self} are stale, and no longer fit the code. Add `--force {self.name}` "
                f'to `vcap run`, or call `unit.forget("{self.name}")`'
            ) from None
        return model.to(best_device()).eval()

    def history(self) -> History:
        return read_json(self.folder / "history.json")["epochs"]
