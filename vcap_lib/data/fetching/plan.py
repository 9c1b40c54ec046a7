"""Which downloads give the files that are lacking: in words for the user, and carried out."""

import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import replacing
from vcap_lib.base.progress import say
from vcap_lib.data.annotations import read_videos
from vcap_lib.data.fetching.archives import checksum
from vcap_lib.data.fetching.catalogue import BY_HAND, SOURCES, TERMS, Count, Download, Source
from vcap_lib.data.fetching.download import discard, download
from vcap_lib.data.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_under

_INCOMPLETE = ".vcap-incomplete"  # lies in a folder while files are moved into it
_SUFFIXES = {
    "videos": VIDEO_SUFFIXES | IMAGE_SUFFIXES,
    "frames": IMAGE_SUFFIXES,
    "images": IMAGE_SUFFIXES,
    "val2017": IMAGE_SUFFIXES,
    "clip_b32": {".npy", ".pt"},
    "shards": {".tar"},
}
_LISTED = 8  # addresses of one data set


class Plan:
    """Each of `needs` lists the paths of which any one will do."""

    def __init__(self, data: Path, needs: Iterable[list[Path]], mirror: str | None = None) -> None:
        if mirror and not (urlsplit(mirror).scheme in ("http", "https") and urlsplit(mirror).hostname):
            raise InputError(f"--mirror {mirror}: expected an address that starts with http:// or https://")
        self.data, self.mirror = data, mirror
        self.lacking = {path for paths in needs if not any(map(_is_there, paths)) for path in paths}
        self.sources = [source for source in SOURCES if self.lacking.intersection(source.paths(data))]

    @classmethod
    def of_data_set(cls, name: str, data: Path, mirror: str | None = None) -> "Plan":
        return cls(data, ([path] for each in SOURCES if each.data_set == name for path in each.paths(data)), mirror)

    def unobtainable(self, needs: Iterable[list[Path]]) -> list[str]:
        """Those of `needs` that will still be missing after the downloads."""
        made = {path for source in self.sources for path in source.paths(self.data)}
        missing = [paths for paths in needs if self.lacking.issuperset(paths) and made.isdisjoint(paths)]
        return list(dict.fromkeys(" or ".join(map(str, paths)) for paths in missing))

    def lines(self) -> Iterator[str]:
        total = 0.0
        for data_set in dict.fromkeys(source.data_set for source in self.sources):
            yield f"Terms: {TERMS[data_set]}"
            downloads = (each for source in self.sources if source.data_set == data_set for each in source.downloads)
            wanted = []
            for each in dict.fromkeys(downloads):
                if copy := self._at_hand(data_set, each):
                    yield f"   at hand  {self._file(data_set, copy)}"
                else:
                    wanted.append(each)
            for each in wanted[:_LISTED]:
                yield f"  {_size(each.megabytes):>8}  {self._address(data_set, each)}"
                if each.second:
                    yield f"   or else  {self._address(data_set, each.second)}"
            if rest := wanted[_LISTED:]:
                yield f"  {_size(sum(each.megabytes for each in rest)):>8}  {len(rest)} more files like the last"
            total += sum(each.megabytes for each in wanted)
        if self.sources:
            yield f"About {_size(total)} to download into {self.data}. Unpacking needs as much again for a while."
        for name, steps in BY_HAND.items():
            if self.data / name in self.lacking:
                yield f"\nBy hand: {steps.format(path=shlex.quote(str(self.data / name)))}"

    def carry_out(self) -> None:
        """Download and unpack. What is already there is never replaced."""
        for source in self.sources:
            home = self.data / source.data_set
            (home / "downloads").mkdir(parents=True, exist_ok=True)
            try:
                with FileLock(home / ".fetch.lock", timeout=0):
                    self._fetch(source, home)
            except Timeout:
                raise InputError(f"{home}: another `vcap fetch` is at work there") from None

    def _fetch(self, source: Source, home: Path) -> None:
        folder = (home / source.folder).resolve()
        folder.mkdir(exist_ok=True)  # a link to a disk that is not there shows before the download
        copies = [self._obtain(source.data_set, each) for each in source.downloads]
        _install(source, {self._file(source.data_set, copy): copy for copy in copies}, folder)
        for each in source.downloads:
            for copy in each.copies:
                discard(self._file(source.data_set, copy))
        with suppress(OSError):  # it holds more
            (home / "downloads").rmdir()

    def _obtain(self, data_set: str, each: Download) -> Download:
        """The copy that now lies among the downloads."""
        if copy := self._at_hand(data_set, each):
            return copy
        try:
            download(self._address(data_set, each), self._file(data_set, each))
        except InputError as error:
            if not each.second:
                raise
            say(f"{error}. Trying its second address")
            return self._obtain(data_set, each.second)
        return each

    def _at_hand(self, data_set: str, each: Download) -> Download | None:
        return next((copy for copy in each.copies if self._file(data_set, copy).exists()), None)

    def _file(self, data_set: str, each: Download) -> Path:
        return self.data / data_set / "downloads" / each.name

    def _address(self, data_set: str, each: Download) -> str:
        return f"{self.mirror.rstrip('/')}/{data_set}/{each.name}" if self.mirror else each.url


def _is_there(path: Path) -> bool:
    """A folder counts once it holds a file of its kind."""
    if not path.is_dir():
        return path.exists()
    if (path / _INCOMPLETE).exists():
        return False
    if path.name in _SUFFIXES:
        return bool(files_under(path, _SUFFIXES[path.name]))
    return any(path.glob("[!.]*"))


def _install(source: Source, files: Mapping[Path, Download], folder: Path) -> None:
    """The files are made inside `folder`, so that they take room only on its disk."""
    scratch = folder / ".unpacking"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        for file, each in files.items():
            if each.sha256 and checksum(file, each.members) != each.sha256:
                raise InputError(f"{file}: its checksum is not that of {each.url}")
        source.make(scratch, *files)
        for name, count in source.makes.items():
            if count:
                _verify(scratch / name, count)
        (folder / _INCOMPLETE).touch()
        for name in [file.name for file in scratch.iterdir()] if source.folder else source.makes:
            if not (folder / name).exists():
                with replacing((folder / name).resolve()) as place:
                    shutil.move(scratch / name, place)
        (folder / _INCOMPLETE).unlink()
    except InputError as error:
        cause = str(error).replace(str(scratch), str(folder))
        kept = some(files, 3)
        raise InputError(f"{cause}. Nothing was put in place. To download anew, delete {kept}") from None
    finally:
        shutil.rmtree(scratch)
    say(f"unpacked {some(file.name for file in files)} into {folder}")


def _verify(path: Path, count: Count) -> None:
    if (found := len(count.read(path))) != count.entries:
        raise InputError(f"{path} would hold {found:,} {count.of} instead of {count.entries:,}")
    if count.captions:
        captions = sum(len(event.sentences) for video in read_videos(path) for event in video.events)
        if captions != count.captions:
            say(f"warning: {path.name} has {captions:,} captions, and published scores rest on {count.captions:,}")


def _size(megabytes: float) -> str:
    return f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{megabytes:.3g} MB"
