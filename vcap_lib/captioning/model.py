"""A stored model, from a video file to its timed sentences."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from torch import nn

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.captioning.events import Span, find_events, read_events, spans_of
from vcap_lib.captioning.stored import BANKS, FREQUENCIES, WEIGHTS, read_model
from vcap_lib.captioning.watching import watch
from vcap_lib.data.model import MAX_EVENTS, Event, Video
from vcap_lib.decoding.paragraphs import Decoder
from vcap_lib.decoding.scorers import DISCRIMINATORS, Judges
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.events import EventFeatures
from vcap_lib.features.streams import Rows, event_steps
from vcap_lib.models.building import build_captioner, build_discriminator
from vcap_lib.retrieval.auxiliary import CAPTIONS_KEPT, AuxiliaryText, Orders
from vcap_lib.retrieval.bank import Bank
from vcap_lib.retrieval.neighbours import (
    Hits,
    captions_of,
    find_neighbours,
    order_by_consensus,
    query_vectors,
    weighted_pool,
)
from vcap_lib.text.cider import Cider, Frequencies
from vcap_lib.text.vectors import load_vectors
from vcap_lib.text.vocabulary import Vocabulary
from vcap_lib.text.wmd import WordMover
from vcap_lib.training.examples import Examples

PACKAGED = Path(__file__).with_name("packaged")


class Model:
    """The packaged model, or the one in `folder`, as `vcap run` and `Unit.save_model` leave it."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self._folder = Path(folder).expanduser() if folder else PACKAGED
        self._stored, self._tensors = read_model(self._folder)
        stored = self._stored
        for name, stream in stored.streams.items():
            if not stream.backbone:
                raise InputError(
                    f"{self._folder}: this model cannot watch a video. Its stream '{name}' comes from "
                    + ("labels" if stream.from_label else "stored features, and its study names no `backbone`")
                )
        self._vocabulary = Vocabulary(stored.words)
        read = list(stored.streams)[: None if stored.fusion else 1]  # S2VT reads one; another may serve retrieval
        sizes = {name: len(self._tensors["means"][name]) for name in read}, len(self._vocabulary)
        self._captioner = self._loaded("captioner", build_captioner(stored.fusion, *sizes, stored.width))
        self._discriminators = {
            kind: self._loaded(kind, build_discriminator(kind, stored.head, *sizes, stored.discriminator_width))
            for kind in DISCRIMINATORS
            if kind in stored.weights
        }
        self._backbone = cache(load_backbone)  # which itself remembers only the last
        self._listed_events = cache(lambda file, changed: read_events(file))

    def _loaded[T: nn.Module](self, part: str, network: T) -> T:
        try:
            network.load_state_dict(self._tensors[part])
        except (KeyError, RuntimeError):
            raise InputError(f"{self._folder / WEIGHTS}: does not hold the {part} that model.json describes") from None
        return network.to(best_device()).eval()

    def caption(self, video: str | Path, events: str | Path | Sequence[tuple[float, float]] = "auto") -> Video:
        """`events` is "auto", "whole", a file of events, or pairs of start and end in seconds.

        The result's id is the file's stem, and each of its events has one sentence.
        """
        path = Path(video).expanduser()
        if not path.exists():
            raise InputError(f"{path}: no such file")
        given = self._given_spans(path, events)
        rows, duration = {}, 0.0
        for name, stream in self._stored.streams.items():
            rows[name], duration = watch(path, stream, self._backbone(str(stream.backbone), stream.size))
        first = next(iter(rows))
        spans = given or find_events(rows[first], duration, float(self._tensors["scales"][first]))
        if late := [span for span in spans if min(span) >= duration]:
            raise InputError(f"{path}: an event starts at {min(late[0]):g} s, but the video ends at {duration:.2f} s")
        spans = sorted(Event((), *span).span(duration) for span in spans)
        sentences = self._describe(Video("", tuple(Event((), *span) for span in spans), duration), rows)
        timed = (Event((text,), *(round(at, 3) for at in span)) for text, span in zip(sentences, spans, strict=True))
        return Video(path.stem, tuple(timed), round(duration, 3))

    def _given_spans(self, video: Path, events: str | Path | Sequence[Span]) -> Sequence[Span] | None:
        if events == "auto":
            return None
        if events == "whole":
            return [(0.0, np.inf)]
        if isinstance(events, str | Path):
            file = Path(events).expanduser()
            if not file.is_file():
                raise InputError(f"{file}: no such file. The events should be auto, whole, or a file")
            events = spans_of(video, self._listed_events(file, file.stat().st_mtime_ns), file)
        if not 0 < len(events) <= MAX_EVENTS:
            raise InputError(f"{video}: {len(events):,} events are given, where 1 to {MAX_EVENTS:,} are allowed")
        return events

    def _features(self, video: Video, stream: str, rows: Rows) -> EventFeatures:
        settings, mean = self._stored.streams[stream], self._tensors["means"][stream].numpy()
        if rows.vectors.shape[1] != len(mean):
            raise InputError(
                f"{self._folder}: the model learnt from features that are {len(mean)} wide, "
                f"but its backbone '{settings.backbone}' gives {rows.vectors.shape[1]}"
            )
        pooled = event_steps(rows, video, settings.model_copy(update={"rows": "time"}), self._stored.steps)
        if settings.rows == "events":  # it learnt from one still an event
            pooled = [(middle[None], middle) for _, middle in pooled]
        features = EventFeatures.of_steps(pooled, mean, float(self._tensors["scales"][stream]))
        return EventFeatures.of_directions(features.directions()) if self._stored.from_text else features

    @cached_property
    def _bank(self) -> Bank:
        return Bank(sorted((self._folder / BANKS).glob("[0-9]*")))

    @cached_property
    def _cider(self) -> Cider | None:
        needed = self._stored.borrow or self._stored.weights.keys() & {"consensus", "agreement"}
        return Cider(Frequencies.read(self._folder / FREQUENCIES)) if needed else None

    def _auxiliary(self, neighbours: list[Hits]) -> AuxiliaryText:
        file = self._stored.word_vectors
        vectors = load_vectors(self._folder / file if file else None)
        mover = WordMover(vectors)
        orders: Orders = {
            (event, None): order_by_consensus(captions_of(self._bank, hits), mover)[:CAPTIONS_KEPT]
            for event, hits in enumerate(neighbours)
        }
        return AuxiliaryText.of(orders, self._vocabulary.words, vectors)

    def _describe(self, video: Video, rows: dict[str, Rows]) -> list[str]:
        stored, neighbours = self._stored, []
        features = {name: self._features(video, name, each) for name, each in rows.items()}
        if search := stored.retrieval:
            queries = query_vectors(features[str(search.stream)], search.query, search.centre)
            neighbours = find_neighbours(self._bank, queries, [""] * len(queries), search.pool, centre=search.centre)
        auxiliary = self._auxiliary(neighbours) if stored.k_aux else None
        text = self._vocabulary, stored.max_words, auxiliary, stored.k_aux or 1
        examples = Examples([video], features, *text, best_device())
        backbones = {name: stream.backbone for name, stream in stored.streams.items()}
        judges = Judges(
            self._discriminators, self._cider, lambda event: weighted_pool(self._bank, neighbours[event]), backbones
        )
        scorers = {name: judges.scorer(name) for name in stored.weights}
        lender = judges.lender(stored.borrow, self._vocabulary, stored.max_words)
        decoder = Decoder(self._captioner, stored.search, stored.decoding, scorers, stored.weights, stored.seed, lender)
        (chosen,) = decoder.describe(examples, {video.id: range(len(video.events))}).values()
        return [self._vocabulary.decode(words) for words in chosen]
