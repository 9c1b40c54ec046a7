import re
import shutil
import subprocess

import pytest

from vcap_lib.data import Event, Video
from vcap_lib.evaluation import Estimate, score
from vcap_lib.figures import Table, interval_figure, paragraph_figure, save_figure, score_table
from vcap_lib.figures.tables import number

HOSTILE = r"<b>50%</b> a|b \input{x} $1_2$"


def test_a_user_s_text_stays_text():
    table = Table(HOSTILE, ["name"], [[HOSTILE]])
    assert "<b>" not in table._repr_html_() and "&lt;b&gt;50%" in table._repr_html_()
    assert r"| &lt;b&gt;50%&lt;/b&gt; a\|b \\input{x} \$1\_2\$ |" in table.markdown()
    assert r"50\%" in table.latex() and r"a\textbar{}b \textbackslash{}input\{x\} \$1\_2\$" in table.latex()


def test_a_row_has_its_interval_its_paired_gain_and_the_published_figure_below():
    texts = {"a": "a man plays the guitar", "b": "a dog chases the ball"}
    references = [Video(name, (Event((text,)),)) for name, text in texts.items()]
    right, wrong = (
        [
            score(
                {name: [Event((text or truth,))] for name, truth in texts.items()},
                references,
                "paragraph",
                meteor=False,
            )
        ]
        for text in ("", "nothing here")
    )
    table = score_table({"ours": right}, "", ["CIDEr-D"], {"ours": ("base", wrong)}, {"ours": {"CIDEr-D": 17.94}})
    assert table.rows == [
        ["ours", "1", "1000.00\n[1000.00, 1000.00]", "+1000.00\n[+1000.00, +1000.00]", "base"],
        ["ours (published)", "1", "17.94", "", ""],
    ]


def test_a_figure_is_saved_twice_even_with_dollar_signs_in_a_label(tmp_path):
    save_figure(interval_figure({r"$\nonsense$": Estimate(1, 0, 2)}, "score"), tmp_path / "c20-l0.3", "Generated data")
    assert (tmp_path / "c20-l0.3.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "c20-l0.3.png").read_bytes().startswith(b"\x89PNG")


def test_the_same_figure_is_the_same_file_on_another_day(tmp_path, monkeypatch):
    for day in (1, 2):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(day * 86_400))
        save_figure(interval_figure({"advinf": Estimate(1, 0, 2)}, "score"), tmp_path / f"day-{day}")
    assert (tmp_path / "day-1.pdf").read_bytes() == (tmp_path / "day-2.pdf").read_bytes()


def test_captions_are_never_read_as_mathematics_but_the_ticks_of_a_log_axis_are(tmp_path):
    figure = paragraph_figure([None], {r"$\who$": [r"$\what$"]}, [r"$\where$"])
    axes = figure.add_subplot(yscale="log")
    save_figure(figure, tmp_path / "figure", r"$\why$")
    assert all(tick.get_parse_math() for tick in axes.get_yticklabels())


def test_zero_has_no_minus():
    assert (number("METEOR", -0.001), number("METEOR", -0.001, "+"), number("RE-4", -0.001)) == (
        "0.00",
        "+0.00",
        "-0.001",
    )


@pytest.mark.parametrize(("videos", "filled"), [(29, False), (30, True)])
def test_a_dot_is_filled_only_where_there_are_enough_videos(videos, filled):
    gain = Estimate(2, 1, 3, videos, 0.01 if videos >= 30 else None)
    dot = interval_figure({"gain": gain}, "score", differences=True).axes[0].lines[-1]
    assert (dot.get_markerfacecolor() != "white") == filled


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize("count", [7, 20, 60])
def test_a_large_table_fits_a4_at_9_pt(tmp_path, count):
    names = [HOSTILE, "W" * 40, *(f"attention-k1-interaction-{at}+pairwise (published)" for at in range(count - 2))]
    rows = [[name, *["-100.00\n[-100.00, +100.00]"] * 8, name] for name in names]
    Table(HOSTILE * 9, ["Variant", *["CIDEr-D"] * 8, "over"], rows, best=frozenset({(0, 1)})).save(tmp_path / "table")
    document = r"\documentclass[a4paper]{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    (tmp_path / "main.tex").write_text(document)
    log = subprocess.check_output(["pdflatex", "-interaction=nonstopmode", "main"], cwd=tmp_path, text=True)
    sizes = re.findall(r"/cm[a-z]+(\d+)\.pfb", log.replace("\n", ""))
    assert "Overfull" not in log and "too large" not in log and min(map(int, sizes)) == 9
    assert ("(1 page," in log) == (count <= 20)
