"""A study's input files: where they lie, and what keys know them by."""

from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from vcap_lib.base.progress import progress
from vcap_lib.cache.keys import Content, digest
from vcap_lib.cache.store import Cache
from vcap_lib.data.dataset import Dataset, DataSettings, load_dataset
from vcap_lib.features.backbones import backbone_source
from vcap_lib.study.stages.demo import DemoStage


class Sources:
    """Paths in a study are relative to `root`, or else to the folder of the generated data, which `demo` makes."""

    def __init__(self, store: Cache, settings: DataSettings, root: Path) -> None:
        self.cache = store
        self.settings = settings
        self.demo = DemoStage(store, settings.demo) if settings.demo else None
        self.root = self.demo.folder if self.demo else root
        self.content = cache(self._content)
        self.backbone = cache(self._backbone)

    def path(self, name: str) -> Path:
        return self.root / Path(name).expanduser()

    def _is_generated(self, name: str) -> bool:
        return bool(self.demo) and not Path(name).expanduser().is_absolute()

    def has(self, name: str | None) -> bool:
        return bool(name) and (self._is_generated(str(name)) or self.path(str(name)).exists())

    def _content(self, name: str | None) -> Content | str | None:
        """What stands for a file or folder in a key. One that is generated, or not there yet, goes by its name."""
        if not name or self._is_generated(name) or not self.has(name):
            return name
        return self.cache.checksums.of(self.path(name))

    def _backbone(self, name: str) -> Content | str:
        """What stands for a backbone in a key: its folder, or else its name with the commit that it resolves to."""
        source = None
        with suppress(ImportError):  # a machine that only trains may lack timm
            source = backbone_source(name)
        if isinstance(source, Path):
            return self.cache.checksums.of(source)
        return f"{name}@{self.cache.checksums.commit_of(name, source)}"

    def file(self, name: str | None) -> Path | None:
        return self.path(name) if name else None

    @cached_property
    def dataset(self) -> Dataset:
        return load_dataset(self.settings, self.root)

    @cached_property
    def can_be_read(self) -> bool:
        """A dry run needs keys before the data is there."""
        return not self.demo and all(map(self.has, self.settings.text_files()))

    @property
    def _settings_in_keys(self) -> dict[str, Any]:
        """Speech counts only where it is read, and `columns` only if it names any."""
        return {name: value for name, value in self.settings if name != "speech" and (name != "columns" or value)}

    @cached_property
    def annotations(self) -> Any:
        """What stands for the videos' captions, spans and splits in a key: a hash of what was read."""
        if not self.can_be_read:
            return [self._settings_in_keys, *map(self.content, self.settings.text_files())]
        return digest(list(map(repr, self.dataset.videos)))

    @property
    def reader_modules(self) -> list[str]:
        """Where `annotations` is no hash of what was read, the code that reads them belongs in the key."""
        return [] if self.can_be_read else [load_dataset.__module__]

    @cached_property
    def video_contents(self) -> dict[str, Content]:
        """By the id of each video that has a file."""
        files = progress(sorted(self.dataset.media.items()), "reading videos")
        return {name: self.cache.checksums.of(path) for name, path in files}

    @cached_property
    def media(self) -> Any:
        """What stands for the videos' files in a key. Their captions play no part, so mending one extracts nothing."""
        if not self.can_be_read:
            return self._settings_in_keys
        return digest({name: content.hash for name, content in self.video_contents.items()})

    @cached_property
    def has_paragraphs(self) -> bool:
        """Whether there are neighbouring sentences for a pairwise discriminator to learn from."""
        return not self.can_be_read or any(len(video.events) > 1 for video in self.dataset.split("train"))
