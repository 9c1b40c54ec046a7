"""What a user's file of code reads is in the key. All runs share one process and one cache."""

import sys

import pytest

from vcap_lib import InputError, Study
from vcap_lib.study.run import Run

READS = "from pathlib import Path\ndef describe(event, file): return [Path(file).read_text()]"
SAYS = "def describe(event): return ['{}']"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write files in the working folder."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "path_importer_cache", {})

    def write(name, text):
        file = tmp_path / "project" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    return write


@pytest.fixture
def run(study_file, tmp_path, write):
    def opened(*settings):
        study = Study(study_file, out=tmp_path / "run", settings=["captioner=own.py:describe", *settings])
        return Run(study, ["advinf"])

    return opened


def said(work, split="val", keep=False):
    if keep:
        work.builder.keep_results(work.targets())
    return work.units[0].predictions(split)[f"{split}0"][0].sentences[0]


PATH = "import sys; sys.path.insert(0, 'lib')"
CACHED = "import functools\n@functools.cache\ndef load(file): return open(file).read()\n"
CASES = {
    "a file in the options": (READS, "options.file=best.ckpt", "best.ckpt", "{}"),
    "a folder in the options": (
        "def describe(event, models): return [open(models[0]['at'] + '/deep/best.ckpt').read()]",
        "options.models=[{at: model}]",
        "model/deep/best.ckpt",
        "{}",
    ),
    "a cached loader": (CACHED + "def describe(event, file): return [load(file)]", "options.file=a.pt", "a.pt", "{}"),
    "depends_on": ("def describe(event): return [open('in/a.pt').read()]", "depends_on=[in]", "in/a.pt", "{}"),
    "a module beside it": ("from beside import describe", "seeds=[0]", "beside.py", SAYS),
    "a module on sys.path": (f"{PATH}\nfrom on_path import describe", "seeds=[0]", "lib/on_path.py", SAYS),
    "a module that is imported in the function": (
        f"def describe(event):\n    {PATH}\n    import late\n    return late.describe(event)",
        "seeds=[0]",
        "lib/late.py",
        SAYS,
    ),
    "its docstring": ("", "seeds=[0]", "own.py", "def describe(event):\n    '{}'\n    return [describe.__doc__]"),
}


@pytest.mark.parametrize(("source", "setting", "file", "text"), CASES.values(), ids=CASES)
def test_a_change_gives_new_captions_and_undoing_it_the_stored_ones(run, write, source, setting, file, text):
    write("own.py", source)
    other = "horse" if file == "lib/late.py" else "cat"  # Python itself misses an edit of one size within a second
    for word, is_made in (("dog", True), (other, True), ("dog", False)):
        write(file, text.format(word))
        work = run(setting)
        assert said(work) == word and bool(work.builder.seconds) == is_made


def test_the_folder_that_holds_the_code_can_be_its_checkpoint(run, write):
    write("model/run.py", "def describe(event, folder): return [open(folder + '/best.ckpt').read()]")
    for word in ("dog", "cat"):
        write("model/best.ckpt", word)
        assert said(run("captioner=model/run.py:describe", "options.folder=model")) == word


def test_a_checkpoint_that_is_listed_only_after_it_has_changed_is_loaded_again(run, write):
    write("own.py", CACHED + "def describe(event): return [load('best.ckpt')]")
    write("best.ckpt", "dog")
    assert said(run()) == "dog"
    write("best.ckpt", "cat")
    assert said(run("depends_on=[best.ckpt]")) == "cat"


def test_depends_on_refuses_what_is_absent_or_holds_the_results(run, write, tmp_path):
    write("own.py", SAYS)
    for name, cause in (("absent.pt", "no such file"), (tmp_path, "holds the study's results")):
        with pytest.raises(InputError, match=cause):
            run(f"depends_on=[{name}]")


def test_a_file_in_a_proposer_s_options_is_in_the_key(run, write):
    write("own.py", SAYS + "\ndef propose(video, file): return [(0, float(open(file).read()))]")
    for end in (1.0, 1.5):
        write("end.txt", str(end))
        unit = run("proposer=own.py:propose", "proposers.options.file=end.txt").units[0]
        assert unit.proposals()["val0"] == [(0, end)]


