"""Every notebook, executed on a miniature of the demo."""

import json
import re
import subprocess
import sys

import pandas as pd
import papermill
import pytest
from tiny import MINIATURE

from vcap_lib.study.loading import packaged
from vcap_lib.study.notebooks import all_notebooks


def vcap_run(out, *options):
    command = [sys.executable, "-m", "vcap_lib", "run", "demo", "--out", out, *(f"--set={each}" for each in MINIATURE)]
    finished = subprocess.run([*command, *options], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space") / "run"
    vcap_run(folder)
    return folder


def test_the_report_links_every_chapter_and_no_missing_file(out):
    page = (out / "index.html").read_text()
    links = re.findall(r'(?:href|src)="([^"]+)"', page)
    assert {f"notebooks/{name}.html" for name in all_notebooks()} <= set(links) and "Generated data" in page
    assert [link for link in links if not (out / link).exists()] == []


def test_the_run_holds_scores_predictions_figures_and_tables(out):
    scores = pd.read_csv(out / "scores.csv")
    assert list(scores)[:5] == ["study", "variant", "seed", "split", "BLEU-1"] and not scores.isna().any(axis=None)
    assert {"advinf", "attention-k1", "attention-k1+greedy", "s2vt"} <= set(scores["variant"])
    assert len(list((out / "predictions").iterdir())) == len(scores)
    for name in ("retrieval_attention-k1", "attention_attention-k1_1", "paragraph_attention-k1_1", "loss_advinf"):
        assert (out / f"figures/{name}.pdf").exists() and (out / f"figures/{name}.png").exists()
    assert r"\begin{tabular}" in (out / "tables/table_5_1.tex").read_text() and (out / "tables/table_5_2.md").exists()


def test_a_second_run_has_no_stage_to_make(out):
    assert "0 stages would be made" in vcap_run(out, "--dry-run").stderr


def phrases_chapter(out, folder, **parameters):
    shared = {"out": str(out), "settings": MINIATURE}
    source = packaged("notebooks") / "04_phrases.ipynb"
    return papermill.execute_notebook(source, None, shared | parameters, cwd=folder, progress_bar=False)


def test_a_papermill_parameter_changes_the_result(out, tmp_path):
    def phrases(notebook):
        return int(re.search(r"k_aux = \d+: (\d+) phrases", json.dumps(notebook))[1])

    as_run = json.loads((out / "notebooks/04_phrases.ipynb").read_text())
    assert phrases(phrases_chapter(out, tmp_path, k_aux=10)) > phrases(as_run)


def test_a_misspelt_parameter_is_an_error(out, tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'k_aux'"):
        phrases_chapter(out, tmp_path, kaux=10)


@pytest.mark.parametrize("name", all_notebooks())
def test_a_notebook_is_committed_without_outputs_and_with_one_parameters_cell(name):
    cells = json.loads((packaged("notebooks") / f"{name}.ipynb").read_text())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    (parameters,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
    declared = list(papermill.inspect_notebook(str(packaged("notebooks") / f"{name}.ipynb")))
    assert declared[:6] == ["study", "variant", "seed", "data", "out", "settings"]
    assert len(declared) == len(parameters["source"])
