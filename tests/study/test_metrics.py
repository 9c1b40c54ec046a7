"""Added metrics in a study, and what its tables and its verdict say."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tiny import BACKBONE, write_video

from vcap_lib import InputError
from vcap_lib.evaluation import Metric
from vcap_lib.report.rows import scores_frame
from vcap_lib.study import Study
from vcap_lib.study.results import tables
from vcap_lib.study.run import Run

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
    assert {name.partition("/")[0] for name in later._builder.seconds} == {"scores"}
    assert rows[0].result.scores.items() > before.scores.items()
    assert scores_frame(later.name, rows).set_index("variant")["Unsupported"]["other"] == 100
    table = tables(later, rows, "test")["all_systems"]
    assert (0, table.header.index("Unsupported")) in table.best  # lower is better

    def pending():
        return [str(stage) for stage in Run(study(added), ["advinf"]).pending()]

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


class Dogs(Metric):
    needs = ("features",)

    def measure(self, items):
        return {"dog": [item.features()[:, 0].mean() for item in items]}

    def score(self, sums):
        return 100 * sums["dog"] / sums["items"]


class Brightness(Dogs):
    needs = ("pictures",)

    def measure(self, items):
        return {"dog": [item.pictures(1)[0].getpixel((0, 0))[0] / 255 for item in items]}


class Embedded(Dogs):
    backbone = BACKBONE


def test_a_metric_that_looks_at_the_videos_is_made_again_when_they_change(tmp_path):
    (tmp_path / "true.json").write_text(json.dumps({"a": "a dog", "b": "a cat"}))
    files = {"data": {"test": {"files": ["true.json"]}, "videos": "clips"}, "systems": {"same": "true.json"}}

    def scores(metric, shade, feature=None):
        for name in "ab":
            write_video(tmp_path / "clips" / f"{name}.mp4", [shade] * 2)
        settings = files | {"metrics": [metric], "protocol": "paragraph"}
        if feature is not None:
            np.savez(tmp_path / "features.npz", a=np.full((3, 2), feature), b=np.zeros((3, 2)))
            settings["streams"] = {"own": {"file": "features.npz"}}
        (system,) = Study(settings, tmp_path, tmp_path / "run").systems()
        return system.result("test").scores[metric.__name__]

    assert [scores(Brightness, shade) for shade in (0, 255)] == pytest.approx([0, 100], abs=2)
    assert [scores(Dogs, 0, feature) for feature in (1.0, 0.5)] == pytest.approx([50, 25])
    assert scores(Embedded, 0) != scores(Embedded, 255)
    assert len(list((tmp_path / "vcap-cache" / "frames").glob("*/*.npy"))) == 2


def test_a_headline_is_scored_and_a_wrong_one_is_refused_before_any_work(study_file, tmp_path):
    def run(headline):
        return Run(Study(study_file, out=tmp_path / "run", settings=[f"headline={headline}"]), ["advinf"])

    assert "scores by SBERT (greedy, val)" in map(str, run("SBERT").pending())
    with pytest.raises(InputError, match="unknown headline"):
        run("Sbert").pending()
