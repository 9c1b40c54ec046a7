"""The model that ships in the package."""

import numpy as np

from vcap_lib.captioning import Model
from vcap_lib.captioning.model import PACKAGED
from vcap_lib.captioning.video import VideoFile
from vcap_lib.evaluation import read_references, score
from vcap_lib.features.imported import import_features
from vcap_lib.features.streams import Rows

GREEDY_YARDSTICK = 40.2  # a plain LSTM's CIDEr-D on the same clips and features


def test_it_is_small_and_holds_no_bank():
    files = {file.name: file.stat().st_size for file in PACKAGED.rglob("*")}
    assert files.keys() == {"README.md", "model.json", "weights.safetensors", "frequencies.h5"}
    assert sum(files.values()) <= 15e6


def test_it_beats_the_greedy_yardstick_on_validation(real_data, monkeypatch):
    # Stored features stand in for the backbone, which would take minutes.
    stored, folder = import_features(real_data / "msrvtt-1k/features/siglip.h5"), real_data / "msrvtt-1k/videos"

    def embed_video(file, stream):
        file.duration = 8.0
        return Rows(stored(file.path.stem).vectors, np.arange(8.0))

    monkeypatch.setattr(VideoFile, "_embed_video", embed_video)
    model, videos = Model("small"), read_references([real_data / "msrvtt-1k/videodatainfo.json"], "val")
    said = {video.id: model.caption(folder / f"{video.id}.mp4").events for video in videos}
    cider = score(said, videos, "sentence", meteor=False).scores["CIDEr-D"]
    print(f"CIDEr-D: {cider:.1f}")
    assert len(videos) == 100 and cider >= GREEDY_YARDSTICK


def test_the_command_describes_a_real_clip_in_one_sentence(real_data, vcap):
    status, out, _ = vcap("caption", real_data / "msvd/videos/0lh_UWF9ZP4_27_31.avi", "--model", "small")
    _, line = out.splitlines()
    assert status == 0 and line.startswith("  0:00.0 - 0:04.0  A ") and line.endswith(".") and "cutting" in line
