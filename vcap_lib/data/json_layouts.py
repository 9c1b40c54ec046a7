"""Readers for the JSON layouts of ActivityNet Captions, YouCook2, MSR-VTT, COCO and Karpathy's splits."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.settings import validated
from vcap_lib.data.fields import Caption, Name, Seconds, entries
from vcap_lib.data.model import Event, Video
from vcap_lib.data.table import is_record


class _ActivityNetVideo(BaseModel):
    timestamps: list[tuple[Seconds, Seconds]]
    sentences: list[Caption]
    duration: Seconds | None = None
    split: Name | None = Field(None, validation_alias=AliasChoices("split", "subset"))


def read_activitynet(content: dict[str, Any], path: Path) -> list[Video]:
    shape = TypeAdapter(_ActivityNetVideo)
    videos = []
    for name, raw in content.items():
        entry = validated(shape, raw, f"{path}: video '{name}'")
        if len(entry.timestamps) != len(entry.sentences):
            counts = f"{len(entry.timestamps)} timestamps but {len(entry.sentences)} sentences"
            raise InputError(f"{path}: video '{name}' has {counts}")
        events = tuple(Event((text,), *span) for text, span in zip(entry.sentences, entry.timestamps, strict=True))
        videos.append(Video(name.strip(), events, entry.duration, entry.split))
    return videos


class _YouCookStep(BaseModel):
    segment: tuple[Seconds, Seconds]
    sentence: Caption


class _YouCookVideo(BaseModel):
    annotations: list[_YouCookStep] = []
    duration: Seconds | None = None
    subset: Name | None = None
    recipe_type: Name | None = None


def read_youcook2(content: dict[str, Any], path: Path) -> list[Video]:
    database = validated(TypeAdapter(dict[Name, _YouCookVideo]), content["database"], f"{path}: database")
    videos = []
    for name, entry in database.items():
        events = tuple(Event((step.sentence,), *step.segment) for step in entry.annotations)
        videos.append(Video(name, events, entry.duration, entry.subset, entry.recipe_type))
    return videos


class _MsrvttClip(BaseModel):
    video_id: Name
    split: Name | None = None
    category: Name | None = None


class _MsrvttSentence(BaseModel):
    video_id: Name
    caption: Caption


def read_msrvtt(content: dict[str, Any], path: Path) -> list[Video]:
    clips = {
        clip.video_id: clip for clip in entries(_MsrvttClip, content.get("videos", []), path, "videos", "video_id")
    }
    captions = defaultdict(list)
    for sentence in entries(_MsrvttSentence, content["sentences"], path, "sentences", "video_id"):
        captions[sentence.video_id].append(sentence.caption)
        clips.setdefault(sentence.video_id, _MsrvttClip(video_id=sentence.video_id))
    return [
        Video(name, (Event(tuple(captions[name])),), split=clip.split, label=clip.category)
        for name, clip in clips.items()
    ]


class CocoCaption(BaseModel):
    image_id: Name
    caption: Caption


class _CocoImage(BaseModel):
    id: Name
    file_name: Name | None = None


def read_coco(content: dict[str, Any], path: Path) -> list[Video]:
    captions = defaultdict(list)
    for annotation in entries(CocoCaption, content["annotations"], path, "annotations", "image_id"):
        captions[annotation.image_id].append(annotation.caption)
    return [Video(name, (Event(tuple(texts)),)) for name, texts in captions.items()]


def coco_file_names(content: Any, path: Path) -> dict[str, str]:
    if published_reader(content, path) is not read_coco:
        return {}
    images = entries(_CocoImage, content.get("images", []), path, "images", "id")
    return {image.id: image.file_name for image in images if image.file_name}


class _KarpathySentence(BaseModel):
    raw: Caption


class _KarpathyImage(BaseModel):
    filename: Name
    sentences: list[_KarpathySentence]
    split: Name | None = None


def read_karpathy(content: dict[str, Any], path: Path) -> list[Video]:
    return [
        Video(image.filename, (Event(tuple(each.raw for each in image.sentences)),), split=image.split)
        for image in entries(_KarpathyImage, content["images"], path, "images", "filename")
    ]


def published_reader(content: Any, path: Path) -> Callable[[dict[str, Any], Path], list[Video]] | None:
    """None for records and for `{id: texts}`, which are read as a table."""
    if not isinstance(content, dict) or is_record(content):
        return None
    if "results" in content or "predictions" in content:
        raise InputError(f"{path}: this looks like predictions, where annotations are expected")
    readers = {"database": read_youcook2, "sentences": read_msrvtt, "annotations": read_coco, "images": read_karpathy}
    timed = any(isinstance(each, dict) and "timestamps" in each and "sentences" in each for each in content.values())
    return next((readers[key] for key in readers if key in content), read_activitynet if timed else None)
