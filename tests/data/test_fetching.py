"""`vcap fetch`, against a local server alone."""

import hashlib
import io
import json
import shlex
import shutil
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import publisher
import pytest
from filelock import FileLock
from PIL import Image
from tiny import BACKBONE, TRAINING

from vcap_lib import InputError
from vcap_lib.data import read_videos
from vcap_lib.data.annotations import read_file_names, read_ids, read_labels
from vcap_lib.data.banks import list_shards, read_captioned_images
from vcap_lib.data.fetching import subsets
from vcap_lib.data.fetching.archives import checksum, unpack
from vcap_lib.data.fetching.catalogue import BY_HAND, SOURCES, msvd_captions
from vcap_lib.data.fetching.download import download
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


@pytest.fixture
def without_checksums(monkeypatch):
    """For miniatures of files whose checksums vcap knows."""
    sources = [
        replace(source, downloads=tuple(replace(each, sha256="") for each in source.downloads)) for source in SOURCES
    ]
    monkeypatch.setattr("vcap_lib.data.fetching.plan.SOURCES", sources)


@pytest.fixture
def few_ids(monkeypatch):
    lists = {"msrvtt-5k": ["video1", "video2", "video7010"], "flickr-2k": ["b.jpg"]}
    lists |= {"charades-1k-train": ["BBBBB", "AAAAA"], "charades-1k-val": ["CCCCC"], "charades-1k-test": ["DDDDD"]}
    monkeypatch.setattr(subsets, "ids", (lists | {"coco-370": subsets.ids("coco-370")}).get)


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


def test_activitynet_gets_its_text_and_no_true_label_of_a_test_video(fetch, server, tmp_path, without_checksums):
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


@pytest.mark.parametrize("options", [["--yes"], ["--dry-run"]])
def test_a_study_that_cannot_be_completed_is_told_so(fetch, tmp_path, options):
    without_speech = ["--set=data.speech=null", "--set=variants.copy-speech=null"]  # which has an address
    status, out, err = fetch("youcook2-600", *without_speech, *options)
    lacking = f"{tmp_path}/youcook2-600/annotations.json"
    assert status == 2 and f"No address is known for {lacking}" in out and lacking in err
    assert "Nothing to download" not in out


def test_a_study_that_makes_its_own_data_lacks_nothing(fetch):
    assert fetch("demo", "--dry-run")[:2] == (0, "Nothing to download.\n")


def test_the_second_address_serves_when_the_first_is_dead(fetch, server, tmp_path):
    first = publisher.msvd()
    clips = {f"any/where/{name}.avi": name for name in publisher.MSVD_CLIPS}
    server.files = first | {"/msvd/MSVD_Videos.zip": publisher.zipped(clips | {"any/trailer.avi": ""})}
    server.cuts = [None, 1000, 0]  # the captions come whole, and then the tar breaks off for good
    fetch("msvd", "--yes")
    assert {file.stem: file.read_text() for file in (tmp_path / "msvd/videos").iterdir()} == {
        name: name for name in publisher.MSVD_CLIPS
    }
    assert not (tmp_path / "msvd/downloads").exists()


def test_msrvtt_comes_from_copies_of_its_second_address(fetch, server, tmp_path):
    captions = io.BytesIO(publisher.msrvtt()["/msrvtt/msrvtt_data.zip"])
    server.files["/msrvtt/MSRVTT_data.json"] = zipfile.ZipFile(captions).read("msrvtt_data/MSRVTT_data.json")
    (archive := tmp_path / "msrvtt/downloads/MSRVTT_Videos.zip").parent.mkdir(parents=True)
    archive.write_bytes(publisher.zipped({f"video/video{at}.mp4": "" for at in range(10_000)}))
    fetch("msrvtt", "--yes", *FEW_CLIPS)
    assert len(read_videos(tmp_path / "msrvtt/test_videodatainfo.json")) == 2990
    assert len(names_in(tmp_path / "msrvtt/videos")) == 10_000 and archive.exists()
    assert [path for path, _ in server.asked] == ["/msrvtt/msrvtt_data.zip", "/msrvtt/MSRVTT_data.json"]


