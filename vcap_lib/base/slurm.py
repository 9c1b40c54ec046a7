"""Jobs on Slurm, through submitit: their options, the record of those that were submitted, and what a job runs."""

import os
import pickle
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.progress import say

FOLDER = ".vcap-slurm"
_OPTION = re.compile(r"(?P<key>(cpu\.)?[a-z][a-z-]*)(=(?P<value>[^\n\r]+))?")
_SET_BY_VCAP = ("dependency", "error", "job-name", "no-requeue", "nodes", "ntasks", "output", "signal", "wrap")
_FLAGS: dict[str, str | bool] = {"true": True, "false": False}
_MOST_RESTARTS = 20  # a job whose time is too short for one epoch would else be queued again for ever


@dataclass(frozen=True)
class SlurmOptions:
    """sbatch's options for the jobs that can use a GPU and for the others, and the most tasks of an array."""

    gpu: dict[str, str | bool]
    cpu: dict[str, str | bool]
    array: int

    @classmethod
    def parse(cls, text: str) -> "SlurmOptions":
        """From `partition=gpu,gpus=1,cpu.partition=short`. A value may hold commas, unless `KEY=` follows one."""
        given: dict[str, str | bool] = {}
        for item in filter(None, re.split(r",\s*(?=[\w.-]+\s*=|$)", text.strip())):
            name, equals, value = item.partition("=")
            option = _OPTION.fullmatch(name.strip().lower().replace("_", "-") + equals + value.strip())
            if not option or not option["value"]:
                raise InputError(f"--slurm: expected KEY=VALUE, as in partition=gpu,gpus=1,time=240, and not '{item}'")
            if option["key"].removeprefix("cpu.") in _SET_BY_VCAP:
                raise InputError(f"--slurm: vcap sets {option['key']} itself")
            given[option["key"]] = _FLAGS.get(option["value"], option["value"])
        array = str(given.pop("array", 8))
        if not re.fullmatch(r"[1-9][0-9]{0,3}", array):
            raise InputError(f"--slurm: array is the most tasks that share a stage, such as 8, and not '{array}'")
        gpu = {key: value for key, value in given.items() if not key.startswith("cpu.")}
        cpu = {key: value for key, value in gpu.items() if not _asks_for_a_gpu(key)}
        cpu |= {key.removeprefix("cpu."): value for key, value in given.items() if key not in gpu}
        return cls(gpu, cpu, int(array))


def _asks_for_a_gpu(option: str) -> bool:
    return "gpu" in option or option.startswith("gres")


@dataclass(frozen=True)
class SlurmJob:
    id: str
    name: str
    keys: list[str]  # of the work that it does
    after: list[str]  # the ids of the jobs that it waits for
    tasks: int

    @property
    def task_ids(self) -> list[str]:
        return [self.id] if self.tasks == 1 else [f"{self.id}_{task}" for task in range(self.tasks)]


