import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from vcap_lib.base import user_cache
from vcap_lib.base.user_cache import kept_arrays, kept_rows


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(user_cache, "user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "vcap"


def made_for(numbers, version="1"):
    """The numbers whose rows had to be made."""
    made = []

    def make(texts):
        made.extend(map(int, texts))
        return np.array([[int(text), int(version)] for text in texts])

    rows = kept_rows("test", version, list(map(str, numbers)), make)
    assert {text: row.tolist() for text, row in rows.items()} == {str(each): [each, int(version)] for each in numbers}
    return made


def test_only_new_texts_and_new_versions_are_made():
    assert made_for(range(1500)) == list(range(1500))
    assert made_for(range(1000, 1600)) == list(range(1500, 1600))
    assert made_for(range(1600)) == []
    assert made_for(range(600), version="2") == list(range(600))


@pytest.mark.parametrize("place", [0, 0.01, 0.2, 0.8, 0.9])
def test_a_damaged_file_is_made_again(folder, place):
    made_for(range(600))
    (file,) = folder.iterdir()
    content = file.read_bytes()
    at = int(place * len(content))
    for damaged in (content[:at], content[:at] + b"\xff" + content[at + 1 :]):
        file.write_bytes(damaged)
        assert len(made_for(range(600))) == 600
        assert made_for(range(600)) == []


@pytest.mark.parametrize("home", ["a file", "none"])
def test_without_a_folder_to_write_to_nothing_is_kept(folder, monkeypatch, home):
    monkeypatch.chdir(folder.parent)
    folder.write_text("mine")
    if home == "none":
        monkeypatch.setattr(user_cache, "user_cache_path", lambda name: type(folder)("~/.cache", name))
    assert made_for(range(600)) == made_for(range(600)) != []
    assert kept_arrays("one", ["a"], lambda: {"a": np.ones(1)})["a"] == 1
    assert list(folder.parent.iterdir()) == [folder]


def test_what_has_gone_unused_longest_is_deleted_but_no_file_of_the_user(folder, monkeypatch):
    monkeypatch.setattr(user_cache, "MOST_BYTES", 2 * 2**20)
    folder.mkdir()
    (folder / "mine.npz").write_text("mine")
    for start in (0, 1000, 0, 2000):
        made_for(range(start, start + 500))
        time.sleep(0.02)  # the clock of files is coarse
    assert made_for([*range(500), *range(1000, 1500), *range(2000, 2500)]) == list(range(1000, 1500))
    assert (folder / "mine.npz").exists()


def test_of_several_that_lack_the_arrays_one_makes_them():
    calls = []

    def make():
        calls.append(time.sleep(0.1))
        return {"a": np.arange(3)}

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: kept_arrays("one", ["a"], make)["a"].tolist(), range(3)))
    assert found == [[0, 1, 2]] * 3 and len(calls) == 1
