"""The speed of the steps around the networks: reading frames, extraction, retrieval and scoring."""

import json
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import combinations
from os import environ, pathsep
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.device import mixed_precision
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.progress import progress
from vcap_lib.bench.measure import Measurement, race, timed
from vcap_lib.bench.workloads import activitynet, first_file
from vcap_lib.evaluation.java import PARAPHRASES, java_command
from vcap_lib.evaluation.paraphrases import ParaphraseIndex
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.extraction import Clip, choose, chosen_frames, extract
from vcap_lib.features.frames import Frames, picture, with_frames
from vcap_lib.features.streams import StreamSettings
from vcap_lib.retrieval.retriever import order_by_consensus
from vcap_lib.retrieval.search import Index
from vcap_lib.study.stages.features import write_rows
from vcap_lib.text.vectors import load_vectors
from vcap_lib.text.wmd import WordMover

_RATE, _KEY_EVERY = 30, 250  # the second is x264's default
_BLOCK = 20_000
_METRICS = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr-D")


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
    settings = StreamSettings(backbone="none", frames=8)
    total = seconds * _RATE // _KEY_EVERY * _KEY_EVERY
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
    backbone = load_backbone(name)
    lowered = load_backbone(name, None, "int8")
    settings = StreamSettings(backbone=name, precision="int8")
    with tempfile.TemporaryDirectory() as scratch:
        clips = [Clip(str(number), Path(scratch, f"{number}.mp4")) for number in range(videos)]
        for number, clip in enumerate(clips):
            _write_panning_video(clip.path, number, 8 * _RATE)
        pictures = [backbone.resize(picture(frame)) for clip in clips for _, frame in chosen_frames(clip, settings)]
        ready = backbone.normalise(np.stack(pictures)).split(backbone.batch_size)

        def ours() -> None:
            rows, _ = extract(clips, lowered, settings)
            for name, each in rows.items():
                write_rows(Path(scratch, f"{name}.npz"), each)

        def baseline() -> np.ndarray:
            with torch.inference_mode(), mixed_precision(backbone.device):
                return torch.cat([backbone.forward(batch) for batch in ready]).float().cpu().numpy()

        our_seconds, their_seconds, _, expected = race(ours, baseline)
        stored = np.concatenate([np.load(Path(scratch, f"{clip.id}.npz"))["vectors"] for clip in clips])
    cosine = float((unit_length(stored) * unit_length(expected)).sum(1).mean())
    work = f"{name} in int8, on 2 frames a second of generated H.264 video, 320 x 240 at 30 frames a second"
    rates = len(pictures) / our_seconds, len(pictures) / their_seconds
    return Measurement(*rates, "frames/s", cosine > 0.98, f"mean cosine {cosine:.4f}", work)


def wmd(data: Path) -> Measurement:
    vectors = load_vectors()
    chance = random.Random(0)
    words = WordMover(vectors).content_words
    by_activity: dict[str | None, list[str]] = defaultdict(list)
    for video in activitynet(data):
        by_activity[video.label] += [event.sentences[0] for event in video.events if words(event.sentences[0])]
    sets = [chance.sample(captions, 10) for captions in by_activity.values() if len(captions) >= 10]

    def ours() -> list[list[str]]:
        mover = WordMover(vectors)  # a new one, which remembers no caption
        return [order_by_consensus(captions, mover) for captions in sets]

    def baseline() -> list[dict[str, float]]:
        sums = np.zeros((len(sets), 10))
        for row, captions in zip(sums, sets, strict=True):
            bags = list(map(words, captions))
            for first, second in combinations(range(10), 2):
                row[[first, second]] += vectors.wmdistance(bags[first], bags[second])
        return [dict(zip(captions, row, strict=True)) for captions, row in zip(sets, sums, strict=True)]

    our_seconds, their_seconds, orders, sums = race(ours, baseline)
    same = sum(
        (np.diff([each[caption] for caption in order]) > -1e-4).all() for order, each in zip(orders, sums, strict=True)
    )
    check = f"{same} of {len(sets)} orders are the same"
    work = "sets of 10 ActivityNet sentences of one activity"
    return Measurement(
        len(sets) / our_seconds, len(sets) / their_seconds, "events/s", bool(same == len(sets)), check, work
    )


