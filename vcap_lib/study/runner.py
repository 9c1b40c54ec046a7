"""`vcap run`: build a study's stages, execute its notebooks, and write the report."""

import gc
import os
import time
from collections.abc import Callable, Sequence
from functools import partial

from vcap_lib.base.device import describe_device
from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.base.progress import say
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.features.backbones import forget_backbone
from vcap_lib.report.rows import Row, scores_frame
from vcap_lib.study import notebooks
from vcap_lib.study.choosing import Sweep
from vcap_lib.study.drawing import draw_figures
from vcap_lib.study.execution import execute_notebooks
from vcap_lib.study.inputs import few_updates, require_inputs
from vcap_lib.study.jobs import builder
from vcap_lib.study.needs import require_java
from vcap_lib.study.results import write_report, write_results
from vcap_lib.study.run_folder import require_own_folder, set_outdated_aside, writing_results
from vcap_lib.study.stage import Stage, WaitingForShards, following, upstream
from vcap_lib.study.study import Study
from vcap_lib.study.sweeps import MARK
from vcap_lib.study.unit import Unit
from vcap_lib.text.vectors import english, load_vectors
from vcap_lib.training.loop import Processes, launched_by_torchrun


class Run:
    """The named variants, or the study's own, with each seed. With `only`, those notebooks build what they need.

    With `stop_before`, neither that stage nor any that follows from it is made, and no results are written.
    """

    def __init__(
        self,
        study: Study,
        variants: Sequence[str] = (),
        only: Sequence[str] = (),
        with_notebooks: bool = True,
        stop_before: str | None = None,
    ) -> None:
        if only and stop_before:
            raise InputError("--only names a notebook, so it cannot go with --stop-before")
        self.stop_before = stop_before
        # These open the same run with nothing loaded, and can be sent to another process.
        self.study_anew = partial(Study, study.reference, study.data, study.out, study.assignments)
        self.of_study = partial(Run, variants=list(variants), only=list(only), with_notebooks=with_notebooks)
        if only and not with_notebooks:
            raise InputError("--only names a notebook, so it cannot go with --no-notebooks")
        self.study, self.only, settings = study, only, study.settings
        names = dict.fromkeys([*variants, *settings.always_run] if variants else settings.run)
        self.units = [study.unit(name, seed) for seed in dict.fromkeys(settings.seeds) for name in names]
        self.notebooks = notebooks.plan(self.units, only) if with_notebooks else {}
        sweeps = [Sweep(study, name) for name in names if MARK not in name and study._swept(name)]
        self.sweeps = [] if only else [sweep for sweep in sweeps if sweep.has_effect]
        if sweeps and not only and not self.sweeps:
            raise InputError(f"the sweep changes nothing in {some(names)}. Do its keys belong to another captioner?")

    def targets(self) -> list[Stage]:
        stages: list[Stage] = [stage for unit in self.units for stage in unit._pipeline.targets()]
        for notebook, unit in (self.notebooks or {"10": self.units[0]}).items():  # its tables need the baseline
            stages += notebooks.extra_stages(notebook, self.study, unit) if unit else []
        return stages + [stage for sweep in self.sweeps for stage in sweep.stages()]

    def forced(self, names: Sequence[str]) -> list[Stage]:
        """The stages with these names, and all that follow from them."""
        known = dict.fromkeys(stage.name for stage in upstream(self.targets(), also_on_request=True))
        for name in names:
            if name not in known:
                raise unknown("stage", name, known)
        # Whichever combination of a sweep wins, its test scores must not outlive what they came from.
        return following(self._possible_targets(), names)

    def _possible_targets(self) -> list[Stage]:
        return [*self.targets(), *(each for unit in self._swept for each in unit._pipeline.targets())]

    @property
    def _swept(self) -> list[Unit]:
        return [unit for sweep in self.sweeps for units in sweep.units.values() for unit in units]

    def pending(self, force: Sequence[str] = ()) -> list[Stage]:
        """The stages that a run would make, in order."""
        again = {stage.key for stage in self.forced(force)}
        left_out = {stage.key for stage in self.forced([self.stop_before] if self.stop_before else [])}
        stages = upstream(self.targets(), lambda stage: stage.key not in again and stage.is_finished())
        return [stage for stage in stages if stage.key not in left_out]

    def execute(self, force: Sequence[str] = (), shard: tuple[int, int] = (0, 1), jobs: int = 1) -> list[Row] | None:
        """All finished rows of the study; or None in a process that has done its share and leaves the rest."""
        started, cache = time.monotonic(), self.study._cache
        if force and (shard[1] > 1 or launched_by_torchrun()):
            raise InputError(
                "--force cannot be used by several processes at once, which would delete each other's work"
            )
        if jobs > 1 and (shard[1] > 1 or launched_by_torchrun() or self.only):
            raise InputError("--jobs shares out a whole run, so it cannot go with --shard, --only or torchrun")
        require_own_folder(self.study.out, self.notebooks)
        pending = self.pending(force)
        require_java(pending, self.stop_before is None)  # better missed now than after training
        require_inputs(self.study, self.units, pending)
        for stage in self.forced(force):
            stage.forget()
        cache.shard = shard
        if launched_by_torchrun():
            cache.processes = Processes.from_torchrun()
        try:
            with shared_meteor():
                chosen = self._build(jobs)
                if not cache.processes.leave():
                    return None
                say(f"{len(cache.seconds)} stages made in {time.monotonic() - started:.0f} s")
                if self.stop_before:
                    say(f"stopped before the stage {self.stop_before}. Run again without --stop-before to go on")
                    return None
        except WaitingForShards as stage:
            say(f"This shard has done its part of: {stage}. Run it again once the other shards have done theirs.")
            return None
        with writing_results(self.study.out, self.notebooks):
            rows = self._write(chosen)
        say(f"finished in {time.monotonic() - started:.0f} s")
        return rows

    def _write(self, chosen: list[Unit]) -> list[Row]:
        """Write the results and the report. Returns all finished rows of the study."""
        with shared_meteor():
            rows = self.study.finished(*self.units, *self._swept)
        set_outdated_aside(self.study.out, scores_frame(self.study.name, rows))
        write_results(self.study, rows)  # so that a fault in a notebook loses no score
        for unit in [] if self.only else [*self.units, *chosen]:
            unit.save_model(self.study.out / "models" / f"{unit.variant}.seed{unit.seed}")
        for sweep in self.sweeps:
            sweep.draw()
        if self.notebooks:
            self._execute_notebooks()
        else:
            draw_figures(self.study, [unit for unit in (*self.units, *chosen) if unit.seed == self.units[0].seed], rows)
        if self.only:
            write_results(self.study, rows := self.study.finished(*self.units))
        write_report(self.study, self.units[0], rows)
        return rows

    def give_titles(self) -> None:
        """Name each stage after the first unit that needs it."""
        for unit in [*self.units, *self._swept]:
            for stage in upstream(unit._pipeline.targets()):
                self.study._cache.titles.setdefault(stage.key, f"{unit.variant}.seed{unit.seed}")

    def _build(self, jobs: int) -> list[Unit]:
        """Returns the units that the sweeps choose."""
        if self.only:
            return []
        cache = self.study._cache
        say(f"running on {describe_device()}" + (f", in {jobs} jobs" if jobs > 1 else ""))
        for unit in [*self.units, *self._swept]:
            cache.announce(few_updates(unit, len(unit._pipeline.sources.dataset.split("train"))))
        self.give_titles()
        with builder(jobs, partial(_stages_of, self.of_study, self.study_anew)) as build:
            if self.stop_before:
                build(self.pending())
                return []
            build(self.targets())
            for each in self.sweeps:
                say(f"{each.chosen} has the best validation {each.metric} of {len(each.units)}, and is scored on test")
            chosen = [unit for sweep in self.sweeps for unit in sweep.units[sweep.chosen]]
            build([stage for unit in chosen for stage in unit._pipeline.targets()])
        return chosen

    def _execute_notebooks(self) -> None:
        # Each notebook is a process of its own, and needs the memory that these hold.
        forget_backbone()
        for loader in (english, load_vectors):
            loader.cache_clear()
        gc.collect()
        study = self.study
        os.environ["VCAP_CACHE"] = str(study._cache.root)
        shared = {
            "study": study.reference,
            "data": str(study.data),
            "out": str(study.out),
            "settings": study.assignments,
        }
        parameters = {
            notebook: shared | ({"variant": unit.variant, "seed": unit.seed} if unit else {})
            for notebook, unit in self.notebooks.items()
        }
        # Real data may fill the memory, and under --only one notebook can build what the next one gathers.
        execute_notebooks(parameters, study.out / "notebooks", bool(study.settings.data.demo) and not self.only)


def _stages_of(open_run: Callable[[Study], Run], open_study: Callable[[], Study]) -> list[Stage]:
    return open_run(open_study())._possible_targets()
