"""`vcap fetch`, against a local server alone."""

import io
import json
import shlex
import shutil
import tempfile
from pathlib import Path
from urllib.request import urlopen

import publisher
import pytest
from filelock import FileLock
from tiny import BACKBONE, TRAINING

from vcap_lib import InputError
from vcap_lib.data import read_videos
from vcap_lib.data.annotations import read_file_names, read_ids, read_labels
from vcap_lib.data.banks import list_shards
from vcap_lib.data.fetching.catalogue import BY_HAND, SOURCES, msvd_captions
from vcap_lib.data.fetching.download import download, unpack
from vcap_lib.study import Study
from vcap_lib.study.check import needed_paths
from vcap_lib.study.loading import packaged

CONTENT = bytes(range(256)) * 1000
FEW_CLIPS = [f"--set=data.{split}.take=[0,{count}]" for split, count in (("train", 12), ("val", 4), ("test", 4))]
YOUCOOK = "youcook2/youcookii_annotations_trainval"
FULL_SIZE = ["msvd", "msvd-laptop", "msrvtt", "msrvtt-inception", "msrvtt-laptop"]
FULL_SIZE += ["activitynet", "activitynet-thesis", "activitynet-classes"]


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with publisher.serving({"/file": CONTENT}) as server:

        def only_ours(request, **options):
            assert request.full_url.startswith(f"{server.url}/")
            return urlopen(request, **options)

        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr("vcap_lib.data.fetching.download.urlopen", only_ours)
        yield server


@pytest.fixture
def fetch(vcap, server, tmp_path):
    return lambda *arguments: vcap("fetch", *arguments, "--data", tmp_path, "--mirror", server.url)


