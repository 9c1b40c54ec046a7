"""Captions that were made elsewhere, as rows of a study."""

import json

import pytest
from tiny import write_study

from vcap_lib.study import Study
from vcap_lib.study.results import tables


def write_outputs(file, spoil=str):
    """The true sentences of the test videos, under ids with an extension, and one of a video that the study lacks."""
    videos = json.loads(file.with_name("test.json").read_text()) | {"other": {"sentences": ["a"]}}
    results = {
        f"{name}.mp4": [{"sentence": spoil(text)} for text in each["sentences"]] for name, each in videos.items()
    }
    file.write_text(json.dumps({"results": results}))


def test_outputs_are_rows_of_every_table_on_the_study_s_own_videos(tmp_path):
    systems = {"perfect": "perfect.json", "seeds": ["perfect.json", "wrong.json"]}
    file = write_study(tmp_path, systems=systems, selector="greedy", variants={"advinf": {"baseline": "perfect"}})
    write_outputs(tmp_path / "perfect.json")
    write_outputs(tmp_path / "wrong.json", lambda text: "zebras")
    study = Study(file, out=tmp_path / "run", settings=["data.test.take=[0, 6]"])
    for split in ("val", "test"):
        study.unit("advinf").result(split)
    outside = [row for row in study.finished() if row.name != "advinf"]
    assert [(row.name, row.unit.seed, row.split, round(row.result.scores["BLEU-4"])) for row in outside] == [
        ("perfect", 0, "test", 100),
        ("seeds", 0, "test", 100),
        ("seeds", 1, "test", 0),
    ]
    assert {row.result.signature for row in outside} == {study.unit("advinf").result("test").signature}
    for table in tables(study, study.finished(), "test").values():
        rows = {row[0]: row for row in table.rows}
        assert rows["seeds"][1] == "2" and "perfect" in rows["advinf"]

    write_outputs(tmp_path / "perfect.json", lambda text: "zebras")
    assert [round(row.result.scores["BLEU-4"]) for row in study.finished() if row.name == "perfect"] == [0]


@pytest.mark.parametrize(("content", "cause"), [(None, "no such file"), ('{"v9": "a"}', "no caption of a validation")])
def test_an_unfit_file_stops_a_run_before_any_training(vcap, tmp_path, content, cause):
    if content:
        (tmp_path / "theirs.json").write_text(content)
    status, _, err = vcap("run", write_study(tmp_path, systems={"theirs": "theirs.json"}), "--out", tmp_path / "run")
    assert status == 2 and cause in err and "making" not in err


def test_published_outputs_with_numbers_for_ids_cover_the_test_clips(real_data, tmp_path):
    system = next(each for each in Study("msrvtt-5k", real_data, tmp_path / "run").systems() if "ve" in each.variant)
    assert len(system.predictions("test")) == 1432 and system.predictions("val") == {}
    assert "video7" in next(iter(system.predictions("test")))
