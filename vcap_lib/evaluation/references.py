"""Reference files, narrowed to the videos that are to be scored."""

from collections.abc import Sequence
from pathlib import Path

from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.data.annotations import join_annotations, read_ids, read_videos
from vcap_lib.data.ids import matching_ids
from vcap_lib.data.model import Video, split_name


def read_references(
    files: Sequence[str | Path], split: str | None = None, ids: str | Path | None = None, encoding: str | None = None
) -> list[Video]:
    """Each file is one annotation. A file that holds several splits needs `split` or a file of `ids`."""
    annotations = []
    for file in [files] if isinstance(files, str | Path) else files:
        videos = read_videos(file, encoding)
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
