"""Parts that are defined in a notebook's cells, here those of a real IPython."""

import importlib
import sys
from functools import partial
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from jupyter_client.manager import start_new_kernel
from tiny import MINIATURE

from vcap_lib import InputError, Model, Study
from vcap_lib.base.cells import CellPart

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
    names = [CellPart(cell("describe"))]
    same = "def describe( event ):\n  video=event  # so\n  LOG.append(video)\n  return helper()*int(WEIGHTS[0])"
    for change in (same, "describe(1)", "video, WEIGHTS = 5, torch.ones(3)"):
        assert CellPart(cell(f"{change}\ndescribe")) == names[0]
    for change in ("WORD[0] = 'cat'", "def helper(): return WORD[::-1]", "WEIGHTS[1] = 2"):
        names.append(CellPart(cell(f"{change}\ndescribe")))
    names.append(CellPart(cell(same.replace(":\n", ":\n  'A prompt.'\n") + "\ndescribe")))
    assert len(set(names)) == 5


def test_settings_that_a_function_also_writes_to_are_in_its_key(cell):
    cell("STATE = {'skip': 1, 'calls': 0}\ndef describe(event):\n    STATE['calls'] += 1\n    return [STATE['skip']]")
    assert CellPart(cell("describe")) != CellPart(cell("STATE['skip'] = 300\ndescribe"))


def test_an_own_module_s_variables_and_the_code_behind_an_object_are_in_the_key(cell, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "own_state.py").write_text("WORD = 'dog'\ndef say(event, count): return ['dog'] * count")
    cell("import own_state\ndef describe(event): return [own_state.WORD]")
    assert CellPart(cell("describe")) != CellPart(cell("own_state.WORD = 'cat'\ndescribe"))

    before = CellPart(partial(cell("own_state.say"), count=2))
    (tmp_path / "own_state.py").write_text("def say(event, count): return ['cat'] * count")
    assert CellPart(partial(importlib.reload(cell("own_state")).say, count=2)) != before


def test_a_constant_from_before_an_edit_is_not_taken_for_the_edited_one(cell, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "own_prompts.py").write_text("WORD = 'dog'\ndef say(): return WORD")
    cell("from own_prompts import say\ndef describe(event): return [say()]")
    file.write_text("WORD = 'horse'\ndef say(): return WORD")
    before_a_restart = CellPart(cell("describe"))
    del sys.modules["own_prompts"]
    assert CellPart(cell("from own_prompts import say\ndescribe")) != before_a_restart


@pytest.fixture
def unit(study_file, tmp_path):
    study = Study(study_file, out=tmp_path / "run")
    return lambda function, seed=0, **options: study.unit("advinf", seed, {"captioner": function, "options": options})


def said(unit, split="val"):
    return unit.predictions(split)[f"{split}0"][0].sentences[0]


def test_a_live_kernel_never_stores_or_shows_the_answers_of_other_code_or_values(study_file, tmp_path):
    manager, client = start_new_kernel(cwd=tmp_path, startup_timeout=300)

    def run(source):
        """The last line that it prints, or else its error."""
        messages = []
        reply = client.execute_interactive(source, output_hook=messages.append, timeout=600)["content"]
        printed = [each["content"]["text"] for each in messages if each["content"].get("name") == "stdout"]
        return reply.get("evalue") or "".join(printed).strip().rpartition("\n")[2]

    define = "def describe(event): return [f'{SKIP} dogs']"
    make = "unit = study.unit('advinf', 0, {'captioner': describe})"
    show = "print(unit.predictions()['val0'][0].sentences[0])"
    try:
        assert run(f"import vcap_lib\nstudy = vcap_lib.Study({str(study_file)!r})\nSKIP = 1\n{define}\n{make}") == ""
        assert "SKIP has changed" in run(f"SKIP = 300\n{show}")
        assert run(f"{make}\n{show}") == "300 dogs"
        assert run(f"SKIP = 1\n{make}\n{show}") == "1 dogs"
        assert run(f"{define}\n{show}") == "1 dogs"
        assert "Make the unit again" in run(f"{define.replace('dogs', 'cats')}\n{show}")
        assert run(f"{make}\n{show}") == "1 cats"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_candidates_store_no_answers_of_other_values(cell, unit):
    one = unit(cell("SKIP = 1\ndef describe(event): return [f'{SKIP} dogs']\ndescribe"))
    assert said(one) == "1 dogs"
    cell("SKIP = 300")
    with pytest.raises(InputError, match="SKIP has changed"):
        one.candidates(one.videos("test")[0])
    cell("SKIP = 1")
    assert said(one, "test") == "1 dogs"


def test_a_study_is_not_run_on_values_that_have_changed(cell, tmp_path, study_file):
    describe = cell("SKIP = 1\ndef describe(event): return [f'{SKIP} dogs']\ndescribe")
    data = {"test": {"files": [str(study_file.with_name("test.json"))]}}
    study = Study({"data": data, "captioner": describe, "protocol": "paragraph"}, out=tmp_path / "run")
    study.unit().result("test")
    cell("SKIP = 300")
    with pytest.raises(InputError, match="SKIP has changed"):
        study.run()


LAZY = """
MODEL, CALLS, MEMO = None, 0, {}
def describe(event):
    global MODEL, CALLS
    CALLS += 1
    if MODEL is None:
        MODEL = {"word": "dog"}
    return [MEMO.setdefault(event.video, MODEL["word"])]
describe
"""


def test_a_function_may_load_a_model_and_count_its_calls(cell, unit):
    first, second, third = (unit(cell(LAZY if seed == 0 else "describe"), seed) for seed in range(3))
    assert [said(first), said(second), said(first, "test")] == ["dog"] * 3
    cell(LAZY)
    assert said(second, "test") == "dog"
    cell("MODEL = {'word': 'cat'}")
    with pytest.raises(InputError, match="MODEL has changed"):
        said(third)


def test_a_counter_leaves_the_key_alone(unit):
    calls = 0

    def describe(event):
        nonlocal calls
        calls += 1
        return ["dog"]

    said(unit(describe))
    before = calls
    assert said(unit(describe)) == "dog" and calls == before > 0


def test_a_cached_loader_follows_its_checkpoint(cell, unit, tmp_path):
    cell("import functools\n@functools.cache\ndef load(path): return open(path).read()")
    describe = cell("def describe(event, checkpoint): return [load(checkpoint)]\ndescribe")
    for word in ("dog", "cat"):
        (tmp_path / "best.ckpt").write_text(word)
        one = unit(describe, checkpoint=tmp_path / "best.ckpt")
        assert [said(one), said(one, "test")] == [word] * 2
        assert cell("load.cache_info().misses") == 1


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
    assert len(set(map(CellPart, functions))) == 4


def test_a_module_that_was_edited_after_its_import_is_refused(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_ideas.py").write_text("def describe(event): return ['dog']")
    describe = importlib.import_module("edited_ideas").describe
    CellPart(describe)
    (tmp_path / "edited_ideas.py").write_text("def describe(event): return ['cat']")
    with pytest.raises(InputError, match="has changed since it was imported"):
        CellPart(describe)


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
        said = Model(folder, trust_code=True).caption(
            units[0].file(video), [(event.start, event.end) for event in video.events]
        )
        assert list(said.events) == predictions[video.id]
