"""A local server with generated miniatures of the published files: their layouts and counts, and tiny contents."""

import io
import json
import tarfile
import threading
import zipfile
import zlib
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import av
import numpy as np
from PIL import Image
from tiny import ACTIONS, ANIMALS

MSVD_CLIPS = [f"{'-AZ_a'[at % 5]}clip{at:04d}_{at % 7}_9" for at in range(1970)]


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()


def tarred(files, mode="w"):
    """A text stands for a link to that path."""
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=mode) as archive:
        for name, each in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(each, str):
                member.type, member.linkname, each = tarfile.SYMTYPE, each, b""
            member.size = len(each)
            archive.addfile(member, io.BytesIO(each))
    return content.getvalue()


def as_json(value):
    return json.dumps(value).encode()


@cache
def clip(kind, container):
    """A bar that moves. A field of one colour would count as blank."""
    with av.open(content := io.BytesIO(), "w", format=container) as file:
        stream = file.add_stream("mpeg4", rate=4, width=32, height=24)
        for at in range(6):
            picture = Image.new("RGB", (32, 24), (60 * kind, 40, 90))
            picture.paste("white", (4 * at, 0, 4 * at + 10, 24))
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode())
    return content.getvalue()


def captions(at):
    return [f"A {ANIMALS[at % 4]} {ACTIONS[at % 4]}.", f"the {ANIMALS[at % 4]}'s toy {ACTIONS[at % 3]} on a hill"]


@cache
def msvd():
    lines = [f"{name} {text}\n" for at, name in enumerate(MSVD_CLIPS) for text in captions(at)]
    clips = {f"YouTubeClips/{name}.avi": clip(at % 4, "avi") for at, name in enumerate(MSVD_CLIPS)}
    return {
        "/msvd/AllVideoDescriptions.txt": "".join(["# A comment\n#\n\n", *lines]).encode(),
        "/msvd/YouTubeClips.tar": tarred(clips),
    }


@cache
def msrvtt():
    numbers = range(10_000)
    content = {
        "videos": [{"video_id": f"video{at}", "split": "train", "category": at % 20} for at in numbers],
        "sentences": [{"video_id": f"video{at}", "caption": captions(at)[0]} for at in numbers],
    }
    clips = {f"MSRVTT/videos/all/video{at}.mp4": clip(at % 4, "mp4") for at in numbers}
    return {
        "/msrvtt/msrvtt_data.zip": zipped({"msrvtt_data/MSRVTT_data.json": as_json(content), "msrvtt_data/a.csv": ""}),
        "/msrvtt/MSRVTT.zip": zipped(clips | {"MSRVTT/videos/all/": "", "MSRVTT/videos/other/video1.mp4": ""}),
    }


@cache
def activitynet():
    names = [f"v_{at:05d}" for at in range(14_926)]
    video = {"duration": 2, "timestamps": [[0, 2]], "sentences": ["A dog runs."]}
    parts = {"train.json": names[:10_009], "val_1.json": names[10_009:], "val_2.json": names[10_009:-32]}
    splits = {"training": names[:10_009], "validation": names[12_468:10_008:-1], "testing": names[12_469:]}
    true = {name[2:]: {"annotations": [{"segment": [0, 1], "label": "True"}]} for name in names}
    files = {
        "captions.zip": zipped({file: as_json(dict.fromkeys(ids, video)) for file, ids in parts.items()}),
        "split_ids_anet_entities.json": as_json(splits),
        "activity_net.v1-3.min.json": as_json({"database": true | {"of-the-test-set": {"annotations": []}}}),
        "stale_best_score.json": as_json({name: {"class": "Guessed", "score": 0.7} for name in names[10_009:]}),
    }
    return {f"/activitynet/{name}": content for name, content in files.items()}


def youcook2():
    video = {"subset": "training", "annotations": [{"segment": [0, 2], "sentence": "chop an onion"}]}
    files = {"youcookii_annotations_trainval.json": as_json({"database": {f"id{at}": video for at in range(1790)}})}
    return {"/youcook2/youcookii_annotations_trainval.tar.gz": tarred(files, "w:gz")}


def coco():
    images = [{"id": at, "file_name": f"{at:012d}.jpg"} for at in range(5000)]
    content = {"images": images, "annotations": [{"image_id": at, "caption": "A cat."} for at in range(5000)]}
    annotations = {"annotations/captions_val2017.json": as_json(content), "annotations/instances_val2017.json": "{}"}
    return {
        "/coco/annotations_trainval2017.zip": zipped(annotations),
        "/coco/val2017.zip": zipped({f"val2017/{image['file_name']}": "" for image in images}),
    }


