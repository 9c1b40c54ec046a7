import base64
import io

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image
from refresh_chapters import MAX_BYTES, faults, refresh

DECLARED = {"vcap": {"needs": ["proposer"]}}


def printed(text):
    return new_output("stream", text=text)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Open /home/someone/runs/demo/index.html", "a path"),
        (r"saved to C:\Users\someone", "a path"),
        ("PosixPath('/tmp/run/x')", "a path"),
        ("finished in 12 s", "a timing"),
        ("40%|██| 4/10 [00:03<00:05, 1.2it/s]", "a timing"),
        ("making captioner (s2vt)", "progress"),
        ("x" * MAX_BYTES, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_what_belongs_to_one_machine_is_found(text, kind):
    assert any(kind in fault for fault in faults(new_notebook(cells=[new_code_cell(outputs=[printed(text)])])))


def test_an_embedded_video_is_no_path():
    player = new_output("display_data", {"text/html": '<video src="data:video/mp4;base64,AA+/bc/AA==">'})
    assert list(faults(new_notebook(cells=[new_code_cell(outputs=[player])]))) == []


@pytest.fixture
def refreshed(tmp_path):
    def run(outputs, study="demo", code="show()"):
        (tmp_path / "run/notebooks").mkdir(parents=True)
        given = new_code_cell(f'study = "{study}"\nsettings = []', metadata={"tags": ["injected-parameters"]})
        done = new_code_cell(code, outputs=outputs, metadata={"papermill": {"duration": 1.5}})
        nbformat.write(new_notebook(cells=[given, done]), tmp_path / "run/notebooks/01_a.ipynb")
        nbformat.write(new_notebook(cells=[new_code_cell("show()")], metadata=DECLARED), tmp_path / "01_a.ipynb")
        refresh(tmp_path / "run", tmp_path)
        return nbformat.read(tmp_path / "01_a.ipynb", 4)

    return run


def test_only_the_outputs_are_taken_and_pictures_shrink(refreshed):
    Image.new("RGB", (1800, 400), "white").save(file := io.BytesIO(), "png")
    picture = new_output("display_data", {"image/png": base64.b64encode(file.getvalue()).decode()})
    (cell,) = refreshed([printed("0 to 6 s: "), printed("timm/resnet18 </td>\n"), picture]).cells
    assert cell.metadata == {} and cell.outputs[0].text == "0 to 6 s: timm/resnet18 </td>\n"
    shrunk = Image.open(io.BytesIO(base64.b64decode(cell.outputs[1].data["image/png"])))
    assert shrunk.size == (900, 200) and shrunk.convert("RGB").getpixel((0, 0)) == (255, 255, 255)


def test_a_chapter_keeps_what_it_declares(refreshed):
    assert refreshed([]).metadata == DECLARED


@pytest.mark.parametrize(
    ("run", "message"),
    [({"study": "msrvtt"}, "not of the demo"), ({"code": "older()"}, "has changed"), ({}, "a path")],
)
def test_a_run_that_does_not_fit_changes_nothing(refreshed, tmp_path, run, message):
    with pytest.raises(SystemExit, match=message):
        refreshed([printed("/data/videos/")], **run)
    assert nbformat.read(tmp_path / "01_a.ipynb", 4).cells[0].outputs == []
