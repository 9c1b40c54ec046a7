"""Training as it goes: a bar, a line for each validated epoch, and curves that TensorBoard can follow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vcap_lib.base.progress import progress_bar, say

_STEPS_A_POINT = 10


class Monitor:
    """`done` epochs have been trained before. Of several processes, only the one that `speaks` shows anything."""

    def __init__(self, epochs: int, done: int, curves: Path | None, speaks: bool) -> None:
        self._epochs = epochs
        self._speaks = speaks
        self._bar = progress_bar(done, epochs, speaks)
        self._tracker: Any = None
        self._losses: list[float] = []
        if curves and speaks:
            from accelerate import PartialState
            from accelerate.tracking import TensorBoardTracker

            PartialState()  # which its log needs
            if not done:
                for earlier in curves.glob("events.out.tfevents.*"):
                    earlier.unlink()
            self._tracker = TensorBoardTracker(curves.name, curves.parent)
            self._tracker.start()

    def close(self) -> None:
        self._bar.close()
        if self._tracker:
            self._tracker.finish()

    def step(self, epoch: int, number: int, steps: int, loss: float, learning_rate: float) -> None:
        """After update `number`, from 1, of an epoch's `steps`."""
        self._bar.set_description_str(
            f"epoch {epoch + 1}/{self._epochs}, batch {number}/{steps}, loss {loss:.3f}", False
        )
        self._bar.update(epoch + number / steps - self._bar.n)
        self._losses.append(loss)
        if len(self._losses) == _STEPS_A_POINT or number == steps:
            figures = {"loss": sum(self._losses) / len(self._losses), "learning rate": learning_rate}
            self._log("by update", figures, epoch * steps + number)
            self._losses.clear()

    def epoch(self, row: Mapping[str, float]) -> None:
        figures = {name: value for name, value in row.items() if name not in ("epoch", "selection_score")}
        self._log("by epoch", figures, int(row["epoch"]))
        if self._speaks and "selection_score" in row:
            line = ", ".join(f"{name} {value:.3f}" for name, value in figures.items() if ":" not in name)
            say(f"  epoch {row['epoch']}/{self._epochs}: {line}")

    def _log(self, group: str, figures: Mapping[str, float], step: int) -> None:
        if self._tracker:
            self._tracker.log({f"{group}/{name}": value for name, value in figures.items()}, step)
