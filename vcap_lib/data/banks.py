"""Readers for the captioned images of a retrieval bank."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import Remark, warn
from vcap_lib.base.settings import validated
from vcap_lib.data.annotations import parse_videos
from vcap_lib.data.layouts import coco_file_names, read_captions_without_ids
from vcap_lib.data.media import IMAGE_SUFFIXES, files_under
from vcap_lib.data.model import CAPTION, CaptionedImage, Remarks
from vcap_lib.data.records import read_source, table_header


def read_captioned_images(path: str | Path, encoding: str | None = None, remark: Remark = warn) -> list[CaptionedImage]:
    """Read COCO, Karpathy's splits, Flickr, Conceptual Captions, a table, or one caption a line.

    The id is the picture's file name where the layout has one, and else the row's number from 0.
    """
    path = Path(path)
    source = read_source(path, encoding)
    if isinstance(source, str) and not table_header(source) and (texts := read_captions_without_ids(source, path)):
        return [CaptionedImage(str(row), (caption,)) for row, caption in enumerate(texts) if caption]
    items = parse_videos(source, path, remark)
    file_names = coco_file_names(source, path)
    images = []
    for item in items:
        captions = tuple(text.strip() for event in item.events for text in event.sentences if text.strip())
        if captions:
            images.append(CaptionedImage(file_names.get(item.id, item.id), captions))
    if not images:
        raise InputError(f"{path}: every caption is empty")
    return images


def list_shards(folder: Path) -> list[Path]:
    """The shards that img2dataset writes: `00000.tar` as webdataset, or `00000/` as files.

    Published copies put a name in front, as in `cc3m-train-0000.tar`.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    shards = [
        path
        for path in sorted(folder.iterdir())
        if (path.stem.isdigit() and path.is_dir()) or re.fullmatch(r"(\w[\w-]*-)?\d+\.tar", path.name)
    ]
    if not shards:
        raise InputError(f"{folder}: holds no img2dataset shard, such as 00000.tar or 00000/")
    return shards


def read_shard(shard: Path, remarks: Remarks) -> Iterator[tuple[CaptionedImage, bytes]]:
    """Each sample with its picture's bytes. The key pairs them, so a missing file shifts nothing."""
    pictures: dict[str, tuple[str, bytes]] = {}
    captions: dict[str, str] = {}
    for name, content in _shard_files(shard, remarks):
        key = Path(name).stem
        suffix = Path(name).suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            pictures[key] = name, content
        elif suffix == ".txt" and content.strip():
            try:
                captions[key] = validated(CAPTION, content.decode("utf-8-sig").strip(), f"{shard}: {name}")
            except UnicodeDecodeError:
                remarks.add("bank captions that are not UTF-8, left out", key)
        if key in pictures and key in captions:
            name, content = pictures.pop(key)
            file, member = (shard / name, None) if shard.is_dir() else (shard, name)
            yield CaptionedImage(key, (captions.pop(key),), file, member), content
    remarks.add("bank images without a caption, left out", *pictures)
    remarks.add("bank captions without an image, left out", *captions)


def _shard_files(shard: Path, remarks: Remarks) -> Iterator[tuple[str, bytes]]:
    if shard.is_dir():
        yield from ((file.name, file.read_bytes()) for file in files_under(shard, IMAGE_SUFFIXES | {".txt"}))
        return
    try:
        with tarfile.open(shard) as archive:
            for member in archive:
                if not Path(member.name).name.startswith(".") and (stream := archive.extractfile(member)):
                    yield member.name, stream.read()
    except tarfile.TarError:
        remarks.add("bank shards that break off, read as far as they go", shard.name)


def picture_bytes(file: Path, member: str | None = None) -> bytes:
    if not member:
        return file.read_bytes()
    with tarfile.open(file) as archive:
        stream = archive.extractfile(member)
        assert stream
        return stream.read()
