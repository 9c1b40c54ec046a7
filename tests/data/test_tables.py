import json
import math
import unicodedata

import pytest
from PIL import Image

from vcap_lib import InputError
from vcap_lib.data import Event, Video, read_captioned_images, read_predictions, read_videos
from vcap_lib.data.annotations import read_ids
from vcap_lib.data.dataset import DataSettings, load_dataset


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file", encoding="utf-8"):
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("start_sec,end_sec", "30,90"),
        ("Begin Time (mm:ss),Stop Time (mm:ss)", "0:30,1:30"),
        ("startMs,endMs", "30000,90000"),
        ("Start (ms),End [s]", "30000,90"),
        ("from (min),to (min)", "0.5,1.5"),
        ("start_frame,end_frame,fps", "750,2250,25"),
        ("start_frame,stop_frame,start_timestamp,stop_timestamp", "1,2,00:00:30.00,00:01:30.00"),
        ("start,end", "3E+01,90.000"),
        ("start,end", '"30,0","90,000"'),
        ("start,duration", "30,60"),
        ("start,end,duration", "30,90,60"),
        ("start,end,duration", "30,,60"),
        ("start,end,timestamp", ',,"[30, 90]"'),
        ("timestamp", '"[30, 90]"'),
        ("Time", "0:30 - 1:30"),
    ],
)
def test_times_are_read_in_the_unit_of_their_header(saved, columns, cells):
    assert read_videos(saved(f"video,{columns},caption\na,{cells},one\n")) == [Video("a", (Event("one", 30, 90),))]


@pytest.mark.parametrize(
    ("columns", "cells", "cause"),
    [
        ("start_frame,end_frame", "750,2250", "'start_frame' counts frames"),
        ("start (ticks),end (ticks)", "1,2", "'start (ticks)' looks like times"),
        ("start,end_of_shot", "1,2", "'end_of_shot' looks like times"),
        ("timestamp", "12", "'timestamp' looks like times"),
        ("Anfang,Ende", "0:01,0:02", "'Anfang' looks like times"),
        ("start_min,start_sec", "1,30", "'start_min' and 'start_sec'"),
        ("start_ms,end_ms", '"1,500",2000', "thousands or a fraction"),
        ("start_ms,end_ms", "0:01,0:02", "not a time in 'start_ms'"),
        ("start,end", '5.5,"1,265"', "thousands or a fraction"),
        ("start,end", '"5,5",1.265', "thousands or a fraction"),
        ("fold", "3", "'fold' looks like a split"),
        ("is_train", "1", "'is_train' looks like a split"),
        ("caption (tr)", "bir", "'caption (tr)' and 'caption'"),
    ],
)
def test_a_column_that_cannot_be_used_is_refused_by_name(saved, columns, cells, cause):
    with pytest.raises(InputError) as error:
        read_videos(saved(f"video,{columns},caption\na,{cells},one\n"))
    assert cause in str(error.value)


@pytest.mark.parametrize("read", [read_videos, read_predictions])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("video,start,end,caption\na,0,,one\na,5,,two\n", "line 2: the event has a start but no end"),
        ("video,start,end,caption\na,0,5,one\na,5,,two\n", "line 3: the event has a start but no end"),
        ("video,start,caption\na,5,one\n", "a start but no end"),
        ("video,start,duration,caption\na,0,5,one\na,5,,two\n", "a start but no end"),
        ("video,start,end,caption\na,,5,one\n", "an end but no start"),
    ],
)
def test_half_a_span_is_refused(saved, read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(text))


def test_a_row_without_times_is_of_the_whole_video(saved):
    videos = read_videos(saved("video,start,end,caption\na,,,one\nb,1,2,two\n"))
    assert [video.events for video in videos] == [(Event("one"),), (Event("two", 1, 2),)]


@pytest.mark.parametrize(
    "times", [{"timestamp": [2, 5]}, {"segment": [2, 5]}, {"start": 2, "end": 5}, {"start_ms": 2000, "end_ms": 5000}]
)
def test_layouts_that_were_made_for_whole_clips_keep_any_times(saved, times):
    coco = [{"id": 7, "image_id": "a", "file_name": "other.mp4", "caption": "one", **times}]
    msrvtt = {
        "videos": [{"video_id": "a", "split": "test"}],
        "sentences": [{"video_id": "a", "caption": "one", **times}],
    }
    assert read_videos(saved({"annotations": coco})) == [Video("a", (Event("one", 2, 5),))]
    assert read_videos(saved(msrvtt)) == [Video("a", (Event("one", 2, 5),), split="test")]
    for content in (coco, {"results": {"a": [{"sentence": "one", **times}]}}):
        assert read_predictions(saved(content)) == {"a": [Event("one", 2, 5)]}


