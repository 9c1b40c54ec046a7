"""What is extracted or embedded again when videos and bank pictures are added, copied, edited or out of reach."""

import errno
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from tiny import BACKBONE, write_video

from vcap_lib import InputError, Study
from vcap_lib.cache.stage import upstream
from vcap_lib.features.extraction import extract_together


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

    def noting(orders, workers):
        names.extend(dict.fromkeys(clip.id for order in orders for clip in order.clips))
        return extract_together(orders, workers)

    monkeypatch.setattr("vcap_lib.study.stages.features.extract_together", noting)
    return names


def unit(data, *settings):
    return Study(data / "study.yaml", out=data.parent / "run", settings=settings).unit()


def steps(data, *settings):
    one = unit(data, *settings)
    return {video.id: one.steps(video).tolist() for video in one.videos("train")}


def pooled(one):
    return one._built(one._pipeline.annotated).features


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
    together = pooled(unit(data, f"streams.objects={second}"))
    assert extracted == ["v0", "v1", "v2", "v3"]
    for name, settings in (("appearance", []), ("objects", [f"streams.appearance={second}"])):
        alone = Study(data / "study.yaml", out=tmp_path / name / "run", settings=settings).unit()
        assert together[name].steps.tolist() == pooled(alone)["appearance"].steps.tolist()


def test_a_forced_stage_is_not_copied_from_an_earlier_one(data, extracted):
    steps(data)
    add_video(data, 4)
    steps(data)
    unit(data).forget("features")
    steps(data)
    assert len(extracted) == 4 + 1 + 5


def test_a_mended_caption_extracts_nothing(data, extracted):
    steps(data)
    (data / "captions.csv").write_text((data / "captions.csv").read_text().replace("grey", "dull"))
    assert len(steps(data)) == 2 and len(extracted) == 4


def test_a_copied_data_folder_finds_every_stage(data):
    def keys(folder):
        return [stage.key for stage in upstream(unit(folder)._pipeline.targets(), on_request=True)]

    first = unit(data)
    first.neighbours(first.videos("val")[0])
    copy = shutil.copytree(data, data.with_name("copy"), copy_function=shutil.copy)
    assert keys(copy) == keys(data)
    assert all(stage.is_finished() for stage in upstream([unit(copy)._pipeline.neighbours]))


def test_every_picture_of_a_bank_is_in_its_key(data):
    for number in range(4, 300):
        (data / f"stills/{number}.bmp").touch()
    keys = [bank(data).key]
    for number in (1, 2):
        Image.new("RGB", (8, 8), "blue").save(data / f"stills/{number}.bmp")  # of the same size as before
        keys.append(bank(data).key)
    (data / "stills/new.bmp").touch()
    assert len({*keys, bank(data).key}) == 4


def backbone_keys(data, backbone):
    pipeline = unit(data, f"streams.appearance.backbone={backbone}")._pipeline
    return {pipeline.annotated.extractions[0].key, pipeline.banks[0].key}


def test_a_backbone_s_folder_is_in_the_keys_of_features_and_bank(data):
    (folder := data / "tuned").mkdir()
    keys = []
    for weights in (b"old", b"new", b"old"):
        (folder / "model.safetensors").write_bytes(weights)
        keys.append(backbone_keys(data, folder))
    assert keys[0] == keys[2] and keys[0].isdisjoint(keys[1])


def test_the_commit_of_a_hub_name_is_in_the_keys(data, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (branches := tmp_path / "models--some--model/refs").mkdir(parents=True)
    keys = []
    for commit in "aba":
        (branches / "main").write_text(commit * 40)
        captioner = Study(data / "study.yaml", out=tmp_path / "run", settings=["vlm.model=some/model"]).unit("vlm")
        keys.append({*backbone_keys(data, "some/model"), captioner._pipeline.captioner.key})
    assert keys[0] == keys[2] and keys[0].isdisjoint(keys[1])


def test_a_machine_that_cannot_resolve_a_backbone_goes_by_the_commit_that_the_cache_saw(data, tmp_path, monkeypatch):
    def in_keys(source):
        monkeypatch.setattr("vcap_lib.study.stages.sources.backbone_source", lambda name: source)
        study = Study(data / "study.yaml", out=tmp_path / "run")
        name = study.unit()._pipeline.sources.backbone("some/model")
        study._cache.checksums.save()
        return name.partition("@")[2]

    assert [in_keys(source) for source in ("a", None, "b", None)] == ["a", "a", "b", "b"]


def test_features_that_are_being_extracted_are_not_removed(vcap, data, monkeypatch):
    answers = []

    def removing(jobs, workers):
        answers.append(vcap("cache", "features", "--remove", "--cache", data.parent / "vcap-cache")[2])
        return extract_together(jobs, workers)

    monkeypatch.setattr("vcap_lib.study.stages.features.extract_together", removing)
    assert len(steps(data)) == 2 and "stays" in answers[0]


def failing(monkeypatch, owner, function, name):
    works = getattr(owner, function)

    def fail(path, *arguments, **options):
        if str(path).endswith(name):
            raise OSError(errno.EIO, "Input/output error")
        return works(path, *arguments, **options)

    monkeypatch.setattr(owner, function, fail)


def test_a_video_that_could_not_be_read_is_tried_again(data, extracted, monkeypatch):
    for stage in ("usable", "annotated"):
        with monkeypatch.context() as outage, pytest.raises(InputError, match=r"v1\.mp4: could not be read"):
            failing(outage, av, "open", "v1.mp4")
            steps(data)
        unit(data)._built(getattr(unit(data)._pipeline, stage))
    assert list(steps(data)) == ["v0", "v1"] and extracted.count("v0") == 1


def test_a_bank_picture_that_could_not_be_read_is_tried_again(data, monkeypatch):
    with monkeypatch.context() as outage, pytest.raises(InputError, match=r"2\.bmp: could not be read"):
        failing(outage, Path, "read_bytes", "2.bmp")
        unit(data)._built(bank(data))
    assert len(unit(data)._built(unit(data)._pipeline.neighbours).neighbours.retriever.bank) == 4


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
