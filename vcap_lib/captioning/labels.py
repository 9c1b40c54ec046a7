"""A folder of captions, with a file for each video or one `metadata.jsonl`. It knows which videos are finished."""

import json
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import replacing, write_json, write_text
from vcap_lib.base.outputs import OutputFolder
from vcap_lib.base.progress import say
from vcap_lib.captioning.corpus import CorpusVideo, distinctly_named
from vcap_lib.captioning.formats import paragraph, render
from vcap_lib.data.media import IMAGE_SUFFIXES, files_under
from vcap_lib.data.model import Video
from vcap_lib.data.predictions import as_submission
from vcap_lib.report.media import frame_rate, playable

RESULTS, METADATA = ".vcap-results", "metadata.jsonl"
_SOURCE = re.compile(r"(?P<place>.*?)(, (?P<content>\d+ bytes, starting [0-9a-f]{8}))?", re.DOTALL)


@dataclass(frozen=True)
class Provenance:
    """How captions are made. `model` and `prompt` are for people to read; `settings` are all that they depend on."""

    model: str
    prompt: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Label:
    """What is stored of one video. `source` is its path from the folder, and `content` tells it from other videos."""

    source: str
    content: str
    provenance: Provenance
    video: Video
    written: dict[str, str] = field(default_factory=dict)  # by suffix, the format of each file that shows it
    format: int = 1

    def origin(self) -> dict[str, str]:
        return {"source": self.source, "model": self.provenance.model, "prompt": self.provenance.prompt}


_LABEL = TypeAdapter(Label)