def _pair(number):
    """Frames 2 * number and the next, side by side. A frame's grey is 20 times its number."""
    picture = Image.new("RGB", (32, 16), (40 * number,) * 3)
    picture.paste((40 * number + 20,) * 3, (16, 0, 32, 16))
    picture.save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


def msrvtt_5k():
    def annotations(name, splits):
        videos = [{"video_id": f"video{at}", "split": split} for at, split in splits.items()]
        sentences = [{"video_id": f"video{at}", "caption": f"a  clip {at} "} for at in reversed(splits)]
        return zipped({f"{name}_videodatainfo.json": as_json({"videos": videos, "sentences": sentences})})

    shots = {1: ["0_0"], 2: ["0_0", "0_1"], 7010: ["2_0", "2_9", "2_10", "9_0", "10_0"]}
    pairs = {
        f"repo/all_concat/MSR-VTT_video{clip}-shot{shot}/concat.jpg": _pair(at)
        for clip, names in shots.items()
        for at, shot in enumerate(names)
    }
    pairs["repo/test_concat/MSR-VTT_video1-shot1_0/concat.jpg"] = _pair(5)
    train_val = annotations("train_val", {0: "train", 1: "train", 2: "validate"})
    return {
        "/msrvtt-text/train_val_annotation.zip": train_val,
        "/msrvtt-5k/train_val_annotation.zip": train_val,
        "/msrvtt-5k/test_videodatainfo.json.zip": annotations("test", {7010: "test", 7011: "test"}),
        "/msrvtt-5k/imagecode-msrvtt-pairs.zip": zipped(dict(sorted(pairs.items()))),
        **{f"/msrvtt-5k/{run}.json": run.encode() for run in ("lstm_1", "lstm_1_ve", "transformer_1")},
    }


def banks(coco_images):
    """`coco_images` are paths such as `val2017/000000000139.jpg`."""
    captions = {"train2017": [], "val2017": []}
    files = {}
    for image in [*coco_images, "val2017/000000000001.jpg"]:
        split, name = image.split("/")
        captions[split] += [{"image_id": int(name[:-4]), "caption": f"Cat {at}."} for at in range(6)]
        files[f"/coco-370/{name}"] = _pair(0)
    annotations = {f"captions_{split}.json": as_json({"annotations": each}) for split, each in captions.items()}
    return files | {
        "/coco-370/annotations_trainval2017.zip": zipped(annotations),
        "/flickr-2k/Flickr8k.token.txt": b"a.jpg#0\tAn ant .\nb.jpg#0\tA bee .\n",
        "/flickr-2k/Image-Text-Matching.zip": zipped({f"repo/data/images/{name}.jpg": _pair(0) for name in "ab"}),
        "/conceptual-captions/Validation_GCC-1.1.0-Validation.tsv": b"a dog\thttp://localhost/1.jpg\n",
    }


def charades():
    names = [letter * 5 for letter in "ABCD"]
    np.savez(rows := io.BytesIO(), image_embeddings=np.arange(24.0).reshape(6, 4))
    features = {f"repo/charades_sta_full_test_clip/embeddings/{name}__ViT.npz": rows.getvalue() for name in names}
    sentences = "".join(f"{name} 3.0 5.0##person eats.\n{name} 0.0 2.0##person sits.\n" for name in names)
    lengths = "".join(f'{name},"A, b",5.5\n' for name in names)
    return {
        "/charades-1k/charades_sta_test.txt": sentences.encode(),
        "/charades-1k/Charades_v1_test.csv": f"id,script,length\n{lengths}".encode(),
        "/charades-1k/video-moment-retrieval.zip": zipped(features),
    }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append((self.path, self.headers["Range"]))
        if self.path not in server.files:
            return self.send_error(404)
        content = server.files[self.path]
        start, end = 0, len(content)
        is_range = server.resumes and self.headers["Range"]  # like many mirrors, it ignores If-Range
        if is_range:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-")) + server.shift
            end = min(end, start + server.longest_range)
            if start >= len(content):
                return self.send_error(416)
        self.send_response(206 if is_range else 200)
        if is_range:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{len(content)}")
        self.send_header("Content-Type", "text/html" if content.startswith(b"<html") else "application/octet-stream")
        self.send_header("Content-Length", str(end - start))
        self.send_header("ETag", f'"{zlib.crc32(content)}"')
        self.end_headers()
        return self.wfile.write(content[start:end][: server.cuts.pop(0) if server.cuts else None])

    def log_message(self, *_):
        pass


@contextmanager
def serving(files=()):
    """Each number in the server's `cuts` breaks one answer off after so many bytes."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.asked, server.cuts, server.resumes = dict(files), [], [], True
        server.shift = 0  # of a range's start from where it was asked
        server.longest_range = 2**40
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
