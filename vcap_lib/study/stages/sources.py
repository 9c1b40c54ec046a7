"""A study's input files, and fingerprints of them."""

import hashlib
from functools import cache, cached_property
from pathlib import Path

from vcap_lib.data.dataset import Dataset, DataSettings, load_dataset
from vcap_lib.data.demo import DemoSettings, render_demo
from vcap_lib.study.cache import Cache, digest
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.fingerprints import Fingerprints

_HASHED_UP_TO = 64 * 2**20


class DemoStage(Stage):
    name = "demo"
    label = "(generated videos and stills)"

    def __init__(self, cache: Cache, settings: DemoSettings) -> None:
        super().__init__(cache, settings)
        self.settings = settings

    def make(self, folder: Path) -> None:
        render_demo(folder, self.settings)


class Sources:
    """Paths in a study are relative to `root`. Generated data is known by its stage, and needs no fingerprint."""

    def __init__(self, store: Cache, settings: DataSettings, root: Path) -> None:
        self.cache, self.settings, self._root = store, settings, root
        self.demo = DemoStage(store, settings.demo) if settings.demo else None
        self.notes = store.notes
        self._fingerprints = Fingerprints(self.notes)
        self.fingerprint = cache(self._fingerprint)
        self.attempts: dict[str, int] = {}  # kept for the whole study, so that no key changes while it runs

    def path(self, name: str) -> Path:
        if self.demo and not Path(name).is_absolute():
            return self.demo.folder / name
        return self._root / Path(name).expanduser()

    def _is_generated(self, name: str) -> bool:
        return bool(self.demo) and not Path(name).is_absolute()

    def has(self, name: str | None) -> bool:
        return bool(name) and (self._is_generated(str(name)) or self.path(str(name)).exists())

    def _fingerprint(self, name: str | None, sampled: bool = False) -> str | None:
        """A name for the content. `sampled` is for a folder that may hold millions of files."""
        if not name or self._is_generated(name) or not self.has(name):
            return name
        path = self.path(name)
        if path.is_file() and path.stat().st_size <= _HASHED_UP_TO:
            return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        return self._fingerprints.of_path(path, sampled)

    @cached_property
    def dataset(self) -> Dataset:
        return load_dataset(self.settings, self.path("."))

    @cached_property
    def annotations(self) -> str:
        return digest(
            [self.cache.plain(self.settings), [self.fingerprint(name) for name in self.settings.text_files()]]
        )

    @property
    def _can_be_read_now(self) -> bool:
        """A dry run needs keys before the data is there."""
        return not self.demo and all(map(self.has, self.settings.text_files()))

    @cached_property
    def has_paragraphs(self) -> bool:
        """Whether there are neighbouring sentences for a pairwise discriminator to learn from."""
        return not self._can_be_read_now or any(len(video.events) > 1 for video in self.dataset.split("train"))

    @cached_property
    def media(self) -> str:
        """The videos that are used and their files, but not their captions: mending a caption extracts nothing."""
        if not self._can_be_read_now:
            return digest(self.cache.plain(self.settings))
        return self._fingerprints.of_videos(self.dataset.media, self._root) if self.dataset.media else digest({})

    @cached_property
    def contents(self) -> dict[str, str]:
        """A hash of each video's file."""
        return self._fingerprints.contents(self.dataset.media, self._root)