class LabelFolder:
    """Each video's `Label` lies in `RESULTS`, and every format is made from that.

    Threads and processes may work on one folder together, as they write under a lock.
    """

    def __init__(self, path: Path, format: str) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path}: is a file, and --out takes a folder")
        self.path = path
        self.format = format
        self._suffix = "txt" if format in ("text", "sidecar") else format
        self._files = OutputFolder(path)
        self._lock = FileLock(path / RESULTS / ".lock")
        self._owners: dict[str, str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets a lock of its own, and what `named` has found."""
        return LabelFolder, (self.path, self.format), {"_owners": self._owners}

    def file_of(self, video: CorpusVideo) -> str:
        """The name of the file that shows this video's captions."""
        return METADATA if self.format == "jsonl" else f"{video.name}.{self._suffix}"

    def named(self, videos: Sequence[CorpusVideo]) -> list[CorpusVideo]:
        """Each video keeps the name that it had here, and takes none that is another's."""
        owners = {}
        for name, entry in self._files.record().items():
            if entry.source and (self.path / name).exists() and (source := _SOURCE.fullmatch(entry.source)):
                owners[name.rpartition(".")[0]] = source["place"], source["content"]
        owners |= {name: (label.source, label.content) for name, label in self._labels()}
        self._owners = {name: place for name, (place, _) in owners.items()}
        names_at: dict[str, list[str]] = {}
        for name, place in self._owners.items():
            names_at.setdefault(place, []).append(name)

        earlier = {}
        for video in videos:
            names = names_at.get(self._place(video.file), [])
            if not names and video.name in owners and not (self.path / self._owners[video.name]).exists():
                names = [video.name]  # it may have been moved
            elif names and (video.in_folder or video.file.is_dir() or self.format in ("sidecar", "jsonl")):
                earlier[video.file] = min(names, key=len)  # these go by the video's path, even once it has changed
                continue
            for name in names:
                with suppress(OSError, InputError):  # captioning it will say why it cannot be read
                    if owners[name][1] == _content(video.file):
                        earlier[video.file] = name
        return distinctly_named(videos, earlier, owners)

    def writable(self, videos: Sequence[CorpusVideo], events: Path) -> list[CorpusVideo]:
        """Those whose file would replace nobody's work. Raises an InputError if that leaves none."""
        names = dict.fromkeys(map(self.file_of, videos))
        if events.is_file() and any(events.resolve() == (self.path / name).resolve() for name in names):
            raise InputError(f"{events}: holds the events, and the captions would replace it. Give another --out")
        foreign = dict.fromkeys(self._files.foreign(names))
        if len(foreign) == len(names):
            self._files.require_own(names)
        if foreign:
            say(f"vcap: {self.path}: you wrote or edited these files, so their videos are left out: {some(foreign)}")
        return [video for video in videos if self.file_of(video) not in foreign]

    def has(self, video: CorpusVideo, provenance: Callable[[Path], Provenance]) -> bool:
        """Whether `label` would find nothing to do. False for a video that cannot be read."""
        with suppress(OSError, InputError):
            stored = self._read(video.name)
            if not stored or (stored.source, stored.content) != (self._place(video.file), _content(video.file)):
                return False
            return stored.provenance.settings == provenance(video.file).settings and self._has_file(video, stored)
        return False

    def _has_file(self, video: CorpusVideo, label: Label) -> bool:
        file = self.path / self.file_of(video)
        if self.format == "jsonl":  # it is written last, from all labels
            return (
                file.exists() and file.stat().st_mtime >= (self.path / RESULTS / f"{video.name}.json").stat().st_mtime
            )
        return label.written.get(self._suffix) == self.format and file.exists()

    def label(self, video: CorpusVideo, provenance: Provenance, caption: Callable[[], Video]) -> bool:
        """See that the video has its file. Returns whether that took a call of `caption`."""
        source, content = self._place(video.file), _content(video.file)
        stored = self._read(video.name)
        if not stored or (stored.content, stored.provenance.settings) != (content, provenance.settings):
            self._write(video, Label(source, content, provenance, caption()))
            return True
        if stored.source != source:
            self._write(video, replace(stored, source=source, written={}))
        elif self.format != "jsonl" and not self._has_file(video, stored):
            self._write(video, stored)
        return False

    def _write(self, video: CorpusVideo, label: Label) -> None:
        """The label is stored before its file, and says that the file is written only afterwards."""
        with self._lock:
            present = self._read(video.name)
            if present and present.source not in (label.source, self._owners.get(video.name)):
                raise InputError(f"{video.file}: another run has just taken the name '{video.name}'. Run this again")
            self._store(video.name, replace(label, written={}))
        if self.format == "jsonl":
            return
        text = render({video.file: label.video}, self.format, (self.path / video.name).parent, label.origin())
        name = self.file_of(video)
        with self._lock:
            if self._files.foreign([name]):
                raise InputError(f"{video.file}: {self.path / name} was written meanwhile, and is left as it is")
            with self._files.writing([name], source=f"{label.source}, {label.content}"):
                write_text(self.path / name, text)
            self._store(video.name, replace(label, written=label.written | {self._suffix: self.format}))

    def write_metadata(self) -> Path:
        """Write a row for each labelled video that is still there, for Hugging Face's `videofolder`."""
        with self._lock:
            self._files.require_own([METADATA])
            with (
                self._files.writing([METADATA]),
                replacing(self.path / METADATA) as scratch,
                scratch.open("w", encoding="utf-8", errors="replace") as rows,
            ):
                for name, label in self._labels():
                    file = Path(os.path.normpath(self.path.resolve() / label.source))
                    if file.exists() and _content(file) == label.content:
                        rows.write(json.dumps(self._row(name, file, label), ensure_ascii=False) + "\n")
        return self.path / METADATA

    def _row(self, name: str, file: Path, label: Label) -> dict[str, Any]:
        video = label.video
        return {
            "file_name": self._inside(name, file, video),
            "caption": paragraph(video),
            "events": as_submission({name: list(video.events)})["results"][name],
            "duration": video.duration,
            **label.origin(),
        }

    def _inside(self, name: str, file: Path, video: Video) -> str:
        """The video's path in this folder. `videofolder` reads nothing outside it, and no folder of frames."""
        home = self.path.resolve()
        if file.is_dir():
            file = playable(file, home, frame_rate(file, video))
        if file.is_relative_to(home):
            return file.relative_to(home).as_posix()
        link = name.removesuffix(file.suffix) + file.suffix
        while not ((home / link).exists() and (home / link).samefile(file)):
            if self._files.foreign([link]) or ((home / link).exists() and not (home / link).is_symlink()):
                link = f"{link.removesuffix(file.suffix)}-link{file.suffix}"
                continue
            self._files.adopt([link])
            with replacing(home / link) as scratch:
                scratch.symlink_to(os.path.relpath(file, scratch.parent.resolve()))
        return link

    def _place(self, file: Path) -> str:
        return Path(os.path.relpath(file.parent.resolve() / file.name, self.path.resolve())).as_posix()

    def _store(self, name: str, label: Label) -> None:
        write_json(self.path / RESULTS / f"{name}.json", _LABEL.dump_python(label))

    def _read(self, name: str) -> Label | None:
        """None if there is none, or only a damaged one."""
        with suppress(FileNotFoundError, ValueError):
            return _LABEL.validate_python(json.loads((self.path / RESULTS / f"{name}.json").read_bytes()))
        return None

    def _labels(self) -> Iterator[tuple[str, Label]]:
        """With their names, one at a time."""
        results = self.path / RESULTS
        for file in files_under(results, {".json"}) if results.is_dir() else ():
            name = file.relative_to(results).as_posix().removesuffix(".json")
            if label := self._read(name):
                yield name, label


def _content(video: Path) -> str:
    """What tells a video from another in its place. It reads at most a megabyte of a file, or of a first frame."""
    if not video.exists():
        raise InputError(f"{video}: no such file")
    files = files_under(video, IMAGE_SUFFIXES) if video.is_dir() else [video]
    if not files:
        raise InputError(f"{video}: a folder without videos or pictures")
    with files[0].open("rb") as first:
        start = zlib.crc32(first.read(2**20))
    return f"{sum(file.stat().st_size for file in files)} bytes, starting {start:08x}"
