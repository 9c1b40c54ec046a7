"""The layouts that are no table: the data sets' own JSON, and lines without a header."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import numbered_lines
from vcap_lib.base.settings import validated
from vcap_lib.data.columns import Columns, how_to_name
from vcap_lib.data.model import CAPTION, Caption, Event, Name, Seconds, Video
from vcap_lib.data.records import is_record, record_table
from vcap_lib.data.rows import read_table
from vcap_lib.data.tables import find_header
from vcap_lib.data.times import holds_spans, names_times

_URL_CELL = re.compile(r'[\t,;] *"?https?://', re.IGNORECASE)
_PICTURE_CELL = re.compile(r'^"?[^,;\n]{1,255}\.(?:jpe?g|png)(?:#\d+)?"? *[,;]', re.IGNORECASE | re.MULTILINE)
_FLICKR_HEADER = re.compile(r"\A\s*image_name *\| *comment_number *\| *comment *$", re.IGNORECASE | re.MULTILINE)
_FLICKR_ROW = re.compile(r"^([^|\n]+)\| *\d+ *\|?", re.MULTILINE)
_LINES_LOOKED_AT = 20


def _entries[T: BaseModel](shape: type[T], items: Any, path: Path, section: str, id_key: str) -> list[T]:
    """Check a JSON list entry by entry, so that a fault is reported with the entry's id."""
    if not isinstance(items, list):
        raise InputError(f"{path}: '{section}' should be a list")
    adapter = TypeAdapter(shape)
    checked = []
    for number, item in enumerate(items, 1):
        known_id = f", id '{item[id_key]}'" if isinstance(item, dict) and id_key in item else ""
        checked.append(validated(adapter, item, f"{path}: entry {number} of {section}{known_id}"))
    return checked


def _timed_videos(records: list[dict[str, Any]], id_key: str, path: Path) -> list[Video]:
    """The videos of a layout that was made for whole clips, if its records have times. Else none."""
    if not names_times({key for record in records for key in record}):
        return []
    table = record_table(records, path, Columns({"video": id_key}))
    return read_table(table) if holds_spans(table) else []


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
    id: Name | None = None


class _YouCookVideo(BaseModel):
    annotations: list[_YouCookStep] = []
    duration: Seconds | None = None
    subset: Name | None = None
    recipe_type: Name | None = None


def read_youcook2(content: dict[str, Any], path: Path) -> list[Video]:
    database = validated(TypeAdapter(dict[Name, _YouCookVideo]), content["database"], f"{path}: database")
    videos = []
    for name, entry in database.items():
        events = tuple(Event((step.sentence,), *step.segment, id=step.id) for step in entry.annotations)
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
        clip.video_id: clip for clip in _entries(_MsrvttClip, content.get("videos", []), path, "videos", "video_id")
    }
    captions = defaultdict(list)
    for sentence in _entries(_MsrvttSentence, content["sentences"], path, "sentences", "video_id"):
        captions[sentence.video_id].append(sentence.caption)
        clips.setdefault(sentence.video_id, _MsrvttClip(video_id=sentence.video_id))
    timed = {video.id: video.events for video in _timed_videos(content["sentences"], "video_id", path)}
    return [
        Video(name, timed.get(name, (Event(tuple(captions[name])),)), split=clip.split, label=clip.category)
        for name, clip in clips.items()
    ]


class _CocoCaption(BaseModel):
    image_id: Name
    caption: Caption


class _CocoImage(BaseModel):
    id: Name
    file_name: Name | None = None


def read_coco(content: dict[str, Any], path: Path) -> list[Video]:
    annotations = _entries(_CocoCaption, content["annotations"], path, "annotations", "image_id")
    if timed := _timed_videos(content["annotations"], "image_id", path):
        return timed
    captions = defaultdict(list)
    for annotation in annotations:
        captions[annotation.image_id].append(annotation.caption)
    return [Video(name, (Event(tuple(texts)),)) for name, texts in captions.items()]


def coco_file_names(content: Any, path: Path) -> dict[str, str]:
    if published_reader(content, path) is not read_coco:
        return {}
    images = _entries(_CocoImage, content.get("images", []), path, "images", "id")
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
        for image in _entries(_KarpathyImage, content["images"], path, "images", "filename")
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


def unquoted(cell: str) -> str:
    """The publishers leave stray quotation marks, which a CSV reader would trip over. Spreadsheets add paired ones."""
    cell = cell.strip()
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    return cell[1:-1].replace('""', '"') if quoted else cell


def flickr_as_id_lines(text: str) -> str:
    """Kaggle's Flickr30k `results.csv` is no CSV: its quotation marks are stray, and one row lacks a bar."""
    body, found = _FLICKR_HEADER.subn("", text)
    return _FLICKR_ROW.sub("\\1\t", re.sub(r"(?m)\t|^\|+$", " ", body)) if found else text


def without_titles(text: str, separator: str) -> str:
    """Blanks the first lines as long as they fill one cell alone, which is how a spreadsheet saves a title."""
    titles = re.match(rf"(?:(?:[^{separator}\n]*[{separator}][{separator} ]*)?\n)*", text)
    return "\n" * titles[0].count("\n") + text[titles.end() :] if titles else text


def with_possible_header(error: InputError, text: str, **keys: str) -> InputError:
    """Lines that could not be read may be a table after all, whose names are not known."""
    header = find_header(text, lambda names: len(list(filter(None, names))) > 1)
    if not header or not all(re.fullmatch(r"(\D\S*( \S+){0,2})?", name) for name in header[2]):
        return error
    return InputError(f"{error}. Is line {header[0]} a header? {how_to_name(header[2], **keys)}")


def read_id_lines(text: str, path: Path) -> list[Video]:
    """MSVD's `id<tab>caption` and Flickr's `name#n<tab>caption`."""
    captions = defaultdict(list)
    for number, line in numbered_lines(without_titles(text, "\t")):
        name, *cells = map(unquoted, line.split("\t"))
        if not name or not cells or any(cells[1:]):
            raise InputError(
                f"{path}: line {number}: expected an id, one tab and a caption, "
                "or a table whose header names the columns 'video' and 'caption'"
            )
        captions[re.sub(r"#\d+$", "", name)].append(validated(CAPTION, cells[0], f"{path}: line {number}"))
    if captions and all(" " in name and re.fullmatch(r"[!-~]+", "".join(texts)) for name, texts in captions.items()):
        raise InputError(f"{path}: the captions seem to come before the ids. Add a header: caption, a tab, video")
    return [Video(name, (Event(tuple(texts)),)) for name, texts in captions.items()]


def read_captions_without_ids(text: str, path: Path) -> list[str] | None:
    """Captions alone, or each with its URL as in Conceptual Captions. None for any other layout."""
    start = "\n".join(line for _, line in islice(numbered_lines(text), _LINES_LOOKED_AT))
    with_urls = _URL_CELL.search(start)
    if not with_urls and ("\t" in start or _PICTURE_CELL.search(start)):
        return None
    captions = []
    for number, line in numbered_lines(text):
        caption, *url = _URL_CELL.split(line, 1) if with_urls else [line]
        if with_urls and not url:
            if re.findall(r"\w+", line.lower()) == ["caption", "url"]:  # the header that img2dataset asks for
                continue
            # The row's number names its picture, so a stray line would shift every caption after it.
            raise InputError(f"{path}: line {number}: expected a caption, a tab and a URL")
        captions.append(validated(CAPTION, unquoted(caption), f"{path}: line {number}"))
    return captions
