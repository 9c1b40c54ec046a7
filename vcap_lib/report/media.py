"""What a page shows of a video: the file, a playable copy, or stills. Copies and stills lie beside the page."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import replacing
from vcap_lib.base.progress import progress, say
from vcap_lib.data.annotations import read_file_names
from vcap_lib.data.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES, FileFinder, files_under, matching_ids
from vcap_lib.data.model import Video
from vcap_lib.features.frames import event_pictures, length_of

MEDIA_FOLDER = "vcap-media"
_STILLS_OF_A_CLIP = 4
_MSVD_NAMES = "youtube_mapping.txt"


class Screen(TypedDict, total=False):
    """Addresses, as seen from the page. It is empty where there are no pixels."""

    video: str
    stills: list[str]


def find_files(ids: Iterable[str], folder: Path) -> dict[str, Path]:
    """Each id's file or folder of frames. As in scoring, `7010` finds `video7010.mp4`.

    MSVD's list of file names is read if it lies in the folder or beside it.
    """
    ids = list(ids)
    folder = folder.expanduser()

    def listed(suffixes: set[str]) -> list[Path]:
        return [file for file in files_under(folder, suffixes) if file.parent.name != MEDIA_FOLDER]

    files = listed(VIDEO_SUFFIXES) or list({file.parent for file in listed(IMAGE_SUFFIXES)} - {folder})
    finder = FileFinder(folder, files)
    names = matching_ids(ids, (file.name for file in files))
    for mapping in (folder / _MSVD_NAMES, folder.absolute().parent / _MSVD_NAMES):
        if mapping.is_file():
            stated = read_file_names(mapping)
            names |= {name: stated[theirs] for name, theirs in matching_ids(ids, stated).items() if name not in names}
    found = {name: file for name in ids if (file := finder.find(name) or finder.find(names.get(name, name)))}
    if not found:
        raise InputError(f"{folder}: holds no video or folder of frames for any id, such as {some(ids, 3)}")
    if absent := [name for name in ids if name not in found]:
        say(f"warning: {folder}: no file for {len(absent):,} of {len(ids):,} videos: {some(absent, 3)}")
    return found


def address(file: Path, beside: Path) -> str:
    return quote(os.fsencode(Path(os.path.relpath(file, beside)).as_posix()))


def screens(
    videos: Sequence[Video], files: Mapping[str, Path], beside: Path, folder_fps: float | None = None, own: bool = False
) -> dict[str, Screen]:
    """For a page in the folder `beside`. With `own`, no address leaves that folder, so that it can be sent away."""

    def screen(video: Video, file: Path) -> Screen:
        if not file.is_dir():
            try:
                return {"video": address(playable(file, beside, own=own), beside)}
            except (InputError, ImportError) as error:
                say(f"warning: no playable copy of {file.name}: {error}")
        try:
            return {"stills": [address(still, beside) for still in _stills(video, file, beside, folder_fps)]}
        except (InputError, ImportError) as error:
            if file.is_dir():
                say(f"warning: no stills of {file.name}: {error}")
            return {}

    return {
        video.id: screen(video, files[video.id]) if video.id in files else {}
        for video in progress(videos, "videos for the page")
    }


def playable(file: Path, beside: Path, folder_rate: float = 1.0, own: bool = False) -> Path:
    """The file if a browser plays it, or else a copy, which is made once."""
    from vcap_lib.report.playable import plays_as_it_is, write_playable

    def convert(scratch: Path) -> None:
        with scratch.open("wb") as target:
            write_playable(file, target, folder_rate)

    name = _place(file, beside, folder_rate)
    if (copy := name.with_suffix(".mp4")).exists() or not plays_as_it_is(file):
        return _made_once(copy, convert)
    return _made_once(name.with_suffix(f".same{file.suffix}"), lambda to: shutil.copyfile(file, to)) if own else file


def frame_rate(folder: Path, video: Video) -> float:
    """The rate at which a folder's frames fill the video."""
    return length_of(folder) / video.duration if video.duration and folder.is_dir() else 1.0


def _stills(video: Video, file: Path, beside: Path, folder_fps: float | None) -> list[Path]:
    """One for each event, or a few of a clip."""
    pictures = length_of(file) if file.is_dir() else None
    count = 1 if len(video.events) > 1 else int(min(pictures or _STILLS_OF_A_CLIP, _STILLS_OF_A_CLIP))
    rate = folder_fps or frame_rate(file, video)
    spans = [(event.start, event.end) for event in video.events]
    name = _place(file, beside, rate, spans, video.duration)
    stills = [name.with_suffix(f".{number}.jpg") for number in range(count * len(video.events))]
    if not all(still.exists() for still in stills):
        rows = event_pictures(file, video, count, rate, one_an_event=pictures == len(video.events))
        for still, image in zip(stills, (image for row in rows for image in row), strict=True):
            _made_once(still, image.save)
    return stills


def _place(file: Path, beside: Path, *depends_on: object) -> Path:
    """The name changes with the file, so that a page never shows the copy of an earlier one."""
    try:
        stats = [each.stat() for each in (files_under(file, IMAGE_SUFFIXES) if file.is_dir() else [file])]
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    identity = file.resolve(), [(each.st_size, each.st_mtime_ns) for each in stats], depends_on
    return beside / MEDIA_FOLDER / hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]


def _made_once(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        with replacing(path) as scratch:
            write(scratch)
    return path
