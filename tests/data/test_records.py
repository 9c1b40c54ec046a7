import datetime
import gzip
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vcap_lib import InputError
from vcap_lib.data import Columns, Event, Video, read_predictions, read_videos
from vcap_lib.data.dataset import DataSettings, load_dataset
from vcap_lib.data.events import read_events
from vcap_lib.data.media import matching_ids

PROMPT, TRUE, SAID = "Say what happens.", "A dog runs.", "A cat sits."
REFERENCES = [Video("b", (Event("A cook stirs."),)), Video("a", (Event(TRUE),))]
SRT = "1\n00:00:01,200 --> 00:00:04,000\nA dog\nruns.\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return save


def turns(*answers):
    return [{"from": who, "value": text} for each in answers for who, text in [("human", PROMPT), ("gpt", each)]]


def parts(text):
    asked = [{"type": "video", "video": {"video_file": "<placeholder>"}, "text": None}, {"text": PROMPT}]
    return [{"role": "user", "content": asked}, {"role": "assistant", "content": [{"reference": TRUE, "text": text}]}]


METRIC = {"answer": [TRUE], "pred": SAID, "video_id": "a"}
LOGS = [
    [{"doc_id": 0, "target": str([TRUE]), "filtered_resps": SAID, "B4": METRIC, "CIDEr": METRIC, "input": PROMPT}],
    {"args": {}, "logs": [{"doc": {"videoID": "a", "enCap": [TRUE]}, "resps": [["raw"]], "filtered_resps": [SAID]}]},
    {"vid": "a", "messages": parts(SAID)},
    [{"id": 0, "video": "a", "conversations": turns(TRUE), "response": SAID}],
    [{"video": {"path": "a"}, "prompt": {"text": PROMPT}, "gt": {"text": TRUE}, "output": {"text": SAID}}],
    [{"video": "a", "question": PROMPT, "answer": TRUE, "prediction": SAID, "meta": {"timestamp": 17}}],
]


@pytest.mark.parametrize("log", LOGS)
def test_a_log_gives_the_model_s_text_as_prediction_and_the_true_one_as_reference(saved, log):
    assert read_predictions(saved(log)) == {"a": [Event(SAID)]}
    assert read_videos(saved(log)) == [Video("a", (Event(TRUE),))]


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": {"text": PROMPT}},
        {"conversations": turns(TRUE)[:1]},
        {"reference": {"caption": TRUE}},
        {"question": PROMPT, "answer": TRUE},
        {"caption": TRUE, "result": {"prediction": SAID}},
        {"output": TRUE, "result": {"prediction": SAID}},
        {"doc": {"response": TRUE}, "llava": SAID},
        {"conversations": turns(TRUE), "llava": SAID},
        {"conversations": turns(TRUE, SAID)},
    ],
)
def test_a_text_that_may_not_be_the_model_s_is_refused_with_the_file_s_keys(saved, record):
    with pytest.raises(InputError, match=rf"--columns .*The file has video, {next(iter(record))}"):
        read_predictions(saved([{"video": "a", **record}]))


@pytest.mark.parametrize(
    "record",
    [
        {"id": 3, "video": "a", "conversations": turns(TRUE)},
        {"videos": ["a"], "messages": [{"role": "user", "content": PROMPT}, {"role": "assistant", "content": TRUE}]},
        {"path": "a", "cap": [TRUE], "fps": 25, "resolution": {"height": 720}},
    ],
)
def test_training_files_are_references(saved, record):
    assert read_videos(saved(record)) == read_videos(saved([record])) == [Video("a", (Event(TRUE),))]


def test_listed_statements_stay_with_their_caption_and_alone_change_a_key(saved):
    (video,) = read_videos(saved([{"vid": 1, "messages": parts(""), "extra_info": {"events": ["One.", "Two."]}}]))
    assert video == Video("1", (Event(TRUE, statements=("One.", "Two.")),)) and "Two." in repr(video)
    (video,) = read_videos(saved("video,caption,events\na,one,Summer party\n"))
    assert repr(video.events[0]) == "Event(sentences=('one',), start=0.0, end=inf)"


def test_a_log_without_ids_goes_by_the_references_that_it_repeats(saved):
    log = [{"prompt": PROMPT, "predict": SAID, "label": "a dog runs\n"}]
    assert read_predictions(saved(log), REFERENCES) == {"a": [Event(SAID)]}
    alike = [Video(name, (Event(TRUE),)) for name in "ba"]
    assert read_predictions(saved([*log, log[0] | {"predict": "x"}]), alike) == {"b": [Event(SAID)], "a": [Event("x")]}
    for references, count in [(alike, 2), (REFERENCES[:1], 0)]:
        with pytest.raises(InputError, match=f"'label' of entry 1 fits {count} references"):
            read_predictions(saved(log), references)


@pytest.mark.parametrize(
    "content",
    [
        {"a": SAID, "b": None},
        [{"image_id": "a", "caption": SAID}, {"image_id": "b", "caption": None}],
        [{"video": "a", "caption": TRUE, "pred": SAID}, {"video": "b", "caption": TRUE, "pred": float("nan")}],
        [{"video": "b", "output": None}, {"video": "a", "output": {"text": SAID}}],
        {"results": {"a": [{"sentence": SAID}], "b": [{"sentence": None}]}},
    ],
)
def test_a_null_prediction_is_missing(saved, content):
    assert read_predictions(saved(content)) == {"a": [Event(SAID)]}


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ({"doc": {"uid": "a"}, "mine": TRUE, "choices": [{"say": SAID}, {"say": "x"}]}, "doc.uid choices.0.say mine"),
        (f"A title\nUID;Mine;Theirs\na;{TRUE};{SAID}\n", "uid theirs mine"),
    ],
)
def test_named_columns_are_read_and_a_model_s_never_as_the_reference(saved, content, keys):
    video, said, true = keys.split()
    path = saved(content)
    columns = Columns(f"video=of_another_file,video={video},caption={said}")
    assert read_predictions(path, columns=columns) == {"a": [Event(SAID)]}
    with pytest.raises(InputError, match=r"--columns .*reference=KEY"):
        read_videos(path, columns=columns)
    assert read_videos(path, columns=Columns({"video": video, "reference": true})) == [Video("a", (Event(TRUE),))]