def test_comments_and_formatting_in_a_user_s_file_train_nothing_again(run, write):
    def stages_made(source):
        write("own.py", source)
        work = run("captioner=generator", "loss.name=own.py:loss")
        work.units[0].captioner()
        return len(work.builder.seconds)

    assert stages_made("def loss(tokens): return tokens.cross_entropy")
    assert not stages_made("# Mine.\ndef loss(\n    tokens,\n):\n    return (tokens.cross_entropy)\n")
    assert stages_made("def loss(tokens): return 2 * tokens.cross_entropy") == 1


def test_a_unit_that_was_made_before_an_edit_is_refused(run, write):
    write("own.py", SAYS.format("dog"))
    unit = run().study.unit("advinf")
    unit.predictions()
    write("own.py", SAYS.format("dog") + "  # mine")
    unit.predictions()
    write("own.py", SAYS.format("cat"))
    with pytest.raises(InputError, match="has been edited"):
        unit.predictions()


def test_a_run_does_not_import_a_module_that_was_edited_since_it_began(run, write):
    write("own.py", "def describe(event):\n    import edited_late\n    return [edited_late.WORD]")
    write("edited_late.py", "WORD = 'dog'")
    work = run()
    work.targets()
    write("edited_late.py", "WORD = 'cat'")
    with pytest.raises(InputError, match="edited since the run began"):
        said(work)


def test_validation_and_test_never_come_from_two_checkpoints(run, write):
    write("own.py", READS)
    write("best.ckpt", "dog")
    work = run("options.file=best.ckpt")
    assert said(work) == "dog"
    write("best.ckpt", "cat")
    with pytest.raises(InputError, match=r"best\.ckpt has changed"):
        said(work, "test")
    assert said(run("options.file=best.ckpt")) == said(run("options.file=best.ckpt"), "test") == "cat"


def test_answers_are_dropped_if_the_checkpoint_changes_while_they_are_given(run, write):
    replace = "Path('next.ckpt').exists() and Path('next.ckpt').replace(file)"
    write("own.py", READS.replace("return", f"{replace}; return"))
    write("best.ckpt", "dog")
    write("next.ckpt", "cat")
    with pytest.raises(InputError, match="is dropped"):
        said(run("options.file=best.ckpt"))
    write("best.ckpt", "dog")
    assert said(run("options.file=best.ckpt")) == "dog"


@pytest.mark.parametrize("opening", ["open(log, 'a')", "Path(log).open(mode='a', encoding='utf-8')"])
def test_a_log_that_the_function_appends_to_is_no_input(run, write, opening):
    lines = ["from pathlib import Path", "def describe(event, log=None):", "    if log:"]
    write("own.py", "\n".join([*lines, f"        print(event.video, file={opening}, flush=True)", "    return ['a']"]))
    write("calls.log", "")
    assert said(run("options.log=calls.log")) == said(run("options.log=calls.log"), "test") == "a"
    work = run("options.log=calls.log")
    assert said(work) == "a" and not work.builder.seconds


def test_a_log_that_the_function_also_reads_is_an_input(run, write):
    write("own.py", "def describe(event, log):\n    open(log, 'a').close()\n    return [open(log).read()]")
    for word in ("dog", "dogs"):
        write("calls.log", word)
        assert said(run("options.log=calls.log")) == word


@pytest.mark.parametrize("keep", [False, True])
def test_two_projects_that_share_a_cache_get_their_own_captions(run, write, monkeypatch, tmp_path, capsys, keep):
    for word in ("dog", "cat"):
        write(f"{word}/own.py", SAYS.format(word))
        write(f"{word}/reads.py", READS)
        write(f"{word}/best.ckpt", word)
        monkeypatch.chdir(tmp_path / "project" / word)
        assert said(run(), keep=keep) == word
        assert said(run("captioner=reads.py:describe", "options.file=best.ckpt"), keep=keep) == word
    assert "again" not in capsys.readouterr().err


def test_keep_results_accepts_an_edited_function_s_answers_but_not_another_checkpoint_s(run, write):
    write("own.py", READS)
    write("best.ckpt", "dog")
    said(run("options.file=best.ckpt"))
    write("own.py", READS.replace("read_text()", "read_text().upper()"))
    assert said(run("options.file=best.ckpt"), keep=True) == "dog"
    write("best.ckpt", "cat")
    assert said(run("options.file=best.ckpt"), keep=True) == "CAT"


def test_keep_results_does_not_mix_two_versions_of_a_function(run, write):
    write("own.py", SAYS.format("dog"))
    said(run(), "test")
    write("own.py", SAYS.format("cat"))
    said(run())
    write("own.py", SAYS.format("cat") + "\nMORE = 1")
    assert said(run(), keep=True) == said(run(), "test") == "cat"
