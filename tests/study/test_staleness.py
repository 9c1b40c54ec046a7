"""Results of other code are named. Edits go to a copy of the library, which stands for the files on disk."""

import shutil

import pytest

from vcap_lib.study import Study, staleness

MORE = "\n\ndef more():\n    return 1\n"


@pytest.fixture
def edit(tmp_path, monkeypatch):
    copy = shutil.copytree(staleness.LIBRARY, tmp_path / "vcap_lib", ignore=shutil.ignore_patterns("packaged", "*.pyc"))
    monkeypatch.setattr(staleness, "LIBRARY", copy)

    def append(file, text, restart=True):
        (copy / file).write_text((copy / file).read_text() + text)
        if restart:
            monkeypatch.setitem(staleness._RUNNING, file, (copy / file).read_bytes())

    return append


@pytest.fixture
def opened(study_file, tmp_path):
    return lambda *settings: Study(study_file, out=tmp_path / "run", settings=["selector=greedy", *settings])


def stale(study):
    stages = {row.name: row.unit._pipeline.scores(row.selector, row.split) for row in study.finished()}
    return {name: tuple(dict.fromkeys(each.name for each in stage.stale_stages())) for name, stage in stages.items()}


def test_an_edit_is_named_on_stderr_and_in_the_report_until_the_stage_is_made_again(opened, edit, capsys):
    before = opened()
    for variant in ("advinf", "s2vt"):
        before.unit(variant).result("test")
    edit("models/generator.py", "\n\n# a remark\n'''and a text'''\n")
    edit("figures/style.py", MORE)
    assert stale(opened()) == {"advinf": (), "s2vt": ()} and "stale" not in capsys.readouterr().err

    edit("models/generator.py", MORE)
    before.unit("advinf").result("test")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("stale: captioner") and "models/generator.py" in line and "--force captioner" in line
    study = opened()
    assert stale(study) == {"advinf": ("captioner",), "s2vt": ()}

    (unit := study.unit("advinf")).forget("captioner")
    unit.result("test")
    assert stale(opened()) == {"advinf": (), "s2vt": ()}


def test_what_is_made_from_a_stale_stage_is_stale(opened, edit):
    opened().unit("advinf").captioner()
    edit("models/attention.py", MORE)
    opened().unit("advinf").result("test")
    assert stale(opened()) == {"advinf": ("captioner",)}


def test_what_a_kernel_makes_with_code_from_before_the_edit_is_stale(opened, edit):
    edit("decoding/paragraphs.py", MORE, restart=False)
    opened().unit("advinf").result("test")
    assert stale(opened()) == {"advinf": ("captioner",)}


def test_a_unit_that_was_opened_before_an_edit_to_a_user_s_file_says_so(opened, tmp_path, capsys):
    (file := tmp_path / "own.py").write_text("def describe(event): return ['dog']")
    unit = opened(f"captioner={file}:describe").unit("advinf")
    for edited, is_stale in (("['dog']  # mine", False), ("['cat']", True)):
        unit.predictions()
        file.write_text(f"def describe(event): return {edited}")
        unit.predictions()
        assert ("stale: captioner" in capsys.readouterr().err) == is_stale


def test_comments_and_formatting_in_a_user_s_file_train_nothing_again(opened, tmp_path):
    def stages_made(source):
        (tmp_path / "own.py").write_text(source)
        (study := opened(f"loss.name={tmp_path}/own.py:loss")).unit("advinf").captioner()
        return len(study._cache.seconds)

    assert stages_made("def loss(tokens): return tokens.cross_entropy")
    assert not stages_made(
        '# Mine.\ndef loss(\n    tokens,\n):\n    """As usual."""\n    return (tokens.cross_entropy)\n'
    )
    assert stages_made("def loss(tokens): return 2 * tokens.cross_entropy") == 1
