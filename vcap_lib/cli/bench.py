"""`vcap bench`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import typer

from vcap_lib.base.errors import unknown
from vcap_lib.base.progress import say
from vcap_lib.cli.scoring import AsJson
from vcap_lib.cli.studies import Data

# Each is a function in `vcap_lib.bench`, imported once it is asked for: a GPU node may lack what the others need.
_BENCHMARKS = {
    "inference": "networks:inference",
    "train-generator": "networks:train_generator",
    "train-s2vt": "networks:train_s2vt",
    "train-transformer": "networks:train_transformer",
    "sample-transformer": "networks:sample_transformer",
    "wmd": "steps:wmd",
    "search": "steps:search",
    "extract": "steps:extraction",
    "frames": "steps:frames",
    "caption": "captioning:caption",
    "score": "steps:score",
    "score-small": "steps:score_small",
}
_NAMES = ", ".join(_BENCHMARKS)


def bench(
    names: Annotated[list[str] | None, typer.Argument(help=f"Some of {_NAMES}. [default: all]")] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Time vcap against plain code."""
    import torch

    from vcap_lib.base.device import best_device
    from vcap_lib.base.kernels import fast_kernels, keep_freed_memory
    from vcap_lib.bench.measure import matrix_rate

    for name in names or []:
        if name not in _BENCHMARKS:
            raise unknown("benchmark", name, _BENCHMARKS)
    keep_freed_memory()  # as in a study; the baselines gain from it too
    device, threads, usual = best_device(), torch.get_num_threads(), matrix_rate(best_device())
    with fast_kernels():
        rate = matrix_rate(device)
    machine = {"device": str(device), "threads": threads, "matrix_gflops": rate, "default_matrix_gflops": usual}
    say(
        f"{device}, {threads} threads; a large matrix product runs at {rate:.0f} GFLOP/s, and by default at {usual:.0f}"
    )
    report = {}
    for name in dict.fromkeys(names or _BENCHMARKS):
        say(f"timing {name}")
        benchmark = resolve_name(f"vcap_lib.bench.{_BENCHMARKS[name]}")
        found = benchmark(data or Path(os.environ.get("VCAP_DATA", ".")))
        fields = asdict(found)
        details = fields.pop("details")
        report[name] = {"ratio": found.ratio, **fields, **details, **machine}
        if not as_json:
            rates = f"{found.ours:.4g} against {found.baseline:.4g} {found.unit}"
            print(f"{name:<19}{found.ratio:6.2f} x   {rates}; {found.check}\n{'':<30}{found.work}", flush=True)
    if as_json:
        print(json.dumps(report, indent=1))
    if failed := [name for name, each in report.items() if not each["agree"]]:
        say(f"vcap: the two paths disagree in {', '.join(failed)}, so that ratio means nothing")
        raise typer.Exit(1)
