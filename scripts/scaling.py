"""Time and memory of every stage at one and ten times the data, and of a bank of 3.3 million vectors.

All data is generated. Each stage runs in a process of its own, whose peak memory is reported. Linux only.
"""

import argparse
import multiprocessing
import re
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from vcap_lib.bench.steps import clustered_vectors
from vcap_lib.cache.builder import Builder
from vcap_lib.cache.stage import Stage, upstream
from vcap_lib.data import CaptionedImage
from vcap_lib.retrieval.bank import Bank, write_bank_part
from vcap_lib.retrieval.search import find_neighbours
from vcap_lib.study import Study


def measured(work: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes. Pages mapped from files do not count, since the system can drop them."""
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.01):
            peak = max(peak, int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]))

    threading.Thread(target=watch).start()
    started = time.monotonic()
    try:
        work(*arguments)
    finally:
        done.set()
    return time.monotonic() - started, peak / 1024


def in_own_process(work: Callable[..., object], *arguments: object) -> tuple[float, float]:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(measured, (work, *arguments))


def stages(folder: Path, videos: int) -> list[Stage]:
    settings = [f"data.demo={{videos: {videos}, stills: {videos}}}", "generator.epochs=2", "discriminators.epochs=2"]
    unit = Study("demo", out=folder / str(videos) / "run", settings=settings).unit("attention-k1-cluster")
    return upstream([unit._pipeline.scores("hybrid", "test")])


def make_stage(folder: Path, videos: int, number: int) -> None:
    Builder().build([stages(folder, videos)[number]])


def scale_stages(folder: Path, videos: int = 120) -> None:
    rows = {}
    for number, stage in enumerate(stages(folder, videos)):
        (short, small), (long, large) = (in_own_process(make_stage, folder, n, number) for n in (videos, 10 * videos))
        rows[str(stage)[:26]] = short, long, small, large
    columns = [f"{unit} at {count} videos" for unit in ("s", "MB") for count in (videos, 10 * videos)]
    print(pd.DataFrame(rows, columns).T.round(1).to_string())


def write_bank(folder: Path, size: int, width: int, part: int = 10_000) -> None:
    for number in range(size // part):
        names = map(str, range(number * part, (number + 1) * part))
        entries = [CaptionedImage(name, (f"a generated caption of about the usual length, {name}",)) for name in names]
        write_bank_part(folder / f"part-{number:05d}.parquet", entries, clustered_vectors(part, 1 + number, width))


def search_bank(folder: Path, queries: int) -> None:
    bank = Bank([folder])
    find_neighbours(bank, clustered_vectors(queries, 0, bank.width), ["query"] * queries, 10)


def scale_bank(folder: Path, size: int, width: int, queries: int = 10_000) -> None:
    steps: dict[str, tuple] = {
        f"writing {size:,} entries": (write_bank, folder, size, width),
        f"indexing and {queries:,} queries": (search_bank, folder, queries),
        "the same queries, from the stored index": (search_bank, folder, queries),
    }
    for name, (work, *arguments) in steps.items():
        print("{}: {:.0f} s, {:.0f} MB".format(name, *in_own_process(work, *arguments)))
    print(f"the index's file: {sum(file.stat().st_size for file in folder.glob('index-*')) / 2**20:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["stages", "bank"])
    parser.add_argument("--size", type=int, default=3_300_000, help="of the bank")
    parser.add_argument("--width", type=int, default=768, help="of the bank's vectors; the thesis's are 2048")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "stages":
            scale_stages(Path(scratch))
        else:
            scale_bank(Path(scratch), options.size, options.width)
