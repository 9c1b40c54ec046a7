"""Rankings, gains and the report, from rows that belong to no study."""

import json
import re
from dataclasses import replace

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from vcap_lib import InputError
from vcap_lib.data import Event, Video
from vcap_lib.evaluation import Result, difference, score
from vcap_lib.evaluation.comparison import format_p
from vcap_lib.figures import score_table
from vcap_lib.report.index import write_index
from vcap_lib.report.leaderboard import leaderboards
from vcap_lib.report.rows import Row, StudyInfo, TableLayout

STUDY = StudyInfo(name="tiny", protocol="sentence", baseline="base")
ONES = "BLEU-4 METEOR ROUGE-L Precision Recall videos predicted sentences words div_1 div_2 re_4"


def row(name, mean, spread=0, videos=100, protocol="sentence", references="r", **more):
    """Half of the videos have a CIDEr-D that is `spread` below `mean`, and half as much above."""
    statistics = pd.DataFrame({"CIDEr-D": [mean - spread, mean + spread] * (videos // 2)})
    statistics = statistics.assign(**dict.fromkeys(ONES.split(), 1))
    scores = dict.fromkeys(["BLEU-4", "METEOR", "ROUGE-L", "Div-2", "RE-4"], 1) | {"CIDEr-D": mean}
    coverage = {"reference_videos": videos, "videos_with_prediction": videos}
    result = Result(scores, coverage, f"protocol:{protocol}|references:{references}|videos:{videos}", [], statistics)
    given = {"seed": 0, "selector": "", "split": "test", "listed_videos": 100, "baseline": "base"} | more
    return Row(name=name, variant=name, result=result, protocol=protocol, **given)


def cells(table, heading):
    return {line[0]: line[table.header.index(heading)] for line in table.rows}


@pytest.mark.parametrize(
    ("videos", "systems", "words"),
    [
        (100, {"a": (10, 0)}, "a scores 10.0 CIDEr-D, and there is no other"),
        (100, {"a": (10, 0), "b": (10, 1)}, "a and b share the lead"),
        (100, {"a": (7.8, 10), "b": (10, 0)}, "b leads with 10.0 CIDEr-D, 2.20 above a, and its lead is beyond chance"),
        (100, {"a": (7.8, 10), "b": (10, 0), "c": (7.79, 10), "d": (7.78, 10)}, "chance could explain its lead (p = "),
        (100, {"a": (9, 0), "b": (10, 0), "c": (8, 30)}, "against c"),
        (28, {"a": (1, 0), "b": (10, 0)}, "too few"),
    ],
)
def test_the_verdict(videos, systems, words):
    (board,) = leaderboards(STUDY, [row(name, *each, videos) for name, each in systems.items()], "test")
    assert words in board.verdict()


def test_rows_stand_in_order_with_the_best_marked_and_gains_tested():
    (board,) = leaderboards(STUDY, [row("a", 6.9, 10), row("base", 7), row("b", 9, 1)], "test")
    table = board.tables()["all_systems"]
    assert [line[0] for line in table.rows] == ["b", "base", "a"] and table.best == {(0, 5)}
    assert [cell.endswith("*") for cell in cells(table, "p (Holm)").values()] == [True, False, False]
    assert "**9.00** [" in table.markdown() and "<strong>9.00</strong>" in table._repr_html_()
    assert r"\textbf{9.00}" in table.latex() and r"\label{tab:tiny-all-systems-test}" in table.latex()


@pytest.mark.parametrize("unlike", [{"videos": 60}, {"videos": 200}, {"protocol": "paragraph"}, {"references": "s"}])
def test_rows_that_were_scored_otherwise_have_a_table_of_their_own(unlike):
    study = replace(STUDY, published={"paper": {"CIDEr-D": 50}, "x": {"CIDEr-D": 40}})
    others = [row(name, mean, **unlike) for name, mean in (("x", 90), ("y", 80), ("z", 70))]
    main, other = leaderboards(study, [*others, row("base", 7), row("a", 9)], "test")
    assert list(main.systems) == ["a", "base"] and "a leads with 9.0 CIDEr-D, 2.00 above base" in main.verdict()
    ((name, table),) = other.tables().items()
    assert name == ("all_systems_paragraph" if "protocol" in unlike else "all_systems_2")
    assert [line[0] for line in table.rows] == ["x", "y", "z"]
    assert "CIDEr-D gain" not in table.header and f"{other.protocol} protocol" in table.caption
    assert "paper (published)" in cells(main.tables()["all_systems"], "CIDEr-D")
    assert " x " not in main.listing() and " x " in other.listing()
    with pytest.raises(InputError, match="can be compared"):
        main.gain(main.systems["a"], other.systems["x"])
    mixed = {"a": main.systems["a"], "base": main.systems["base"], "x": other.systems["x"]}
    assert not score_table(mixed, metrics=["CIDEr-D"]).best
    with pytest.raises(InputError, match="neither has a gain"):
        score_table(mixed, metrics=["CIDEr-D"], baselines={"x": ("a", mixed["a"])})


def test_dense_rows_have_their_table_and_only_those_that_find_events_compete():
    def dense(name, soda, **more):
        made = row(name, 5, protocol="dense", **more)
        made.result.scores.update({"SODA_c": soda, "F1": 1})
        made.result.statistics["SODA_c"] = [soda - 1, soda + 1] * 50
        return made

    rows = [row("plain", 7), dense("base", 9), dense("a", 3, finds_events=True), dense("b", 4, finds_events=True)]
    main, board = leaderboards(STUDY, rows, "test")
    assert (list(main.tables()), list(board.tables())) == (["all_systems"], ["dense"])
    assert "b leads with 4.0 SODA_c, 1.00 above a" in board.verdict()
    gains = cells(board.tables()["dense"], "SODA_c gain")
    assert gains == {"base": "", "b": "-5.00*\n[-5.00, -5.00]", "a": "-6.00*\n[-6.00, -6.00]"}


def test_a_model_that_does_not_beat_constant_on_validation_is_marked_everywhere_and_never_leads():
    study = replace(STUDY, layouts={"few": TableLayout("Few", ["lucky"], ["CIDEr-D"])})
    rows = [row("constant", 5), row("lucky", 30), row("base", 9), row("theirs", 1, is_outside=True)]
    rows += [row("constant", 6, split="val"), row("base", 7, split="val")]
    rows += [row("lucky", 8, split="val"), row("lucky", 4, split="val", seed=1)]
    rows += [row("elsewhere", 1, split="val", references="s")]
    (board,) = leaderboards(study, rows, "test")
    assert "base leads with 9.0 CIDEr-D, 4.00 above constant" in board.verdict()
    assert "lucky does not beat constant" in board.verdict() and "lucky †" in board.listing()
    assert [each.marked for each in [board, *leaderboards(study, rows, "val")]] == [["lucky"], ["lucky"], []]
    assert len(board.tables()) == 2
    for table in board.tables().values():
        assert "| lucky † | 1 |" in table.markdown() and "† Does not beat constant" in table.markdown()
        assert "lucky †" in table._repr_html_() and r"lucky $\dagger$" in table.latex() and not table.best

    (board,) = leaderboards(study, [each for each in rows if each.name in ("lucky", "constant")], "test")
    assert "there is no leader: lucky does not beat" in board.verdict()


def test_a_model_that_finds_its_events_is_not_held_to_a_constant_that_was_given_them():
    rows = [row("constant", 6, split="val"), row("found", 2, split="val", finds_events=True)]
    assert leaderboards(STUDY, rows, "val")[0].marked == []
    rows[0] = replace(rows[0], finds_events=True)
    assert leaderboards(STUDY, rows, "val")[0].marked == ["found"]


@pytest.mark.parametrize("name", ["base-{}", "attention-k1-consensus-{}+greedy", "advinf@learning_rate=0.004,width={}"])
def test_twenty_rows_in_latex_are_one_float_that_leads_with_the_main_metric_under_a_short_caption(name):
    rows = [row(name.format(at), 10 + at, at) for at in range(19)]
    (board,) = leaderboards(replace(STUDY, notice="Made up"), [*rows, row("base", 7)], "test")
    latex = board.tables()["all_systems"].latex()
    assert latex.count(r"\begin{table}") == 1 and "Variant & CIDEr-D &" in latex and "+3.00{*} & base" in latex
    assert r"\caption{All systems (tiny, 100 test videos, sentence protocol).}" in latex and "Made up." in latex
    assert "Detectable gain" in latex.splitlines()[-1] and latex.splitlines()[-1].startswith("%")


def test_seeds_on_other_videos_are_not_averaged():
    boards = leaderboards(STUDY, [row("a", 9), row("a", 1, references="s", seed=1)], "test")
    assert [[each.scores["CIDEr-D"] for each in board.systems["a"]] for board in boards] == [[9], [1]]


def test_missing_videos_are_counted_wherever_scores_stand():
    study = replace(STUDY, layouts={"few": TableLayout("Few", ["base"], ["CIDEr-D"])})
    (board,) = leaderboards(study, [row("base", 7, videos=2950, listed_videos=2990)], "test")
    texts = [board.verdict(), board.listing()]
    for table in board.tables().values():
        texts += [table.markdown(), table.latex(), table._repr_html_()]
    assert len(texts) == 8 and all("2,950 of 2,990 test videos" in text for text in texts)
    assert "On 100 test videos" in leaderboards(study, [row("base", 7)], "test")[0].verdict()


def test_a_comparison_has_one_p_value_in_the_verdict_and_in_every_table():
    study = replace(STUDY, layouts={"pair": TableLayout("Pair", ["base", "a"], ["CIDEr-D"])})
    rows = [row("base", 7.8, 10), row("a", 10), row("b", 7.7, 9.9), row("c", 7.6, 10.1)]
    (board,) = leaderboards(study, rows, "test")
    base, a = board.systems["base"], board.systems["a"]
    p = board.gain(base, a).p
    assert board.gain(a, base).p == p and board.gain(a, base).value == pytest.approx(-2.2)

    # Three rows against the baseline, and the leader against the two others: Holm's steps over five p-values.
    pairs = [("base", "a"), ("base", "b"), ("base", "c"), ("b", "a"), ("c", "a")]
    statistics = {each.name: [each.result.statistics] for each in rows}
    alone = [difference(statistics[one], statistics[other])["CIDEr-D"].p for one, other in pairs]
    assert p == pytest.approx(max((5 - at) * each for at, each in enumerate(sorted(alone)) if each <= alone[0]))
    assert alone[0] < 0.05 < p
    assert {cells(table, "p (Holm)")["a"] for table in board.tables().values()} == {format_p(p)}
    assert re.search(r"chance could explain its lead \(p = ([\d.]+) after", board.verdict())[1] == format_p(p)

    (with_twin,) = leaderboards(study, [*rows, row("b-again", 7.7, 9.9)], "test")
    assert with_twin.gain(base, a).p == p


def test_a_report_of_outside_systems_alone_keeps_other_videos_on_a_page_of_their_own(tmp_path):
    videos = [Video(f"v{at}", (Event((f"a dog runs {at}",)),)) for at in range(4)]

    def outside(name, scored, captioned):
        said = {video.id: [Event(("a dog runs",))] for video in captioned}
        result = score(said, scored, "paragraph", meteor=False)
        result.scores["METEOR"] = 0
        made = row(name, 0, protocol="paragraph", baseline=None, is_outside=True, listed_videos=4)
        return replace(made, result=result, predictions=lambda: said, videos=lambda: scored)

    rows = [
        outside("short", videos[:3], videos[:3]),
        outside("all", videos, videos),
        outside("lazy", videos, videos[:2]),
    ]
    write_index(tmp_path, StudyInfo(name="theirs", protocol="paragraph"), rows, version="1")
    report = BeautifulSoup((tmp_path / "index.html").read_text(), "html.parser")
    assert [[line.td.text for line in table("tr")[1:]] for table in report.select("table.scores")] == [
        ["all", "lazy"],
        ["short"],
    ]
    assert [len(plot("circle")) for plot in report.select(".plot")] == [2, 1]
    assert "Only 2 of 4 videos have a caption, and the rest count as empty (lazy)" in report.text
    links = report.select("p > a[href^=videos]")
    pages = [BeautifulSoup((tmp_path / link["href"]).read_text(), "html.parser") for link in links]
    assert [json.loads(page.find(id="content").text)["systems"] for page in pages] == [["all", "lazy"], ["short"]]
    assert "3 of 4 test videos" in pages[1].p.text and "seed" not in pages[1].p.text
