import json

from bs4 import BeautifulSoup
from tiny import write_study

from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.study import Study
from vcap_lib.study.drawing import _losses
from vcap_lib.study.results import boards, make_row, write_report
from vcap_lib.study.variants import DESCRIPTIONS, VARIANTS, description


def test_every_built_in_variant_is_described():
    assert DESCRIPTIONS.keys() == VARIANTS.keys()


def test_a_variant_is_described_by_its_own_words_or_by_what_it_changes(tmp_path):
    variants = {
        "told": {"extends": "s2vt", "description": "My idea."},
        "wide": {"extends": "told", "s2vt": {"width": 32}, "also": []},
        "own": {"captioner": "ideas.py:Mine"},
        "best": {"retrieval": {"pool": 7}},
    }
    study = Study(write_study(tmp_path, variants=variants, systems={"theirs": ["1.json", "2.json"]}))
    assert [description(study.settings, tmp_path, name) for name in (*variants, "advinf", "theirs")] == [
        "My idea.",
        "told, with also=[], s2vt.width=32.",
        "The study’s own settings, with captioner=ideas.py:Mine.",
        f"{DESCRIPTIONS['best']} This study sets retrieval.pool=7.",
        DESCRIPTIONS["advinf"],
        "Captions made elsewhere, from 1.json, 2.json.",
    ]


def test_a_report_without_notebooks_says_what_happened_and_links_a_page_for_each_split(tmp_path):
    variants = {"mine": {"extends": "s2vt", "description": "<b>Mine</b>"}}
    file = write_study(tmp_path, run=["mine"], variants=variants, systems={"theirs": "theirs.json"})
    (tmp_path / "theirs.json").write_text(json.dumps({"test3": "a dog runs"}))
    study = Study(file, out=tmp_path / "run")
    unit = study.unit()
    results = {split: unit.result(split) for split in ("test", "val")}
    write_report(study, unit, rows := study.finished(unit))
    report = BeautifulSoup((study.out / "index.html").read_text(), "html.parser")
    assert (
        report.select_one(".verdict").text == boards(study, rows, "test")[0].verdict() and "Chapters" not in report.text
    )
    assert {"<b>Mine</b>", "Captions made elsewhere, from theirs.json."} <= {
        line.text for line in report.select("td a + small")
    }
    for split, word in (("test", "test"), ("val", "validation")):
        page = (study.out / report.find("a", string=f"{word} videos")["href"]).read_text()
        content = json.loads(BeautifulSoup(page, "html.parser").find(id="content").text)
        assert content["systems"][0] == "mine" and ("theirs" in content["systems"]) == (split == "test")
        row = next(row for row in content["videos"] if row["id"] == f"{split}3")
        said = unit.predictions(split)[row["id"]]
        assert row["captions"][0] == [[event.sentences[0], event.start, event.end] for event in said]
        length = results[split].per_video().set_index("video").loc[row["id"], "Length"]
        assert row["scores"][0][content["metrics"].index("Length")] == round(length, 3)


def test_networks_with_one_vocabulary_share_a_plot_with_a_line_for_each_seed(tmp_path):
    variants = {
        "rare": {"extends": "s2vt", "text": {"min_count": 9}},
        "wide": {"extends": "s2vt", "s2vt": {"width": 8}},
    }
    study = Study(write_study(tmp_path, seeds=[0, 1], variants=variants), out=tmp_path / "run")
    units = [study.unit("s2vt", 0), study.unit("s2vt", 1), study.unit("rare"), study.unit("wide")]
    with shared_meteor():
        rows = [make_row(unit, "greedy", "val") for unit in units]
    figures = [figure for _, figure in _losses(rows)]
    assert [[text.get_text() for text in each.legends[0].texts] for each in figures] == [["s2vt", "wide"], ["rare"]]
    curves = [list(line.get_ydata()) for line in figures[0].axes[0].lines]
    assert curves == [list(units[at].history()["cross-entropy"]) for at in (0, 1, 3)]
