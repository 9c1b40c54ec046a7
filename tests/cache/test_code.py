"""The library's code in keys, and `--keep-results`. An edit stands for one on disk, followed by a restart."""

import shutil
import sys
from pathlib import Path

import pytest
from tiny import BACKBONE, MINIATURE

from vcap_lib import InputError, Study
from vcap_lib.base import code
from vcap_lib.cache.builder import Builder
from vcap_lib.cache.stage import upstream
from vcap_lib.models.generator import Generator
from vcap_lib.study.run import Run
from vcap_lib.training import loop

GENERATOR = "models/generator.py"
MORE = "\n\nMORE = 1\n"


@pytest.fixture
def edit(monkeypatch):
    """Give a file its first text with an addition. With `deaf`, the generator no longer reads the last word."""
    sources = dict(code._RUNNING)
    forward = Generator.forward
    for of_a_kernel in ("ipykernel", "IPython.extensions.autoreload"):  # an earlier test may have imported them
        monkeypatch.delitem(sys.modules, of_a_kernel, raising=False)

    def append(file, text, deaf=False):
        monkeypatch.setitem(code._RUNNING, file, sources[file] + text.encode())
        monkeypatch.setattr(Generator, "forward", lambda self, word, state: forward(self, word * (not deaf), state))
        code.library_code.cache_clear()

    yield append
    code.library_code.cache_clear()


@pytest.fixture
def run(study_file, tmp_path):
    def opened(*settings, stop_before=None):
        study = Study(study_file, out=tmp_path / "run", settings=["selector=greedy", *settings])
        return Run(study, ["advinf"], stop_before)

    return opened


def scored(work, keep=False):
    """The validation scores with the captions, and the names of the stages that had to be made."""
    if keep:
        work.builder.keep_results(work.targets())
    unit = work.units[0]
    return (unit.result().scores, unit.predictions()), {name.partition("/")[0] for name in work.builder.seconds}


def test_an_edit_makes_a_result_beside_the_old_one_and_undoing_it_brings_that_back(run, edit):
    first, _ = scored(run())
    edit(GENERATOR, MORE, deaf=True)
    assert run().study.table().empty
    edited, made = scored(run())
    assert edited != first and made == {"captioner", "predictions", "scores"}
    edit(GENERATOR, "")
    assert scored(run()) == (first, set())
    edit(GENERATOR, MORE, deaf=True)
    assert scored(run()) == (edited, set())


def test_comments_docstrings_and_formatting_are_no_edit(run, edit):
    key = run().targets()[0].key
    edit(GENERATOR, "\n\n# a remark\n'''and a text'''\n")
    edit("figures/style.py", MORE)
    assert run().targets()[0].key == key
    first = b'def f(a, b):\n    """One."""\n    return a + b, "c"'
    second = b"def f(\n  a,\n  b,\n):\n  'Two.'\n  return (a+b, 'c')  # so"
    assert code.ast_hash(first, with_docstrings=False) == code.ast_hash(second, with_docstrings=False)


def test_a_model_s_file_is_in_no_key_of_extraction_or_of_another_model(tmp_path):
    study = Study("demo", out=tmp_path / "run", settings=MINIATURE)
    stages = {name: study.unit(name)._pipeline.captioner for name in ("advinf", "s2vt", "transformer", "vlm")}
    pipeline = study.unit("attention-k1", 0, {"proposer": "learnt"})._pipeline
    stages |= {"proposer": pipeline.proposals, "features": pipeline.annotated, "phrases": pipeline.phrases}
    stages["discriminator"] = study.unit("s2vt")._pipeline.discriminator("visual")
    models = ["generator", "fusions", "s2vt", "transformer", "discriminators", "spans", "vlm"]

    def models_in(stage):
        files = {file for each in upstream([stage], on_request=True) for file in each.code}
        return [name for name in models if f"models/{name}.py" in files]

    assert {name: models_in(stage) for name, stage in stages.items()} == {
        "advinf": ["generator", "fusions"],
        "s2vt": ["s2vt"],
        "transformer": ["transformer"],
        "vlm": ["vlm"],
        "proposer": ["spans"],
        "features": [],
        "phrases": [],
        "discriminator": ["s2vt", "discriminators"],
    }


# These find stages, hand them their inputs and report on them. They compute nothing that is stored.
PLUMBING = (
    "cache/",
    "base/errors.py",
    "base/progress.py",
    "base/versions.py",
    "base/code.py",
    "base/plugins.py",
    "training/monitor.py",
    "study/migration.py",
    "study/pipeline.py",
    "study/stages/sources.py",
)


