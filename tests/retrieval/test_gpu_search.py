import faiss
import numpy as np

from vcap_lib.retrieval import search


def test_a_card_that_faiss_has_no_kernels_for_is_left_alone(tmp_path, monkeypatch, capsys):
    (tmp_path / "faiss.py").write_text("import os, signal\nos.kill(os.getpid(), signal.SIGKILL)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(search, "_faiss_runs_on", search._faiss_runs_on.__wrapped__)
    assert search.Index.of(np.eye(3)).search(np.eye(3)[2:], 1) == [[(2, 1.0)]]
    assert "searches on the CPU" in capsys.readouterr().err
