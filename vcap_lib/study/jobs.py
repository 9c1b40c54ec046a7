"""`vcap run --jobs N`: stages that do not need each other are made side by side, each job in a process of its own."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import partial
from graphlib import TopologicalSorter
from multiprocessing.queues import SimpleQueue
from pathlib import Path

import torch

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import progress_bar, say, speak_for
from vcap_lib.cache.builder import Builder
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
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or idle threads would spin on the other jobs' cores
    context = multiprocessing.get_context("spawn")
    cards = context.SimpleQueue()
    for card in cards_of_jobs(jobs):
        cards.put(card)
    with ProcessPoolExecutor(jobs, context, _start_job, (open_stages, threads, cards)) as pool:
        try:
            yield partial(_side_by_side, builder, pool, jobs)
        except BrokenProcessPool:
            raise InputError("a job's process died, perhaps for lack of memory. Run again with fewer --jobs") from None


def cards_of_jobs(jobs: int) -> list[str | None]:
    """The visible GPUs in turn."""
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = named.split(",") if named else list(map(str, range(count)))
    return [cards[job % count] if count else None for job in range(jobs)]


def _side_by_side(builder: Builder, pool: ProcessPoolExecutor, jobs: int, targets: Sequence[Stage]) -> None:
    pending = {stage.key: stage for stage in upstream(targets, lambda stage: stage.is_finished())}
    order = TopologicalSorter(
        {key: [each.key for each in upstream(stage.inputs) if each.key in pending] for key, stage in pending.items()}
    )
    order.prepare()
    ready: list[str] = []
    running: dict[Future[dict[str, float]], Stage] = {}
    with progress_bar(0, len(pending), shown=True) as bar:
        while order.is_active():
            ready += order.get_ready()
            while ready and len(running) < jobs:  # no more are handed out, so that a fault starts nothing new
                stage = pending[ready.pop(0)]
                running[pool.submit(_make, stage.key, builder.title(stage), builder.curves)] = stage
            bar.set_description_str(f"{bar.n} of {len(pending)} stages", refresh=False)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                stage = running.pop(future)
                if future.exception() and not all(other.done() for other in running):
                    say(f"{stage} has failed. The other jobs finish their stages first")
                builder.seconds |= future.result()
                builder.build([stage])  # which finds it made, and gives its warnings
                order.done(stage.key)
                bar.update()
    builder.build(targets)


def _start_job(open_stages: Callable[[], Iterable[Stage]], threads: int, cards: SimpleQueue) -> None:
    threading.Thread(target=_end_with_the_run, daemon=True).start()
    if (card := cards.get()) is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = card
    torch.set_num_threads(threads)
    _held.enter_context(shared_meteor())  # Java ends with this process, which holds its input
    _stages.update((stage.key, stage) for stage in upstream(open_stages(), on_request=True))


def _end_with_the_run() -> None:
    """A run that is killed cannot tell its jobs."""
    if run := multiprocessing.parent_process():
        run.join()
        os._exit(1)


def _make(key: str, title: str, curves: Path | None) -> dict[str, float]:
    """The seconds of each stage that it took."""
    stage = _stages.get(key)
    if stage is None:  # an input has changed since the run began, so the run makes it itself
        return {}
    speak_for(title)
    builder = Builder(curves, refuses_edits=False, warns=False, titles={key: title})  # the run gives the warnings
    builder.build([stage])
    return builder.seconds
