"""What a reader meets who changes a chapter's parameters. The cells run in an IPython of this process."""

import json
import sys
from itertools import dropwhile

import pytest
from ipykernel.iostream import OutStream
from IPython.core.interactiveshell import InteractiveShell
from papermill.translators import translate_parameters
from tiny import write_study

from vcap_lib import InputError
from vcap_lib.base.progress import FOR_THE_REPORT, say
from vcap_lib.chapters.running import RunWithChapters
from vcap_lib.figures.style import new_figure
from vcap_lib.study import Chapter, Study
from vcap_lib.study.loading import packaged


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chapters")
    return {"study": str(write_study(folder / "data", selector="greedy")), "out": str(folder / "run")}


@pytest.fixture
def read(shared, monkeypatch, tmp_path):
    """Run a chapter's first cell after the parameters, and those that hold one of `wanted`. Returns its variables."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))

    def run(number, *wanted, **parameters):
        (file,) = packaged("notebooks").glob(f"{number}_*.ipynb")
        cells = json.loads(file.read_bytes())["cells"]
        cells = dropwhile(lambda cell: "parameters" not in cell["metadata"].get("tags", ()), cells)
        declared, first, *rest = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        shell = InteractiveShell()
        monkeypatch.setattr("IPython.get_ipython", lambda: shell)
        given = translate_parameters("python3", "python", shared | parameters)
        for source in (declared, given, first, *(each for each in rest if any(text in each for text in wanted))):
            shell.run_cell(source, store_history=True).raise_error()
        return shell.user_ns

    return run


def test_a_score_goes_into_the_grid_s_cell_for_its_own_settings(read):
    def grid(**parameters):
        return read("08", "models = ", "results = ", "grid = ", **parameters)

    first = grid(clusters=10, lam=0.7)
    score = first["unit"].result("val").scores["CIDEr-D"]
    assert first["grid"].stack().dropna().to_dict() == {(0.7, 10): score}
    assert 100 not in first["grid"].columns  # the vocabulary is smaller
    # The earlier cell was trained for longer, so it does not belong beside this one.
    assert list(grid(clusters=3, lam=0.5, epochs=1)["grid"].stack().dropna().index) == [(0.5, 3)]


@pytest.mark.parametrize("number", ["05", "08"])
def test_more_clusters_than_words_are_refused(read, number):
    with pytest.raises(InputError, match=r"clusters = 100: the vocabulary has only \d+ words"):
        read(number, clusters=100)


def test_a_user_s_video_is_not_called_generated_data(read, capsys):
    chapter = read("11", video="holiday.mp4", settings=["notice=Generated data"])["chapter"]
    assert chapter.study.settings.notice == "" and "Generated data" not in capsys.readouterr().out


@pytest.mark.parametrize("variant", ["s2vt", "transformer", "advinf"])
def test_epochs_and_width_go_to_whichever_network_the_variant_has(read, capsys, variant):
    unit = read("06", variant=variant, epochs=1, width=12)["unit"]
    assert len(unit.history()) == 1 and unit.captioner().output.in_features == 12
    assert "changes nothing" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("number", "variant", "name", "value"),
    [
        ("06", "s2vt", "fusion", "concat"),
        ("06", "advinf", "k_aux", 3),
        ("07", "advinf", "temperature", 0.9),
        ("07", "advinf", "head", "interaction"),
    ],
)
def test_a_parameter_without_an_effect_is_named(read, capsys, number, variant, name, value):
    read(number, variant=variant, settings=["also=[]"], **{name: value})
    assert f"warning: {name} = {value!r} changes nothing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("number", "parameters", "start"),
    [
        ("06", {"variant": "atention-k1"}, "unknown variant 'atention-k1'. Did you mean 'attention-k1'?"),
        ("04", {"kaux": 10}, "unknown parameter 'kaux'. Did you mean 'k_aux'?"),
        ("06", {"epochs": 0, "width": 8}, "epochs = 0: Input should be greater than 0"),
        ("06", {"fusion": "atention"}, "fusion = 'atention': unknown fusion"),
        ("06", {"settings": ["generator.epochs=0"]}, "the parameter settings: generator.epochs: Input should"),
        ("06", {"example": 99}, "the example should be a number from 0 to 7"),
        ("08", {"lam": -1}, "lam = -1: Input should be greater than 0"),
        ("09", {"metric": "CIDER"}, "unknown metric 'CIDER'"),
        ("10", {"split": "validation"}, "unknown split 'validation'"),
    ],
)
def test_a_wrong_parameter_is_one_line_in_the_first_cell(read, capsys, number, parameters, start):
    with pytest.raises(InputError) as raised:
        read(number, **parameters)
    assert str(raised.value).startswith(start) and ".yaml" not in str(raised.value)
    shown = capsys.readouterr().out
    assert shown.splitlines()[-1] == f"InputError: {raised.value}" and "Traceback" not in shown


def test_only_a_run_replaces_the_figures_of_its_report(shared, tmp_path, monkeypatch):
    def saved(name, **changes):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        out.mkdir()
        (out / "index.html").write_text('<a href="figures/shown.png">PNG</a>')
        Chapter(shared["study"], out=out, **changes).show(new_figure(0.3, 0.3), name)
        return next(out.rglob(f"{name}.png")).parent.name.partition("-")[0]

    settings = ["generator.epochs=1"]
    assert (saved("shown"), saved("new"), saved("new", settings=settings)) == ("changed", "figures", "changed")
    monkeypatch.setenv(FOR_THE_REPORT, "1")
    assert saved("shown", settings=settings) == "figures"


def test_a_chapter_s_p_value_is_the_run_s_even_if_a_later_chapter_adds_a_row(shared, tmp_path, monkeypatch):
    study = Study(shared["study"], out=tmp_path / "run", settings=["also=[]"])
    executed, printed = [], []

    def p_value():
        board = Chapter(shared["study"], out=study.out, settings=study.assignments).leaderboard("val")
        return board.gain(board.systems["advinf"], board.systems["attention-k1"]).p

    def execute(run, notebook):
        executed.append(notebook[:2])
        if notebook == "09_evaluation":
            study.unit("advinf").result("val")
            printed.append(p_value())
        if notebook == "12_dense_captioning":
            study.unit("s2vt").result("val")

    monkeypatch.setattr(RunWithChapters, "_execute", execute)
    RunWithChapters(study, only=["1", "9", "12"]).execute()
    assert executed == ["01", "09", "12", "09"] and printed[-1] == p_value()
    RunWithChapters(study, only=["9", "12"]).execute()
    assert executed[4:] == ["09", "12"]


def test_a_fault_in_the_study_s_file_is_still_laid_there(tmp_path):
    with pytest.raises(InputError, match=r"tiny\.yaml: k_aux"):
        Chapter(write_study(tmp_path, k_aux=0), settings=["seeds=[1]"])


def test_in_a_kernel_only_warnings_go_to_stderr(shared, capsys, monkeypatch):
    alarms = []
    stand_in = {"__module__": OutStream.__module__, "write": staticmethod(alarms.append), "isatty": lambda _: False}
    monkeypatch.setattr(sys, "stderr", type("OutStream", (), stand_in)())
    Study(shared["study"], out=shared["out"]).unit("advinf", seed=7).history()
    say("warning: mind this")
    assert "making captioner" in capsys.readouterr().out
    assert "warning: mind this" in alarms and all(line.startswith("warning") for line in alarms if line.strip())
