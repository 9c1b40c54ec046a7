"""Building a bank: from stored vectors, pictures, img2dataset shards, or the training events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.progress import say
from vcap_lib.data.banks import list_shards, read_captioned_images, read_shard
from vcap_lib.data.media import IMAGE_SUFFIXES, FileFinder, files_under
from vcap_lib.data.model import CaptionedImage, Remarks, Video
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.frames import open_picture, read_bytes
from vcap_lib.features.imported import import_features
from vcap_lib.features.streams import StreamSettings
from vcap_lib.retrieval.bank import Bank, BankSettings, query_vectors, write_bank_part
from vcap_lib.study.stage import PartedStage, Stage
from vcap_lib.study.stages.features import Events
from vcap_lib.study.stages.sources import Sources
from vcap_lib.text.cider import central_caption

_EMBEDDED_A_PART = 512
_IMPORTED_A_PART = 20_000

type Embedded = Iterator[tuple[CaptionedImage, np.ndarray]]


class EventBankStage(Stage):
    """An entry's id is its video, and its `member` the event's place in that video."""

    name = "bank"
    label = "(training events)"

    def __init__(self, events: Events, stream: str, query: str, only_videos: bool = False) -> None:
        super().__init__(events.cache, [stream, query] + ["videos"] * only_videos, events)
        self.events, self.stream, self.query, self.only_videos = events, stream, query, only_videos

    def make(self, folder: Path) -> None:
        # The training videos come first, so their events have the first numbers.
        entries = [
            CaptionedImage(video.id, event.sentences, member=str(position))
            for video in self.events.videos
            if video.split == "train"
            for position, event in enumerate(video.events)
        ]
        vectors = query_vectors(self.events.features[self.stream], self.query)[: len(entries)]
        first = self.events.text_count if self.only_videos else 0
        write_bank_part(folder / "part-00000.parquet", entries[first:], vectors[first:])


class FileBankStage(PartedStage):
    name = "bank"
    suffix = ".parquet"

    def __init__(self, sources: Sources, settings: BankSettings, query: StreamSettings) -> None:
        self.sources, self.settings, self.label = sources, settings, f"({settings.captions or settings.shards})"
        if settings.backbone and query.backbone and settings.backbone != query.backbone:
            raise InputError(
                f"the bank {self.label} comes from '{settings.backbone}' and the queries from '{query.backbone}'. "
                "Vectors of two backbones cannot be compared"
            )
        if query.backbone is None:
            raise InputError(f"to search the bank {self.label}, the stream must name the `backbone` that made it")
        self.backbone, self.size = query.backbone, query.size
        self.imported = settings.vectors if sources.has(settings.vectors) or not settings.images else None
        self.doubts = Remarks()
        if sources.has(query.file) and not self.imported:
            rule = f"imported features that search a bank embedded by '{self.backbone}', and must come from it too"
            self.doubts.add(rule, str(query.file))
        files = [settings.captions, settings.shards, self.imported, settings.images]
        depends_on = [files, [sources.fingerprint(name, sampled=True) for name in files], self.backbone, self.size]
        self.encoding = sources.settings.encoding
        super().__init__(sources.cache, depends_on + [self.encoding] * bool(self.encoding), sources.demo)

    def parts(self) -> Sequence[Callable[[Path], None]]:
        for line in self.doubts.lines():
            say(line)
        if self.settings.shards:
            shards = list_shards(self.sources.path(self.settings.shards))
            return [partial(self._write, partial(self._from_shard, shard)) for shard in shards]
        entries = self._with_files(read_captioned_images(self.sources.path(str(self.settings.captions)), self.encoding))
        embed: Callable[[Sequence[CaptionedImage], Remarks], Embedded]
        if self.imported:
            embed = partial(self._from_vectors, import_features(self.sources.path(self.imported)))
        else:
            embed = self._from_files if self.settings.images else self._from_text
        groups = batched(entries, _IMPORTED_A_PART if self.imported else _EMBEDDED_A_PART)
        return [partial(self._write, partial(embed, group)) for group in groups]

    def _with_files(self, entries: list[CaptionedImage]) -> list[CaptionedImage]:
        if not self.settings.images or (self.imported and not self.sources.has(self.settings.images)):
            return entries
        folder = self.sources.path(self.settings.images)
        finder = FileFinder(folder, files_under(folder, IMAGE_SUFFIXES))
        return [replace(entry, file=finder.find(entry.id)) for entry in entries]

    def _write(self, embed: Callable[[Remarks], Embedded], path: Path) -> None:
        remarks, root = Remarks(), self.sources.path(".")
        pairs = list(embed(remarks))
        # Relative paths keep a bank's pictures findable when the data folder moves.
        entries = [
            replace(entry, file=entry.file.relative_to(root))
            if entry.file and entry.file.is_relative_to(root)
            else entry
            for entry, _ in pairs
        ]
        write_json(path.with_suffix(".json"), remarks.names)
        write_bank_part(path, entries, np.array([vector for _, vector in pairs]))

    def _from_vectors(self, stored: Callable, entries: Sequence[CaptionedImage], remarks: Remarks) -> Embedded:
        for entry in entries:
            if (rows := stored(entry.id) or stored(Path(entry.id).stem)) is None:
                remarks.add("bank entries without a vector, left out", entry.id)
            else:
                yield entry, rows.vectors.astype(np.float32).mean(0)

    def _from_files(self, entries: Sequence[CaptionedImage], remarks: Remarks) -> Embedded:
        remarks.add("bank captions without an image, left out", *(entry.id for entry in entries if not entry.file))
        # A read error stops the stage, which keeps its finished parts. So it is never stored as a broken picture.
        return self._from_pictures(((entry, read_bytes(entry.file)) for entry in entries if entry.file), remarks)

    def _from_shard(self, shard: Path, remarks: Remarks) -> Embedded:
        return self._from_pictures(read_shard(shard, remarks), remarks)

    def _from_pictures(self, samples: Iterable[tuple[CaptionedImage, bytes]], remarks: Remarks) -> Embedded:
        backbone = load_backbone(self.backbone, self.size)

        def readable() -> Embedded:
            for entry, content in samples:
                try:
                    yield entry, backbone.resize(open_picture(content, entry.id))
                except InputError:
                    remarks.add("unreadable bank images, left out with their captions", entry.id)

        for batch in batched(readable(), backbone.batch_size):
            entries, pictures = zip(*batch, strict=True)
            # A video backbone sees a still as a clip in which nothing moves.
            yield from zip(entries, backbone.embed(np.stack(pictures).repeat(backbone.window, 0)), strict=True)

    def _from_text(self, entries: Sequence[CaptionedImage], remarks: Remarks) -> Embedded:
        texts = [central_caption(entry.captions) for entry in entries]
        return zip(entries, load_backbone(self.backbone, self.size).embed_texts(texts), strict=True)


def refuse_held_out_captions(bank: Bank, videos: Iterable[Video]) -> None:
    # A bank without ids numbers its rows, and a number proves nothing.
    held_out = [video.id for video in videos if video.split != "train" and not video.id.isdigit()]
    leaked = bank.ids().filter(pc.is_in(bank.ids(), pa.array(held_out, pa.string())))
    if len(leaked):
        raise InputError(f"the bank holds captions of validation or test videos: {some(leaked.to_pylist())}")


def bank_remarks(stage: Stage) -> Remarks:
    remarks = Remarks(dict(stage.doubts.names) if isinstance(stage, FileBankStage) else {})
    for part in sorted(stage.folder.glob("part-*.json")):
        for rule, names in read_json(part).items():
            remarks.add(rule, *names)
    return remarks
