"""A reader for each layout of annotations: tables, the data sets' own JSON, and lines without a header."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import numbered_lines
from vcap_lib.base.settings import validated
from vcap_lib.data.model import (
    CAPTION,
    NAME,
    SPLITS,
    Caption,
    Event,
    Name,
    Seconds,
    Video,
    merge_shared_spans,
    split_name,
)
from vcap_lib.data.tables import (
    REFERENCES,
    TRUTH,
    VIDEO,
    InputTable,
    Row,
    columns_named,
    duration_reader,
    holds_spans,
    is_record,
    keyed_table,
    names_times,
    plain,
    span_reader,
    words_of,
)

_MSVD = ("videoid", "start", "end", "language", "description")
_SPLIT_WORDS = {"split", "splits", "set", "subset", "partition", "fold", "train", "training", "val", "test"}
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
_URL_CELL = re.compile(r'[\t,;] *"?https?://', re.IGNORECASE)
_PICTURE_CELL = re.compile(r'^"?[^,;\n]{1,255}\.(?:jpe?g|png)(?:#\d+)?"? *[,;]', re.IGNORECASE | re.MULTILINE)
_FLICKR_HEADER = re.compile(r"\A\s*image_name *\| *comment_number *\| *comment *$", re.IGNORECASE | re.MULTILINE)
_FLICKR_ROW = re.compile(r"^([^|\n]+)\| *\d+ *\|?", re.MULTILINE)
_LINES_LOOKED_AT = 20


def read_table(table: InputTable) -> list[Video]:
    if set(_MSVD) <= set(map(plain, table.names)):
        return _read_msvd(table)
    events: dict[str, list[Event]] = defaultdict(list)
    split = table.column("split", "subset")
    duration_of = duration_reader(table)
    # Beside a column of true sentences, `caption` holds a model's.
    truth = list(filter(table.holds_sentences, columns_named(table.names, [TRUTH])))
    rows = list(table_events(table, truth or columns_named(table.names, REFERENCES)))
    split = _split_by_values(table) if split is None else split
    splits: dict[str, str] = {}
    durations: dict[str, float | None] = {}
    for row, name, found in rows:
        events[name] += found
        durations[name] = durations.get(name) or duration_of(row)
        if split is not None and row[1][split] not in ("", None):
            part = split_name(str(row[1][split]))
            if splits.setdefault(name, part) != part:
                raise InputError(f"{row[0]}: '{name}' is in two splits, {splits[name]} and {part}")
    return [
        Video(name, merge_shared_spans(sorted(found, key=lambda event: event.start)), durations[name], splits.get(name))
        for name, found in events.items()
    ]


def table_events(table: InputTable, captions: list[int]) -> Iterator[tuple[Row, str, list[Event]]]:
    """Each row with its video, and an event for each text in the columns `captions`."""
    video = table.column(*VIDEO)
    if table.rows and (video is None or not captions):
        raise InputError(f"{table.path}: expected the keys 'video' and 'caption', and found {some(table.names)}")
    captions.sort(key=lambda at: (len(plain(table.names[at])), plain(table.names[at])))  # 2 before 10
    names = [table.names[at] for at in captions]
    if len({name.lower() for name in names}) > len(set(map(plain, names))):  # as "caption (en)" and "caption (tr)"
        table.take(captions)
    table.taken.update(captions)
    spans_of = span_reader(table)
    for row in table.rows:
        where, cells = row
        name = video_of(row, video)
        given = [cells[at] for at in captions if cells[at] not in ("", None)] or [cells[captions[0]]]
        texts = [
            validated(CAPTION, text, f"{where}, id '{name}': {names[0]}")
            for cell in given
            for text in _listed(cell, where)
        ]
        spans = spans_of(row)
        if len(spans) not in (1, len(texts)):
            raise InputError(f"{where}: {len(spans)} spans but {len(texts)} captions")
        yield row, name, [Event((text,), *spans[at % len(spans)]) for at, text in enumerate(texts)]


def video_of(row: Row, column: int | None) -> str:
    if column is None or row[1][column] in ("", None):
        raise InputError(f"{row[0]}: the row names no video")
    return validated(NAME, row[1][column], row[0])


def _listed(cell: Any, where: str) -> list[Any]:
    """A cell's captions. pandas saves a list as Python prints it, and an array likewise but without commas."""
    if not isinstance(cell, str) or not re.match(r"""\[\s*['"\]]""", cell):
        return cell if isinstance(cell, list) else [cell]
    try:
        if not re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", cell)):
            raise ValueError
        return [json.loads(text) if text[0] == '"' else ast.literal_eval(text) for text in _QUOTED.findall(cell)]
    except (ValueError, SyntaxError):
        raise InputError(f"{where}: {cell[:40]} starts as a list of captions, but is none") from None


def _split_by_values(table: InputTable) -> int | None:
    """Whatever its name, a column that mostly says train, val or test is the split."""

    def is_split(values: list[str]) -> bool:
        return 2 * sum(split_name(value) in SPLITS for value in values) > len(values)

    column = table.take([at for at in table.left() if is_split(table.values(at))])
    for at in table.left() if column is None else ():
        if words_of(table.names[at]) & _SPLIT_WORDS:
            raise InputError(
                f"{table.path}: the column '{table.names[at]}' looks like a split, but does not say train, val or "
                "test. Name it 'split' to use its values, or rename it"
            )
    return column


def _read_msvd(table: InputTable) -> list[Video]:
    """Its start and end name the clip that was cut out of a longer video."""
    columns = [table.column(name) or 0 for name in _MSVD]
    captions = defaultdict(list)
    for row in table.rows:
        _, start, end, language, text = (row[1][at] for at in columns)
        if str(language).lower() == "english":
            captions[f"{video_of(row, columns[0])}_{start}_{end}"].append(validated(CAPTION, text, row[0]))
    return [Video(name, (Event(tuple(texts)),)) for name, texts in captions.items()]


def entries[T: BaseModel](shape: type[T], items: Any, path: Path, section: str, id_key: str) -> list[T]:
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
    table = keyed_table(records, id_key, path)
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
        clip.video_id: clip for clip in entries(_MsrvttClip, content.get("videos", []), path, "videos", "video_id")
    }
    captions = defaultdict(list)
    for sentence in entries(_MsrvttSentence, content["sentences"], path, "sentences", "video_id"):
        captions[sentence.video_id].append(sentence.caption)
        clips.setdefault(sentence.video_id, _MsrvttClip(video_id=sentence.video_id))
    timed = {video.id: video.events for video in _timed_videos(content["sentences"], "video_id", path)}
    return [
        Video(name, timed.get(name, (Event(tuple(captions[name])),)), split=clip.split, label=clip.category)
        for name, clip in clips.items()
    ]


class CocoCaption(BaseModel):
    image_id: Name
    caption: Caption


class _CocoImage(BaseModel):
    id: Name
    file_name: Name | None = None


def read_coco(content: dict[str, Any], path: Path) -> list[Video]:
    annotations = entries(CocoCaption, content["annotations"], path, "annotations", "image_id")
    if timed := _timed_videos(content["annotations"], "image_id", path):
        return timed
    captions = defaultdict(list)
    for annotation in annotations:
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
