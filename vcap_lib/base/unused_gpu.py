"""The warning that torch was installed without CUDA on a machine that has a GPU."""

import os
import shutil
import subprocess
from contextlib import suppress

from vcap_lib.base.progress import say


def warn_of_unused_gpu() -> None:
    """Once: the notebooks and workers that this process starts inherit the mark."""
    if os.environ.get("VCAP_GPU_CHECKED") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return
    os.environ["VCAP_GPU_CHECKED"] = "1"
    if not shutil.which("nvidia-smi"):
        return
    import torch

    # A login node may have the program and no card, and a stuck driver must not hold the run up.
    with suppress(OSError, subprocess.SubprocessError):
        if not torch.version.cuda and subprocess.check_output(["nvidia-smi", "-L"], timeout=10).startswith(b"GPU"):
            say(
                "warning: this machine has a GPU, but torch was installed without CUDA, so everything runs on the CPU. "
                "In a checkout, run `python3 scripts/make_environment.py --cuda`; elsewhere, install torch for CUDA"
            )


if __name__ == "__main__":
    warn_of_unused_gpu()
