"""Which metric leads, orders and is tested."""

import json
from dataclasses import replace

import pytest

from vcap_lib import InputError
from vcap_lib.evaluation import Metric, score
from vcap_lib.evaluation.comparison import Comparison
from vcap_lib.figures.tables import comparison_table, main_first
from vcap_lib.report.index import write_index
from vcap_lib.report.leaderboard import leaderboards
from vcap_lib.report.rows import Row, StudyInfo

STUDY = StudyInfo(name="tiny", protocol="paragraph", baseline="false")
TRUE = {f"v{at}": f"a dog of {'x' * (at + 1)} runs" for at in range(30)}
SAID = {
    "false": {name: f"{text} backwards" for name, text in TRUE.items()},
    "plain": dict.fromkeys(TRUE, "a dog runs there"),
    "long": {name: f"{text} and so on and so on and on and on" for name, text in TRUE.items()},
    "constant": dict.fromkeys(TRUE, "runs backwards"),
}


class Truth(Metric):
    name = "Fact-F"

    def statistics(self, captions, references):
        return {"true": ["backwards" not in caption for caption in captions]}

    def score(self, sums):
        return 100 * sums["true"] / sums["items"]


class Lies(Truth):
    name = "Lies"
    higher_is_better = False

    def score(self, sums):
        return 100 - super().score(sums)


def result(name, *metrics):
    made = score(SAID[name], TRUE, "paragraph", meteor=False, metrics=metrics)
    return replace(made, scores=made.scores | {"METEOR": 0})


def rows(names, *metrics):
    given = {"seed": 0, "selector": "", "split": "val", "listed_videos": 30, "protocol": "paragraph"}
    return [Row(name=name, variant=name, result=result(name, *metrics), baseline="false", **given) for name in names]


def board(names, *metrics, headline=None):
    return leaderboards(replace(STUDY, headline=headline), rows(names, *metrics), "val")[0]


def test_the_headline_leads_orders_and_is_tested(tmp_path):
    assert "false leads" in board(["false", "plain", "constant"], Truth).verdict()
    chosen = board(["false", "plain"], Lies, headline="Lies")
    assert "plain leads with 0.0 Lies, 100.00 below false, and its lead is beyond chance" in chosen.verdict()
    table = main_first(chosen.tables()["all_systems"])
    assert table.header[1] == "Lies" and [row[0] for row in table.rows] == ["plain", "false"]
    assert table.header[table.first_gain()] == "Lies gain" and "CIDEr-D gain" not in table.header
    write_index(tmp_path, chosen.study, chosen.rows, version="0")
    assert "metric=Lies&amp;order=highest" in (tmp_path / "index.html").read_text()
    with pytest.raises(InputError, match="unknown headline"):
        board(["plain"], headline="Lies")


def test_with_far_longer_captions_the_verdict_does_not_rest_on_cider():
    undecided = board(["false", "long", "constant"])
    assert "no leader is named" in undecided.verdict() and "long: 3.0 times" in undecided.verdict()
    assert not undecided.marked
    verdict = board(["false", "long"], Truth).verdict()
    assert "long leads with 100.0 Fact-F" in verdict and "Fact-F decides in its place" in verdict
    verdict = board(["false", "long"], Truth, headline="CIDEr-D").verdict()
    assert "false leads" in verdict and "mostly measures length" in verdict


def test_a_comparison_tests_cider_only_at_like_lengths_or_on_request():
    sides = [result("long")], [result("false")]
    comparison = Comparison(*sides)
    assert comparison.gains["CIDEr-D"].value > 100 and not comparison.gains["CIDEr-D"].beyond_chance
    assert json.dumps(comparison.as_json()) and "Neither" in comparison_table(comparison, ("a", "b"), "").latex()
    assert "B is better" in Comparison(*sides, "CIDEr-D").verdict()


def test_paragraphs_are_far_apart_at_under_twice_the_length():
    def is_far(words):
        made = score(
            {"a": "dog " * words, "b": "cat " * words}, dict.fromkeys("ab", "a " * 60), "paragraph", meteor=False
        )
        return bool(Comparison([made], [made]).headline.unlike)

    assert list(map(is_far, [40, 50, 75, 80])) == [True, False, False, True]
