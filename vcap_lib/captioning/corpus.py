"""Many videos at once: finding them in folders, naming them, and going on past those that fail."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from multiprocessing.pool import ThreadPool
from pathlib import Path

from vcap_lib.base.chat import NoAnswer
from vcap_lib.base.errors import InputError
from vcap_lib.base.kernels import fast_kernels
from vcap_lib.base.progress import progress, say
from vcap_lib.data.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from vcap_lib.report.media import MEDIA_FOLDER

_REPEATS = 3  # a fault that comes so often in a row is the model's or the server's, and not the videos'


@dataclass(frozen=True, slots=True)
class CorpusVideo:
    """`name` is its id, and the path of its results without their suffix. It is `in_folder` if a search found it."""

    file: Path
    name: str
    in_folder: bool = False


def find_videos(paths: Sequence[Path], out: Path | None = None) -> list[CorpusVideo]:
    """The videos that these files and folders stand for, without those in the subfolder `out`.

    One from a folder is named by its path under it, after the folder's own name if several folders are given.
    """
    found = {}
    for path in dict.fromkeys(path.expanduser() for path in paths):
        found[path] = list(_walk(path, {out.resolve()} if out else set())) if path.is_dir() else []
    folders = [path for path, files in found.items() if files not in ([], [path])]

    videos = {}
    for path, files in found.items():
        if path not in folders:
            videos[path] = CorpusVideo(path, path.stem)
            continue
        top = Path(path.resolve().name if len(folders) > 1 else "")
        stems = Counter(_without_suffix(file).casefold() for file in files)
        for file in files:
            stem = _without_suffix(file)
            name = Path(stem) if stems[stem.casefold()] == 1 else file
            videos[file] = CorpusVideo(file, (top / name.relative_to(path)).as_posix(), in_folder=True)
    return list(videos.values())


def _without_suffix(video: Path) -> str:
    return str(video if video.is_dir() else video.with_suffix(""))


def _walk(folder: Path, skipped: set[Path]) -> Iterator[Path]:
    """The videos at any depth. A folder is one itself if it has numbered pictures and no video below it."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        say(f"warning: {folder}: could not be searched ({error.strerror})")
        return
    skipped = skipped | {folder.resolve(), *folder.resolve().parents}  # a link may lead back up
    has_videos = False
    pictures = []
    for path in paths:
        if path.name in ("__MACOSX", MEDIA_FOLDER):
            continue
        if path.is_dir():
            for video in _walk(path, skipped) if path.resolve() not in skipped else ():
                has_videos = True
                yield video
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            has_videos = True
            yield path
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            pictures.append(path.stem)
    numbered = sum(any(map(str.isdigit, stem)) for stem in pictures)
    if not has_videos and numbered > len(pictures) / 2:
        yield folder


def distinctly_named(
    videos: Sequence[CorpusVideo], earlier: Mapping[Path, str] = {}, taken: Collection[str] = ()
) -> list[CorpusVideo]:
    """The videos, numbered where they share a name or it is `taken`. Those in `earlier` get that name again."""
    used = {name.casefold() for name in taken}
    wanted = Counter(video.name.casefold() for video in videos)
    given = set()
    named = []
    for video in videos:
        name = video.name
        if video.file in earlier and earlier[video.file] not in given:
            name = earlier[video.file]
        elif wanted[name.casefold()] > 1 or name.casefold() in used:
            numbered = (f"{video.name}-{number}" for number in count(1))
            name = next(each for each in numbered if each.casefold() not in used and each.casefold() not in wanted)
            say(f"{video.file} shares its name with another video, and is called '{name}'")
        used.add(name.casefold())
        given.add(name)
        named.append(video if name == video.name else CorpusVideo(video.file, name, video.in_folder))
    return named


def each_video[R](
    work: Callable[[CorpusVideo], R], videos: Sequence[CorpusVideo], at_once: int = 1
) -> Iterator[tuple[CorpusVideo, R]]:
    """Each video with what `work` returns for it, as they finish. One that fails is named on stderr and left out."""

    def attempt(video: CorpusVideo) -> tuple[CorpusVideo, R | Exception]:
        try:
            return video, work(video)
        except Exception as error:
            return video, error

    faults: list[str] = []
    with _mapping(at_once) as mapped:
        outcomes = mapped(attempt, videos)
        for video, outcome in progress(outcomes, "videos", len(videos)) if len(videos) > 1 else outcomes:
            if not isinstance(outcome, Exception):
                faults.clear()
                yield video, outcome
                continue
            fault = str(outcome) if isinstance(outcome, InputError) else f"{type(outcome).__name__}: {outcome}"
            if fault.startswith(str(video.file)):
                say(f"vcap: {fault}")
                continue
            if not isinstance(outcome, NoAnswer):
                faults = [*faults, fault] if fault in faults else [fault]
            if len(faults) == min(_REPEATS, len(videos)):
                raise outcome
            say(f"vcap: {video.file}: {fault}")


@contextmanager
def _mapping(at_once: int) -> Iterator[Callable[..., Iterator]]:
    """A `map` that works on so many items at a time."""
    if at_once == 1:
        yield map
        return
    # The kernels are exchanged for the whole process, which no thread may do while others compute.
    with fast_kernels(), ThreadPool(at_once) as pool:
        yield pool.imap_unordered
