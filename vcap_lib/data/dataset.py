"""From annotation files to the three splits of a study."""

import math
import random
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from pydantic import PositiveFloat

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.plugins import PartName, look_up
from vcap_lib.base.settings import Settings
from vcap_lib.data.annotations import join_annotations, read_file_names, read_ids, read_labels, read_videos
from vcap_lib.data.columns import Columns
from vcap_lib.data.demo import DemoSettings
from vcap_lib.data.media import FileFinder, matching_ids, one_spelling, stated_duration, without_extension
from vcap_lib.data.model import SPLITS, Event, Remarks, Video, merge_shared_spans, split_name

_LATE_SPANS = "spans that end after their video, cut to it"


class SplitSettings(Settings):
    files: list[str] = []
    subset: str | None = None
    ids: str | None = None
    take: tuple[int | None, int | None] = (None, None)


class DataSettings(Settings):
    demo: DemoSettings | None = None
    annotations: str | None = None
    reader: PartName = "auto"
    train: SplitSettings = SplitSettings()
    val: SplitSettings = SplitSettings()
    test: SplitSettings = SplitSettings()
    fractions: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.7, 0.15, 0.15)
    split_seed: int = 0
    same_videos_in_val_and_test: bool = False
    merge_spans: bool = False
    videos: str | None = None
    file_names: str | None = None
    labels: str | None = None
    encoding: str | None = None
    columns: dict[str, str] = {}  # of the annotations, as for --columns
    speech: str | None = None  # a file of transcripts by event, a folder of subtitles, or "whisper"

    @property
    def splits(self) -> list[str]:
        """Those that the study has. One that trains nothing may give the files of `test` alone."""
        return [split for split in SPLITS if split == "test" or self.annotations or getattr(self, split).files]

    @property
    def held_out(self) -> list[str]:
        return [split for split in self.splits if split != "train"]

    def text_files(self) -> list[str]:
        splits = [self.train, self.val, self.test]
        names = [self.annotations, self.file_names, self.labels]
        names += [name for split in splits for name in (*split.files, split.ids)]
        return list(dict.fromkeys(filter(None, names)))


@dataclass(frozen=True)
class Dataset:
    """The videos of all three splits, the file of each id that has one, and what was repaired or skipped."""

    videos: list[Video]
    media: dict[str, Path]
    _remarks: Remarks

    @cached_property
    def remarks(self) -> Remarks:
        """Made when asked for: where the annotations give no durations, the videos' files must be opened."""
        for video in self.videos:
            ends = [event.end for event in video.events if math.isfinite(event.end)]
            if ends and video.duration is None and video.id in self.media:
                duration = stated_duration(self.media[video.id]) or math.inf
                self._remarks.add(_LATE_SPANS, *(video.id for end in ends if end > duration + 0.1))
        return self._remarks

    def split(self, name: str) -> list[Video]:
        return [video for video in self.videos if video.split == name]

    def coverage(self, ids: Container[str]) -> str:
        """How many of the held-out videos are among `ids`, as in "9 of 10 val videos and 10 of 10 test videos"."""
        counts = [
            f"{sum(video.id in ids for video in videos):,} of {len(videos):,} {split} videos"
            for split in ("val", "test")
            if (videos := self.split(split))
        ]
        return " and ".join(counts)


def load_dataset(settings: DataSettings, root: Path) -> Dataset:
    remarks = Remarks()
    columns = Columns(settings.columns)
    read_any = partial(read_videos, encoding=settings.encoding, remark=remarks.add, columns=columns)
    reader = look_up("reader", settings.reader, {"auto": read_any})
    read = cache(lambda name: list(reader(root / name)))
    videos = []
    for split in settings.splits:
        for video in _select(split, settings, root, read, remarks):
            annotations = [_repair(events, video, settings.merge_spans, remarks) for events in video.annotations]
            if not any(annotations):
                remarks.add("videos without captions, skipped", video.id)
                continue
            events, *others = filter(None, annotations)
            videos.append(Video(video.id, events, video.duration, split, video.label, tuple(others)))
    columns.require_found()
    if settings.labels:
        labels = _under_ids(read_labels(root / settings.labels, settings.encoding), videos)
        videos = [replace(video, label=labels.get(video.id, video.label)) for video in videos]
    if settings.annotations and not any(getattr(settings, split) != SplitSettings() for split in SPLITS):
        strays = [video.id for video in read(settings.annotations) if video.split not in SPLITS]
        if len(strays) < len(read(settings.annotations)):
            remarks.add("videos whose split is not train, val or test, skipped", *strays)
    media = _find_media(videos, settings, root, remarks)
    _refuse_shared_videos(videos, media, settings)
    return Dataset(videos, media, remarks)


