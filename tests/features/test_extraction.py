import multiprocessing
from types import SimpleNamespace as Stub

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from tiny import BACKBONE, write_video

from vcap_lib import InputError
from vcap_lib.base.arrays import unit_length
from vcap_lib.base.int8 import infer_in_int8
from vcap_lib.data import Event, Video
from vcap_lib.features import import_features, load_backbone
from vcap_lib.features.backbones import Siglip, bag_of_objects
from vcap_lib.features.extraction import Clip, DecodingWorkers, ExtractionJob, chosen_frames, extract, extract_together
from vcap_lib.features.frames import picture
from vcap_lib.features.streams import Rows, StreamSettings, event_steps
from vcap_lib.study import Study


@pytest.mark.parametrize(
    ("choice", "numbers"),
    [
        ({"fps": 1}, [0, 4, 8]),
        ({"frames": 4}, [1, 4, 7, 10]),
        ({"frames": 40}, range(12)),
        ({"pooling": "start-middle-end"}, [4, 6, 8]),
    ],
)
def test_which_frames_are_taken(tmp_path, choice, numbers):
    clip = Clip("a", write_video(tmp_path / "a.mp4", range(0, 240, 20)), ((1, 2),))
    frames = list(chosen_frames(clip, StreamSettings(backbone=BACKBONE, **choice)))
    assert [time for time, _ in frames] == [number / 4 for number in numbers]
    assert [round(np.mean(picture(frame)) / 20) for _, frame in frames] == list(numbers)


def test_frames_in_a_folder_are_ordered_by_number(tmp_path):
    for number in (1, 2, 10):
        Image.new("L", (8, 8), number).save(tmp_path / f"frame{number}.png")
    frames = chosen_frames(Clip("a", tmp_path), StreamSettings(backbone=BACKBONE))
    assert [np.mean(picture(frame)) for _, frame in frames] == [1, 2, 10]