@pytest.mark.parametrize(("pack", "name"), [(publisher.zipped, "a.tar"), (publisher.tarred, "a.zip")])
def test_an_archive_is_told_by_its_content(tmp_path, pack, name):
    files = {"small/a.avi": b"1", "all/a.avi": b"123", "less/a.avi": b"12", "z.zip": publisher.zipped({"b.avi": ""})}
    (tmp_path / name).write_bytes(pack(files))
    unpack(tmp_path / name, r".*\.avi", tmp_path / "out")
    assert {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()} == {"a.avi": b"123"}


def test_a_file_with_another_checksum_is_refused(fetch, server, tmp_path):
    server.files["/conceptual-captions/Validation_GCC-1.1.0-Validation.tsv"] = b"a dog\thttp://localhost/1.jpg\n"
    status, _, err = fetch("conceptual-captions", "--yes")
    assert status == 2 and "its checksum is not that of" in err
    assert names_in(tmp_path / "conceptual-captions") == ["downloads"]


def test_the_checksum_of_a_repository_goes_by_the_files_that_are_used(tmp_path):
    def of(content):
        (tmp_path / "archive").write_bytes(content)
        return checksum(tmp_path / "archive", r"data/\w+")

    lines = sorted(f"{hashlib.sha256(text).hexdigest()}  data/{name}\n" for name, text in (("a", b"1"), ("b", b"2")))
    right = hashlib.sha256("".join(lines).encode()).hexdigest()
    assert of(publisher.zipped({"x/data/a": b"1", "x/data/b": b"2"})) == right
    assert of(publisher.tarred({"y/data/b": b"2", "y/README": b"", "y/data/a": b"1"})) == right
    assert of(publisher.zipped({"x/data/a": b"2", "x/data/b": b"1"})) != right


def test_msrvtt_5k_comes_with_the_banks_and_systems_of_all_its_variants(
    fetch, server, tmp_path, without_checksums, few_ids
):
    server.files |= publisher.msrvtt_5k() | publisher.banks(subsets.ids("coco-370"))
    fetch("msrvtt-5k", "--yes", f"--set=streams.appearance.backbone={BACKBONE}")
    assert fetch("msrvtt-5k", "--dry-run")[:2] == (0, "Nothing to download.\n")
    videos = read_videos(tmp_path / "msrvtt-5k/videodatainfo.json")
    assert {video.id: video.split for video in videos} == {"video1": "train", "video2": "val", "video7010": "test"}
    assert (tmp_path / "msrvtt-text/train_captions.tsv").read_text() == "video0\ta clip 0\nvideo1\ta clip 1\n"
    assert (tmp_path / "msrvtt-5k/published/lstm_1_ve.json").read_text() == "lstm_1_ve"
    assert (tmp_path / "flickr-2k/Flickr8k.token.txt").read_text() == "b.jpg#0\tA bee .\n"
    assert names_in(tmp_path / "flickr-2k/images") == ["b.jpg"]
    images = read_captioned_images(tmp_path / "coco-370/captions.json")
    assert [image.id for image in images] == names_in(tmp_path / "coco-370/images")
    assert {image.captions for image in images} == {tuple(f"Cat {at}." for at in range(5))}

    def places(clip):
        frames = [Image.open(file) for file in sorted((tmp_path / "msrvtt-5k/frames" / clip).iterdir())]
        assert {frame.size for frame in frames} == {(16, 16)}
        return [round(np.mean(frame) / 20) for frame in frames]

    assert [places(video.id) for video in videos] == [[0, 1], [0, 2, 3], [0, 3, 6, 9]]


