"""How much decoding, resizing and storing add to the backbone's own time."""

import tempfile
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.device import mixed_precision
from vcap_lib.bench.measure import Measurement, race
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.extraction import Clip, chosen_frames, extract
from vcap_lib.features.frames import picture
from vcap_lib.features.store import FeatureStore, write_part
from vcap_lib.features.streams import StreamSettings


def _write_panning_video(path: Path, seed: int, seconds: int) -> None:
    """The size, rate and codec of MSR-VTT's own clips."""
    noise = np.random.default_rng(seed).integers(256, size=(40, 200, 3), dtype=np.uint8)
    scenery = Image.fromarray(noise).resize((1200, 240), Image.Resampling.BICUBIC)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate=30, width=320, height=240)
        for number in range(30 * seconds):
            container.mux(stream.encode(av.VideoFrame.from_image(scenery.crop((2 * number, 0, 2 * number + 320, 240)))))
        container.mux(stream.encode())


def extraction(data: Path, name: str = "google/siglip-base-patch16-224", videos: int = 4) -> Measurement:
    backbone, settings = load_backbone(name), StreamSettings(backbone=name)
    with tempfile.TemporaryDirectory() as scratch:
        clips = [Clip(str(number), Path(scratch, f"{number}.mp4")) for number in range(videos)]
        for number, clip in enumerate(clips):
            _write_panning_video(clip.path, number, 8)
        pictures = [backbone.resize(picture(frame)) for clip in clips for _, frame in chosen_frames(clip, settings)]
        ready = backbone.normalise(np.stack(pictures)).split(backbone.batch_size)

        def ours() -> None:
            write_part(Path(scratch, "part-00000.h5"), *extract(clips, backbone, settings))

        def baseline() -> np.ndarray:
            with torch.inference_mode(), mixed_precision(backbone.device):
                return torch.cat([backbone.forward(batch) for batch in ready]).float().cpu().numpy()

        our_seconds, their_seconds, _, expected = race(ours, baseline)
        store = FeatureStore(Path(scratch))
        stored = np.concatenate([rows.vectors for clip in clips if (rows := store(clip.id))])
    cosine = float((unit_length(stored) * unit_length(expected)).sum(1).min())
    work = f"{name} on 2 frames a second of generated H.264 video, 320 x 240 at 30 frames a second"
    rates = len(pictures) / our_seconds, len(pictures) / their_seconds
    return Measurement(*rates, "frames/s", cosine > 0.999, f"least cosine {cosine:.4f}", work)
