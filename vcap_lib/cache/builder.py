"""Building stages. Nothing else makes one, and asking whether one is finished changes nothing."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import Timeout

from vcap_lib.base.chat import NoAnswer
from vcap_lib.base.code import require_unedited_library
from vcap_lib.base.errors import InputError, some
from vcap_lib.base.plugins import MAKE_AGAIN, Part
from vcap_lib.base.progress import progress, progress_bar, say
from vcap_lib.cache.earlier import EarlierResult, earlier_results, keep
from vcap_lib.cache.keys import digest
from vcap_lib.cache.plan import Step, plan
from vcap_lib.cache.stage import Stage, upstream
from vcap_lib.cache.store import MANIFEST
from vcap_lib.training.loop import Processes

type Seconds = dict[str, float]  # of each stage that was made, by `STAGE/KEY`


@dataclass
class Builder:
    """It makes the stages that the cache lacks, and holds what belongs to one run and not to the cache."""

    curves: Path | None = None  # where TensorBoard's files go
    processes: Processes = field(default_factory=Processes)
    find_earlier: Callable[[Stage], list[EarlierResult]] = earlier_results
    refuses_edits: bool = True  # a run goes on with the code that it began with
    warns: bool = True
    titles: dict[str, str] = field(default_factory=dict)  # by key, the variant and seed that a stage is made for
    seconds: Seconds = field(default_factory=dict)
    said: set[str] = field(default_factory=set)
    # The variables that a part has changed itself, as by loading a model, under a hash of all the values it left.
    own_changes: dict[str, set[str]] = field(default_factory=dict)

    def title(self, stage: Stage) -> str:
        return self.titles.get(stage.key, stage.key[:8])

    def processes_for(self, stage: Stage) -> Processes:
        return self.processes if stage.collective else Processes()

    def say_once(self, lines: Iterable[str]) -> None:
        for line in lines:
            if self.warns and line not in self.said:
                self.said.add(line)
                say(line)

    def built[S: Stage](self, stage: S) -> S:
        """The stage, ready to be read."""
        self.build([stage])
        return stage

    def build(
        self, stages: Iterable[Stage | None], start: Callable[[Stage], Future[Seconds]] | None = None, jobs: int = 1
    ) -> None:
        """Make these stages and what they need, unless the cache has them.

        `start` hands a stage to one of `jobs` other processes. A stage that fails there, or that lacks a server's
        answers, stops only the stages that need it, and its fault is raised at the end.
        """
        wanted = list(filter(None, stages))
        if self.refuses_edits:
            require_current(wanted)
        steps = plan(wanted)
        for step in steps:
            if not step.is_finished:
                step.stage.validate()
        faults = self._follow(steps, start, jobs)
        for fault in faults.values():
            if not isinstance(fault, NoAnswer):
                raise fault
        if faults:
            lines = [f"{self.title(stage)} has no {stage} for these videos:{fault}" for stage, fault in faults.items()]
            raise NoAnswer("\n".join([*lines, "All other answers are stored, and a rerun asks only for these"]))

    def _follow(
        self, steps: Sequence[Step], start: Callable[[Stage], Future[Seconds]] | None, jobs: int
    ) -> dict[Stage, BaseException]:
        """Take each step once those before it are made. Returns the stages that have failed."""
        waiting = list(steps)
        running: dict[Future[Seconds], Stage] = {}
        made: set[str] = set()
        faults: dict[Stage, BaseException] = {}

        def complete(stage: Stage, is_finished: bool) -> None:
            try:
                if not is_finished:
                    self.make(stage)
            except NoAnswer as error:
                faults[stage] = error
                return
            made.add(stage.key)
            self.say_once(f"warning: {line}" for line in stage.warnings())

        with progress_bar(0, len(steps), shown=jobs > 1) as bar:
            while (step := next((each for each in waiting if each.after <= made), None)) or running:
                if step and len(running) < jobs:
                    waiting.remove(step)
                    if start and not step.is_finished:
                        running[start(step.stage)] = step.stage
                    else:
                        complete(step.stage, step.is_finished)
                    continue
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    stage = running.pop(future)
                    fault = future.exception()
                    if isinstance(fault, BrokenExecutor | KeyboardInterrupt):
                        raise fault
                    if fault:
                        say(f"{stage} has failed, and the stages that do not need it go on: {fault}")
                        faults[stage] = fault
                    else:
                        self.seconds |= future.result()
                        complete(stage, is_finished=False)
                bar.set_description_str(f"{len(made)} of {len(steps)} stages", refresh=False)
                bar.update(len(made) - bar.n)
        return faults

    def make(self, stage: Stage) -> None:
        """Make one stage whose inputs are there, unless another process has done so."""
        if not stage.is_finished():
            stage.cache.checksums.save()
            with self.watching_inputs(stage):
                self._make(stage)

    def keep_results(self, stages: Iterable[Stage]) -> int:
        """Accept what other code has stored for these stages and their inputs. Returns for how many there was any."""
        kept = 0
        differing: set[str] = set()  # the keys of those that will come out differently, and so will all after them
        for stage in upstream(stages, on_request=True):
            if stage.is_finished():
                continue
            found = self.find_earlier(stage)
            fitting = [each for each in found if each.follows_from_inputs_of(stage)]
            if (found and not fitting) or any(each.key in differing for each in stage.inputs):
                differing.add(stage.key)
            elif fitting:
                keep(stage, fitting[0])
                kept += 1
        return kept

    def require_same_values(self, part: Part) -> dict[str, str]:
        """Its values, if they are those in its key but for what it has changed itself."""
        values = part.values()
        if changed := _differences(values, part.given_values) - self.own_changes.get(digest(values), set()):
            raise InputError(f"{some(sorted(changed))} has changed since {part.name} was handed over. {MAKE_AGAIN}")
        return values

    @contextmanager
    def watching_inputs(self, stage: Stage) -> Iterator[None]:
        """What the block stores stays only if the user's parts have run on the values and files in the stage's key."""
        watched = [each for each in upstream([stage]) if each.parts or each is stage]
        values = [(part, self.require_same_values(part)) for each in watched for part in each.parts]
        if changed := _changed_inputs(watched):
            raise InputError(f"{some(changed)} has changed since the study was opened. Open it again")
        for part, _ in values:
            part.prepare()

        before = _stored_files(watched)
        try:
            yield
        finally:
            for part, then in values:
                now = part.values()
                self.own_changes[digest(now)] = self.own_changes.get(digest(then), set()) | _differences(now, then)
            if changed := _changed_inputs(watched):
                for file in _stored_files(watched) - before:
                    file.unlink()
        if changed:
            raise InputError(f"{some(changed)} changed while {stage} was made from it, so that result is dropped")

    def _make(self, stage: Stage) -> None:
        started = time.monotonic()
        processes = self.processes_for(stage)
        if processes.rank == 0:
            earlier = next(iter(self.find_earlier(stage)), None)
            say(f"making {stage} again: {earlier.reason()}" if earlier else f"making {stage}")
            _drop_damaged_files(stage)
            stage.entry.begin(stage.record())
        self._make_chunks(stage)

        with stage.entry.lock() if processes.rank == 0 else nullcontext():
            # Another run may have finished it meanwhile. Under torchrun, the first process decides for all.
            if processes.add(processes.rank == 0 and not stage.is_finished()):
                if processes.rank == 0:
                    _unlink_what_is_written_anew(stage)
                stage.make(self)
                if processes.rank == 0:
                    self._finish(stage, time.monotonic() - started)
            processes.add(0)
        self.seconds[stage.entry.name] = time.monotonic() - started

    def _make_chunks(self, stage: Stage) -> None:
        chunks = stage.chunks(self)
        failed: dict[str, str] = {}
        for timeout in (0, -1):  # first the chunks that nobody is working on; then wait for the others
            for chunk in progress([each for each in chunks if not each.is_done()], str(stage)):
                with suppress(Timeout), stage.entry.lock(chunk.name).acquire(timeout=timeout):
                    try:
                        if not chunk.is_done() and chunk.name not in failed:
                            chunk.write()
                    except NoAnswer as error:
                        failed[chunk.name] = str(error)
        if failed:
            raise NoAnswer("".join(failed.values()))
        if not all(chunk.is_done() for chunk in chunks):
            raise InputError(f"files of {stage} were deleted while it was being made. Run again to go on")

    def _finish(self, stage: Stage, seconds: float) -> None:
        checkpoints = list(stage.folder.glob("checkpoint.*"))
        files = [file for file in stage.checked_files() if file not in checkpoints]
        stage.entry.finish(stage.record() | {"seconds": round(seconds, 2)}, files)
        for file in checkpoints:
            file.unlink(missing_ok=True)


def require_current(stages: Iterable[Stage]) -> None:
    """Refuse stages whose code has been edited since they got their keys, as it can be in a notebook."""
    if "ipykernel" in sys.modules or "IPython.extensions.autoreload" in sys.modules:
        require_unedited_library()
    for stage in upstream(stages):
        for part in stage.parts:
            part.require_current()


def _differences(values: Mapping[str, str], others: Mapping[str, str]) -> set[str]:
    return {name for name, _ in values.items() ^ others.items()}


def _changed_inputs(stages: Sequence[Stage]) -> list[Path]:
    read = {path: then for stage in stages for path, then in stage.files_read.items()}
    return [path for path, then in read.items() if stages[0].cache.checksums.of(path).hash != then]


def _stored_files(stages: Sequence[Stage]) -> set[Path]:
    return {file for stage in stages for file in [*stage.entry.files(), *stage.folder.glob(MANIFEST)]}


def _drop_damaged_files(stage: Stage) -> None:
    """The files of one chunk share their stem, and go together."""
    damaged = stage.entry.damaged_files()
    if damaged:
        (stage.folder / MANIFEST).unlink(missing_ok=True)
    damaged += [file for file in stage.folder.glob("part-*") if not _opens(file)]
    for file in damaged:
        say(f"  {file} is missing or damaged")
        for sibling in file.parent.glob(f"{file.stem}.*"):
            sibling.unlink(missing_ok=True)


def _unlink_what_is_written_anew(stage: Stage) -> None:
    """A kept result or a saved model may link to such a file, and would change with it if it were written in place."""
    for file in stage.checked_files():
        if not file.name.startswith(("part-", "checkpoint.")):
            file.unlink()


def _opens(file: Path) -> bool:
    """For a chunk that no manifest lists yet. A power cut can empty a file that was renamed into place."""
    import h5py
    import pyarrow.parquet as pq

    try:
        if file.suffix == ".json":
            json.loads(file.read_bytes())
        elif file.suffix == ".parquet":
            pq.read_metadata(file)
        else:
            h5py.File(file, "r", locking=False).close()
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None):  # the disk's fault, which may pass
            raise
        return False
    return True
