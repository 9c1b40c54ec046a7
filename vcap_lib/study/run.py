"""`vcap run`: build a study's stages, choose among its sweeps, and write its results."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise, product
from typing import TYPE_CHECKING

import pandas as pd

from vcap_lib.base.cells import CellPart
from vcap_lib.base.device import describe_device
from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.base.plugins import Part
from vcap_lib.base.progress import duration, say
from vcap_lib.base.settings import map_values
from vcap_lib.cache.builder import require_current
from vcap_lib.cache.stage import Stage, upstream
from vcap_lib.evaluation.headline import direction
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.evaluation.scoring import scored_on
from vcap_lib.figures.plots import sweep_figure
from vcap_lib.figures.style import save_figure
from vcap_lib.report.rows import Row, scores_frame
from vcap_lib.study.check import require_java, require_ready
from vcap_lib.study.drawing import draw_figures
from vcap_lib.study.jobs import building
from vcap_lib.study.results import write_report, write_results
from vcap_lib.study.run_folder import require_own_folder, set_outdated_aside, writing_results
from vcap_lib.study.unit import Unit, stages_from
from vcap_lib.study.variants import MARK
from vcap_lib.training.loop import Processes, launched_by_torchrun

if TYPE_CHECKING:
    from vcap_lib.study.study import Study

_COSTLY_STAGES = ("features", "discriminator")


class Run:
    """The named variants, or the study's own, with each seed.

    With `stop_before`, neither that stage nor any that follows from it is made, and no results are written.
    """

    notebooks: Sequence[str] = ()  # the names of those that it executes

    def __init__(self, study: "Study", variants: Sequence[str] = (), stop_before: str | None = None) -> None:
        self.study = study
        self.stop_before = stop_before
        self.reopen: Callable[[Study], Run] = partial(Run, variants=list(variants))  # for another process
        self.builder = replace(study._builder, refuses_edits=False, titles={}, seconds={})

        settings = study.settings
        names = dict.fromkeys([*variants, *settings.always_run] if variants else settings.run)
        self.units = [self.unit(name, seed) for seed in dict.fromkeys(settings.seeds) for name in names]
        swept = [name for name in names if MARK not in name and study._swept(name)]
        self.sweeps = [Sweep(self, name) for name in swept if study._combinations(study.unit(name))]
        if swept and not self.sweeps:
            raise InputError(f"the sweep changes nothing in {some(names)}. Do its keys belong to another captioner?")

    def unit(self, variant: str, seed: int, overrides: dict[str, object] | None = None) -> Unit:
        """One that is built by this run."""
        return Unit(variant, self.study.unit(variant, seed, overrides)._pipeline, self.builder)

    def baseline_of(self, unit: Unit) -> list[Unit]:
        """The variant that it is compared with, if that is one."""
        name = unit.settings.baseline
        return [self.unit(name, unit.seed)] if name and name not in self.study.settings.systems else []

    @cached_property
    def compared_units(self) -> list[Unit]:
        """What the tables compare the run's own units with."""
        return self.baseline_of(self.units[0]) if self.units else []

    @cached_property
    def simple_baselines(self) -> list[Unit]:
        """The rows that train nothing, but for those that would train or extract what the run's own units do not."""
        settings = self.study.settings
        if self.stop_before or not self.units or "train" not in settings.data.splits:
            return []
        own = {stage.key for stage in upstream(self.targets())}
        names = [name for name in settings.simple_baselines if name not in (unit.variant for unit in self.units)]
        units = []
        for name, seed in product(names, dict.fromkeys(settings.seeds)):
            with suppress(InputError):  # retrieval, in a study without streams
                unit = self.unit(name, seed)
                stages = upstream(unit._pipeline.targets(), lambda stage: stage.key in own or stage.is_finished())
                if not any(stage.name in _COSTLY_STAGES or stage.collective for stage in stages):
                    units.append(unit)
        return units

    def all_units(self) -> list[Unit]:
        swept = [unit for sweep in self.sweeps for units in sweep.units.values() for unit in units]
        return [*self.units, *self.compared_units, *swept]

    def variants(self) -> list[Unit]:
        """One unit of each variant. In a study of outside systems alone, the one that they are scored beside."""
        first: dict[str, Unit] = {}
        for unit in self.all_units():
            first.setdefault(unit.variant, unit)
        return list(first.values()) or [self.study.unit()]

    def targets(self) -> list[Stage]:
        stages = _targets_of([*self.units, *self.compared_units])
        return stages + [stage for sweep in self.sweeps for stage in sweep.stages()]

    def possible_targets(self) -> list[Stage]:
        """Also the test scores of each combination of a sweep, whichever wins."""
        return _targets_of([*self.all_units(), *self.simple_baselines])

    def pending(self, force: Sequence[str] = (), with_simple_baselines: bool = True) -> list[Stage]:
        """The stages that the run would make, in order."""
        targets = self.targets()
        if with_simple_baselines:
            targets += _targets_of(self.simple_baselines)
        again = {stage.key for stage in stages_from(self.possible_targets(), list(force))}
        last = [self.stop_before] if self.stop_before else []
        left_out = {stage.key for stage in stages_from(self.possible_targets(), last)}
        stages = upstream(targets, lambda stage: stage.key not in again and stage.is_finished())
        return [stage for stage in stages if stage.key not in left_out]

    def redone(self, pending: Sequence[Stage]) -> list[str]:
        """Lines on the stages that are pending only because code has changed."""
        results = (self.builder.find_earlier(stage) for stage in pending if not stage.is_finished())
        earlier = [found[0] for found in results if found]
        if not earlier:
            return []
        changed = some(dict.fromkeys(file for each in earlier for file in each.changed), 3) or "code"
        count = f"{len(earlier):,} stored {'stage is' if len(earlier) == 1 else 'stages are'}"
        return [
            f"{count} made again beside the old results, as {changed} has changed. "
            f"That took {duration(sum(each.seconds for each in earlier))} last time. "
            "To accept the old results for the present code, add --keep-results"
        ]

    def prepare(self, force: Sequence[str] = (), keep_results: bool = False) -> None:
        """Refuse what would fail later, and keep or delete stored stages as these options say."""
        require_current(self.possible_targets())
        for stage in upstream(self.possible_targets()):
            for part in stage.parts:
                self.builder.require_same_values(part)
        require_own_folder(self.study.out, self.notebooks)
        if keep_results:
            say(f"the stored results of {self.keep_results():,} stages are kept for the present code")
        pending = self.pending(force)
        require_java(pending, self.stop_before is None)  # better missed now than after training
        for line in self.redone(pending):
            say(line)
        require_ready(self, self.pending(force, with_simple_baselines=False))
        for stage in stages_from(self.possible_targets(), list(force)):
            stage.forget()

    def execute(self, force: Sequence[str] = (), jobs: int = 1, keep_results: bool = False) -> list[Row] | None:
        """All finished rows of the study; or None in a process that has done its share and leaves the rest."""
        started = time.monotonic()
        self._require_fitting_options(force, jobs)
        self.prepare(force, keep_results)
        if launched_by_torchrun():
            self.builder.processes = Processes.from_torchrun()
        with shared_meteor():
            chosen = self.build(jobs)
            self.study._cache.checksums.save()
            if not self.builder.processes.leave():
                return None
            self._build_simple_baselines()
            say(f"{len(self.builder.seconds)} stages made in {time.monotonic() - started:.0f} s")
            if self.stop_before:
                say(f"stopped before the stage {self.stop_before}. Run again without --stop-before to go on")
                return None
        rows = self.leave_results([*self.units, *chosen])
        say(f"finished in {time.monotonic() - started:.0f} s")
        return rows

    def _build_simple_baselines(self) -> None:
        for unit in self.simple_baselines:
            try:
                self.builder.build(unit._pipeline.targets())
            except InputError as error:
                self.builder.say_once([f"the row {unit.variant} is left out: {error}"])

    def leave_results(self, units: Sequence[Unit]) -> list[Row]:
        """Fill the run's folder from the finished stages. Returns the rows that its report shows."""
        with writing_results(self.study.out, self.notebooks):
            with shared_meteor():
                rows = self.finished()
            return self.write(rows, units)

    def _require_fitting_options(self, force: Sequence[str], jobs: int) -> None:
        is_shared = launched_by_torchrun()
        if force and is_shared:
            raise InputError(
                "--force cannot be used by several processes at once, which would delete each other's work"
            )
        if jobs > 1 and is_shared:
            raise InputError("--jobs shares out a whole run, so it cannot go with --only or torchrun")
        parts = [part for stage in upstream(self.possible_targets()) for part in stage.parts]
        if jobs > 1 and (in_memory := [part for part in parts if isinstance(part, CellPart)]):
            raise InputError(f"other processes cannot run {in_memory[0]}. Name it as 'file.py:Name', or use one job")

    def keep_results(self) -> int:
        """Of every variant, since the tables show those that earlier runs have finished too."""
        stages = self.possible_targets()
        for unit in self.study._all_units():
            with suppress(InputError):  # it cannot run in this study
                stages += unit._pipeline.targets()
        return self.builder.keep_results(stages)

    def name_stages(self) -> None:
        """Each is named after the first unit that needs it."""
        for unit in self.all_units():
            for stage in upstream(unit._pipeline.targets()):
                self.builder.titles.setdefault(stage.key, f"{unit.variant}.seed{unit.seed}")

    def reopener(self) -> Callable[[], "Run"]:
        """What opens this run again in another process."""
        return partial(_reopened, self.reopen, self.study.reopen)

    def build(self, jobs: int) -> list[Unit]:
        """Returns the units that the sweeps choose."""
        say(f"running on {describe_device()}" + (f", in {jobs} jobs" if jobs > 1 else ""))
        self.name_stages()
        with building(self.builder, jobs, partial(_stages_of, self.reopener())) as build:
            if self.stop_before:
                build(self.pending())
                return []
            build(self.targets())
            for each in self.sweeps:
                say(f"{each.chosen} has the best validation {each.metric} of {len(each.units)}, and is scored on test")
            chosen = [unit for sweep in self.sweeps for unit in sweep.units[sweep.chosen]]
            build(_targets_of(chosen))
        return chosen

    def finished(self) -> list[Row]:
        return self.study.finished(*self.units)

    def write(self, rows: list[Row], units: Sequence[Unit]) -> list[Row]:
        """Write the results, these units' models, the figures and the report. Returns the rows that it shows."""
        study = self.study
        set_outdated_aside(study.out, scores_frame(study.name, rows))
        write_results(study, rows)  # first, so that a later fault loses no score
        for unit in units:
            self._save_model(unit)
        for sweep in self.sweeps:
            sweep.draw()
        rows = self.draw(rows, units)
        write_report(study, self.units[0] if self.units else None, rows)
        return rows

    def _save_model(self, unit: Unit) -> None:
        """A function from a notebook may use objects that cannot be saved. That is no reason to end the run."""
        try:
            for stage in upstream(unit._pipeline.targets()):
                for part in stage.parts:
                    part.require_whole()
        except InputError as error:
            say(f"{unit.variant} leaves no model: {error}")
            return
        unit.save_model(self.study.out / "models" / f"{unit.variant}.seed{unit.seed}")

    def draw(self, rows: list[Row], units: Sequence[Unit]) -> list[Row]:
        """Make the report's figures. Returns the finished rows after that."""
        draw_figures(self.study, [unit for unit in units if unit.seed == units[0].seed], rows)
        return rows


