"""Annotation files in any known layout, which is told from the content."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.base.files import Remark, numbered_lines, parse_json, read_text, warn
from vcap_lib.base.settings import validated
from vcap_lib.data.columns import REFERENCES, VIDEO, Columns, columns_named
from vcap_lib.data.layouts import flickr_as_id_lines, published_reader, read_id_lines, unquoted, with_possible_header
from vcap_lib.data.media import matching_ids, one_spelling
from vcap_lib.data.model import MAX_EVENTS, Name, Video, merge_shared_spans, split_name
from vcap_lib.data.records import Source, as_table, read_source, table_header
from vcap_lib.data.rows import read_table
from vcap_lib.data.tables import SEPARATORS


def read_videos(
    path: str | Path, encoding: str | None = None, remark: Remark = warn, columns: Columns | None = None
) -> list[Video]:
    """Read any layout of docs/data.md, repairing nothing. `encoding` is for a file that is not Unicode."""
    path = Path(path)
    return parse_videos(read_source(path, encoding), path, remark, columns)


def parse_videos(source: Source, path: Path, remark: Remark = warn, columns: Columns | None = None) -> list[Video]:
    videos = _read(source, path, remark, columns or Columns())
    videos = [replace(video, split=split_name(video.split)) if video.split else video for video in videos]
    if not videos:
        raise InputError(f"{path}: holds no captions")
    videos = _merge_spellings(videos, path)
    for video in videos:
        if len(video.events) > MAX_EVENTS:
            raise InputError(f"{path}: video '{video.id}' has more than the limit of {MAX_EVENTS:,} events")
    return videos


def _read(source: Source, path: Path, remark: Remark, columns: Columns) -> list[Video]:
    if isinstance(source, dict) and (reader := published_reader(source, path)):
        return reader(source, path)
    if isinstance(source, str):
        source = flickr_as_id_lines(source)
    if table := as_table(source, path, columns, REFERENCES):
        videos = read_table(table)
        table.report_ignored(remark)
        return videos
    try:
        return read_id_lines(str(source), path)
    except InputError as error:
        raise with_possible_header(error, str(source), video="KEY", reference="KEY") from None


def _merge_spellings(videos: list[Video], path: Path) -> list[Video]:
    ids = one_spelling(video.id for video in videos)
    merged: dict[str, Video] = {}
    for video in videos:
        name = ids[video.id]
        if first := merged.get(name):
            if first.split and video.split and first.split != video.split:
                raise InputError(f"{path}: '{name}' is in two splits, {first.split} and {video.split}")
            events = merge_shared_spans(sorted(first.events + video.events, key=lambda event: event.start))
            video = replace(first, id=name, events=events, split=first.split or video.split)
        merged[name] = video
    return list(merged.values())


def join_annotations(files: Iterable[list[Video]]) -> list[Video]:
    """A video that several files describe keeps each description as an annotation of its own."""
    videos = [video for each in files for video in each]
    ids = one_spelling(video.id for video in videos)
    joined: dict[str, Video] = {}
    for video in videos:
        first = joined.get(ids[video.id])
        joined[ids[video.id]] = (
            replace(first, other_annotations=first.other_annotations + video.annotations) if first else video
        )
    return list(joined.values())


def read_references(
    files: Sequence[str | Path],
    split: str | None = None,
    ids: str | Path | None = None,
    encoding: str | None = None,
    columns: Columns | None = None,
) -> list[Video]:
    """Each file is one annotation. A file that holds several splits needs `split` or a file of `ids`."""
    annotations = []
    for file in [files] if isinstance(files, str | Path) else files:
        videos = read_videos(file, encoding, columns=columns)
        splits = sorted({video.split for video in videos if video.split})
        if split and not splits:
            raise InputError(f"{file}: names no splits, so it has no split '{split}'. Drop --split, or give --ids")
        if split:
            if split_name(split) not in splits:
                raise InputError(f"{file}: {unknown('split', split, splits)}")
            videos = [video for video in videos if video.split == split_name(split)]
        elif len(splits) > 1 and ids is None:
            raise InputError(f"{file}: holds the splits {some(splits)}. Choose one with --split, or give --ids")
        if not any(text.strip() for video in videos for event in video.events for text in event.sentences):
            raise InputError(f"{file}: every caption is empty{f' in the split {split!r}' if split else ''}")
        annotations.append(videos)
    references = join_annotations(annotations)
    if ids is None:
        return references
    by_id = {video.id: video for video in references}
    listed = read_ids(Path(ids), encoding)
    matches = matching_ids(listed, by_id)
    if absent := [name for name in listed if name not in matches]:
        raise InputError(f"{ids}: the references have no video {some(absent)}")
    return [by_id[matches[name]] for name in listed]


def read_ids(path: Path, encoding: str | None = None, remark: Remark = warn) -> list[str]:
    """One id a line, a JSON list, or the videos of an annotation file."""
    source = read_source(path, encoding)
    if isinstance(source, list) and not any(isinstance(each, dict) for each in source):
        names = validated(TypeAdapter(list[Name]), source, str(path))
    elif not isinstance(source, str) or table_header(source):
        names = [video.id for video in parse_videos(source, path, remark)]
    else:
        names = list(filter(None, (unquoted(line.strip(SEPARATORS + " ")) for _, line in numbered_lines(source))))
        names = names[1:] if columns_named(names[:1], VIDEO) else names
    if not names:
        raise InputError(f"{path}: holds no ids")
    return list(dict.fromkeys(names))


def read_labels(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Each video's best class, from `{video: {class: score}}`."""
    content = parse_json(read_text(path, encoding), path)
    scores = validated(TypeAdapter(dict[Name, dict[Name, float]]), content, str(path))
    return {name: max(sorted(classes), key=classes.__getitem__) for name, classes in scores.items() if classes}


def read_file_names(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Each id's file name, from lines of `name id` as in MSVD's youtube_mapping.txt."""
    names: dict[str, str] = {}
    for number, line in numbered_lines(read_text(path, encoding)):
        parts = list(map(unquoted, line.rsplit(maxsplit=1)))
        if len(parts) != 2:
            raise InputError(f"{path}: line {number}: expected a file name, a space and an id")
        if names.setdefault(parts[1], parts[0]) != parts[0]:
            raise InputError(f"{path}: line {number}: the id '{parts[1]}' has two file names")
    return names
