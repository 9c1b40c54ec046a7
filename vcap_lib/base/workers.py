"""The processes behind `--jobs`. With GPUs, they take the visible cards in turn."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.queues import SimpleQueue

import torch

from vcap_lib.base.errors import InputError


@contextmanager
def worker_pool(jobs: int, threads: int) -> Iterator[Callable]:
    """Yields the `submit` of so many processes, each with so many threads. They end with this process."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or idle threads would spin on the other jobs' cores
    context = multiprocessing.get_context("spawn")
    cards = context.SimpleQueue()
    for card in cards_of_jobs(jobs):
        cards.put(card)
    with ProcessPoolExecutor(jobs, context, _start, (threads, cards)) as pool:
        try:
            yield pool.submit
        except BrokenProcessPool:
            raise InputError("a job's process died, perhaps for lack of memory. Run again with fewer --jobs") from None


def cards_of_jobs(jobs: int) -> list[str | None]:
    """The visible GPUs in turn."""
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = named.split(",") if named else list(map(str, range(count)))
    return [cards[job % count] if count else None for job in range(jobs)]


def _start(threads: int, cards: SimpleQueue) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    if (card := cards.get()) is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = card
    torch.set_num_threads(threads)


def _end_with_the_parent() -> None:
    """A run that is killed cannot tell its jobs."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