def names_in(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_a_broken_download_goes_on_where_it_broke(server, tmp_path):
    server.cuts = [1000, 500]
    download(f"{server.url}/file", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert [asked for _, asked in server.asked] == [None, "bytes=1000-", "bytes=1500-"]


@pytest.mark.parametrize("then", ["same", "changed", "no ranges", "part is whole"])
def test_half_a_file_never_gets_its_name_and_the_next_call_completes_it(server, tmp_path, then):
    server.cuts = [1000, 0]
    with pytest.raises(InputError, match="ended after 1,000 of 256,000 bytes"):
        download(f"{server.url}/file", tmp_path / "file")
    assert names_in(tmp_path) == ["file.part"]
    server.files["/file"], server.resumes = CONTENT[::-1] if then == "changed" else CONTENT, then != "no ranges"
    if then == "part is whole":
        (tmp_path / "file.part").write_bytes(CONTENT)
    download(f"{server.url}/file", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == server.files["/file"] and server.asked[2][1]


@pytest.mark.parametrize("shift", [-300, 300])
def test_a_range_that_starts_elsewhere_than_asked_gives_the_right_file(server, tmp_path, shift):
    server.cuts, server.shift = [1000], shift
    download(f"{server.url}/file", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert len(server.asked) == (2 if shift < 0 else 3)  # only a gap makes it start anew


def test_a_server_that_gives_only_short_ranges_is_asked_until_the_file_is_whole(server, tmp_path):
    server.cuts, server.longest_range = [1000], 100_000
    download(f"{server.url}/file", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == CONTENT and len(server.asked) == 4


@pytest.mark.parametrize("stray", [".DS_Store", "._clip.avi", "Thumbs.db", "README.txt", "old/.keep"])
def test_a_stray_file_does_not_pass_for_the_videos(fetch, tmp_path, stray):
    (tmp_path / "msvd/videos/old").mkdir(parents=True)
    (tmp_path / "msvd/videos" / stray).touch()
    assert "YouTubeClips.tar" in fetch("msvd-laptop", "--dry-run")[1]


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="no second file system")
def test_files_are_unpacked_through_links_to_another_disk_beside_what_is_there(fetch, server, tmp_path):
    server.files |= publisher.coco()
    (tmp_path / "coco").mkdir()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        Path(disk, "val2017").mkdir()
        Path(disk, "val2017/notes.txt").write_text("mine")
        for name in ("val2017", "captions_val2017.json"):
            (tmp_path / "coco" / name).symlink_to(Path(disk, name))
        assert fetch("coco", "--yes")[0] == 0
        assert len(list(Path(disk, "val2017").iterdir())) == 5001 and Path(disk, "captions_val2017.json").exists()


def test_a_folder_that_was_left_half_filled_is_completed(fetch, server, tmp_path, monkeypatch):
    server.files |= publisher.coco()
    move = shutil.move

    def until_the_third(file, place):
        if len(names_in(tmp_path / "coco/val2017")) == 3:
            raise OSError("the disk is gone")
        move(file, place)

    with monkeypatch.context() as failing:
        failing.setattr("shutil.move", until_the_third)
        assert fetch("coco", "--yes")[0] == 2
    assert fetch("coco", "--yes")[0] == 0 and len(list((tmp_path / "coco/val2017").iterdir())) == 5000


@pytest.mark.parametrize("pack", [publisher.zipped, publisher.tarred])
def test_no_path_or_link_in_an_archive_leads_out_of_the_folder(tmp_path, pack):
    files = {"../up.avi": b"1", f"{tmp_path}/absolute.avi": b"2", "..\\back.avi": b"3", "a/._hidden.avi": b"4"}
    links = {"link.avi": str(tmp_path), "link.avi/through.avi": b"5"} if pack is publisher.tarred else {}
    archive = tmp_path / ("a.zip" if pack is publisher.zipped else "a.tar")
    archive.write_bytes(pack(files | links))
    unpack(archive, r".*\.avi", tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {archive.name, "out"}
    assert {path.name for path in (tmp_path / "out").iterdir()} - {"through.avi"} == {"up.avi", "absolute.avi"}


def test_one_fetch_and_one_run_give_a_report_beside_published_figures(fetch, vcap, server, tmp_path):
    server.files |= publisher.msvd()
    (tmp_path / "msvd/videos").mkdir(parents=True)
    status, out, err = fetch("msvd-laptop", "--yes", *FEW_CLIPS)
    assert status == 0 and out.startswith("Terms: MSVD") and "About 1.8 GB" in out and out.endswith("ready to run\n")
    assert "sents_test_lc_nopunc.txt has 1,340 captions, and published scores rest on 27,763" in err
    assert len(names_in(tmp_path / "msvd/videos")) == 1970 and len(names_in(tmp_path / "msvd")) == 5
    first = read_videos(tmp_path / "msvd/sents_train_lc_nopunc.txt")[0]
    assert first.events[0].sentences == ("a dog runs", "the dog s toy runs on a hill")
    assert read_file_names(tmp_path / "msvd/youtube_mapping.txt")[first.id] == publisher.MSVD_CLIPS[0]

    asked = len(server.asked)
    status, out, _ = fetch("msvd", *FEW_CLIPS, "--set=run=[s2vt]")
    assert status == 0 and out.startswith("Nothing to download.") and len(server.asked) == asked

    small = [f"{model}={json.dumps(TRAINING)}" for model in ("generator", "transformer")]
    small += [f"streams.appearance={{backbone: {BACKBONE}, size: 32}}", "decoding.samples=4", "metrics=[]", "also=[]"]
    options = [*FEW_CLIPS, *(f"--set={each}" for each in small), "--no-notebooks"]
    assert vcap("run", "msvd-laptop", "--data", tmp_path, "--out", tmp_path / "run", *options)[0] == 0
    report = (tmp_path / "run/index.html").read_text()
    assert "SwinBERT (published)" in report and "120.6" in report and "670 standard test clips" in report
    assert "published" not in (tmp_path / "run/tables/all_systems_val.md").read_text()


def test_msrvtt_gets_its_official_split(fetch, server, tmp_path):
    server.files |= publisher.msrvtt()
    assert fetch("msrvtt-laptop", "--yes", *FEW_CLIPS)[0] == 0
    videos = [video for file in (tmp_path / "msrvtt").glob("*.json") for video in read_videos(file)]
    numbers = {
        split: [int(each.id[5:]) for each in videos if each.split == split] for split in ("train", "val", "test")
    }
    assert numbers == {"train": [*range(6513)], "val": [*range(6513, 7010)], "test": [*range(7010, 10_000)]}
    assert (tmp_path / "msrvtt/videos/video1.mp4").read_bytes() == publisher.clip(1, "mp4")


def test_activitynet_gets_its_text_and_no_true_label_of_a_test_video(fetch, server, tmp_path):
    server.files |= publisher.activitynet()
    status, out, _ = fetch("activitynet", "--yes")
    assert status == 2 and "test: 2,457 videos" in out and out.count("missing: ") == 4
    assert "request form" in out and f"anywhere under {tmp_path}/activitynet/videos" in out
    ids = read_ids(tmp_path / "activitynet/ae_val_ids.txt")
    labels = read_labels(tmp_path / "activitynet/class_scores.json")
    trained = {video.id for video in read_videos(tmp_path / "activitynet/train.json")}
    assert ids == sorted(ids) and {name for name, label in labels.items() if label == "True"} == trained


def test_a_bank_comes_by_its_name_and_a_file_that_is_there_stays(fetch, server, tmp_path):
    server.files |= publisher.coco()
    assert fetch("coco", "--yes")[0] == 0 and names_in(tmp_path / "coco") == ["captions_val2017.json", "val2017"]
    server.files |= publisher.msvd()
    (tmp_path / "msvd/videos").mkdir(parents=True)
    for name in ("youtube_mapping.txt", "videos/mine.avi"):
        (tmp_path / "msvd" / name).write_text("mine vid1")
    fetch("msvd", "--yes")
    assert (tmp_path / "msvd/youtube_mapping.txt").read_text() == "mine vid1" and len(names_in(tmp_path / "msvd")) == 5
    assert "/msvd/YouTubeClips.tar" not in dict(server.asked)


@pytest.mark.parametrize(("answer", "agreed"), [("y\n", True), ("n\n", False), ("\n", False), ("", False)])
def test_nothing_happens_until_the_user_agrees(fetch, server, tmp_path, monkeypatch, answer, agreed):
    server.files |= publisher.youcook2()
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    status, out, err = fetch("youcook2")
    assert "non-commercial" in out and "About 1 MB" in out and ("--yes" in err) != agreed
    assert (status == 0) == bool(server.asked) == bool(names_in(tmp_path)) == agreed


def test_an_archive_that_the_user_brought_is_used_and_kept(fetch, server, tmp_path):
    (archive := tmp_path / "youcook2/downloads/youcookii_annotations_trainval.tar.gz").parent.mkdir(parents=True)
    archive.write_bytes(*publisher.youcook2().values())
    assert fetch("youcook2", "--yes")[0] == 0 and not server.asked and archive.exists()
    assert len(read_videos(tmp_path / f"{YOUCOOK}.json")) == 1790


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "answered 404"),
        (b"<html>Sign in</html>", "a web page instead of the file"),
        (b"nonsense", "no archive"),
        (publisher.youcook2()[f"/{YOUCOOK}.tar.gz"][:-2000], "cut short"),
        (publisher.tarred({"other.json": b"{}"}), "holds no file like"),
        (publisher.tarred({f"{YOUCOOK}.json": b'{"database": {"a": {}}}'}), "1 videos instead of 1,790"),
    ],
    ids=["absent", "page", "nonsense", "cut", "other", "count"],
)
def test_a_wrong_download_is_named_and_nothing_is_put_in_place(fetch, server, tmp_path, content, cause):
    server.files |= {f"/{YOUCOOK}.tar.gz": content} if content else {}
    status, _, err = fetch("youcook2", "--yes")
    message = err.splitlines()[-1]
    assert status == 2 and cause in message and f"{tmp_path}/youcook2/downloads/" in message
    assert names_in(tmp_path / "youcook2") == ["downloads"] and not (tmp_path / "youcook2/.unpacking").exists()


def test_two_fetches_do_not_write_one_file(fetch, server, tmp_path):
    with FileLock(tmp_path / "youcook2/.fetch.lock"):
        status, _, err = fetch("youcook2", "--yes")
    assert status == 2 and "another `vcap fetch`" in err and not server.asked


def test_a_dry_run_lists_addresses_and_steps_and_writes_nothing(vcap, server, tmp_path):
    status, out, _ = vcap("fetch", "activitynet", "--data", data := tmp_path / "my data; x", "--dry-run")
    assert status == 0 and out.count("https://raw.githubusercontent.com") == 3 and not names_in(tmp_path)
    assert "https://cs.stanford.edu/people/ranjaykrishna/densevid/captions.zip" in out and not server.asked
    ending = ["--resize_mode", "keep_ratio", "--output_folder", f"{data}/conceptual-captions/shards"]
    assert shlex.split(out.splitlines()[-1])[-4:] == ending


@pytest.mark.parametrize("name", FULL_SIZE)
def test_every_input_of_a_full_size_study_has_a_source(tmp_path, name):
    known = {path for source in SOURCES for path in source.paths(tmp_path)} | {tmp_path / each for each in BY_HAND}
    assert all(known.intersection(paths) for paths in needed_paths(Study(name, tmp_path)))


def test_the_manual_names_every_download():
    manual = (packaged("studies").parent / "docs/data.md").read_text("utf-8")
    assert [each.name for source in SOURCES for each in source.downloads if each.name not in manual] == []


@pytest.mark.parametrize("name", ["msvd-laptop", "msrvtt-laptop"])
def test_a_laptop_study_has_the_settings_of_best(tmp_path, name):
    pairs = (name, "best"), ("msrvtt-5k", "best-clips")
    ours, theirs = (Study(study, tmp_path).unit(variant).settings.model_dump() for study, variant in pairs)
    own = {"description", "notice", "sources", "published", "published_note", "run", "baseline", "systems"}
    assert {key for key in ours if ours[key] != theirs[key]} <= own | {"data", "streams", "variants"}
    assert ours["streams"] == {key: stream | {"file": None} for key, stream in theirs["streams"].items()}


def test_published_shards_are_found_by_their_names(tmp_path):
    for name in ("cc3m-train-0001.tar", "00000.tar", "00000.parquet", "notes.tar", "._cc3m-train-0001.tar"):
        (tmp_path / name).touch()
    assert [shard.name for shard in list_shards(tmp_path)] == ["00000.tar", "cc3m-train-0001.tar"]


def test_msvd_s_numbers_and_split_are_the_published_ones(real_data, tmp_path):
    names = read_file_names(real_data / "msvd/youtube_mapping.txt")
    published = {file.name: read_videos(file) for file in (real_data / "msvd").glob("sents_*.txt")}
    videos = [video for each in published.values() for video in reversed(each)]
    lines = [f"{names[video.id]} {text}\n" for video in videos for text in video.events[0].sentences]
    (tmp_path / "descriptions.txt").write_text("".join(lines))
    msvd_captions(tmp_path, tmp_path / "descriptions.txt")
    assert read_file_names(tmp_path / "youtube_mapping.txt") == names
    assert len(published) == 3 and all(read_videos(tmp_path / name) == each for name, each in published.items())
