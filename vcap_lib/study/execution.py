"""Executing a run's notebooks through papermill."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from vcap_lib.base.errors import InputError
from vcap_lib.base.outputs import OutputFolder
from vcap_lib.base.progress import FOR_THE_REPORT, say
from vcap_lib.report.chapters import write_chapter_pages
from vcap_lib.study.loading import packaged

_MOST_AT_ONCE = 4  # each may hold 2 GB


def execute_notebooks(parameters: Mapping[str, dict[str, Any]], folder: Path, side_by_side: bool = False) -> None:
    """Leave the executed copies and their pages in `folder`. Side by side, each notebook gets one thread."""
    workers = min(torch.get_num_threads(), len(parameters), _MOST_AT_ONCE) if side_by_side else 1
    # Without the first, a kernel called python3 in the user's home would take the place of this environment's.
    environment = {"JUPYTER_PREFER_ENV_PATH": "1", FOR_THE_REPORT: "1"}
    environment |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"} if workers > 1 else {}
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with patch.dict(os.environ, environment), ThreadPoolExecutor(workers) as pool:
            # Only in the main thread does an interruption reach the kernel at once.
            each = pool.map if workers > 1 else map
            list(each(partial(_execute, folder), parameters, parameters.values()))
    finally:
        write_chapter_pages(folder)


def _execute(folder: Path, notebook: str, parameters: dict[str, Any]) -> None:
    import papermill

    say(f"executing {notebook}" + (f" on {parameters['variant']}" if "variant" in parameters else ""))
    try:
        with OutputFolder(folder.parent).writing([f"{folder.name}/{notebook}.ipynb"]):
            papermill.execute_notebook(
                packaged("notebooks") / f"{notebook}.ipynb",
                folder / f"{notebook}.ipynb",
                parameters,
                progress_bar=False,
                request_save_on_cell_execute=False,
                extra_arguments=["--log-level=ERROR"],
            )
    except papermill.PapermillExecutionError as error:
        if error.ename in ("InputError", "OSError"):
            raise InputError(f"{notebook}: {error.evalue}") from None
        raise
