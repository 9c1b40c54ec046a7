import csv
import subprocess
import sys

import pandas as pd
import pytest

from vcap_lib.base.outputs import RECORD, OutputFolder, write_csv


def test_formulas_stay_text_and_real_ids_and_numbers_stay_as_they_are(tmp_path):
    formulas = ["=1+1", "+1", "-A1", "@SUM(1)", " =1", "-2+3+cmd|' /C calc'!A0", "-4wsuPCjDBc(1)"]
    ids = ["-4wsuPCjDBc_5_15", "v_-A6e83tl4Y8", "a,=b"]
    write_csv(tmp_path / "out.csv", pd.DataFrame({"video": formulas + ids, "=score": -1.5}))
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["video", "'=score"]
    assert rows == [[name, "-1.5"] for name in [*(f"'{each}" for each in formulas), *ids]]


def write(folder, name, text, source=""):
    with folder.writing([name], source=source):
        (folder.path / name).write_text(text)


def kept(folder):
    return {file.name: file.read_text() for file in folder.path.glob("outdated/*")}


def test_only_an_unchanged_file_of_vcap_s_is_its_own(tmp_path):
    folder = OutputFolder(tmp_path)
    for name in ("same.txt", "edited.txt"):
        write(folder, name, "first")
    (tmp_path / "edited.txt").write_text("First")
    (tmp_path / "added.txt").write_text("first")
    (tmp_path / "link.txt").symlink_to("nowhere")
    names = ["same.txt", "edited.txt", "added.txt", "link.txt", "absent.txt"]
    assert folder.foreign(names) == ["edited.txt", "added.txt", "link.txt"]
    write(folder, "same.txt", "second")
    assert not (tmp_path / "outdated").exists()


def test_whatever_is_replaced_without_being_vcap_s_own_is_kept_and_never_replaced_there(tmp_path):
    folder = OutputFolder(tmp_path)
    for text in ("mine", "mine too", "mine"):
        (tmp_path / "a.txt").write_text(text)
        write(folder, "a.txt", "of one video", source="one")
    write(folder, "a.txt", "of another", source="another")
    assert kept(folder) == {"a.txt": "mine", "a-2.txt": "mine too", "a-3.txt": "of one video"}


def test_a_file_that_matches_but_is_not_written_stays_the_user_s(tmp_path):
    folder = OutputFolder(tmp_path)
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(KeyboardInterrupt), folder.writing(["mine.txt"], ["*.txt"]):
        (tmp_path / "new.txt").write_text("new")
        raise KeyboardInterrupt
    assert folder.foreign(["mine.txt", "new.txt"]) == ["mine.txt"] and not (tmp_path / "outdated").exists()


def test_writing_goes_on_after_a_kill_and_a_damaged_record(tmp_path):
    folder = OutputFolder(tmp_path)
    write(folder, "a.txt", "first")
    killed = """
import os, pathlib, sys
from vcap_lib.base.outputs import OutputFolder
with OutputFolder(folder := pathlib.Path(sys.argv[1])).writing(["b.txt"], ["*.txt"]):
    for name in ("a.txt", "b.txt"):
        (folder / name).write_text("half")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", killed, tmp_path]).returncode == 9
    with (tmp_path / RECORD).open("a") as record:
        record.write('\n["a.txt", {"check')
    folder.require_own(["a.txt", "b.txt"])
    write(folder, "a.txt", "second")
    (tmp_path / "a.txt").write_text("edited")
    assert folder.foreign(["a.txt", "b.txt"]) == ["a.txt"] and kept(folder) == {"a.txt": "half"}
