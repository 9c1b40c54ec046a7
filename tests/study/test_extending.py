"""The examples of docs/extending.md."""

import json
import shutil
from pathlib import Path

from tiny import write_study

from vcap_lib.study import Study
from vcap_lib.study.results import tables

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def on_tiny_data(folder):
    write_study(folder)
    shutil.copy(EXAMPLES / "ideas.py", folder)
    (folder / "mine.yaml").write_text(
        (EXAMPLES / "mine.yaml").read_text().replace("extends: demo", "extends: tiny.yaml")
    )
    return Study(folder / "mine.yaml", out=folder / "run")


def test_a_fusion_a_loss_and_a_scorer_are_compared_with_the_baseline_over_three_seeds(tmp_path):
    study = on_tiny_data(tmp_path)
    for variant in study.settings.run:
        for seed in study.settings.seeds:
            study.unit(variant, seed).result("test")
    mine = next(row for row in tables(study, study.finished(), "test")["all_systems"].rows if row[0] == "mine")
    assert (mine[1], mine[-1]) == ("3", "advinf")
    unit = study.unit("mine")
    assert type(unit.captioner().fusion).__name__ == "GatedMean"
    assert (unit.history()["loss"] < unit.history()["cross-entropy"]).all()
    assert any(name.endswith(":new_words") for name in unit.candidates(unit.videos("val")[0])[0])


def test_an_edit_to_the_file_trains_again(tmp_path):
    before = on_tiny_data(tmp_path).unit("mine").history()["loss"]
    ideas = tmp_path / "ideas.py"
    ideas.write_text(ideas.read_text().replace("return (1 -", "return 100 * (1 -"))
    after = Study(tmp_path / "mine.yaml", out=tmp_path / "run").unit("mine").history()["loss"]
    assert (after > 50 * before).all()


def test_a_reader_of_one_s_own(tmp_path):
    on_tiny_data(tmp_path)
    lines = [json.dumps({"id": f"train{at}", "duration": 2, "events": [[0, 2, "a dog"]]}) for at in range(20)]
    (tmp_path / "videos.jsonl").write_text("\n".join(lines))
    (tmp_path / "own.yaml").write_text(
        'data: {annotations: videos.jsonl, reader: "ideas.py:read_json_lines"}\nstreams: {a: {file: features.npz}}'
    )
    videos = Study(tmp_path / "own.yaml", out=tmp_path / "run").unit().videos("train")
    assert len(videos) == 14 and videos[0].events[0].sentences == ("a dog",)
