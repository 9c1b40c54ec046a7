"""A run changes only what vcap wrote."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from vcap_lib.base.errors import InputError
from vcap_lib.base.outputs import RECORD, OutputFolder
from vcap_lib.study import Chapter
from vcap_lib.study.run_folder import require_own_folder, set_outdated_aside, writing_results

ADDED = ["figures/mine.png", "tables/mine.md", "predictions/mine.seed0.json", "notebooks/01_mine.ipynb", "notes.txt"]


@pytest.fixture
def run(vcap, study_file, tmp_path):
    def run(*settings):
        options = [f"--set={each}" for each in ("selector=greedy", "run=[advinf]", *settings)]
        status, _, err = vcap("run", study_file, "--out", tmp_path / "run", "--no-notebooks", *options)
        return status, err

    return run


def add(out, *names):
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text("mine")


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def pretend_to_run(out, score, *names):
    """Write `score` to scores.csv and to each of these files, as a run would."""
    scores = pd.DataFrame([{"study": "s", "variant": "v", "seed": 0, "split": "test", "CIDEr-D": score}])
    with writing_results(out):
        set_outdated_aside(out, scores)
        scores.to_csv(out / "scores.csv", index=False)
        for name in names:
            (out / name).parent.mkdir(exist_ok=True)
            with OutputFolder(out).writing([name]):
                (out / name).write_text(str(score))


@pytest.mark.parametrize("name", ["scores.csv", "index.html", "splits/test.txt", "figures/loss_advinf.png"])
def test_a_user_s_folder_is_refused_before_any_training(run, tmp_path, name):
    add(tmp_path / "run", name)
    status, err = run()
    assert status == 2 and name in err and "epoch" not in err
    assert contents(tmp_path / "run") == {name: b"mine"}


def test_added_files_stay_in_place_and_an_edited_one_stops_the_run(run, tmp_path):
    out, added = tmp_path / "run", [*ADDED, "models/advinf.seed0/notes.md"]
    assert run()[0] == 0
    add(out, *added)
    assert run("generator.epochs=1")[0] == 0
    assert {name for name, content in contents(out).items() if content == b"mine"} == set(added)
    assert (out / "outdated/figures/loss_advinf.png").exists()

    add(out, "tables/all_systems.tex")
    before = contents(out)
    status, err = run("generator.epochs=3")
    assert status == 2 and "tables/all_systems.tex" in err and contents(out) == before


def test_a_run_without_a_record_is_run_again_in_place_and_loses_nothing(run, tmp_path):
    out = tmp_path / "run"
    assert run()[0] == 0
    (out / RECORD).unlink()
    (out / ".vcap-figures").unlink()
    shutil.rmtree(out / "tensorboard")
    add(out, "figures/mine.png", "tables/all_systems.tex")
    before = contents(out)
    assert run("generator.epochs=1")[0] == 0
    after = contents(out)
    assert set(before.values()) <= set(after.values())
    assert after["figures/mine.png"] == b"mine" != after["tables/all_systems.tex"]


def test_an_annotated_chapter_stays_and_stops_only_a_run_that_would_execute_it(tmp_path):
    pretend_to_run(tmp_path, 1, "notebooks/01_data.ipynb", "notebooks/02_features.ipynb")
    add(tmp_path, "notebooks/01_data.ipynb")
    pretend_to_run(tmp_path, 2)
    assert contents(tmp_path / "notebooks") == {"01_data.ipynb": b"mine"}
    require_own_folder(tmp_path, ["02_features"])
    with pytest.raises(InputError, match="01_data"):
        require_own_folder(tmp_path, ["01_data"])


def test_outdated_keeps_every_earlier_result_even_of_runs_at_the_same_time(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda score: pretend_to_run(tmp_path, score, "tables/all.md"), range(4)))
    assert sorted(file.read_text() for file in tmp_path.rglob("*.md")) == ["0", "1", "2", "3"]
    require_own_folder(tmp_path)


def test_a_chapter_opened_by_hand_leaves_the_run_s_player(study_file, tmp_path, monkeypatch):
    chapter = Chapter(study_file, out=tmp_path / "run")
    with monkeypatch.context() as in_a_run:
        in_a_run.setenv("VCAP_FOR_THE_REPORT", "1")
        pages = [chapter.save("captions/clip.html", "the run's")]
    pages += [chapter.save("captions/clip.html", text) for text in ("one try", "another")]
    assert pages[0].name == "clip.html" and [page.read_text() for page in pages] == ["the run's", "one try", "another"]