def test_a_caption_named_for_the_references_does_not_displace_a_prediction(saved):
    path = saved([{"video": "a", "desc": TRUE, "prediction": SAID}])
    with pytest.raises(InputError, match="both 'desc' and 'prediction'"):
        read_predictions(path, columns=Columns("caption=desc"))
    assert read_predictions(path, columns=Columns("reference=desc")) == {"a": [Event(SAID)]}


def test_a_study_names_its_columns_and_a_key_that_no_file_has_is_refused(saved, tmp_path):
    saved([{"uid": f"elsewhere/clips/{name}.mp4", "desc": TRUE} for name in "abc"], "all.json")
    clip = saved("", "clips/a.mp4")
    settings = {"annotations": "all.json", "videos": "clips"}
    columns = {"video": "uid", "caption": "desc"}
    assert load_dataset(DataSettings(**settings, columns=columns), tmp_path).media == {"elsewhere/clips/a.mp4": clip}
    with pytest.raises(InputError, match=r"has the key 'part'\. The keys are uid, desc"):
        load_dataset(DataSettings(**settings, columns=columns | {"split": "part"}), tmp_path)


def test_workbooks_parquet_and_gzip_give_the_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    sheet = book.create_sheet()
    for row in (["A title"], [], ["Video", "Start", "End", "Caption"], [7, datetime.time(1, 5), 70.5, TRUE]):
        sheet.append(row)
    sheet["B4"].number_format = "h:mm"
    book.save(tmp_path / "a.xlsx")
    record = {"video": {"path": "7"}, "start": 65, "end": 70.5, "caption": [TRUE]}
    pq.write_table(pa.Table.from_pylist([record | {"video": {"path": "7", "bytes": b"x"}}]), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(json.dumps(record).encode()))
    for path in list(tmp_path.iterdir()):
        assert read_videos(path) == [Video("7", (Event(TRUE, 65, 70.5),))]
        path.write_bytes(path.read_bytes()[:30])
        with pytest.raises(InputError, match=path.name):
            read_videos(path)


def test_a_folder_holds_a_text_or_subtitles_for_each_video(saved, tmp_path):
    saved(SRT, "clips/day/a.en.srt")
    assert read_videos(tmp_path / "clips") == [Video("day/a", (Event(TRUE, 1.2, 4),))]
    saved("A cat\nsits.\n", "clips/day/a.txt")
    assert read_predictions(tmp_path / "clips") == {"day/a": [Event(SAID)]}


@pytest.mark.parametrize(
    "content",
    [
        SRT,
        f"Begin Time - ss.msec\tEnd Time - ss.msec\tDescription\n1.2\t4.0\t{TRUE}\n",
        "Begin Time - hh:mm:ss.ms\tBegin Time - ss.msec\tEnd Time - hh:mm:ss.ms\tEnd Time - ss.msec\tText\n"
        f"00:00:01.200\t1.2\t00:00:04.000\t4.0\t{TRUE}\n",
        [{"video": "a", "events": [{"start": 1.2, "end": 4, "caption": TRUE}]}],
    ],
)
def test_timed_captions_serve_as_references_predictions_and_events(saved, content):
    path = saved(content, "a.txt")
    assert read_videos(path) == [Video("a", (Event(TRUE, 1.2, 4),))]
    assert read_predictions(path) == {"a": [Event(TRUE, 1.2, 4)]}
    assert list(read_events(path).values()) == [[(1.2, 4)]]


def test_timed_rows_of_several_videos_are_not_taken_for_one(saved):
    with pytest.raises(InputError, match="--columns video=KEY"):
        read_videos(saved("uid,start,end,caption\na,0,1,one\nb,0,1,two\n"))


@pytest.mark.parametrize("content", ["a_ms,b\n1200,4\n", [{"a_ms": 1200, "b": 4}]])
def test_times_under_other_names_are_refused_until_they_are_named(saved, content):
    with pytest.raises(InputError, match="--columns start=KEY,end=KEY"):
        read_events(saved(content))
    assert read_events(saved(content), columns=Columns("start=a_ms,end=b")) == {"": [(1.2, 4)]}


def test_an_id_with_folders_fits_the_one_id_that_it_ends_with():
    names = ["data/v_a.mp4", "C:\\clips\\test\\b.mp4", "x/c", "y/c", "test/d", "e"]
    matches = matching_ids(names, ["a", "train/b", "test/b", "c", "train/d", "clips/e.avi"])
    assert matches == {names[0]: "a", names[1]: "test/b", "e": "clips/e.avi"}


def test_a_paragraph_beside_its_own_sentences_is_no_doubt(saved):
    events = [{"sentence": TRUE, "timestamp": [0, 1]}, {"sentence": SAID, "timestamp": [1, 2]}]
    record = {"file_name": "a", "caption": f"{TRUE} {SAID}", "events": events, "source": "my films/a.mp4"}
    assert read_predictions(saved(record)) == {"a": [Event(f"{TRUE} {SAID}")]}
