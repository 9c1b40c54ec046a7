"""Added metrics in a study, and what its tables and its verdict say."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from vcap_lib.evaluation import Metric, Result
from vcap_lib.study import Study
from vcap_lib.study.results import scores_frame
from vcap_lib.study.runner import Run
from vcap_lib.study.study import Row
from vcap_lib.study.tables import tables, verdict

WEIGHTS = np.ones(1)  # such as a notebook might have loaded


class Letters(Metric):
    def statistics(self, captions, references):
        return {"letters": list(map(len, captions))}

    def score(self, sums):
        return WEIGHTS[0] * sums["letters"] / sums["items"]


def test_a_metric_that_is_added_to_a_finished_study_makes_its_own_stages_alone(study_file, tmp_path):
    def study(*settings):
        return Study(study_file, out=tmp_path / "run", settings=["also=[]", "selector=greedy", *settings])

    before = study().unit("advinf").result("test")
    code = Path(shutil.copy(Path(__file__).parents[2] / "docs/examples/metrics.py", tmp_path))
    (tmp_path / "other.json").write_text(json.dumps({"test0": "zebras"}))
    added = f"metrics=[{code}:Unsupported]"
    later = study(added, f"systems.other={tmp_path / 'other.json'}")
    rows = later.finished()
    assert {name.partition("/")[0] for name in later._cache.seconds} == {"scores"}
    assert rows[0].result.scores.items() > before.scores.items()
    assert scores_frame(later, rows).set_index("variant")["Unsupported"]["other"] == 100
    table = tables(later, rows, "test")["all_systems"]
    assert (0, table.header.index("Unsupported")) in table.best  # lower is better

    def pending():
        return [str(stage) for stage in Run(study(added), ["advinf"], only=["01"]).pending()]

    assert (
        "scores by Unsupported (greedy, val)" in pending() and "scores by Unsupported (greedy, test)" not in pending()
    )
    code.write_text(code.read_text().replace("100 *", "1 *"))
    assert study(added).unit("advinf").result("test").scores["Unsupported"] == pytest.approx(
        rows[0].result.scores["Unsupported"] / 100
    )
    assert study().unit("advinf", overrides={"metrics": [Letters]}).result("test").scores["Letters"] > 5
    study().unit("advinf").forget("predictions")
    assert "scores by Unsupported (greedy, test)" in pending()
    assert not study(added).unit("advinf")._pipeline.scores("greedy", "test").added[0].is_finished()


def rows_of(study, videos, **systems):
    """Each system is its mean CIDEr-D and how far the videos lie to either side of it."""
    ones = "BLEU-4 METEOR ROUGE-L Precision Recall videos predicted sentences words div_1 div_2 re_4"
    for name, (mean, spread) in systems.items():
        statistics = pd.DataFrame({"CIDEr-D": [mean - spread, mean + spread] * (videos // 2)})
        statistics = statistics.assign(**dict.fromkeys(ones.split(), 1))
        scores = dict.fromkeys(["BLEU-4", "METEOR", "ROUGE-L", "Div-2", "RE-4"], 1) | {"CIDEr-D": mean}
        result = Result(scores, {"reference_videos": videos}, "", [], statistics)
        yield Row(name, SimpleNamespace(seed=0, variant=name, settings=study.settings), "", "test", result)


@pytest.mark.parametrize(
    ("videos", "systems", "words"),
    [
        (100, {"a": (10, 0)}, "a scores 10.0 CIDEr-D, and there is no other"),
        (100, {"a": (10, 0), "b": (10, 1)}, "a and b share the lead"),
        (100, {"a": (7.8, 10), "b": (10, 0)}, "b leads with 10.0 CIDEr-D, 2.20 above a, and its lead is beyond chance"),
        (100, {"a": (7.8, 10), "b": (10, 0), "c": (7.8, 10), "d": (7.8, 10)}, "chance could explain its lead (p = "),
        (100, {"a": (9, 0), "b": (10, 0), "c": (8, 30)}, "above a, but chance could explain its lead over c"),
        (28, {"a": (1, 0), "b": (10, 0)}, "too few"),
    ],
)
def test_the_verdict(study_file, videos, systems, words):
    study = Study(study_file)
    assert words in verdict(study, list(rows_of(study, videos, **systems)), "test")


def test_rows_stand_in_order_with_the_best_marked_and_gains_tested(study_file):
    study = Study(study_file, settings=["baseline=base"])
    rows = list(rows_of(study, 100, a=(6.9, 10), base=(7, 0), b=(9, 1)))
    table = tables(study, rows, "test")["all_systems"]
    assert [row[0] for row in table.rows] == ["b", "base", "a"] and table.best == {(0, 5)}
    assert [row[table.header.index("p (Holm)")].endswith("*") for row in table.rows] == [True, False, False]
    assert "**9.00** [" in table.markdown() and "<strong>9.00</strong>" in table._repr_html_()
    assert r"\textbf{9.00}" in table.latex() and r"\label{tab:tiny-all-systems-test}" in table.latex()
