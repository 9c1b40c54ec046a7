"""Every notebook, executed on a miniature of the demo."""

import json
import re
import subprocess
import sys

import nbformat
import pandas as pd
import papermill
import pytest
from refresh_chapters import faults
from tiny import MINIATURE

from vcap_lib.chapters.running import all_notebooks
from vcap_lib.study.loading import packaged

# The command, with its notebooks taken from another folder.
VCAP = """
import pathlib, sys
from vcap_lib import cli
from vcap_lib.chapters import running
running.packaged = lambda _, folder=pathlib.Path(sys.argv.pop(1)): folder
cli.main()
"""


def vcap_run(out, *options):
    arguments = ["run", "demo", "--out", out, *(f"--set={each}" for each in MINIATURE), *options]
    finished = subprocess.run([sys.executable, "-c", VCAP, out.parent, *arguments], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished


def committed(name):
    return nbformat.read(packaged("notebooks") / f"{name}.ipynb", 4)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Each chapter goes on with the code of its exercises' solutions."""
    folder = tmp_path_factory.mktemp("with a space")
    for name in all_notebooks():
        notebook = committed(name)
        solutions = re.findall(r"```python\n(.*?)```", notebook.cells[-1].source, re.DOTALL)
        notebook.cells += map(nbformat.v4.new_code_cell, solutions)
        nbformat.write(notebook, folder / f"{name}.ipynb")
    vcap_run(folder / "run")
    return folder / "run"


def test_the_report_links_every_chapter_and_no_missing_file(out):
    page = (out / "index.html").read_text()
    links = re.findall(r'(?:href|src)="([^"#]+)', page)
    assert {f"notebooks/{name}.html" for name in all_notebooks()} <= set(links) and "Generated data" in page
    assert [link for link in links if not (out / link).exists()] == []


def test_the_chapters_pages_link_no_missing_file_and_show_no_progress(out):
    for page in (out / "notebooks").glob("*.html"):
        links = re.findall(r'href="([^"]+)"', text := page.read_text())
        assert "../index.html" in links and all((page.parent / link).exists() for link in links), page
        assert "making captioner" not in text


def test_the_run_holds_scores_predictions_figures_and_tables(out):
    scores = pd.read_csv(out / "scores.csv")
    assert list(scores)[:5] == ["study", "variant", "seed", "split", "BLEU-1"]
    is_dense = scores["variant"].str.startswith("dense")  # only these have F1 and SODA_c
    assert scores[is_dense].notna().all(axis=None) and scores["CIDEr-D"].notna().all() and scores["F1"].count() == 4
    assert {"advinf", "attention-k1", "attention-k1+greedy", "s2vt"} <= set(scores["variant"])
    assert len(list((out / "predictions").iterdir())) == len(scores)
    for name in ("retrieval_attention-k1", "attention_attention-k1_1", "paragraph_attention-k1_1", "loss_advinf"):
        assert (out / f"figures/{name}.pdf").exists() and (out / f"figures/{name}.png").exists()
    assert r"\begin{tabular}" in (out / "tables/table_5_1.tex").read_text() and (out / "tables/table_5_2.md").exists()


def test_the_chapters_compare_the_orders_and_play_the_video(out):
    assert "useful phrases in training</th>" in (out / "notebooks/06_generator.html").read_text()
    assert "attention-k1-consensus over attention-k1</th>" in (out / "notebooks/10_figures.html").read_text()
    assert "<video controls" in (out / "notebooks/11_your_video.html").read_text()


def test_a_second_run_has_no_stage_to_make(out):
    assert "0 stages would be made" in vcap_run(out, "--dry-run").stderr


def phrases_chapter(out, folder, **parameters):
    shared = {"out": str(out), "settings": MINIATURE}
    source = packaged("notebooks") / "04_phrases.ipynb"
    return papermill.execute_notebook(source, None, shared | parameters, cwd=folder, progress_bar=False)


def test_a_papermill_parameter_changes_the_result_and_not_the_report_s_figures(out, tmp_path):
    def phrases(notebook):
        return int(re.search(r"k_aux = \d+: (\d+) phrases", json.dumps(notebook))[1])

    as_run = json.loads((out / "notebooks/04_phrases.ipynb").read_text())
    figure = (out / "figures/phrases_attention-k1.png").read_bytes()
    assert phrases(phrases_chapter(out, tmp_path, k_aux=10)) > phrases(as_run)
    assert (out / "figures/phrases_attention-k1.png").read_bytes() == figure


@pytest.mark.parametrize("name", all_notebooks())
def test_a_notebook_has_one_parameters_cell(name):
    cells = committed(name).cells
    (parameters,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
    declared = list(papermill.inspect_notebook(str(packaged("notebooks") / f"{name}.ipynb")))
    assert declared[:6] == ["study", "variant", "seed", "data", "out", "settings"]
    assert len(declared) == len(parameters.source.splitlines())


@pytest.mark.parametrize("name", all_notebooks())
def test_a_notebook_declares_whether_it_shows_p_values(name):
    notebook = committed(name)
    code = "".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert ("p-values" in notebook.metadata.vcap.get("shows", ())) == bool(re.search(r"\.(leaderboard|tables)\(", code))


@pytest.mark.parametrize("name", all_notebooks())
def test_a_notebook_holds_outputs_that_are_small_and_free_of_paths_and_timings(name):
    notebook = committed(name)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1)), "run ./run_all.sh --chapters"
    assert any("image/png" in output.get("data", ()) for cell in code for output in cell.outputs)
    assert list(faults(notebook)) == []


@pytest.mark.parametrize("name", all_notebooks())
def test_a_notebook_ends_with_folded_exercises_and_its_links_lead_somewhere(name):
    prose = [cell.source for cell in committed(name).cells if cell.cell_type == "markdown"]
    assert prose[-1].startswith("## Exercises") and prose[-1].count("<details>") in (2, 3)
    links = re.findall(r"\]\((?!https:)([^)#\s]+)", re.sub(r"(?s)```.*?```|\$.*?\$", "", "\n".join(prose)))
    assert [link for link in links if not (packaged("notebooks") / link).exists()] == []
