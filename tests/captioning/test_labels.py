"""Labelling a folder, with a function that names a video's colour."""

import json
import shutil
import threading
from pathlib import Path

import pytest
from chat_server import serving
from colour_model import write_function_model
from PIL import Image
from tiny import write_video
from tiny_vlm import write_scenes, write_vlm

from vcap_lib import InputError
from vcap_lib.captioning.corpus import CorpusVideo, each_video, find_videos
from vcap_lib.captioning.labels import RESULTS, LabelFolder, Provenance
from vcap_lib.data import Event, Video, read_predictions

RED, BLUE = [(200, 30, 30)] * 8, [(30, 30, 200)] * 8


def write_frames(folder, names=("1.png", "2.png")):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", (32, 24), BLUE[0]).save(folder / name)


@pytest.fixture
def label(tmp_path, monkeypatch, vcap):
    """Runs the command on two videos, and returns its status, the videos that it described, and stderr."""
    monkeypatch.chdir(tmp_path)
    write_function_model(tmp_path / "model")
    write_video(Path("corpus/a/clip.mp4"), RED)
    write_video(Path("corpus/b/c/clip.MP4"), BLUE)

    def run(*options, corpus="corpus", out="labels", format="sidecar", events="whole"):
        Path("asked.log").write_text("")
        command = ["caption", corpus, "--out", out, "--format", format, "--events", events]
        status, _, err = vcap(*command, "--model", "model", "--trust-code", *options)
        return status, Path("asked.log").read_text().split(), err

    return run


def sidecars(folder="labels"):
    return {file.relative_to(folder).as_posix(): file.read_text() for file in Path(folder).rglob("*.txt")}


def rows(folder="labels"):
    return [json.loads(line) for line in Path(folder, "metadata.jsonl").read_text().splitlines()]