class SlurmQueue:
    """The jobs that were submitted for the folder `out`. Their logs lie in its subfolder `FOLDER`."""

    def __init__(self, out: Path) -> None:
        self.folder = out.absolute() / FOLDER
        self._record = self.folder / "jobs.json"
        self.jobs: list[SlurmJob] = []
        self._in_queue: dict[tuple[str, str], str] = {}

    def refresh(self) -> None:
        """Read the record, and ask Slurm. Its accounting is not needed."""
        self.jobs = [SlurmJob(**job) for job in read_json(self._record)["jobs"]] if self._record.exists() else []
        if not self.jobs:
            return
        # A job is COMPLETING for a moment whether it has ended or is being queued again.
        for _ in range(30):
            lines = _slurm("squeue", "--me", "--all", "--array", "--noheader", "--format=%i|%T|%j").splitlines()
            self._in_queue = {(task, name): state for task, state, name in (line.split("|", 2) for line in lines)}
            states = [self._in_queue.get((task, job.name)) for job in self.jobs for task in job.task_ids]
            if "COMPLETING" not in states:
                return
            time.sleep(1)

    def log(self, task: str) -> Path:
        return self.folder / f"{task}_0_log.out"

    def _task_state(self, job: SlurmJob, task: str) -> str:
        if (self.folder / f"{task}.done").exists():
            return "done"
        if state := self._in_queue.get((task, job.name)):
            return "running" if state in ("RUNNING", "COMPLETING") else "waiting"
        return "failed" if self.log(task).exists() else "cancelled"

    def states(self) -> dict[str, str]:
        """By id: done, running, waiting, failed or cancelled. A job that can never start counts as cancelled."""
        states: dict[str, str] = {}
        for job in self.jobs:
            of_tasks = {self._task_state(job, task) for task in job.task_ids}
            if of_tasks == {"waiting"} and any(states.get(each) in ("failed", "cancelled") for each in job.after):
                of_tasks = {"cancelled"}
            order = ("failed", "cancelled", "running", "waiting", "done")
            states[job.id] = min(of_tasks, key=order.index)
        return states

    def in_state(self, *wanted: str) -> list[SlurmJob]:
        states = self.states()
        return [job for job in self.jobs if states[job.id] in wanted]

    def queued(self) -> dict[str, SlurmJob]:
        """By the key of each piece of work that is running or waiting, its job."""
        return {key: job for job in self.in_state("running", "waiting") for key in job.keys}

    def describe(self) -> Iterator[str]:
        """A line for each job, with the log of one that runs or has failed, and then their counts."""
        states = self.states()
        for job in self.jobs:
            state = states[job.id]
            yield f"{state:<9} {job.id:>8}  {job.name}" + (f", in {job.tasks} tasks" if job.tasks > 1 else "")
            for task in job.task_ids if state in ("running", "failed") else ():
                if self._task_state(job, task) == state:
                    yield f"{'':20}log: {self.log(task)}"
        yield "Jobs: " + ", ".join(f"{count} {state}" for state, count in Counter(states.values()).items())

    @contextmanager
    def submitting(self) -> Iterator[None]:
        """Commands take turns in this block. It starts by dropping the jobs that can no longer succeed."""
        if not shutil.which("sbatch") or not shutil.which("srun"):
            raise InputError("--slurm needs Slurm, and sbatch or srun is not on the PATH. On one machine, use --jobs")
        if "%" in str(self.folder):
            raise InputError(f"{self.folder.parent}: Slurm cannot write logs to a path with %. Give another --out")
        with FileLock(self.folder / "lock"):
            self.refresh()
            lost = self.in_state("failed", "cancelled")
            for job in self.in_state("failed"):
                task = next(task for task in job.task_ids if self._task_state(job, task) == "failed")
                say(f"job {job.id} ({job.name}) did not finish. Its log: {self.log(task)}")
            left = [job.id for job in lost if any((task, job.name) in self._in_queue for task in job.task_ids)]
            if left:
                _slurm("scancel", "--quiet", *left)
            self.jobs = [job for job in self.jobs if job not in lost]
            self._save()
            yield

    def submit(
        self,
        name: str,
        tasks: Sequence[Callable[[], object]],
        options: Mapping[str, str | bool],
        keys: Sequence[str],
        after: Collection[SlurmJob] = (),
    ) -> SlurmJob:
        """Queue a job, or for several tasks an array, that starts once the jobs `after` have succeeded."""
        import submitit

        name = re.sub(r"[^\w.:+-]", "_", name, flags=re.ASCII)
        waited_for = sorted({job.id for job in after})
        parameters: dict[str, Any] = {"time": None, "wckey": None, "stderr_to_stdout": True, "use_srun": False}
        # Python takes the place of the batch shell, and so gets Slurm's signals. This one comes before the time is up.
        added = {"signal": "B:USR2@60", "requeue": True, "kill-on-invalid-dep": "yes", **options}
        added = {key: value for key, value in added.items() if value}
        if waited_for:
            parameters["dependency"] = ":".join(["afterok", *waited_for])
        executor = submitit.SlurmExecutor(self.folder, python=f"exec {shlex.quote(sys.executable)}")
        executor.update_parameters(job_name=name, additional_parameters=added, **parameters)
        try:
            submitted = executor.map_array(_run_task, map(pickle.dumps, tasks))
        except submitit.core.utils.FailedJobError as error:
            message = f"Slurm refused the job {name}: {str(error).strip()}"
            if not any(map(_asks_for_a_gpu, options)):
                message += "\nIt asks for no GPU. Such jobs take their own options, as in cpu.partition=NAME"
            raise InputError(message) from None

        job = SlurmJob(submitted[0].job_id.partition("_")[0], name, list(keys), waited_for, len(tasks))
        self.jobs.append(job)
        self._in_queue |= {(task, name): "PENDING" for task in job.task_ids}
        self._save()
        return job

    def _save(self) -> None:
        write_json(self._record, {"format": 1, "jobs": list(map(asdict, self.jobs))}, indent=None)


def _slurm(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise InputError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout


class _OutOfTime(BaseException):
    """Slurm has said that the job's time is nearly up."""


def _run_task(pickled: bytes) -> None:
    """What a job runs. Unpickling its work imports torch, which must wait until the signals are handled."""
    import submitit

    def stop(*_: object) -> None:
        raise _OutOfTime

    # submitit ignores SIGTERM. It comes when a job is pre-empted or cancelled, and training saves its checkpoint on it.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, stop)
    task = submitit.JobEnvironment().job_id
    try:
        pickle.loads(pickled)()
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    except _OutOfTime:
        if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= _MOST_RESTARTS:
            sys.exit(f"vcap: out of time after {_MOST_RESTARTS} restarts. Submit again, with more time")
        say("out of time, so the job is queued again and will go on from what it has saved")
        _slurm("scontrol", "requeue", task)
        sys.exit(1)
    except (InputError, OSError) as error:
        sys.exit(f"vcap: {error}")
    (Path(os.environ["SUBMITIT_FOLDER"]) / f"{task}.done").touch()
