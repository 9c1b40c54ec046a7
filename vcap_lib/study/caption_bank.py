"""Retrieval by itself: captions and phrases for a video file, without a study."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from vcap_lib.base.settings import validated
from vcap_lib.cache.builder import Builder
from vcap_lib.cache.store import Cache, default_root
from vcap_lib.captioning.spans import GivenEvents
from vcap_lib.captioning.video import FeatureExtractor, VideoFile
from vcap_lib.data.dataset import DataSettings
from vcap_lib.features.streams import StreamSettings
from vcap_lib.retrieval.bank import Bank, BankSettings
from vcap_lib.retrieval.retriever import RetrievalSettings, Retriever
from vcap_lib.study.stages.banks import FileBankStage
from vcap_lib.study.stages.sources import Sources
from vcap_lib.text.phrases import Phrase, extract_phrases, pool_phrases
from vcap_lib.text.vectors import load_vectors
from vcap_lib.text.vocabulary import Vocabulary

type File = str | Path | None

_STREAM = "appearance"


@dataclass(frozen=True)
class Retrieved:
    """An event's span in seconds, with the captions and phrases that the bank gives it."""

    start: float
    end: float
    captions: list[str]  # the most central first
    phrases: list[Phrase]


class CaptionBank:
    """The files are those of an entry of a study's `banks`. It is embedded once, into the cache under `runs/`."""

    def __init__(
        self,
        captions: File = None,
        *,
        images: File = None,
        vectors: File = None,
        shards: File = None,
        backbone: str = "google/siglip-base-patch16-224",
        size: int | None = None,
        pool: int = 10,
    ) -> None:
        files = {"captions": captions, "images": images, "vectors": vectors, "shards": shards}
        named = {key: str(file) for key, file in files.items() if file} | {"backbone": backbone}
        bank = validated(TypeAdapter(BankSettings), named, "the bank")
        search = validated(TypeAdapter(RetrievalSettings), {"stream": _STREAM, "pool": pool}, "the bank")
        stream = StreamSettings(backbone=backbone, size=size, frames=8)  # a number of frames makes the rate sparse
        sources = Sources(Cache(default_root(Path("runs"))), DataSettings(), Path.cwd())
        entries = Bank([Builder().built(FileBankStage(sources, bank, stream)).folder])
        self._retriever = Retriever(entries, search, load_vectors)
        self._extractor = FeatureExtractor({_STREAM: stream}, steps=1)
        self._given = GivenEvents()

    def retrieve(
        self, video: str | Path, events: str | Path | Sequence[tuple[float, float]] = "whole", k_aux: int = 1
    ) -> list[Retrieved]:
        """For each event, by its middle frame. `events` is "whole", a file of events, or pairs of start and end."""
        path = Path(video).expanduser()
        given = self._given.spans(path, events) or [(0.0, math.inf)]
        file = VideoFile(path, self._extractor, finds_events=False)
        file.embed_video(_STREAM)
        spans = file.within(given)
        neighbours = file.events(spans, [], Vocabulary([]), 0, self._retriever).neighbours
        found = map(neighbours.captions, range(len(spans)))
        return [
            Retrieved(start, end, captions, pool_phrases(extract_phrases(captions[:k_aux])))
            for (start, end), captions in zip(spans, found, strict=True)
        ]