def test_a_bank_image_is_shrunk_and_compressed_as_in_the_findings(tmp_path):
    original = Image.fromarray(np.random.default_rng(0).integers(0, 256, (426, 640, 3), np.uint8))
    original.save(tmp_path / "a.jpg", "PNG")
    (made := tmp_path / "made").mkdir()
    subsets.coco_images(made, tmp_path / "a.jpg")
    original.resize((337, 224), Image.Resampling.BICUBIC).save(tmp_path / "right.jpg", quality=72)
    assert (made / "a.jpg").read_bytes() == (tmp_path / "right.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes((made / "a.jpg").read_bytes()[:2000])
    with pytest.raises(InputError, match=r"a\.jpg: damaged"):
        subsets.coco_images(made, tmp_path / "a.jpg")


def test_stored_features_take_the_place_of_the_stills(fetch, tmp_path):
    assert "imagecode-msrvtt-pairs.zip" in fetch("msrvtt-5k", "--dry-run")[1]
    (tmp_path / "msrvtt-5k/features").mkdir(parents=True)
    (tmp_path / "msrvtt-5k/features/siglip.h5").touch()
    assert "imagecode-msrvtt-pairs.zip" not in fetch("msrvtt-5k", "--dry-run")[1]


def test_charades_gets_activitynet_s_layout_and_a_row_every_two_seconds(
    fetch, server, tmp_path, without_checksums, few_ids
):
    server.files |= publisher.charades()
    status, out, _ = fetch("charades-1k", "--yes")
    assert status == 0 and out.endswith("ready to run\n")
    video = {"duration": 5.5, "timestamps": [[0, 2], [3, 5]], "sentences": ["person sits.", "person eats."]}
    train = json.loads((tmp_path / "charades-1k/train.json").read_text())
    assert list(train.items()) == [("BBBBB", video), ("AAAAA", video)]
    assert np.load(tmp_path / "charades-1k/clip_b32/DDDDD.npy")[:, 0].tolist() == [0, 8, 16]


def test_two_fetches_do_not_write_one_file(fetch, server, tmp_path):
    with FileLock(tmp_path / "youcook2/.fetch.lock"):
        status, _, err = fetch("youcook2", "--yes")
    assert status == 2 and "another `vcap fetch`" in err and not server.asked


def test_a_dry_run_lists_addresses_and_steps_and_writes_nothing(vcap, server, tmp_path):
    status, out, _ = vcap("fetch", "activitynet", "--data", data := tmp_path / "my data; x", "--dry-run")
    assert status == 2 and out.count("https://raw.githubusercontent.com") == 3 and not names_in(tmp_path)
    assert "https://cs.stanford.edu/people/ranjaykrishna/densevid/captions.zip" in out and not server.asked
    ending = ["--resize_mode", "keep_ratio", "--output_folder", f"{data}/conceptual-captions/shards"]
    assert [shlex.split(line)[-4:] for line in out.splitlines() if "--output_folder" in line] == [ending]


@pytest.mark.parametrize("name", [*FULL_SIZE, "msrvtt-5k", "charades-1k"])
def test_every_input_of_every_variant_has_a_source(tmp_path, name):
    known = {path for source in SOURCES for path in source.paths(tmp_path)} | {tmp_path / each for each in BY_HAND}
    study = Study(name, tmp_path)
    assert [paths for paths in needed_paths(study, study.variants) if known.isdisjoint(paths)] == []


def test_the_manual_names_every_download():
    manual = (packaged("studies").parent / "docs/data.md").read_text("utf-8")
    names = [copy.name for source in SOURCES for each in source.downloads for copy in each.copies]
    assert [name for name in names if name not in manual and not name.endswith(".jpg")] == []


@pytest.mark.parametrize("name", ["msvd-laptop", "msrvtt-laptop"])
def test_a_laptop_study_has_the_settings_of_best(tmp_path, name):
    pairs = (name, "best"), ("msrvtt-5k", "best-clips")
    ours, theirs = (Study(study, tmp_path).unit(variant).settings.model_dump() for study, variant in pairs)
    own = {"description", "notice", "sources", "published", "published_note", "run", "baseline", "systems"}
    own.add("simple_baselines")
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


@pytest.mark.parametrize("name", ["youcook2-speech", "conceptual-captions"])
def test_the_real_files_pass_their_checksums(real_data, fetch, server, tmp_path, name):
    real = {file.name: file.read_bytes() for file in (real_data / name).iterdir()}
    server.files |= {f"/{name}/{file}": content for file, content in real.items()}
    assert fetch(name, "--yes")[0] == 0
    assert {file: (tmp_path / name / file).read_bytes() for file in names_in(tmp_path / name)} == real


def test_the_lists_of_ids_are_those_of_the_findings(real_data):
    files = {f"charades-1k-{split}": f"charades-1k/{split}.json" for split in ("train", "val", "test")}
    for name, file in (files | {"msrvtt-5k": "msrvtt-5k/videodatainfo.json"}).items():
        assert subsets.ids(name) == read_ids(real_data / file)
    for name in ("flickr-2k", "coco-370"):
        assert [Path(image).name for image in subsets.ids(name)] == names_in(real_data / name / "images")
