import pytest
import torch

from vcap_lib.base.device import warn_of_unused_gpu


@pytest.mark.parametrize(
    ("answer", "cuda", "visible", "warnings"),
    [
        ("echo GPU 0: A100", None, "0", 1),
        ("echo GPU 0: A100", "12.9", "0", 0),
        ("echo GPU 0: A100", None, "", 0),
        ("echo No devices found.", None, "0", 0),
        ("exit 9", None, "0", 0),
    ],
)
def test_only_a_gpu_that_torch_cannot_use_is_named_and_once(
    monkeypatch, tmp_path, capsys, answer, cuda, visible, warnings
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{answer}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    for name, value in {"PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": visible, "VCAP_GPU_CHECKED": ""}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    warn_of_unused_gpu()
    warn_of_unused_gpu()
    assert capsys.readouterr().err.count("make_environment.py --cuda") == warnings
