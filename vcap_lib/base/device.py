"""Where tensors live, and in which precision they are multiplied."""

import os
import shutil
import subprocess
from contextlib import suppress

import torch

from vcap_lib.base.progress import say


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        warn_of_unused_gpu()
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def describe_device() -> str:
    device = best_device()
    if device.type == "cpu":
        return f"the CPU, with {torch.get_num_threads()} threads"
    return f"the GPU {torch.cuda.get_device_name(device)} ({device})"


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on GPUs that have it. It needs no loss scaling, so resuming has no scaler to restore."""
    supported = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=supported)


def warn_of_unused_gpu() -> None:
    """Once: the notebooks and workers that this process starts inherit the mark."""
    if os.environ.get("VCAP_GPU_CHECKED") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return
    os.environ["VCAP_GPU_CHECKED"] = "1"
    if not shutil.which("nvidia-smi"):
        return
    # A login node may have the program and no card, and a stuck driver must not hold the run up.
    with suppress(OSError, subprocess.SubprocessError):
        if not torch.version.cuda and subprocess.check_output(["nvidia-smi", "-L"], timeout=10).startswith(b"GPU"):
            say(
                "warning: this machine has a GPU, but torch was installed without CUDA, so everything runs on the CPU. "
                "In a checkout, run `python3 scripts/make_environment.py --cuda`; elsewhere, install torch for CUDA"
            )


if __name__ == "__main__":
    warn_of_unused_gpu()
