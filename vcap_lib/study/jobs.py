"""`vcap run --jobs N`: stages that do not need each other are made side by side, each job in a process of its own."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import torch

from vcap_lib.base.progress import say, speak_for
from vcap_lib.base.workers import worker_pool
from vcap_lib.cache.builder import Builder, Seconds
from vcap_lib.cache.stage import Stage, upstream
from vcap_lib.evaluation.java import shared_meteor

# In a job's process: its own objects for the stages, by key, and what it holds open.
_stages: dict[str, Stage] = {}
_held = ExitStack()


@contextmanager
def building(
    builder: Builder, jobs: int, open_stages: Callable[[], Iterable[Stage]]
) -> Iterator[Callable[[Sequence[Stage]], None]]:
    """What stands in for `builder.build`. Stages cannot be sent to a process, so each job calls `open_stages`."""
    if jobs == 1:
        yield builder.build
        return
    # Another number of threads would round differently, so each job keeps that of a run without jobs.
    threads, cores = torch.get_num_threads(), os.cpu_count() or 1
    if jobs * threads > cores >= jobs:
        say(f"{jobs} jobs of {threads} threads share {cores} cores. OMP_NUM_THREADS={cores // jobs} would be quicker")
    with worker_pool(jobs, threads) as submit:

        def start(stage: Stage) -> Future[Seconds]:
            return submit(_make, open_stages, stage.key, builder.title(stage), builder.curves)

        yield partial(builder.build, start=start, jobs=jobs)


def _make(open_stages: Callable[[], Iterable[Stage]], key: str, title: str, curves: Path | None) -> Seconds:
    if not _stages:
        _held.enter_context(shared_meteor())  # Java ends with this process, which holds its input
        _stages.update((stage.key, stage) for stage in upstream(open_stages(), on_request=True))
    speak_for(title)
    builder = Builder(curves, refuses_edits=False, warns=False, titles={key: title})  # the run gives the warnings
    if key in _stages:  # else an input has changed since the run began, and the run makes the stage itself
        builder.make(_stages[key])
    return builder.seconds
