"""A run that executes the chapters through papermill. Each says in its metadata, under "vcap", what it needs."""

import gc
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.outputs import OutputFolder
from vcap_lib.base.progress import FOR_THE_REPORT, say
from vcap_lib.features.backbones import forget_backbone
from vcap_lib.report.chapters import write_chapter_pages
from vcap_lib.report.rows import Row
from vcap_lib.study.loading import packaged
from vcap_lib.study.results import write_results
from vcap_lib.study.run import Run
from vcap_lib.study.study import Study
from vcap_lib.study.unit import Unit
from vcap_lib.text.vectors import english, load_vectors

_MOST_AT_ONCE = 4  # each may hold 2 GB


def _has_video_files(unit: Unit) -> bool:
    data = unit.settings.data
    has_files = bool(data.demo) or unit._pipeline.sources.has(data.videos)
    return has_files and all(stream.backbone for stream in unit.settings.streams.values())


def _has_proposer(unit: Unit) -> bool:
    proposals = unit._pipeline.proposals
    return proposals is not None and not unit.settings.streams[proposals.stream].from_label


NEEDS: dict[str, Callable[[Unit], bool]] = {
    "true events": lambda unit: unit.settings.proposer == "annotated",
    "proposer": _has_proposer,
    "phrases": lambda unit: "phrases" in unit._pipeline.needs and unit._pipeline.borrow_from == "banks",
    "network": lambda unit: "loss" in unit._pipeline.model.needs,
    "generator": lambda unit: unit.settings.captioner == "generator",
    "cluster loss": lambda unit: unit.settings.loss.name in ("cluster", "soft", "control"),
    "self-critical": lambda unit: unit.settings.objective.name == "self-critical",
    "discriminators": lambda unit: bool(unit.discriminators()),
    "video files": _has_video_files,
    "baseline": lambda unit: unit.variant == unit.settings.baseline,
    # Some chapters try things of their own, which on real data nobody has asked for.
    "generated data": lambda unit: bool(unit.settings.data.demo and unit.settings.banks),
}


def all_notebooks() -> list[str]:
    return sorted(file.stem for file in packaged("notebooks").glob("[0-9][0-9]_*.ipynb"))


def find_notebook(name: str) -> str:
    """`4`, `04`, `phrases`, `04_phrases` and `04_phrases.ipynb` all name one notebook."""
    stem = Path(name).stem
    for notebook in all_notebooks():
        if stem.zfill(2) in (notebook, *notebook.split("_", 1)):
            return notebook
    raise unknown("notebook", name, all_notebooks())


def _declared(notebook: str, key: str) -> list[str]:
    content = json.loads((packaged("notebooks") / f"{notebook}.ipynb").read_bytes())
    return content["metadata"]["vcap"].get(key, [])


def suits(notebook: str, unit: Unit) -> bool:
    """Whether the variant has what the chapter is about. Every chapter needs features and all three splits."""
    is_whole = bool(unit.settings.streams) and len(unit.settings.data.splits) == 3
    return is_whole and all(NEEDS[need](unit) for need in _declared(notebook, "needs"))


