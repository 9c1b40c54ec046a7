import sys

import numpy as np
import pytest
from pytest import approx

from vcap_lib.retrieval import Index


@pytest.fixture(params=["missing", "with its own OpenMP"])
def no_usable_faiss(request, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "faiss", None)
    if request.param != "missing":
        del sys.modules["faiss"]
        (tmp_path / "faiss" / ".dylibs").mkdir(parents=True)
        (tmp_path / "faiss" / ".dylibs" / "libomp.dylib").touch()
        (tmp_path / "faiss" / "__init__.py").write_text("raise RuntimeError('a second OpenMP')")
        monkeypatch.syspath_prepend(tmp_path)


def test_the_search_ranks_by_cosine_and_a_small_bank_gives_fewer(no_usable_faiss):
    found = Index.of(np.array([[0.0, 5], [30, 40], [1, 0]])).search(np.array([[4.0, 3]] * 99 + [[0, 1]]), 10)
    assert found[:99] == [[(1, approx(24 / 25)), (2, approx(4 / 5)), (0, approx(3 / 5))]] * 99
    assert found[99] == [(0, approx(1)), (1, approx(4 / 5)), (2, approx(0))]
