import json

import pytest
from pytest import approx

from vcap_lib import InputError
from vcap_lib.data import Event, Video, read_predictions
from vcap_lib.data.predictions import with_ids_of
from vcap_lib.evaluation import score, score_captions

GUITAR, BALL = "a man plays the guitar", "a dog chases the ball"


def test_plain_texts_score_as_events_do():
    videos = [Video("1", (Event((GUITAR, "someone makes music")),)), Video("2", (Event(BALL),))]
    expected = score({"1": [Event(GUITAR)], "2": [Event(("a dog sleeps",))]}, videos, "sentence", meteor=False)
    found = score_captions(
        {1: GUITAR, 2: ["a dog sleeps"]}, {1: [GUITAR, "someone makes music"], "2": BALL}, meteor=False
    )
    assert (found.scores, found.signature) == (expected.scores, expected.signature)
    assert found.scores["Length"] == 4 and found.statistics["correct_1"].tolist() == [5, 2]


@pytest.mark.parametrize(
    ("predictions", "references", "cause"),
    [([GUITAR], {1: GUITAR}, "need ids"), ({1: GUITAR}, [GUITAR], "need ids"), ({1: None}, {1: GUITAR}, "of '1'")],
)
def test_texts_of_another_shape_are_refused(predictions, references, cause):
    with pytest.raises(InputError, match=cause):
        score(predictions, references, "paragraph")


@pytest.mark.parametrize(
    ("names", "ids", "expected"),
    [
        ("7010 12", "video7010 video7011", "video7010 12"),
        ("video1 video2", "1 2", "1 2"),
        ("391895", "COCO_val2014_000000391895.jpg", "COCO_val2014_000000391895.jpg"),
        ("a.MP4 b v_c", "a v_b c.mkv", "a v_b c.mkv"),
        ("a a.mp4", "a", "a a.mp4"),
        ("a", "a.mp4 a.avi", "a"),
        ("7", "video7 clip8", "7"),
        ("7", "video7 video07", "7"),
        ("clip7", "video7", "clip7"),
        ("take.1", "take", "take.1"),
    ],
)
def test_ids_are_matched_only_where_one_fits(names, ids, expected):
    assert list(with_ids_of({name: [] for name in names.split()}, ids.split())) == expected.split()


def test_a_logged_run_with_numbers_for_ids_is_scored(tmp_path):
    rows = [{"image_id": 7010, "caption": GUITAR}, {"image_id": 7011, "caption": BALL}]
    (tmp_path / "run.json").write_text(json.dumps({"predictions": rows, "scores": {"CIDEr": 1}}))
    references = {"video7011": BALL, "video7010": GUITAR}
    result = score(read_predictions(tmp_path / "run.json"), references, "paragraph", meteor=False)
    assert result.scores["BLEU-4"] == approx(100)


def test_empty_references_are_left_out_and_refused_if_all_are():
    result = score_captions({1: GUITAR, 2: BALL}, {1: ["", GUITAR], 2: " "}, protocol="paragraph", meteor=False)
    assert result.scores["ROUGE-L"] == approx(100) and "1 reference videos have no caption" in str(result.warnings)
    with pytest.raises(InputError, match="no caption"):
        score_captions({1: GUITAR}, {1: [""]})