def test_all_code_that_runs_in_a_stage_is_in_its_key(tmp_path, monkeypatch):
    make = Builder._make
    outside = set()

    def traced(builder, stage):
        ran = set()

        def note(function, offset):
            if not function.co_qualname.startswith("Processes."):  # which the builder asks for its rank
                ran.add(Path(function.co_filename))
            return sys.monitoring.DISABLE

        sys.monitoring.register_callback(tool, sys.monitoring.events.PY_START, note)
        sys.monitoring.restart_events()
        sys.monitoring.set_events(tool, sys.monitoring.events.PY_START)
        make(builder, stage)
        sys.monitoring.set_events(tool, 0)
        files = {file.relative_to(code.LIBRARY).as_posix() for file in ran if file.is_relative_to(code.LIBRARY)}
        assert stage.name == "demo" or len(files) > 5
        files -= {file for each in upstream([stage], on_request=True) for file in each.code}
        outside.update((stage.name, file) for file in files if not file.startswith(PLUMBING))

    monkeypatch.setattr(Builder, "_make", traced)
    study = Study("demo", out=tmp_path / "run", settings=[*MINIATURE, "proposers.learnt.epochs=1"])
    unit = study.unit("attention-k1-cluster", 0, {"proposer": "learnt"})
    tool = 4
    sys.monitoring.use_tool_id(tool, "keys")
    try:
        unit.result()
    finally:
        sys.monitoring.set_events(tool, 0)
        sys.monitoring.free_tool_id(tool)
    assert outside == set()


def test_a_run_says_why_it_makes_a_stage_again_and_how_long_that_took(run, edit, capsys):
    run(stop_before="predictions").execute()
    assert "again" not in capsys.readouterr().err.replace("Run again", "")
    edit(GENERATOR, MORE)
    run(stop_before="predictions").execute()
    lines = [line for line in capsys.readouterr().err.splitlines() if f"{GENERATOR} has changed" in line]
    assert len(lines) == 2 and all(" s last time" in line for line in lines)
    assert "--keep-results" in lines[0] and lines[1].startswith("making captioner")


def test_a_kernel_refuses_to_go_on_with_the_library_as_it_was_before_an_edit(run, tmp_path, monkeypatch):
    unit = run().study.unit("advinf")
    copy = shutil.copytree(code.LIBRARY, tmp_path / "vcap_lib", ignore=shutil.ignore_patterns("packaged", "*.pyc"))
    monkeypatch.setattr(code, "LIBRARY", copy)
    monkeypatch.setitem(sys.modules, "ipykernel", sys.modules.get("ipykernel", sys))
    with (copy / GENERATOR).open("a", buffering=1) as file:
        file.write("# a remark\n")
        unit.vocabulary()
        file.write(MORE)
    with pytest.raises(InputError, match=f"{GENERATOR} has changed"):
        unit.vocabulary()


def test_keep_results_accepts_what_is_stored_and_leaves_it_to_the_old_code_too(run, edit, vcap, study_file, tmp_path):
    first, _ = scored(run())
    edit("text/vocabulary.py", MORE, deaf=True)
    options = ["--out", tmp_path / "run", "--set=selector=greedy", "--variant=advinf", "--no-notebooks"]
    status, _, err = vcap("run", study_file, *options, "--stop-before=predictions", "--keep-results")
    assert status == 0 and "making" not in err
    assert scored(run()) == (first, set())
    run().units[0].forget("vocabulary")
    edit("text/vocabulary.py", "")
    assert scored(run()) == (first, set())


def interrupt_training(work, monkeypatch):
    """In the last of three epochs."""
    update = loop.update
    updates = []

    def failing(*arguments):
        updates.append(1)
        if len(updates) > 8:
            raise KeyboardInterrupt
        return update(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "update", failing)
        work.units[0].history()


def test_keep_results_works_after_an_interrupted_run_of_the_new_code(run, edit, monkeypatch):
    first, _ = scored(run("generator.epochs=3"))
    edit("text/vocabulary.py", MORE, deaf=True)
    interrupt_training(run("generator.epochs=3"), monkeypatch)
    assert scored(run("generator.epochs=3"), keep=True) == (first, set())


def test_a_checkpoint_is_resumed_by_other_code_only_with_keep_results(run, edit, monkeypatch, capsys):
    interrupt_training(run("generator.epochs=3"), monkeypatch)
    edit(GENERATOR, MORE)
    resumed, _ = scored(run("generator.epochs=3"), keep=True)
    assert "resuming after epoch 2" in capsys.readouterr().err
    edit(GENERATOR, 2 * MORE)
    assert scored(run("generator.epochs=3"))[0] == resumed and "resuming" not in capsys.readouterr().err


def test_of_two_stored_versions_the_latest_is_kept_and_none_is_mixed_with_it(run, edit):
    first, _ = scored(run())
    edit(GENERATOR, MORE, deaf=True)
    history = run().units[0].history()
    edit(GENERATOR, 2 * MORE, deaf=True)
    kept, made = scored(run(), keep=True)
    assert made == {"predictions", "scores"} and kept != first and run().units[0].history().equals(history)


def test_nothing_is_kept_that_follows_from_a_stage_which_has_come_out_differently(run, edit):
    first, _ = scored(run())
    edit(GENERATOR, MORE, deaf=True)
    run().units[0].history()
    now, made = scored(run(), keep=True)
    assert made == {"predictions", "scores"} and now[0] != first[0]


def test_features_are_kept_where_the_new_code_has_extracted_only_some(tmp_path, edit):
    def features():
        study = Study("demo", out=tmp_path / "run", settings=MINIATURE)
        return study._builder, study.unit()._pipeline.annotated.extractions[0]

    builder, stage = features()
    assert BACKBONE in str(builder.built(stage))
    edit("features/extraction.py", MORE)
    builder, stage = features()
    builder.built(stage).entry.files()[0].unlink()  # as if a study with fewer videos had finished it
    assert not stage.is_finished() and builder.keep_results([stage]) == 1 and stage.is_finished()
