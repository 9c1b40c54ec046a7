"""From video files to frames, and on to stored features."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.device import mixed_precision
from vcap_lib.bench.measure import Measurement, race
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.extraction import Clip, choose, chosen_frames, extract
from vcap_lib.features.frames import Frames, picture, with_frames
from vcap_lib.features.store import FeatureStore, write_part
from vcap_lib.features.streams import StreamSettings

_RATE, _KEY_EVERY = 30, 250  # the second is x264's default


def _write_panning_video(path: Path, seed: int, frames: int, width: int = 320, height: int = 240) -> None:
    """By default, the size, rate and codec of MSR-VTT's own clips."""
    noise = np.random.default_rng(seed).integers(256, size=(40, 200, 3), dtype=np.uint8)
    scenery = Image.fromarray(noise).resize((width + 2 * frames, height), Image.Resampling.BICUBIC)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate=_RATE, width=width, height=height)
        for number in range(frames):
            view = scenery.crop((2 * number, 0, 2 * number + width, height))
            container.mux(stream.encode(av.VideoFrame.from_image(view)))
        container.mux(stream.encode())


def write_long_video(path: Path, seconds: int, width: int = 640, height: int = 360) -> None:
    """The packets from one key frame to the next, over and over, which spares the encoding."""
    _write_panning_video(piece := path.with_stem("piece"), 0, _KEY_EVERY, width, height)
    with av.open(str(path), "w") as container:
        for repeat in range(seconds * _RATE // _KEY_EVERY):
            with av.open(str(piece)) as source:
                track = container.streams[0] if repeat else container.add_stream_from_template(source.streams[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    shift = round(repeat * _KEY_EVERY / packet.time_base / _RATE)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, track
                    container.mux(packet)


def frames(data: Path, seconds: int = 600, width: int = 640, height: int = 360) -> Measurement:
    settings, total = StreamSettings(backbone="none", frames=8), seconds * _RATE // _KEY_EVERY * _KEY_EVERY
    with tempfile.TemporaryDirectory() as scratch:
        clip = Clip("long", Path(scratch, "long.mp4"))
        write_long_video(clip.path, seconds, width, height)

        def look(every: Callable[[], Frames]) -> list[Image.Image]:
            return [picture(frame) for _, frame in choose(every(), every(), clip, settings)]

        def baseline() -> list[Image.Image]:
            numbers = {int((at + 0.5) * total / 8) for at in range(8)}  # it is told the length, and so decodes once
            with av.open(str(clip.path)) as container:
                container.streams.video[0].thread_type = "AUTO"
                return [frame.to_image() for at, frame in enumerate(container.decode(video=0)) if at in numbers]

        our_seconds, their_seconds, found, expected = race(lambda: with_frames(clip.path, 1, look), baseline)
    same = sum(one == other for one, other in zip(found, expected, strict=True))
    work = f"8 frames of {seconds} s of generated H.264, {width} x {height}, with a key frame in {_KEY_EVERY}"
    return Measurement(8 / our_seconds, 8 / their_seconds, "frames/s", same == 8, f"{same} of 8 are the same", work)


def extraction(data: Path, name: str = "google/siglip-base-patch16-224", videos: int = 2) -> Measurement:
    backbone, lowered = load_backbone(name), load_backbone(name, None, "int8")
    settings = StreamSettings(backbone=name, precision="int8")
    with tempfile.TemporaryDirectory() as scratch:
        clips = [Clip(str(number), Path(scratch, f"{number}.mp4")) for number in range(videos)]
        for number, clip in enumerate(clips):
            _write_panning_video(clip.path, number, 8 * _RATE)
        pictures = [backbone.resize(picture(frame)) for clip in clips for _, frame in chosen_frames(clip, settings)]
        ready = backbone.normalise(np.stack(pictures)).split(backbone.batch_size)

        def ours() -> None:
            write_part(Path(scratch, "part-00000.h5"), *extract(clips, lowered, settings))

        def baseline() -> np.ndarray:
            with torch.inference_mode(), mixed_precision(backbone.device):
                return torch.cat([backbone.forward(batch) for batch in ready]).float().cpu().numpy()

        our_seconds, their_seconds, _, expected = race(ours, baseline)
        store = FeatureStore(Path(scratch))
        stored = np.concatenate([rows.vectors for clip in clips if (rows := store(clip.id))])
    cosine = float((unit_length(stored) * unit_length(expected)).sum(1).mean())
    work = f"{name} in int8, on 2 frames a second of generated H.264 video, 320 x 240 at 30 frames a second"
    rates = len(pictures) / our_seconds, len(pictures) / their_seconds
    return Measurement(*rates, "frames/s", cosine > 0.98, f"mean cosine {cosine:.4f}", work)