def test_a_search_finds_videos_and_numbered_frames_and_nothing_else(tmp_path):
    for name in ("x.mp4", "x.avi", "v1.2.mov", "s/x.mp4", "s/1.jpg", "s/._x.mp4", ".git/y.mp4", "out/z.mp4", "n.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    write_frames(tmp_path / "s/take.1", ["f_01.png", "f_02.png", "cover.png"])
    write_frames(tmp_path / "art", ["logo.png"])
    (tmp_path / "s/loop").symlink_to(tmp_path)
    names = [video.name for video in find_videos([tmp_path], tmp_path / "out")]
    assert names == ["s/take.1", "s/x", "v1.2", "x.avi", "x.mp4"]
    assert find_videos([tmp_path / "s/take.1"]) == [CorpusVideo(tmp_path / "s/take.1", "take")]
    assert [video.name for video in find_videos([tmp_path / "out", tmp_path / "s"])][:2] == ["out/z", "s/take.1"]


def test_paths_are_mirrored_and_only_what_is_missing_or_changed_is_described_again(label):
    assert label()[:2] == (0, ["clip", "clip"])
    assert sidecars() == {"a/clip.txt": "A red field.", "b/c/clip.txt": "A blue field."}
    write_video(Path("corpus/new.mp4"), RED)
    write_video(Path("corpus/a/clip.mp4"), BLUE)
    Path("labels/b/c/clip.txt").unlink()
    assert label()[:2] == (0, ["clip", "new"])
    assert sidecars()["a/clip.txt"] == sidecars()["b/c/clip.txt"] == "A blue field."
    assert label(format="text")[:2] == (0, []) and "0:02.0  A red" in sidecars()["new.txt"]
    assert label(corpus=shutil.move("corpus", "moved"))[:2] == (0, []) and sidecars()["new.txt"] == "A red field."
    assert not list(Path("labels").rglob("*-1.*"))


def test_another_model_or_other_events_are_not_finished(label, tmp_path):
    label(format="srt")
    write_function_model(tmp_path / "model", "wall")
    assert len(label()[1]) == 2 and sidecars()["a/clip.txt"] == "A red wall."
    assert label(format="srt")[1] == [] and "wall" in Path("labels/a/clip.srt").read_text()
    Path("events.csv").write_text("video,start,end\na/clip,0,1\nb/c/clip,0,1\n")
    assert len(label(events="events.csv")[1]) == 2
    Path("events.csv").write_text("video,start,end\na/clip,0,1\nb/c/clip,0,2\n")
    assert len(label(events="events.csv")[1]) == 1


def test_json_says_where_it_came_from_and_can_be_scored(label):
    label(format="json")
    file = Path("labels/a/clip.json")
    assert json.loads(file.read_text()).items() >= {"source": "../corpus/a/clip.mp4", "model": "model"}.items()
    assert read_predictions(file) == {"a/clip": [Event(("A red field.",), 0, 2)]}


def test_a_user_s_own_and_corrected_sidecars_stay_and_the_other_videos_go_on(label):
    Path("corpus/a/clip.txt").write_text("mine")
    status, asked, err = label(out="corpus")
    assert (status, len(asked)) == (2, 1) and "a/clip.txt" in err
    Path("corpus/b/c/clip.txt").write_text("corrected")
    write_video(Path("corpus/new.mp4"), RED)
    assert label(out="corpus")[1] == ["new"]
    assert sidecars("corpus") == {"a/clip.txt": "mine", "b/c/clip.txt": "corrected", "new.txt": "A red field."}


def test_a_second_corpus_does_not_take_the_first_one_s_files(label):
    label()
    write_video(Path("other/a/clip.mp4"), BLUE)
    assert label(corpus="other")[1] == ["clip"] and label(corpus="other")[1] == label()[1] == []
    assert (sidecars()["a/clip.txt"], sidecars()["a/clip-1.txt"]) == ("A red field.", "A blue field.")


@pytest.mark.parametrize("out", ["labels", "corpus", "corpus/labels"])
def test_each_row_of_the_metadata_names_its_video_inside_the_folder(label, out):
    write_frames(Path("corpus/frames"))
    write_video(Path("corpus/a/clip.avi"), BLUE)
    assert label(out=out, format="jsonl")[0] == 0
    assert label(out=out, format="jsonl")[:2] == (0, [])
    *files, frames = rows(out)
    assert {row["file_name"]: row["caption"] for row in files} == {
        "a/clip.avi": "A blue field.",
        "a/clip.mp4": "A red field.",
        "b/c/clip.MP4": "A blue field.",
    }
    assert all(Path(out, row["file_name"]).samefile(Path("corpus", row["file_name"])) for row in files)
    assert Path(out, frames["file_name"]).is_file() and frames["source"].endswith("frames")
    Path("corpus/a/clip.avi").unlink()
    assert label(out=out, format="jsonl")[:2] == (0, []) and len(rows(out)) == 3


def test_a_link_takes_no_place_of_a_user_s_file_and_the_metadata_none_of_theirs(label):
    mine = write_video(Path("labels/a/clip.mp4"), BLUE).read_bytes()
    label(format="jsonl")
    assert Path("labels", rows()[0]["file_name"]).samefile("corpus/a/clip.mp4")
    assert Path("labels/a/clip.mp4").read_bytes() == mine
    Path("labels/metadata.jsonl").write_text("mine")
    assert label(format="jsonl")[0] == 2 and Path("labels/metadata.jsonl").read_text() == "mine"


def test_failed_videos_are_named_and_an_interrupted_run_goes_on(label):
    Path("corpus/a/broken.mp4").write_text("no video")
    for name in ("a/green", "b/stop"):
        write_video(Path(f"corpus/{name}.mp4"), [(30, 200, 30)] * 8)
    write_video(Path("corpus/last.mp4"), RED)
    status, _, err = label(format="jsonl")
    assert status == 130 and "a/broken.mp4" in err and "green.mp4: RuntimeError: out of memory" in err
    assert len(rows()) == 2
    Path("corpus/b/stop.mp4").unlink()
    Path("labels", RESULTS, "a/clip.json").write_text('{"sour')
    assert label(format="jsonl")[:2] == (2, ["clip", "green", "last"]) and len(rows()) == 3


def test_a_fault_that_every_video_meets_ends_the_run():
    tried = []

    def work(video):
        tried.append(video)
        raise InputError("the model could not be loaded")

    with pytest.raises(InputError):
        list(each_video(work, [CorpusVideo(Path(f"{at}.mp4"), str(at)) for at in range(9)]))
    assert len(tried) == 3


def test_two_runs_with_several_videos_in_work_share_a_folder(tmp_path):
    for at in range(16):
        (tmp_path / f"{at}.mp4").write_text(str(at))
    together = threading.Barrier(8, timeout=60)

    def run(share):
        folder = LabelFolder(tmp_path / "labels", "sidecar")

        def caption(video):
            together.wait()
            return Video(video.name, (Event((video.name,), 0, 1),))

        def work(video):
            return folder.label(video, Provenance("m", "", {}), lambda: caption(video))

        list(each_video(work, folder.named(find_videos([tmp_path]))[share::2], at_once=4))

    (other := threading.Thread(target=run, args=[1])).start()
    run(0)
    other.join()
    assert sidecars(tmp_path / "labels") == {f"{at}.txt": str(at) for at in range(16)}


def test_a_name_that_another_run_took_meanwhile_is_not_written(tmp_path):
    runs = []
    for part in "ab":
        folder = LabelFolder(tmp_path / "labels", "sidecar")
        runs.append((folder, *folder.named(find_videos([write_video(tmp_path / part / "clip.mp4", RED)]))))
    (first, a), (second, b) = runs
    first.label(a, Provenance("m", "", {}), lambda: Video("clip", (Event(("first",), 0, 1),)))
    with pytest.raises(InputError, match="another run"):
        second.label(b, Provenance("m", "", {}), pytest.fail)
    assert sidecars(tmp_path / "labels") == {"clip.txt": "first"}


def test_set_reaches_a_pretrained_model_s_settings_and_each_counts_in_finished(tmp_path, vcap):
    video = write_scenes(tmp_path / "a", "rb")
    command = ["caption", video, "--model", write_vlm(tmp_path / "vlm"), "--events", "whole", "--out", tmp_path / "out"]
    changes = [[], [], ["--set", "frames=3"], ["--set", "vlm.frames=3"], ["--prompt", "red", "--set", "max_tokens=2"]]
    finished = ["1 finished" in vcap(*command, "--format", "json", *change)[2] for change in changes]
    assert finished == [False, True, False, True, False]
    result = json.loads((tmp_path / "out/a.json").read_text())
    assert result["prompt"] == "red" and len(result["results"]["a"][0]["sentence"].split()) <= 2
    for setting, cause in [("frame=3", "Did you mean 'frames'"), ("frames", "KEY=VALUE"), ("tidy=no", "unknown")]:
        status, _, err = vcap(*command, "--set", setting)
        assert status == 2 and cause in err


def test_a_server_gets_several_videos_at_once_and_a_rerun_asks_only_for_what_failed(tmp_path, vcap):
    for at in range(4):
        write_video(tmp_path / f"corpus/{at}.mp4", RED)
    together = threading.Barrier(4, timeout=60)
    with serving(lambda request: "A field." if together.wait() == 0 else "") as server:
        command = ["caption", tmp_path / "corpus", "--out", tmp_path, "--format", "jsonl", "--events", "whole"]
        command += ["--endpoint", server.url, "--model", "large"]
        status, _, err = vcap(*command)
        assert status == 2 and err.count(".mp4: ") == 3 and len(rows(tmp_path)) == 1
        server.answer = lambda request: "A field."
        assert vcap(*command, "--set", "concurrency=2")[0] == 0
    assert len(server.requests) == 7 and [row["model"] for row in rows(tmp_path)] == ["large"] * 4


def test_two_jobs_label_a_folder_and_go_on_past_a_broken_video(label, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")  # which a run with jobs sets for good
    Path("corpus/broken.mp4").write_text("not a video")
    status, asked, err = label("--jobs=2")
    assert (status, asked) == (2, ["clip", "clip"]) and "broken.mp4" in err
    assert sidecars() == {"a/clip.txt": "A red field.", "b/c/clip.txt": "A blue field."}
    assert label()[1] == []
