"""The video or picture that an id stands for. One video goes by several: `7010`, `video7010`, `video7010.mp4`."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vcap_lib.base.errors import InputError, some

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".ogv"}
VIDEO_SUFFIXES |= {".ts", ".mts", ".m2ts", ".3gp", ".gif", ".mxf"}
_EXTENSION = re.compile(rf"\.(?:{'|'.join(each[1:] for each in IMAGE_SUFFIXES | VIDEO_SUFFIXES)})$", re.IGNORECASE)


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
        self._paths = {file.relative_to(folder).as_posix(): file for file in files}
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

    def by_path_endings(self, names: Iterable[str]) -> dict[str, Path]:
        """For names with more or fewer folders than the files have, as from another machine."""
        with_folders = (name for name in names if re.search(r"[/\\]", name))
        return {name: self._paths[path] for name, path in matching_ids(with_folders, self._paths).items()}


def without_extension(name: str) -> str:
    return _EXTENSION.sub("", name) or name


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Each name's id. `a.mp4` is `a` where both occur, unless there is an `a.avi` too."""
    bare = {name: without_extension(name) for name in names}
    counts = Counter(bare.values())
    return {name: each if each in bare and counts[each] == 2 else name for name, each in bare.items()}


def matching_ids(names: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """The id that each name stands for. A name is left out if it fits none, or if the fit is not one to one."""
    ours, theirs = ({name: _bare(name) for name in each} for each in (names, ids))
    matches = _paired(ours, theirs) | {name: name for name in ours if name in theirs}
    matches |= _paired_by_path(ours, theirs, matches)
    our_prefixes, their_prefixes = ({bare.rstrip("0123456789") for bare in each.values()} for each in (ours, theirs))
    if len(our_prefixes) == len(their_prefixes) == 1 and "" in our_prefixes | their_prefixes:
        return _paired(_numbers(ours), _numbers(theirs)) | matches
    return matches


def _bare(name: str) -> str:
    *folders, file = unicodedata.normalize("NFC", name.strip()).replace("\\", "/").removeprefix("./").split("/")
    return "/".join([*folders, without_extension(file).removeprefix("v_")])


def _paired_by_path(ours: dict[str, str], theirs: dict[str, str], matches: dict[str, str]) -> dict[str, str]:
    """Further pairs, in which one path ends with the other: `data/test/a` fits `a` and `test/a`, but not `train/a`."""
    pairs = _endings(ours, theirs) + [(name, other) for other, name in _endings(theirs, ours)]
    our_counts, their_counts = Counter(name for name, _ in pairs), Counter(other for _, other in pairs)
    taken = set(matches.values())
    return {
        name: other
        for name, other in pairs
        if our_counts[name] == their_counts[other] == 1 and name not in matches and other not in taken
    }


def _endings(long: dict[str, str], short: dict[str, str]) -> list[tuple[str, str]]:
    names = defaultdict(list)
    for name, bare in short.items():
        names[bare].append(name)
    return [
        (name, other)
        for name, bare in long.items()
        for slash in re.finditer("/", bare)
        for other in names.get(bare[slash.end() :], ())
    ]


def _numbers(names: dict[str, str]) -> dict[str, str]:
    digits = {name: bare[len(bare.rstrip("0123456789")) :] for name, bare in names.items()}
    return {name: number.lstrip("0") for name, number in digits.items() if number}


def _paired(ours: dict[str, str], theirs: dict[str, str]) -> dict[str, str]:
    """Names whose key occurs once on each side."""
    our_counts, their_counts = Counter(ours.values()), Counter(theirs.values())
    by_key = {key: name for name, key in theirs.items()}
    return {name: by_key[key] for name, key in ours.items() if our_counts[key] == their_counts[key] == 1}