def test_one_faulty_time_does_not_drop_the_others(saved):
    annotations = [{"image_id": "a", "caption": "one", "timestamp": span} for span in ([2, 5], [5, None])]
    with pytest.raises(InputError, match="'timestamp' looks like times"):
        read_videos(saved({"annotations": annotations}))


def result_files(truth, output):
    """Four layouts of a file that keeps the true caption beside the model's."""
    texts = {truth: "the true text", output: "a dog"}
    return [
        [{"image_id": "a", **texts}],
        [{"video": "a", **texts}],
        {"results": {"a": [texts]}},
        f"video,{truth},{output}\na,the true text,a dog\n",
    ]


@pytest.mark.parametrize(
    ("truth", "output"),
    [
        *(("caption", name) for name in ("prediction", "response", "output", "pred", "model_output", "generated_text")),
        ("sentence", "response"),
        ("output", "prediction"),
        ("ground_truth", "caption"),
    ],
)
def test_the_model_s_text_is_scored_and_never_the_true_one(saved, truth, output):
    for content in result_files(truth, output):
        assert read_predictions(saved(content)) == {"a": [Event("a dog")]}


@pytest.mark.parametrize("truth", ["caption", "sentence"])
def test_two_columns_that_could_be_the_model_s_are_refused(saved, truth):
    for content in result_files(truth, "llava"):
        with pytest.raises(InputError, match=f"both '{truth}' and 'llava'"):
            read_predictions(saved(content))


def test_a_result_file_gives_its_true_captions_as_references(saved):
    assert read_videos(saved("video,caption,gt\na,one dog,the true text\n"))[0].events == (Event("the true text"),)
    assert read_videos(saved("video,caption,ref\na,one dog,17\n"))[0].events == (Event("one dog"),)


def test_a_spreadsheet_s_totals_and_pandas_floats_make_no_videos(saved):
    text = "video,start,end,caption\n101.0,1,2,a\xa0dog\nTotal,1,2,\n"
    assert read_videos(saved(text)) == [Video("101", (Event("a dog", 1, 2),))]


@pytest.mark.parametrize(("text", "cause"), [("```\na,one\n```", "fence"), ("a dog runs\tv1\n", "before the ids")])
def test_text_that_would_be_misread_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_videos(saved(text))


@pytest.mark.parametrize("column", ["set", "Data split", "usage"])
def test_a_split_is_known_by_its_values(saved, column):
    videos = read_videos(saved(f"video,caption,{column}\na,one,Training\nb,two,test\n"))
    assert [video.split for video in videos] == ["train", "test"]


TWO = ["it's one", "two, too"]


@pytest.mark.parametrize(
    "content",
    [
        {"a": TWO},
        {"a": [{"image_id": 1, "caption": text} for text in TWO]},
        [{"videoID": "a", "enCap": TWO, "chCap": ["一", "二"]}],
        {"video": "a", "captions": TWO},
        "".join(json.dumps({"video_id": "a", "caption": text}) + "\n" for text in TWO),
        {"images": [{"filename": "a", "sentences": [{"raw": text, "tokens": []} for text in TWO]}]},
        'video,caption1,caption_2,Caption (3)\na,it\'s one,"two, too",\n',
        f"video\tcaptions\na\t{TWO}\n",
        "video\tcaptions\na\t[\"it's one\" 'two, too']\n",
        'video,caption\na.mp4,it\'s one\nvideo,caption\na,"two, too"\n',
        "image_name| comment_number| comment\na| 0| it's one\na| 1   two, too\n",
    ],
)
def test_every_layout_of_two_captions_gives_one_event(saved, content):
    assert read_videos(saved(content)) == [Video("a", (Event(TWO),))]


def test_a_record_pairs_its_spans_with_its_sentences(saved):
    record = {"video_id": "a", "timestamps": [[0, 1.5], [2, 3]], "sentences": TWO}
    assert read_videos(saved([record]))[0].events == (Event(TWO[0], 0, 1.5), Event(TWO[1], 2, 3))


def test_a_bank_takes_kaggle_s_stray_quotes_and_karpathy_s_file_names(saved):
    (entry,) = read_captioned_images(saved('image_name| comment_number| comment\n1.jpg| 0| " Rex " barks .\n'))
    assert (entry.id, entry.captions) == ("1.jpg", ('" Rex " barks .',))
    path = saved(
        {"dataset": "coco", "images": [{"filename": "1.jpg", "split": "restval", "sentences": [{"raw": "x"}]}]}
    )
    assert read_captioned_images(path)[0].id == "1.jpg" and read_videos(path)[0].split == "train"


