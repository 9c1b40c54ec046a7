"""Parts that are defined in a notebook's cells, here those of a real IPython."""

import importlib
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from tiny import MINIATURE

from vcap_lib import InputError
from vcap_lib.base.plugins import with_references
from vcap_lib.captioning import Model
from vcap_lib.study import Study

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture
def cell(monkeypatch, tmp_path):
    """Run a cell, and return its last value."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell()

    def run(source):
        done = shell.run_cell(source, store_history=True)
        done.raise_error()
        return done.result

    return run


def test_a_part_is_known_by_its_code_and_by_all_that_it_uses(cell):
    cell("import torch\nWORD, LOG, WEIGHTS, video = ['dog'], [], torch.ones(3), object()\ndef helper(): return WORD")
    cell("def describe(event):\n    video = event\n    LOG.append(video)\n    return helper() * int(WEIGHTS[0])")
    names = [with_references(cell("describe"))]
    same = (
        "def describe( event ):\n  'Says.'\n  video=event  # so\n  LOG.append(video)\n  return helper()*int(WEIGHTS[0])"
    )
    for change in (same, "describe(1)", "video, WEIGHTS = 5, torch.ones(3)"):
        assert with_references(cell(f"{change}\ndescribe")) == names[0]
    for change in ("WORD[0] = 'cat'", "def helper(): return WORD[::-1]", "WEIGHTS[1] = 2"):
        names.append(with_references(cell(f"{change}\ndescribe")))
    assert len(set(names)) == 4


def test_a_function_may_use_a_network_from_another_cell_but_cannot_be_saved_with_it(cell, study_file, tmp_path):
    cell("import torch\nnetwork = torch.nn.Linear(8, 3)")
    describe = cell("def describe(event): return [f'{len(network(torch.tensor(event.steps()[0])))} dogs']\ndescribe")
    unit = Study(study_file, out=tmp_path / "run").unit("advinf", 0, {"captioner": describe, "selector": "greedy"})
    assert unit.predictions()["val0"][0].sentences == ("3 dogs",)
    with pytest.raises(InputError, match="network cannot be written as code"):
        unit.save_model(tmp_path / "model")


def test_closures_and_defaults_tell_functions_apart():
    def closing_over(word):
        return lambda event: [word]

    functions = [*map(closing_over, "ab"), *(lambda event, word=word: [word] for word in "ab")]
    assert len(set(map(with_references, functions))) == 4


def test_a_module_that_was_edited_after_its_import_is_refused(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_ideas.py").write_text("def describe(event): return ['dog']")
    describe = importlib.import_module("edited_ideas").describe
    with_references(describe)
    (tmp_path / "edited_ideas.py").write_text("def describe(event): return ['cat']")
    with pytest.raises(InputError, match="has changed since it was imported"):
        with_references(describe)


def test_parts_from_cells_train_and_outlive_their_kernel_in_a_saved_model(cell, tmp_path):
    for file in ("gru.py", "ideas.py"):
        cell((EXAMPLES / file).read_text())
    study = Study("demo", out=tmp_path / "run", settings=[*MINIATURE, "decoding.temperature=0"])
    shared = {"loss.name": cell("focal"), "selectors.own.weights": {cell("new_words"): 1}, "selector": "own"}
    options = {"width": 16, "word_width": 4, "epochs": 2, "choose_by": "cross-entropy"}
    own = [{"captioner": cell("GRU"), "options": options}, {"generator.fusion": cell("GatedMean")}]
    units = [study.unit("advinf", 0, shared | each) for each in own]
    folders = [unit.save_model(tmp_path / f"model-{number}") for number, unit in enumerate(units)]
    expected = [unit.predictions() for unit in units]
    assert isinstance(units[0].captioner(), cell("GRU")) and units[0].captioner().embedding.embedding_dim == 4
    cell("%reset -f")
    video = units[0].videos("val")[0]
    for folder, predictions in zip(folders, expected, strict=True):
        said = Model(folder).caption(units[0].file(video), [(event.start, event.end) for event in video.events])
        assert list(said.events) == predictions[video.id]
