"""Building a bank: from stored vectors, pictures, img2dataset shards, or the training events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.progress import say
from vcap_lib.cache.stage import Chunk, Stage
from vcap_lib.data.banks import list_shards, read_captioned_images, read_shard
from vcap_lib.data.media import IMAGE_SUFFIXES, FileFinder, files_under
from vcap_lib.data.model import CaptionedImage, Remarks, Video
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.frames import open_picture, read_bytes
from vcap_lib.features.imported import import_features
from vcap_lib.features.streams import StreamSettings
from vcap_lib.retrieval.bank import Bank, BankSettings, query_vectors, write_bank_part
from vcap_lib.study.stages.events import EventStage
from vcap_lib.study.stages.sources import Sources
from vcap_lib.text.cider import central_caption

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder

_EMBEDDED_A_CHUNK = 512
_IMPORTED_A_CHUNK = 20_000

type Embedded = Iterator[tuple[CaptionedImage, np.ndarray]]


class BankStage(Stage):
    name = "bank"

    def remarks(self) -> Remarks:
        remarks = Remarks()
        for part in sorted(self.folder.glob("part-*.json")):
            for rule, names in read_json(part).items():
                remarks.add(rule, *names)
        return remarks


class EventBankStage(BankStage):
    """An entry's id is its video, and its `member` the event's place in that video."""

    label = "(training events)"

    def __init__(self, events: EventStage, stream: str, query: str, only_videos: bool = False) -> None:
        self.events = events
        self.stream = stream
        self.query = query
        self.only_videos = only_videos
        super().__init__(events.cache, {"stream": stream, "query": query, "only_videos": only_videos}, [events])

    def make(self, builder: "Builder") -> None:
        # The training videos come first, so their events have the first numbers.
        entries = [
            CaptionedImage(video.id, event.sentences, member=str(position))
            for video in self.events.videos
            if video.split == "train"
            for position, event in enumerate(video.events)
        ]
        vectors = query_vectors(self.events.features[self.stream], self.query)[: len(entries)]
        first = self.events.text_count if self.only_videos else 0
        write_bank_part(self.folder / "part-00000.parquet", entries[first:], vectors[first:])


class FileBankStage(BankStage):
    """`query` is the stream that will search it, whose backbone embeds it unless its vectors are stored."""

    def __init__(self, sources: Sources, bank: BankSettings, query: StreamSettings) -> None:
        self.sources = sources
        self.bank = bank
        self.label = f"({bank.captions or bank.shards})"
        if bank.backbone and query.backbone and bank.backbone != query.backbone:
            raise InputError(
                f"the bank {self.label} comes from '{bank.backbone}' and the queries from '{query.backbone}'. "
                "Vectors of two backbones cannot be compared"
            )
        if query.backbone is None:
            raise InputError(f"to search the bank {self.label}, the stream must name the `backbone` that made it")
        self.backbone = query.backbone
        self.size = query.size
        self.imported = bank.vectors if sources.has(bank.vectors) or not bank.images else None
        self.doubts = Remarks()
        if sources.has(query.file) and not self.imported:
            rule = f"imported features that search a bank embedded by '{self.backbone}', and must come from it too"
            self.doubts.add(rule, str(query.file))
        settings = {
            "captions": sources.content(bank.captions),
            "encoding": sources.settings.encoding,
            "shards": [bank.shards, sources.content(bank.shards)],  # entries hold their pictures' paths
            "images": [bank.images, sources.content(bank.images)],
            "vectors": sources.content(self.imported),
            "backbone": None if self.imported else [sources.backbone(self.backbone), self.size],
        }
        super().__init__(sources.cache, settings, [sources.demo])

    def read_entries(self, remarks: Remarks) -> list[CaptionedImage]:
        """Those of the file of captions, each with its picture's file where there is one."""
        captions = self.sources.path(str(self.bank.captions))
        entries = read_captioned_images(captions, self.sources.settings.encoding, remarks.add)
        if not self.bank.images or (self.imported and not self.sources.has(self.bank.images)):
            return entries
        folder = self.sources.path(self.bank.images)
        finder = FileFinder(folder, files_under(folder, IMAGE_SUFFIXES))
        return [replace(entry, file=finder.find(entry.id)) for entry in entries]

    @cached_property
    def shards(self) -> list[Path]:
        return list_shards(self.sources.path(self.bank.shards)) if self.bank.shards else []

    def remarks(self) -> Remarks:
        return Remarks(self.doubts.names | super().remarks().names)

    def chunks(self, builder: "Builder") -> list[Chunk]:
        remarks = Remarks(dict(self.doubts.names))
        embedders = self._embedders(remarks)
        for line in remarks.lines():
            say(f"  {line}")
        return self.numbered_chunks(".parquet", (partial(self._write, embed) for embed in embedders))

    def _embedders(self, remarks: Remarks) -> list[Callable[[Remarks], Embedded]]:
        if self.bank.shards:
            return [partial(self._from_shard, shard) for shard in self.shards]
        entries = self.read_entries(remarks)
        if self.imported:
            stored = import_features(self.sources.path(self.imported))
            return [partial(self._from_vectors, stored, group) for group in batched(entries, _IMPORTED_A_CHUNK)]
        embed = self._from_files if self.bank.images else self._from_text
        return [partial(embed, group) for group in batched(entries, _EMBEDDED_A_CHUNK)]

    def _write(self, embed: Callable[[Remarks], Embedded], path: Path) -> None:
        remarks = Remarks()
        entries = []
        vectors = []
        for entry, vector in embed(remarks):
            # Relative paths keep a bank's pictures findable when the data folder moves.
            if entry.file and entry.file.is_relative_to(self.sources.root):
                entry = replace(entry, file=entry.file.relative_to(self.sources.root))
            entries.append(entry)
            vectors.append(vector)
        write_json(path.with_suffix(".json"), remarks.names)
        write_bank_part(path, entries, np.array(vectors))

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