@pytest.mark.parametrize(
    "content",
    [
        {"b": "a cat", "a": ["a dog"]},
        {"results": {"b": "a cat", "a": "a dog"}},
        '{"id": "b", "prediction": "a cat"}\n{"id": "a", "prediction": "a dog"}\n',
        "video,caption,prediction\nb,the truth,a cat\na,the truth,a dog\n",
        "b,a cat\na,a dog\n",
        "My run,\n,\nb,a cat\na,a dog\n",
        "b\ta cat\na\ta dog\n",
        "a dog\na cat\n",
    ],
)
def test_predictions_go_by_their_ids_wherever_they_have_any(saved, content):
    assert read_predictions(saved(content), ["a", "b"]) == {"a": [Event("a dog")], "b": [Event("a cat")]}


def test_lines_with_other_ids_are_not_matched_by_order_and_a_comma_is_no_id(saved):
    assert list(read_predictions(saved("x2;a cat\nx1;a dog\n"), ["a", "b"])) == ["x2", "x1"]
    with pytest.raises(InputError, match="end in ids"):
        read_predictions(saved("a cat,b\na dog,a\n"), ["a", "b"])
    assert read_predictions(saved("v2 a cat\nv1 a dog\n"), ["v1", "v2"])["v1"] == [Event("a dog")]
    assert read_predictions(saved("First, a dog\nThen, a cat\n"), ["a", "b"])["b"] == [Event("Then, a cat")]


@pytest.mark.parametrize(
    "content",
    [
        'video_id\n"a"\nb,\n',
        ["a", "b"],
        {"a": "A paragraph.", "b": "Another."},
        {name: {"timestamps": [[0, 1]], "sentences": ["x"]} for name in "ab"},
    ],
)
def test_ids_come_from_a_list_or_from_annotations(saved, content):
    assert read_ids(saved(content)) == ["a", "b"]


def test_a_study_s_encoding_must_be_named_and_its_remarks_name_what_was_ignored(saved, tmp_path):
    rows = "video;start;end;video_duration;caption;split;notes\na;0;9;5;güneş;train;x\nb;0;1;5;y;val\nc;0;1;5;z;test\n"
    saved(rows, "tr.csv", "cp1254")
    with pytest.raises(InputError, match=r"tr.csv: line 2 is not UTF-8.*--encoding cp1252.*data.encoding"):
        load_dataset(DataSettings(annotations="tr.csv"), tmp_path)
    dataset = load_dataset(DataSettings(annotations="tr.csv", encoding="windows-1254"), tmp_path)
    lines = "\n".join(dataset.remarks.lines())
    assert "'notes' were ignored" in lines and "end after their video" in lines
    assert dataset.videos[0].events[0].sentences == ("güneş",)


@pytest.mark.parametrize(
    ("written", "named"),
    [
        ("utf-8-sig", "cp1254"),
        ("utf-16", "cp1254"),
        ("utf-32", None),
        ("utf-16-be", "utf-16-be"),
        ("cp1254", "cp1254"),
    ],
)
def test_a_byte_order_mark_or_else_the_name_gives_the_encoding(saved, written, named):
    assert read_videos(saved("a\tışık\n", encoding=written), named) == [Video("a", (Event("ışık"),))]


def test_an_encoding_is_for_files_that_are_not_unicode(saved):
    decomposed = unicodedata.normalize("NFD", "a\tçay\n")
    assert read_videos(saved(decomposed), "cp1254")[0].events == (Event("çay", 0, math.inf),)
    for encoding, cause in [("ascii", "line 1 is not ASCII"), ("turkish", "unknown encoding")]:
        with pytest.raises(InputError, match=cause):
            read_videos(saved("a\tçay\n", encoding="cp1254"), encoding)


def test_ids_labels_and_files_are_found_with_or_without_an_extension(saved, tmp_path):
    saved("video,caption\na.mp4,一个男人正在切番茄\nb.mp4,两只 狗\nc.mp4,z\n", "all.csv")
    saved({"a": {"cooking": 1}}, "labels.json")
    (tmp_path / "a.mkv").touch()
    splits = {
        split: {"ids": saved(name, split).name} for split, name in zip(["train", "val", "test"], "abc", strict=True)
    }
    dataset = load_dataset(DataSettings(annotations="all.csv", labels="labels.json", videos=".", **splits), tmp_path)
    assert [(video.id, video.label) for video in dataset.split("train")] == [("a.mp4", "cooking")]
    assert dataset.media == {"a.mp4": tmp_path / "a.mkv"}


def test_a_table_s_spans_are_held_against_the_video_s_file(saved, tmp_path):
    frames = [Image.new("L", (8, 8), 60 * at) for at in range(4)]
    for name in "ab":
        frames[0].save(tmp_path / f"{name}.gif", save_all=True, append_images=frames[1:], duration=500)
    (tmp_path / "c.gif").touch()
    saved("video,start,end,caption\na,0,2,fits\nb,0,1,fits\nb,1,9,late\nc,0,9,unreadable\n", "all.csv")
    dataset = load_dataset(DataSettings(annotations="all.csv", videos="."), tmp_path)
    assert dataset.remarks.names == {"spans that end after their video, cut to it": ["b"]}