def clustered_vectors(count: int, seed: int, width: int = 768) -> np.ndarray:
    """Unit vectors round 5,000 centres, which lie round 100 themes. Those of one centre have a cosine near 0.67."""
    fixed = np.random.default_rng(0)
    chance = np.random.default_rng([1, seed])
    centres = fixed.standard_normal((100, width), np.float32).repeat(50, 0) + fixed.standard_normal(
        (5000, width), np.float32
    )
    return unit_length(centres[chance.integers(5000, size=count)] + chance.standard_normal((count, width), np.float32))


def search(data: Path, size: int = 1_000_000, queries: int = 1000) -> Measurement:
    starts = progress(range(0, size, _BLOCK), "generating vectors")
    blocks = [clustered_vectors(min(_BLOCK, size - start), 1 + start).astype(np.float16) for start in starts]
    asked = clustered_vectors(queries, 0)
    building, index = timed(lambda: Index(lambda: blocks, size, 768, exact=False))
    exact = Index(lambda: blocks, size, 768, exact=True)
    ours, theirs, found, expected = race(lambda: index.search(asked, 10), lambda: exact.search(asked, 10))
    recall = float(
        np.mean([len(dict(some).keys() & dict(true).keys()) / 10 for some, true in zip(found, expected, strict=True)])
    )
    work = f"top 10 of {size:,} generated, clustered vectors, 768 wide"
    details = {
        "recall": recall,
        "seconds_to_build": building,
        "baseline_gflops": 2 * 768 * size * queries / theirs / 1e9,
    }
    return Measurement(
        queries / ours, queries / theirs, "queries/s", recall >= 0.95, f"recall {recall:.3f}", work, details
    )


# The steps of pycocoevalcap's own `COCOEvalCap`, without SPICE.
_PLAIN = """
import json, sys
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

predicted, annotations = (json.load(open(name, encoding="utf-8")) for name in sys.argv[1:])
truth = {video["video_id"]: [] for video in annotations["videos"] if video["split"] == "test"}
for sentence in annotations["sentences"]:
    truth.get(sentence["video_id"], []).append(sentence)
said = {f"video{each['image_id']}": [each] for each in predicted["predictions"]}
truth, said = PTBTokenizer().tokenize(truth), PTBTokenizer().tokenize({name: said[name] for name in truth})
bleu, *others = (scorer.compute_score(truth, said)[0] for scorer in [Bleu(4), Meteor(), Rouge(), Cider()])
print(json.dumps([100 * value for value in (bleu[3], *others)]))
"""


def _python(*arguments: object) -> str:
    path = pathsep.join([str(Path(java_command()[0]).parent), environ.get("PATH", "")])  # the same Java for both
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environ | {"PATH": path})
    if done.returncode:
        raise InputError(f"a scoring process failed: {done.stderr.strip()[-300:]}")
    return done.stdout


def _first_test_clips(file: Path, count: int, folder: Path) -> Path:
    annotations = read_json(file)
    videos = [video for video in annotations["videos"] if video["split"] == "test"][:count]
    names = {video["video_id"] for video in videos}
    sentences = [sentence for sentence in annotations["sentences"] if sentence["video_id"] in names]
    write_json(folder / file.name, {"videos": videos, "sentences": sentences})
    return folder / file.name


def score(data: Path, clips: int | None = None, rounds: int = 3) -> Measurement:
    """With `clips`, both read an annotation file that holds only so many test clips."""
    said, truth = (first_file(data, f"msrvtt-5k/{name}.json") for name in ("published/lstm_1", "videodatainfo"))
    ParaphraseIndex(PARAPHRASES)  # a machine builds it once
    with tempfile.TemporaryDirectory() as folder:
        if clips:
            truth = _first_test_clips(truth, clips, Path(folder))
        options = "--references", truth, "--split", "test", "--protocol", "sentence", "--json"
        ours = partial(_python, "-m", "vcap_lib", "score", said, *options)
        theirs = partial(_python, "-c", _PLAIN, said, truth)
        our_seconds, their_seconds, printed, expected = race(ours, theirs, rounds)
    report = json.loads(printed)
    plain = json.loads(expected.splitlines()[-1])
    gap = max(abs(report["scores"][name] - value) for name, value in zip(_METRICS, plain, strict=True))
    count = report["coverage"]["reference_videos"]
    work = f"{', '.join(_METRICS)} on {count:,} test clips of MSR-VTT; vcap adds intervals"
    return Measurement(
        count / our_seconds, count / their_seconds, "clips/s", gap < 1e-9, f"scores within {gap:.0e}", work
    )


def score_small(data: Path) -> Measurement:
    return score(data, clips=100)