def _under_ids(values: dict[str, str], videos: list[Video]) -> dict[str, str]:
    return {ours: values[name] for name, ours in matching_ids(values, (video.id for video in videos)).items()}


def _select(
    split: str, settings: DataSettings, root: Path, read: Callable[[str], list[Video]], remarks: Remarks
) -> list[Video]:
    chosen: SplitSettings = getattr(settings, split)
    files = chosen.files or ([settings.annotations] if settings.annotations else [])
    if not files:
        raise InputError(f"the study gives neither data.annotations nor data.{split}.files")
    videos = {video.id: video for video in join_annotations(read(name) for name in files)}
    if chosen.ids:
        listed = read_ids(root / chosen.ids, settings.encoding, remarks.add)
        matches = matching_ids(listed, videos)
        remarks.add("listed ids without annotations, skipped", *(name for name in listed if name not in matches))
        names = [matches[name] for name in listed if name in matches]
    elif chosen.subset or (not chosen.files and any(video.split for video in videos.values())):
        names = sorted(name for name, video in videos.items() if video.split == split_name(chosen.subset or split))
    elif chosen.files:
        names = sorted(videos)
    else:
        names = _random_split(sorted(videos), settings)[split]
    names = names[slice(*chosen.take)]
    if not names:
        raise InputError(f"{some(root / name for name in files)}: no video falls into the split '{split}'")
    return [videos[name] for name in names]


def _random_split(names: list[str], settings: DataSettings) -> dict[str, list[str]]:
    random.Random(settings.split_seed).shuffle(names)
    val, test = (max(1, round(len(names) * share / sum(settings.fractions))) for share in settings.fractions[1:])
    return {"val": sorted(names[:val]), "test": sorted(names[val : val + test]), "train": sorted(names[val + test :])}


def _repair(events: tuple[Event, ...], video: Video, merge: bool, remarks: Remarks) -> tuple[Event, ...]:
    """Spans stay as annotated, since scoring needs them so. `Event.span` applies the rules named here."""
    kept = []
    for position, event in enumerate(events):
        sentences = tuple(" ".join(text.split()) for text in event.sentences if text.strip())
        remarks.add("empty captions, skipped", *(video.id for text in event.sentences if not text.strip()))
        if event.start > event.end:
            remarks.add("reversed spans, turned round", video.id)
        if event.start == event.end:
            remarks.add("empty spans, given the nearest frame", video.id)
        if video.duration is not None and video.duration + 0.01 < event.end < math.inf:
            remarks.add(_LATE_SPANS, video.id)
        if sentences:
            kept.append(replace(event, sentences=sentences, id=event.id or str(position)))
    return merge_shared_spans(kept) if merge else tuple(kept)


def _find_media(videos: list[Video], settings: DataSettings, root: Path, remarks: Remarks) -> dict[str, Path]:
    # A study on stored features runs without the videos; only its pictures are then missing.
    if not settings.videos or not (root / settings.videos).is_dir():
        return {}
    finder = FileFinder.of_videos(root / settings.videos)
    file_names = {}
    if settings.file_names:
        file_names = _under_ids(read_file_names(root / settings.file_names, settings.encoding), videos)
    media = finder.by_path_endings(video.id for video in videos)
    for video in videos:
        # ActivityNet's ids are YouTube's with "v_" in front, and downloads come named either way.
        names = filter(
            None, [file_names.get(video.id), video.id, video.id.removeprefix("v_"), without_extension(video.id)]
        )
        if file := next(filter(None, map(finder.find, names)), None):
            media[video.id] = file
    remarks.add("captioned videos without a file", *(video.id for video in videos if video.id not in media))
    return media


def _refuse_shared_videos(videos: list[Video], media: dict[str, Path], settings: DataSettings) -> None:
    seen: dict[str | Path, str | None] = {}
    ids = one_spelling(video.id for video in videos)
    for video in videos:
        first = seen.setdefault(media.get(video.id, ids[video.id]), video.split)
        if first != video.split and not (settings.same_videos_in_val_and_test and first == "val"):
            raise InputError(f"the video '{video.id}' is in two splits, {first} and {video.split}")