def test_batches_across_videos_equal_each_video_alone_and_a_broken_one_is_named(tmp_path):
    clips = [
        Clip(str(count), write_video(tmp_path / f"{count}.mp4", range(count, 250, 250 // count)))
        for count in (1, 25, 9)
    ]
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    backbone, settings = load_backbone(BACKBONE, 32), StreamSettings(backbone=BACKBONE, fps=4)
    rows, faults = extract([clips[0], Clip("broken", tmp_path / "broken.mp4"), *clips[1:]], backbone, settings)
    assert list(faults) == ["broken"] and "broken.mp4" in faults["broken"] and "broken" not in rows
    for clip in clips:
        alone = extract([clip], backbone, settings)[0][clip.id]
        np.testing.assert_allclose(rows[clip.id].vectors, alone.vectors, atol=1e-4)


def test_an_event_is_cut_into_equal_spans_and_an_empty_one_gets_its_nearest_row():
    video = Video("a", (Event(("x",), 0, 6), Event(("x",), 9, 7), Event(("x",), 3.2, 3.2), Event(("x",), 20, 30)), 10)
    pooled = event_steps(Rows(np.arange(10.0)[:, None], np.arange(10.0)), video, StreamSettings(file="x"), 3)
    assert [steps.ravel().tolist() for steps, _ in pooled] == [[0.5, 2.5, 4.5], [7, 8], [3], [9]]
    assert [middle.item() for _, middle in pooled] == [3, 8, 3, 9]


def test_objects_are_the_top_detections_summed_by_label():
    chances = torch.tensor([[[0.7, 0.1, 0.2], [0.5, 0.1, 0.4], [0.1, 0.6, 0.3], [0.1, 0.2, 0.7]]])
    assert bag_of_objects(chances.log(), top=3)[0].tolist() == pytest.approx([0.7 + 0.5, 0.6])


@pytest.mark.parametrize("name", ["features.h5", "groups.h5", "features.npz", "folder"])
def test_stored_features_are_imported_and_a_missing_video_gets_none(tmp_path, name):
    vectors = np.arange(6.0).reshape(3, 2)
    for file, key in (("features.h5", "a"), ("groups.h5", "a/c3d_features")):
        with h5py.File(tmp_path / file, "w") as stored:
            stored[key] = vectors
    np.savez(tmp_path / "features.npz", a=vectors)
    (tmp_path / "folder").mkdir()
    np.save(tmp_path / "folder" / "a.npy", vectors)
    source = import_features(tmp_path / name)
    assert source("a").vectors.tolist() == vectors.tolist() and source("b") is None


@pytest.mark.parametrize("content", [np.array([[np.nan]]), np.array([{"a": 1}]), np.ones((2, 3, 4))])
def test_features_that_are_not_rows_of_numbers_are_refused(tmp_path, content):
    np.save(tmp_path / "a.npy", content)
    with pytest.raises(InputError, match=tmp_path.name):
        import_features(tmp_path)("a")


@pytest.mark.parametrize(("name", "width"), [("resnet152", 2048), ("inception_v4", 1536)])
def test_the_paper_s_architectures_give_their_widths(name, width):
    assert load_backbone(f"untrained/{name}", 96).embed(np.zeros((1, 96, 96, 3), np.uint8)).shape == (1, width)


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_a_lower_precision_comes_close_and_is_a_stream_s_setting(tmp_path, precision):
    write_video(tmp_path / "videos/v0.mp4", [(200, 30, 0), (0, 90, 250)], rate=2)
    write_video(tmp_path / "videos/v1.mp4", [30])
    write_video(tmp_path / "videos/v2.mp4", [90])
    (tmp_path / "captions.csv").write_text("video,caption,split\nv0,a,train\nv1,b,val\nv2,c,test\n")
    (file := tmp_path / "study.yaml").write_text(
        "{data: {annotations: captions.csv, videos: videos}, streams: {a: {backbone: untrained/test_vit}}}"
    )
    study = Study(file, out=tmp_path / "run")
    units = [study.unit("advinf", 0, {"streams.a.precision": each}) for each in (None, precision)]
    exact, lowered = (unit_length(unit.steps(unit.videos("train")[0])) for unit in units)
    assert (exact != lowered).any() and (exact * lowered).sum(1).min() > 0.99


def test_in_int8_a_token_is_spared_its_neighbour_s_size_and_nothing_overflows():
    layer, rows = torch.nn.Linear(64, 2), torch.ones(3, 64) * torch.tensor([[1.0], [-1000], [0]])
    torch.nn.init.ones_(layer.weight)
    expected = layer(rows).detach()
    infer_in_int8([layer])
    torch.testing.assert_close(layer(rows), expected, rtol=1e-4, atol=1e-5)


def test_int8_is_refused_where_it_would_do_nothing():
    with pytest.raises(InputError, match="only convolutions"):
        load_backbone(BACKBONE, 32, "int8")


def test_texts_are_padded_to_the_length_of_their_tower(monkeypatch):
    def tokenizer(texts, max_length, **options):
        return {"input_ids": torch.ones(len(texts), max_length)}

    monkeypatch.setattr("vcap_lib.features.backbones.load_pretrained", lambda *_: tokenizer)
    network = torch.nn.Identity()
    network.config = Stub(vision_config=Stub(image_size=32), text_config=Stub(max_position_embeddings=16))
    network.text_model = lambda tokens: Stub(pooler_output=tokens)
    assert Siglip(network, "short", "commit").embed_texts(["a dog"]).shape == (1, 16)


def test_siglip_features_agree_with_the_stored_ones_on_four_clips(real_data):
    name, folder = "google/siglip-base-patch16-224", real_data / "msrvtt-1k"
    clips = [Clip(path.stem, path) for path in sorted((folder / "videos").glob("*.mp4"))[::250]]
    rows, _ = extract(clips, load_backbone(name), StreamSettings(backbone=name, frames=8))
    stored = import_features(folder / "features" / "siglip.h5")
    cosines = np.array(
        [(unit_length(rows[clip.id].vectors) * unit_length(stored(clip.id).vectors)).sum(1) for clip in clips]
    )
    print(f"least cosine: {cosines.min():.5f}")
    assert cosines.shape == (4, 8) and cosines.min() > 0.99


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:.*worker processes")
def test_the_workers_that_decode_are_kept_from_one_chunk_to_the_next(tmp_path):
    clips = [Clip(str(at), write_video(tmp_path / f"{at}.mp4", range(at, 250, 60))) for at in range(5)]
    backbone, settings = load_backbone(BACKBONE, 32), StreamSettings(backbone=BACKBONE, fps=4)
    extract(clips[:1], backbone, settings)  # so that the workers inherit PyAV's colour converter
    others = set(multiprocessing.active_children())
    workers, processes = DecodingWorkers(2), []
    for chunk in (clips[:3], clips[3:4], clips[4:]):
        ((rows, _),) = extract_together([ExtractionJob(chunk, backbone, settings)], workers)
        alone, _ = extract(chunk, backbone, settings)
        assert rows.keys() == alone.keys()
        for name in rows:
            np.testing.assert_allclose(rows[name].vectors, alone[name].vectors, atol=1e-4)
        processes.append(set(multiprocessing.active_children()) - others)
    assert len(processes[0]) == 2 and processes[0] == processes[1] == processes[2]
    del workers
    assert not any(each.is_alive() for each in processes[0])