class RunWithChapters(Run):
    """Each chapter is executed on the first variant that suits it, and draws its share of the report's figures.

    With `only`, just those notebooks are executed. They build what they need, and may fall back on their own variant.
    """

    def __init__(
        self, study: Study, variants: Sequence[str] = (), stop_before: str | None = None, only: Sequence[str] = ()
    ) -> None:
        if only and stop_before:
            raise InputError("--only names a notebook, so it cannot go with --stop-before")
        super().__init__(study, variants, stop_before)
        self.reopen = partial(RunWithChapters, variants=list(variants))
        self.only = only
        self._without_chapters = partial(Run, study, variants)
        self.unit_of: dict[str, Unit | None] = {}
        for notebook in sorted(map(find_notebook, only)) or all_notebooks():
            unit = next((unit for unit in self.units if suits(notebook, unit)), None)
            if unit or only:
                self.unit_of[notebook] = unit
        self.notebooks = list(self.unit_of)
        if only:
            self.sweeps = []
            self.simple_baselines = []

    @cached_property
    def compared_units(self) -> list[Unit]:
        if not self.notebooks:
            return super().compared_units
        units = []
        for notebook, unit in self.unit_of.items():
            if unit is None:
                continue
            for other in _declared(notebook, "compares with"):
                if other == "baseline":
                    units += self.baseline_of(unit)
                elif other == "init_from":
                    units.append(self.unit(unit.settings.init_from or unit.variant, unit.seed))
                else:
                    units.append(self.unit(unit.variant, unit.seed, {"loss.name": other}))
        return units

    def build(self, jobs: int) -> list[Unit]:
        if self.only and jobs > 1:
            raise InputError("--jobs shares out a whole run, so it cannot go with --only")
        return [] if self.only else super().build(jobs)

    def leave_results(self, units: Sequence[Unit]) -> list[Row]:
        """On real data the chapters take long, so the report is written before them too."""
        if self.notebooks and not self.only and not self.study.settings.data.demo:
            self._without_chapters().leave_results(units)
            say(f"the report is ready, and will gain the chapters: {self.study.out / 'index.html'}")
        return super().leave_results(units)

    def write(self, rows: list[Row], units: Sequence[Unit]) -> list[Row]:
        return super().write(rows, [] if self.only else units)

    def draw(self, rows: list[Row], units: Sequence[Unit]) -> list[Row]:
        if self.notebooks:
            self._execute_notebooks()
        if self.only:
            rows = self.finished()
            write_results(self.study, rows)
        return super().draw(rows, units)

    def _execute_notebooks(self) -> None:
        """Leave the executed copies and their pages in the run's folder."""
        # Each notebook is a process of its own, and needs the memory that these hold.
        forget_backbone()
        english.cache_clear()
        load_vectors.cache_clear()
        gc.collect()

        # Real data may fill the memory, and under --only one notebook can build what the next one gathers.
        side_by_side = self.study.settings.data.demo and not self.only
        workers = min(torch.get_num_threads(), len(self.notebooks), _MOST_AT_ONCE) if side_by_side else 1
        # Without the first, a kernel called python3 in the user's home would take the place of this environment's.
        variables = {"JUPYTER_PREFER_ENV_PATH": "1", FOR_THE_REPORT: "1", "VCAP_CACHE": str(self.study._cache.root)}
        if workers > 1:
            variables |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

        folder = self.study.out / "notebooks"
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with _environment(variables), ThreadPoolExecutor(workers) as pool:
                if workers > 1:
                    list(pool.map(self._execute, self.notebooks))
                else:  # only in the main thread does an interruption reach the kernel at once
                    self._execute_in_turn()
        finally:
            write_chapter_pages(folder)

    def _execute_in_turn(self) -> None:
        """A p-value is corrected for all rows. So a chapter that shows one is repeated if a later one adds a row."""
        rows_seen = {}
        for notebook in self.notebooks:
            self._execute(notebook)
            if self.only and "p-values" in _declared(notebook, "shows"):
                rows_seen[notebook] = len(self.finished())
        for notebook, count in rows_seen.items():
            if count != len(self.finished()):
                self._execute(notebook)

    def _execute(self, notebook: str) -> None:
        import papermill

        study = self.study
        unit = self.unit_of[notebook]
        settings = list(study.assignments)
        run = list(dict.fromkeys([*study.settings.run, *(each.variant for each in self.units)]))
        if run != study.settings.run:  # so the notebook's tables have the report's rows
            settings.append(f"run={json.dumps(run)}")
        parameters: dict[str, Any] = {
            "study": study.reference,
            "data": str(study.data),
            "out": str(study.out),
            "settings": settings,
        }
        if unit:
            parameters |= {"variant": unit.variant, "seed": unit.seed}
        say(f"executing {notebook} on {unit.variant}" if unit else f"executing {notebook}")
        executed = f"notebooks/{notebook}.ipynb"
        try:
            with OutputFolder(study.out).writing([executed]):
                papermill.execute_notebook(
                    packaged("notebooks") / f"{notebook}.ipynb",
                    study.out / executed,
                    parameters,
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    # Shutting a kernel down interrupts it, which on a busy machine it logs as an error.
                    extra_arguments=["--log-level=CRITICAL"],
                )
        except papermill.PapermillExecutionError as error:
            if error.ename in ("InputError", "OSError"):
                raise InputError(f"{notebook}: {error.evalue}") from None
            raise


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """For the kernels that are started meanwhile."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
