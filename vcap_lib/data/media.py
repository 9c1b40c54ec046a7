"""Finding the video or picture that an id stands for."""

import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from vcap_lib.base.errors import InputError, some

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".ogv"}
VIDEO_SUFFIXES |= {".ts", ".mts", ".m2ts", ".3gp", ".gif", ".mxf"}


def files_under(folder: Path, suffixes: set[str]) -> list[Path]:
    """Files of these kinds in natural order (2 before 10), without hidden ones such as `._clip.mp4`."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found = []
    for parent, folders, names in folder.walk(follow_symlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        found += [parent / name for name in names if not name.startswith(".") and Path(name).suffix.lower() in suffixes]
    return sorted(found, key=_natural_order)


def stated_duration(video: Path) -> float | None:
    """Seconds, as the file's header says. Nothing is decoded, and a fault is left for the decoder to report."""
    with suppress(ImportError):  # a study on stored features runs without PyAV
        import av

        with suppress(av.FFmpegError, OSError, UnicodeError), av.open(str(video)) as container:
            return container.duration / av.time_base if container.duration else None
    return None


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]


class FileFinder:
    """Looks a name up as a path under the folder, then as a file name, with or without its extension."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self._files: dict[tuple[int, str], list[Path]] = defaultdict(list)
        for file in files:
            relative = file.relative_to(folder)
            for rank, name in enumerate(
                [relative.as_posix(), relative.with_suffix("").as_posix(), file.name, file.stem]
            ):
                name = unicodedata.normalize("NFC", name)  # macOS stores accents apart from their letters
                self._files[rank, name].append(file)
                self._files[4 + rank, name.lower()].append(file)

    @classmethod
    def of_videos(cls, folder: Path) -> "FileFinder":
        """A video is a file, or a folder of its frames."""
        files = files_under(folder, VIDEO_SUFFIXES | IMAGE_SUFFIXES)
        videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
        frame_folders = {file.parent: None for file in files if file.suffix.lower() in IMAGE_SUFFIXES}
        return cls(folder, videos or [parent for parent in frame_folders if parent != folder])

    def find(self, name: str) -> Path | None:
        name = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
        for rank in range(8):
            files = self._files.get((rank, name if rank < 4 else name.lower()), [])
            if len(files) > 1:
                raise InputError(f"'{name}' could be {some(files)}. Give its folder and extension too")
            if files:
                return files[0]
        return None
