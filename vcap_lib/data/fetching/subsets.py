"""How public files become the subsets that the findings rest on. `ids/` says what belongs to each, and in which order.

Each function gets an empty folder and the downloads. Those with a checksum have passed it, and are not validated again.
"""

import csv
import io
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, read_text, write_json, write_text
from vcap_lib.base.progress import progress
from vcap_lib.base.settings import validated
from vcap_lib.data.fetching.archives import members, unpack

MSRVTT_PAIRS = r"all_concat/[^/]*_(?P<clip>video\d+)-shot(?P<shot>\d+)_(?P<part>\d+)/[^/]*\.jpg"
FLICKR_IMAGES = r"data/images/(?P<name>[^/]*\.jpg)"
CHARADES_FEATURES = r"charades_sta_full_test_clip/embeddings/(?P<video>[0-9A-Z]+)__[^/]*\.npz"


def ids(subset: str) -> list[str]:
    return read_text(Path(__file__).with_name("ids") / f"{subset}.txt").split()


def _msrvtt_annotations(archive: Path) -> Any:
    [(_, content)] = members(archive, r"\w+_videodatainfo\.json")
    return json.loads(content)


def msrvtt_5k_captions(folder: Path, train_val: Path, test: Path) -> None:
    clips = set(ids("msrvtt-5k"))
    content = _msrvtt_annotations(train_val)
    rest = _msrvtt_annotations(test)
    for key in ("videos", "sentences"):
        content[key] = [each for each in content[key] + rest[key] if each["video_id"] in clips]
    write_json(folder / "videodatainfo.json", content, indent=None)


def msrvtt_text(folder: Path, train_val: Path) -> None:
    content = _msrvtt_annotations(train_val)
    captions = defaultdict(list)
    for sentence in content["sentences"]:
        captions[sentence["video_id"]].append(" ".join(sentence["caption"].split()))
    clips = [clip["video_id"] for clip in content["videos"] if clip["split"] == "train"]
    lines = [f"{clip}\t{caption}\n" for clip in clips for caption in captions[clip]]
    write_text(folder / "train_captions.tsv", "".join(lines))


def msrvtt_5k_frames(folder: Path, archive: Path) -> None:
    """A folder of frames for each clip. Its n pictures hold two frames side by side, and min(4, n + 1) are taken."""
    pictures = defaultdict(list)
    for match, content in members(archive, MSRVTT_PAIRS):
        pictures[match["clip"]].append((int(match["shot"]), int(match["part"]), match[0], content))
    for clip in progress(ids("msrvtt-5k"), "cutting frames"):
        pairs = [content for *_, content in sorted(pictures[clip])]
        places = np.linspace(0, 2 * len(pairs) - 1, min(4, len(pairs) + 1))
        (folder / clip).mkdir()
        for number, place in enumerate(places):
            at, side = divmod(round(place), 2)
            pair = Image.open(io.BytesIO(pairs[at]))
            width = pair.width // 2
            frame = pair.crop((side * width, 0, (side + 1) * width, pair.height))
            frame.save(folder / clip / f"{number}.png", compress_level=1)  # a second JPEG would move the features


def flickr_captions(folder: Path, tokens: Path) -> None:
    images = set(ids("flickr-2k"))
    lines = [f"{line}\n" for line in read_text(tokens).split("\n") if line.partition("#")[0] in images]
    write_text(folder / "Flickr8k.token.txt", "".join(lines))


def _save_for_bank(content: bytes, file: Path, quality: int) -> None:
    """Shrunk and compressed as the findings' images were. SigLIP tells those from the originals (cosine 0.93)."""
    try:
        image = Image.open(io.BytesIO(content)).convert("RGB")
    except OSError:
        raise InputError(f"{file.name}: damaged, or no picture") from None
    scale = min(1, 224 / min(image.size))
    size = (round(image.width * scale), round(image.height * scale))
    image.resize(size, Image.Resampling.BICUBIC).save(file, quality=quality)


def flickr_images(folder: Path, archive: Path) -> None:
    images = set(ids("flickr-2k"))
    for match, content in members(archive, FLICKR_IMAGES):
        if match["name"] in images:
            _save_for_bank(content, folder / match["name"], quality=68)


class _CocoCaption(BaseModel):
    image_id: int
    caption: str


class _CocoCaptions(BaseModel):
    annotations: list[_CocoCaption]


def coco_captions(folder: Path, archive: Path) -> None:
    """The first five captions of each image."""
    unpack(archive, r"captions_(train|val)2017\.json", folder)
    captions = defaultdict(list)
    for file in folder.iterdir():
        for each in validated(TypeAdapter(_CocoCaptions), read_json(file), str(file)).annotations:
            captions[each.image_id].append(each.model_dump())
    names = {int(path.stem): path.name for path in map(Path, ids("coco-370"))}
    images = [{"id": number, "file_name": name} for number, name in names.items()]
    annotations = [caption for number in names for caption in captions[number][:5]]
    write_json(folder / "captions.json", {"images": images, "annotations": annotations}, indent=None)


def coco_images(folder: Path, *images: Path) -> None:
    for image in images:
        _save_for_bank(image.read_bytes(), folder / image.name, quality=72)


def charades_captions(folder: Path, sentences: Path, videos: Path) -> None:
    """In ActivityNet's layout. A line of `sentences` is `VIDEO START END##SENTENCE`, and `videos` has the lengths."""
    durations = {row["id"]: float(row["length"]) for row in csv.DictReader(io.StringIO(read_text(videos)))}
    events = defaultdict(list)
    for line in read_text(sentences).splitlines():
        where, _, sentence = line.partition("##")
        video, start, end = where.split()
        events[video].append(([float(start), float(end)], sentence))
    for split in ("train", "val", "test"):
        content = {}
        for video in ids(f"charades-1k-{split}"):
            spans, texts = zip(*sorted(events[video]), strict=True)
            content[video] = {"duration": durations[video], "timestamps": spans, "sentences": texts}
        write_json(folder / f"{split}.json", content, indent=None)


def charades_features(folder: Path, archive: Path) -> None:
    """The archive has a row a second, and the subset every second one."""
    for match, content in members(archive, CHARADES_FEATURES):
        rows = np.load(io.BytesIO(content))["image_embeddings"]
        np.save(folder / f"{match['video']}.npy", rows[::2].astype(np.float16))
