"""What is extracted or embedded again when videos and bank pictures are added, copied, edited or out of reach."""

import errno
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from tiny import BACKBONE, write_video
from vcap_lib.study.cache import digest

from vcap_lib import InputError
from vcap_lib.features.extraction import extract_together
from vcap_lib.study import Study


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    (folder / "stills").mkdir(parents=True)
    (folder / "captions.csv").write_text("video,caption,split\n")
    for number, split in enumerate(["train", "train", "val", "test"]):
        add_video(folder, number, split)
        Image.new("RGB", (8, 8), (60 * number, 0, 0)).save(folder / f"stills/{number}.bmp")
    (folder / "stills.csv").write_text("image,caption\n" + "".join(f"{at}.bmp,a red wall\n" for at in range(4)))
    (folder / "study.yaml").write_text(
        "data: {annotations: captions.csv, videos: videos}\nbanks: [{captions: stills.csv, images: stills}]\n"
        f"streams: {{appearance: {{backbone: {BACKBONE}, size: 32}}}}\nrun: [attention-k1]\n"
    )
    return folder


def add_video(folder, number, split="train"):
    write_video(folder / f"videos/v{number}.mp4", [40 * number] * 4, codec="h264")
    with (folder / "captions.csv").open("a") as table:
        table.write(f"v{number},a grey wall,{split}\n")


@pytest.fixture
def extracted(monkeypatch):
    names = []

    def noting(orders):
        names.extend(dict.fromkeys(clip.id for order in orders for clip in order.clips))
        return extract_together(orders)

    monkeypatch.setattr("vcap_lib.study.stages.features.extract_together", noting)
    return names


def unit(data, *settings):
    return Study(data / "study.yaml", out=data.parent / "run", settings=settings).unit()


def steps(data, *settings):
    one = unit(data, *settings)
    return {video.id: one.steps(video).tolist() for video in one.videos("train")}


def bank(data, *settings):
    return unit(data, *settings)._pipeline.banks[0]


@pytest.mark.parametrize("pooling", ["spans", "start-middle-end"])
def test_an_added_or_changed_video_is_extracted_alone(data, extracted, pooling):
    before = steps(data, setting := f"streams.appearance.pooling={pooling}")
    add_video(data, 4)
    write_video(data / "videos/v1.mp4", [250] * 4)
    after = steps(data, setting)
    assert extracted[4:] == ["v1", "v4"] and after["v0"] == before["v0"] and after["v1"] != before["v1"]


def test_streams_are_extracted_together_and_equal_each_one_alone(data, extracted, tmp_path):
    second = f"{{backbone: {BACKBONE}, size: 48, pooling: start-middle-end}}"
    together = unit(data, f"streams.objects={second}")._pipeline.annotated.features
    assert extracted == ["v0", "v1", "v2", "v3"]
    for name, settings in (("appearance", []), ("objects", [f"streams.appearance={second}"])):
        alone = Study(data / "study.yaml", out=tmp_path / name / "run", settings=settings).unit()._pipeline.annotated
        assert together[name].steps.tolist() == alone.features["appearance"].steps.tolist()


def test_a_forced_stage_is_not_copied_from_an_earlier_one(data, extracted):
    steps(data)
    add_video(data, 4)
    steps(data)
    unit(data)._pipeline.annotated.streams["appearance"].stage.forget()
    assert unit(data)._pipeline.annotated.streams["appearance"].stage.folder and len(extracted) == 4 + 1 + 5


def test_a_copied_data_folder_finds_every_stage(data):
    folder = unit(data)._pipeline.neighbours.folder
    copy = shutil.copytree(data, data.with_name("copy"), copy_function=shutil.copy)
    assert unit(copy)._pipeline.neighbours.key == folder.name


def test_keys_are_those_that_sizes_and_times_of_change_gave_in_earlier_caches(data):
    def stamp(file, name):
        return name, file.stat().st_size, file.stat().st_mtime_ns

    videos = digest({file.stem: [stamp(file, file.name)] for file in (data / "videos").iterdir()})
    stills = digest([stamp(file, f"stills/{file.name}") for file in sorted((data / "stills").iterdir())])
    (data.parent / "vcap-cache").mkdir()
    for _ in ("new", "remembered"):
        features = unit(data)._pipeline.annotated.streams["appearance"].stage
        assert features.depends_on == [{"backbone": BACKBONE, "size": 32}, videos, None]
        assert bank(data).depends_on[1][3] == stills


def test_an_unchanged_bank_is_not_looked_at_file_by_file_but_a_change_is_seen(data, monkeypatch):
    keys = [bank(data).folder.name]
    Image.new("RGB", (8, 8), "blue").save(data / "stills/1.bmp")
    keys.append(bank(data).key)
    for number in range(4, 1000):
        (data / f"stills/{number}.bmp").touch()
    keys.append(bank(data).key)
    looked, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **options: looked.append(str(path)) or stat(path, **options))
    assert bank(data).key == keys[-1] and sum(path.endswith(".bmp") for path in looked) <= 100
    (data / "stills/new.bmp").touch()
    assert len({*keys, bank(data).key}) == 4


def failing(monkeypatch, owner, function, name):
    works = getattr(owner, function)

    def fail(path, *arguments):
        if str(path).endswith(name):
            raise OSError(errno.EIO, "Input/output error")
        return works(path, *arguments)

    monkeypatch.setattr(owner, function, fail)


def test_a_video_that_could_not_be_read_is_tried_again(data, extracted, monkeypatch):
    with monkeypatch.context() as outage:
        failing(outage, av, "open", "v1.mp4")
        assert list(steps(data)) == list(steps(data)) == ["v0"] and len(extracted) == 4
    assert list(steps(data)) == list(steps(data)) == ["v0", "v1"] and extracted[4:] == ["v1"]


def test_a_bank_picture_that_could_not_be_read_is_tried_again(data, monkeypatch):
    with monkeypatch.context() as outage, pytest.raises(InputError, match=r"2\.bmp: could not be read"):
        failing(outage, Path, "read_bytes", "2.bmp")
        assert bank(data).folder
    assert len(unit(data)._pipeline.neighbours.bank) == 4


def test_damaged_packets_are_counted_in_the_remarks(data):
    with av.open(str(file := data / "videos/v1.mp4")) as container:
        place = list(container.demux())[2].pos
    file.write_bytes(file.read_bytes()[:place] + b"\xff" * 4 + file.read_bytes()[place + 4 :])
    (remark,) = unit(data).remarks()
    assert "damaged packets" in remark and remark.endswith("(v1: 1 lost)")


def test_imported_features_that_search_an_embedded_bank_get_a_warning(data, capsys):
    np.savez(data / "mine.npz", **{f"v{number}": np.ones((2, 96)) for number in range(4)})
    (remark,) = unit(data, "streams.appearance.file=mine.npz").remarks()
    assert BACKBONE in remark and "mine.npz" in remark and remark in capsys.readouterr().err