def _targets_of(units: Sequence[Unit]) -> list[Stage]:
    return [stage for unit in units for stage in unit._pipeline.targets()]


def _reopened(open_run: Callable[["Study"], Run], open_study: Callable[[], "Study"]) -> Run:
    return open_run(open_study())


def _stages_of(open_run: Callable[[], Run]) -> list[Stage]:
    return open_run().possible_targets()


class Sweep:
    """Every combination of a variant's `sweep` is scored on validation, and only the best goes on to test."""

    def __init__(self, run: Run, variant: str) -> None:
        self.study = run.study
        self.variant = variant
        self.values = self.study._swept(variant)
        self.metric = self.study.unit(variant).settings.sweep_by
        seeds = dict.fromkeys(self.study.settings.seeds)
        self.units = {name: [run.unit(name, seed) for seed in seeds] for name in self.values}

    def stages(self) -> list[Stage]:
        pipelines = [unit._pipeline for units in self.units.values() for unit in units]
        return [pipeline.scores(pipeline.own_selector, "val") for pipeline in pipelines]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """(combinations, seeds)"""
        results = {name: [unit.result("val") for unit in units] for name, units in self.units.items()}
        self.require_comparable({name: scored_on(each[0]) for name, each in results.items()})
        for first, *_ in results.values():
            if self.metric not in first.scores:
                raise unknown("metric for sweep_by", self.metric, first.scores)
        return pd.DataFrame({name: [each.scores[self.metric] for each in seeds] for name, seeds in results.items()}).T

    def require_comparable(self, scored_on: Mapping[str, object]) -> None:
        """`scored_on` gives combinations what stands for their validation videos and protocol."""
        for first, second in pairwise(name for name in self.units if name in scored_on):
            if scored_on[first] != scored_on[second]:
                raise InputError(
                    f"the sweep cannot choose between {first} and {second}, which are scored on different validation "
                    "videos, references or protocols. Make them variants, which get a table each"
                )

    @property
    def chosen(self) -> str:
        means = self.scores.mean(axis=1)
        result = self.units[means.index[0]][0].result("val")
        return str(means.idxmin() if direction(result, self.metric) < 0 else means.idxmax())

    def draw(self) -> None:
        named = map_values(self.values, lambda each: each.name if isinstance(each, Part) else each)
        values = pd.DataFrame(list(named.values()), list(named))
        figure = sweep_figure(values, self.scores, f"validation {self.metric}", f"Chosen: {self.chosen}")
        save_figure(figure, self.study.out / "figures" / f"sweep_{self.variant}", self.study.settings.notice)
