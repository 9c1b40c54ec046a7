import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcap_lib import InputError
from vcap_lib.data import Event, read_captioned_images, read_predictions, read_videos

ACTIVITYNET = {"v_a": {"timestamps": [[0, 2], [2, 5]], "sentences": ["A dog runs.", "It sits."]}}
YOUCOOK = {"database": {"a": {"subset": "validation", "annotations": [{"segment": [1, 3], "sentence": "cut it"}]}}}
MSRVTT = {
    "videos": [{"video_id": "video1", "split": "validate"}],
    "sentences": [{"video_id": "video1", "caption": "one"}, {"video_id": "video1", "caption": "two"}],
}
COCO = {"images": [{"id": 7, "file_name": "seven.jpg"}], "annotations": [{"image_id": 7, "caption": "a cat"}]}
MSVD_CSV = (
    "VideoID,Start,End,WorkerID,Source,AnnotationTime,Language,Description\n"
    "-abc,33,46,1,clean,5,English,A bird bathes.\n"
    "-abc,33,46,2,clean,5,German,Ein Vogel badet.\n"
    '-abc,33,46,3,clean,5,English,"A bird, wet."\n'
)
TABLE = "video,start,end,caption\n007,0,1:05.5,A café opens\n007,1:05.5,70,It closes\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    ("content", "name", "split", "events"),
    [
        (ACTIVITYNET, "v_a", None, [Event(("A dog runs.",), 0, 2), Event(("It sits.",), 2, 5)]),
        (YOUCOOK, "a", "val", [Event(("cut it",), 1, 3)]),
        (MSRVTT, "video1", "val", [Event(("one", "two"))]),
        (COCO, "7", None, [Event(("a cat",))]),
        ("vid1\tone\nvid1\ttwo\n", "vid1", None, [Event(("one", "two"))]),
        (MSVD_CSV, "-abc_33_46", None, [Event(("A bird bathes.", "A bird, wet."))]),
        (TABLE, "007", None, [Event(("A café opens",), 0, 65.5), Event(("It closes",), 65.5, 70)]),
    ],
)
def test_each_layout_is_read_from_the_fields_that_it_needs(saved, content, name, split, events):
    (video,) = read_videos(saved(content))
    assert (video.id, video.split, list(video.events)) == (name, split, events)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE, "utf-8-sig"),
        (TABLE, "utf-16"),
        (TABLE.replace("\n", "\r\n"), "utf-8"),
        (TABLE.replace(",", ";").replace(".5", ",5"), "utf-8"),
        (TABLE.replace(",", "\t"), "utf-8"),
        (TABLE.replace("video,start", "Video,Start (s)"), "utf-8"),
        ("My captions,,,\n\n" + TABLE + ",,,\n", "utf-8"),
    ],
)
def test_a_table_as_spreadsheets_save_it_gives_the_clean_result(saved, text, encoding):
    clean = read_videos(saved(TABLE))
    assert read_videos(saved(text, encoding)) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"v_a": {"timestamps": [[0, 1]], "sentences": []}}, "video 'v_a' has 1 timestamps but 0 sentences"),
        ({"sentences": [{"video_id": "video9"}]}, "id 'video9': caption"),
        ('{"v_a": ', "not valid JSON"),
        ("video,caption\na,one, two\n", "line 2: more cells than columns"),
        ("video,start,caption\na,soon,one\n", "line 2: 'soon' is not a time"),
        ("video,split,caption\na,train,one\na,test,two\n", "'a' is in two splits"),
        ("video,caption\na," + "x" * 10_001, "at most 10000 characters"),
        ("[" * 100_000, "nested too deeply"),
        ("", "holds no captions"),
    ],
    ids=range(9),
)
def test_a_fault_is_reported_with_its_file_and_place(saved, content, cause):
    with pytest.raises(InputError) as error:
        read_videos(path := saved(content))
    assert str(path) in str(error.value) and cause in str(error.value)


@pytest.mark.parametrize(
    ("content", "name", "captions"),
    [
        (COCO, "seven.jpg", ("a cat",)),
        ("a.jpg#0\tone\na.jpg#1\ttwo\n", "a.jpg", ("one", "two")),
        ('a "quoted start\thttps://example.org/a.jpg\n', "0", ('a "quoted start',)),
        ("a caption alone\n", "0", ("a caption alone",)),
    ],
)
def test_bank_layouts(saved, content, name, captions):
    (image,) = read_captioned_images(saved(content))
    assert (image.id, image.captions) == (name, captions)


def test_a_span_is_turned_round_and_cut_but_stays_as_annotated():
    event = Event(("x",), 12, 3)
    assert event.span(10) == (3, 10) and (event.start, event.end) == (12, 3)
    assert Event(("x",)).span(None) == (0, math.inf)


SAMPLES = [*map(json.dumps, (ACTIVITYNET, YOUCOOK, MSRVTT, COCO, [COCO["annotations"][0]])), MSVD_CSV, TABLE]
PIECES = ["", '"', ",", "\t", "\n", "null", "[]", "{}", "-1", "1e999", "NaN", "\\ud800", "\0", "é"]


@pytest.mark.parametrize("reader", [read_videos, read_captioned_images, lambda path: read_predictions(path, ["a"])])
@given(st.randoms(use_true_random=True))
def test_a_damaged_file_gives_a_result_or_names_itself(saved, reader, chance):
    for text in SAMPLES * 3:
        start = chance.randrange(len(text))
        path = saved(text[:start] + chance.choice(PIECES) + text[start + chance.randrange(12) :])
        try:
            assert isinstance(reader(path), list | dict)
        except InputError as error:
            assert str(path) in str(error)


@pytest.mark.parametrize(
    "text",
    [
        'a "red", wet dog\thttp://example.com/a,b.jpg\na cat\thttps://example.com/c\n',
        'caption\turl\na "red", wet dog\tHTTP://example.com/a.jpg\t\na cat\thttps://example.com/c\tnote\n',
        '"a ""red"", wet dog","http://example.com/a.jpg"\n"a cat";https://example.com/c\n',
        'a "red", wet dog\n\na cat\n',
    ],
)
def test_captions_without_ids_are_numbered_alike_however_they_were_saved(tmp_path, text):
    (tmp_path / "bank.tsv").write_text(text)
    found = [(entry.id, entry.captions) for entry in read_captioned_images(tmp_path / "bank.tsv")]
    assert found == [("0", ('a "red", wet dog',)), ("1", ("a cat",))]


def test_a_spreadsheet_s_quotes_round_id_and_caption_are_dropped(tmp_path):
    (tmp_path / "bank.txt").write_text('"a.jpg#0"\t"A dog"\t\na.jpg#1\t" Rex " says " woof "\n')
    (entry,) = read_captioned_images(tmp_path / "bank.txt")
    assert (entry.id, entry.captions) == ("a.jpg", ("A dog", '" Rex " says " woof "'))


@pytest.mark.parametrize(
    "text",
    [
        "My bank\na dog\thttp://example.com/a.jpg\n",
        "My bank\na.jpg#0\tA dog\n",
        "a.jpg#0,A dog\n",
        "a.jpg#0\tA dog\tchecked\n",
    ],
)
def test_a_line_that_does_not_fit_its_layout_is_named_and_not_taken_for_a_caption(tmp_path, text):
    (tmp_path / "bank.txt").write_text(text)
    with pytest.raises(InputError, match="line 1: expected"):
        read_captioned_images(tmp_path / "bank.txt")
