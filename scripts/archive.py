"""The committed results: scores.csv, curves.csv, tuning.csv, and each video's statistics for every run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock

from vcap_lib.base.files import read_text, replacing, write_json, write_text
from vcap_lib.data.predictions import Predictions, as_submission
from vcap_lib.evaluation import Result

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "results"
KEYS = ["study", "variant", "seed", "split"]
CURVE_KEYS = ["study", "variant", "seed", "epoch"]
TRIAL_KEYS = ["study", "variant", "settings"]


class Archive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def plan(self) -> dict[str, Any]:
        return yaml.safe_load(read_text(self.folder / "plan.yaml"))

    def scores(self) -> pd.DataFrame:
        return self._read("scores.csv", KEYS)

    def curves(self) -> pd.DataFrame:
        return self._read("curves.csv", CURVE_KEYS)

    def trials(self) -> pd.DataFrame:
        return self._read("tuning.csv", TRIAL_KEYS)

    def _read(self, name: str, keys: list[str]) -> pd.DataFrame:
        path = self.folder / name
        return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=keys)

    def _append(self, name: str, keys: list[str], rows: pd.DataFrame) -> None:
        with FileLock(self.folder / ".lock"):  # several sweeps may be adding rows
            earlier = self._read(name, keys)
            table = pd.concat([earlier, rows]) if len(earlier) else rows
            table = table.drop_duplicates(keys, keep="last").sort_values(keys).round(4)
            write_text(self.folder / name, table.to_csv(index=False, lineterminator="\n"))

    def _file(self, study: str, system: str, seed: int) -> Path:
        return self.folder / "statistics" / study / f"{system.partition('+')[0]}.seed{seed}.parquet"

    def add(self, study: str, seed: int, results: Mapping[tuple[str, str], Result]) -> None:
        """One run's results by system and split. Its rows are written last, since they mark it as finished."""
        statistics = pd.concat({key: each.statistics for key, each in results.items()}, names=["system", "split"])
        statistics = statistics.astype("float32")
        statistics.attrs = {"format": 1, "signatures": {split: each.signature for (_, split), each in results.items()}}
        with replacing(self._file(study, next(iter(results))[0], seed)) as scratch:
            statistics.to_parquet(scratch, compression="zstd", compression_level=19)
        rows = pd.DataFrame(
            dict(zip(KEYS, (study, system, seed, split), strict=True)) | each.scores
            for (system, split), each in results.items()
        )
        self._append("scores.csv", KEYS, rows)

    def add_curve(self, study: str, variant: str, seed: int, history: pd.DataFrame) -> None:
        """A captioner that is not trained has no history, and leaves nothing."""
        if len(history):
            rows = history.reset_index().assign(study=study, variant=variant, seed=seed)
            self._append("curves.csv", CURVE_KEYS, rows.set_index(CURVE_KEYS).reset_index())

    def add_trial(self, study: str, variant: str, settings: str, figures: Mapping[str, float]) -> None:
        row = {"study": study, "variant": variant, "settings": settings, **figures}
        self._append("tuning.csv", TRIAL_KEYS, pd.DataFrame([row]))

    def keep_captions(self, study: str, variant: str, seed: int, predictions: Predictions) -> None:
        """Only for a model that writes its own sentences: borrowed ones are a data set's."""
        write_json(self.captions(study, variant, seed), as_submission(predictions), None)

    def captions(self, study: str, variant: str, seed: int) -> Path:
        return self.folder / "captions" / f"{study}.{variant}.seed{seed}.json"

    def runs(self, study: str, system: str, split: str) -> dict[int, pd.DataFrame]:
        """Each finished seed's statistics, as `estimate` and `difference` take them."""
        seeds = self.scores().query("study == @study and variant == @system and split == @split")["seed"]
        return {seed: pd.read_parquet(self._file(study, system, seed)).xs(system).xs(split) for seed in seeds}
