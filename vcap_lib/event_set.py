"""A set of numbered events, with all that a captioner may be given of them, and their batches for training."""

import random
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, batched, pairwise
from typing import TYPE_CHECKING, Literal, NoReturn

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError, unknown
from vcap_lib.data.model import Video
from vcap_lib.models.inputs import (
    NOUN,
    PHRASE_SLOTS,
    VERB,
    WORD_VECTOR_WIDTH,
    Borrowed,
    Inputs,
    Sentences,
    Stream,
    Words,
    earlier_tokens,
)
from vcap_lib.text.vocabulary import SPECIAL, START, Vocabulary, split_words

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

    from vcap_lib.features.events import EventFeatures
    from vcap_lib.retrieval.auxiliary import AuxiliaryText
    from vcap_lib.retrieval.retriever import Neighbours

_MAX_PHRASE_WORDS = 6
_WORDS_AROUND = 20
_BATCHES_SORTED_TOGETHER = 50


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    sentences: Sentences
    previous: Tensor | None  # the row of each row's previous sentence, or -1
    events: Sequence[int] = ()  # each row's


@dataclass(frozen=True)
class Noise:
    """The first `events` events are texts. A video's vector is a noisy copy of its text's, so training blurs theirs."""

    events: int
    size: float  # its length, where a vector's is 1

    def blurred(self, stream: Stream, events: Sequence[int]) -> Stream:
        count = len({event for event in events if event < self.events})  # rows are in the order of their numbers
        clean = stream.steps[:count]
        noise = self.size * clean.shape[-1] ** -0.5 * torch.randn_like(clean)
        noisy = torch.nn.functional.normalize(clean + noise, dim=-1)
        return Stream(torch.cat([noisy, stream.steps[count:]]), stream.mask)


class LazyFeatures(Mapping[str, "EventFeatures"]):
    """The features of these streams, each loaded when it is first asked for."""

    def __init__(self, streams: Iterable[str], load: Callable[[str], "EventFeatures"]) -> None:
        self._streams = list(streams)
        self._load = cache(load)

    def __getitem__(self, stream: str) -> "EventFeatures":
        return self._load(stream)

    def __iter__(self) -> Iterator[str]:
        return iter(self._streams)

    def __len__(self) -> int:
        return len(self._streams)


def _unavailable(*arguments: object) -> NoReturn:
    raise InputError("these events come without pictures, speech, word vectors or a bank")


@dataclass(eq=False)
class EventSet:
    """The events of `videos`, numbered in order. A study fills it from the cache, and a saved model from a video file.

    Features, pictures, neighbours and speech are made only once they are asked for.
    """

    videos: Sequence[Video]
    features: Mapping[str, "EventFeatures"]  # of the streams that the captioner reads
    vocabulary: Vocabulary
    max_words: int
    auxiliary: "AuxiliaryText | None" = None  # the retrieved captions and phrases that networks read
    k_aux: int = 1
    device: torch.device | None = None
    noise: Noise | None = None
    backbones: Mapping[str, str | None] = field(default_factory=dict)  # by stream
    with_pictures: Container[str] = ()  # the ids of the videos that have a file
    load_pictures: Callable[[Video, int, int], list[Image.Image]] = _unavailable  # from a video, position and count
    load_duration: Callable[[Video], float] = _unavailable  # from the file, of a video whose annotation gives none
    load_neighbours: Callable[[], "Neighbours"] = _unavailable
    load_speech: Callable[[], Sequence[Sequence[str]]] = _unavailable  # each event's lines of speech
    load_word_vectors: Callable[[], "KeyedVectors"] = _unavailable
    borrow_from: Literal["banks", "speech"] = "banks"

    def __post_init__(self) -> None:
        self.video_of = [video for video in self.videos for _ in video.events]
        self.position_of = [position for video in self.videos for position in range(len(video.events))]
        self.texts = [event.sentences for video in self.videos for event in video.events]
        self.sentences = cache(self._sentences)
        self._phrases = cache(self._encode_phrases)
        self.borrowed_words = cache(self._borrowed_words)
        self._copyable = cache(self._encode_borrowed)
        self.word_vector = cache(self._word_vector)

    def split(self, name: str | None) -> dict[str, range]:
        """Each video of the split, by its id, with its events' numbers."""
        spans = pairwise(accumulate((len(video.events) for video in self.videos), initial=0))
        return {video.id: range(*span) for video, span in zip(self.videos, spans, strict=True) if video.split == name}

    def seed_name(self, event: int) -> str:
        """What seeds the samples of the event's video. A new file has none, so that renaming it changes no caption."""
        video = self.video_of[event]
        return video.id if video.split else ""

    def span(self, event: int) -> tuple[float, float]:
        video = self.video_of[event]
        return video.events[self.position_of[event]].span(video.duration)

    def pictures(self, event: int, count: int) -> list[Image.Image]:
        return self.load_pictures(self.video_of[event], self.position_of[event], count)

    def steps(self, event: int, stream: str | None = None) -> np.ndarray:
        """The event's features (steps, width) in this stream, or else in the first."""
        streams = list(self.features)
        if not streams:
            raise InputError("features are asked for, and there are no `streams`")
        if stream and stream not in streams:
            raise unknown("stream", stream, streams)
        features = self.features[stream or streams[0]]
        return np.array(features.steps[event, : features.lengths[event]])

    @cached_property
    def neighbours(self) -> "Neighbours":
        return self.load_neighbours()

    @cached_property
    def speech(self) -> Sequence[Sequence[str]]:
        """By the event's number, the lines that are said in it."""
        return self.load_speech()

    def _borrowed_words(self, event: int, count: int) -> list[tuple[str, float]]:
        """Up to `count` words with a weight each: those that are said, or the most telling retrieved ones."""
        if self.borrow_from == "banks":
            return self.neighbours.telling_words(event)[:count]
        own = [(word, 1.0) for word in self._said(event)[:count]]
        # People often say what they do just before or after it.
        room = min(_WORDS_AROUND, (count - len(own)) // 2)
        position = self.position_of[event]
        before = self._said(event - 1)[-room:] if room and position else []
        after = self._said(event + 1)[:room] if position + 1 < len(self.video_of[event].events) else []
        return [*((word, 0.0) for word in before), *own, *((word, 0.0) for word in after)]

    def _said(self, event: int) -> list[str]:
        return split_words(" ".join(self.speech[event]))

    def _word_vector(self, word: str) -> np.ndarray:
        """The word's pretrained vector, scaled to a mean square of 1. A word without one gets zeros."""
        vectors = self.load_word_vectors()
        vector = np.zeros(WORD_VECTOR_WIDTH, np.float32)
        if word in vectors:
            found = vectors[word][:WORD_VECTOR_WIDTH]
            vector[: len(found)] = found
        return unit_length(vector) * WORD_VECTOR_WIDTH**0.5

    @property
    def stream_widths(self) -> dict[str, int]:
        return {name: stream.width for name, stream in self.features.items()}

    # As tensors

    def _sentences(self, event: int, copy_words: int = 0) -> list[Words]:
        vocabulary = self.vocabulary_of(event, copy_words)
        return [tuple(vocabulary.encode(text)[: self.max_words]) for text in self.texts[event]]

    def retrieved(self, event: int, sentence: int | None = None) -> list[Words]:
        if self.auxiliary is None:
            return []
        return [self._encode_bank_text(text)[: self.max_words] for text in self.auxiliary.captions(event, sentence)]

    def _encode_bank_text(self, text: str) -> Words:
        assert self.auxiliary
        return tuple(self.vocabulary.encode(self.auxiliary.in_known_words(text)))

    def _encode_phrases(self, event: int, sentence: int | None) -> list[tuple[Words, int]]:
        phrases = self.auxiliary.phrases(event, self.k_aux, sentence) if self.auxiliary else []
        # A long run of nouns keeps its last words, which hold its head.
        return [
            (self._encode_bank_text(phrase.text)[-_MAX_PHRASE_WORDS:], NOUN if phrase.kind == "noun" else VERB)
            for phrase in phrases
        ]

    def _encode_borrowed(self, event: int, count: int) -> tuple[list[tuple[int, np.ndarray, float]], Vocabulary]:
        """Each slot of `Borrowed`, and the vocabulary with the event's own words added."""
        borrowed = [(SPECIAL[START], 0.0), *self.borrowed_words(event, count)]
        extended = self.vocabulary.extended([word for word, _ in borrowed])
        slots = [(extended.number(word), self.word_vector(word), weight) for word, weight in borrowed]
        return slots, extended

    def vocabulary_of(self, event: int, copy_words: int) -> Vocabulary:
        """What a network can write about the event, if it may copy so many borrowed words."""
        return self._copyable(event, copy_words)[1] if copy_words else self.vocabulary

    def _borrowed(self, events: Sequence[int], count: int) -> Borrowed:
        rows = [self._copyable(event, count)[0] for event in sorted(set(events))]
        shape = len(rows), max(map(len, rows))
        words = np.zeros(shape, np.int64)
        vectors = np.zeros((*shape, WORD_VECTOR_WIDTH), np.float32)
        weights = np.zeros(shape, np.float32)
        for row, slots in enumerate(rows):
            filled = row, slice(len(slots))
            words[filled], vectors[filled], weights[filled] = zip(*slots, strict=True)
        return Borrowed(self._tensor(words), self._tensor(vectors), self._tensor(weights))

    def streams(self, events: Sequence[int]) -> tuple[dict[str, Stream], Tensor]:
        """The streams of the distinct events, and each given event's row in them."""
        distinct, rows = np.unique(events, return_inverse=True)
        streams = {}
        for name, stream in self.features.items():
            mask = np.arange(stream.steps.shape[1]) < stream.lengths[distinct, None]
            streams[name] = Stream(self._tensor(stream.steps[distinct]), self._tensor(mask))
        return streams, self._tensor(rows)

    def inputs(self, events: Sequence[int], sentences: Sequence[int] | None = None, copy_words: int = 0) -> Inputs:
        """With `sentences`, the phrases are those ordered for that true sentence of each training event."""
        phrases = [self._phrases(event, sentences[row] if sentences else None) for row, event in enumerate(events)]
        longest = max((len(words) for row in phrases for words, _ in row), default=1)
        words = np.zeros((len(events), PHRASE_SLOTS, longest), np.int64)
        kinds = np.zeros((len(events), PHRASE_SLOTS), np.int64)
        for row, found in enumerate(phrases):
            for slot, (phrase, kind) in enumerate(found):
                words[row, slot, : len(phrase)], kinds[row, slot] = phrase, kind
        no_earlier = self._tensor(kinds[:, :0])
        borrowed = self._borrowed(events, copy_words) if copy_words else None
        return Inputs(*self.streams(events), self._tensor(words), self._tensor(kinds), no_earlier, borrowed)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.asarray(array)).to(self.device)

    def batch(
        self, paragraphs: Sequence[Sequence[tuple[int, int]]], with_context: bool = True, copy_words: int = 0
    ) -> Batch:
        """A paragraph is a list of (event, number of one of its sentences)."""
        events, numbers = zip(*(pair for paragraph in paragraphs for pair in paragraph), strict=True)
        targets = [self.sentences(event, copy_words)[number] for event, number in zip(events, numbers, strict=True)]
        sentences = list(map(self.vocabulary.known, targets))
        inputs = self.inputs(events, numbers, copy_words)
        if self.noise and self.noise.events:
            streams = {name: self.noise.blurred(stream, events) for name, stream in inputs.streams.items()}
            inputs = replace(inputs, streams=streams)
        if not with_context:
            return Batch(inputs, Sentences.of(targets, self.device), None, events)
        places = [place for paragraph in paragraphs for place in range(len(paragraph))]
        previous = self._tensor(np.array([row - 1 if place else -1 for row, place in enumerate(places)]))
        earlier = earlier_tokens([sentences[row - place : row] for row, place in enumerate(places)], self.device)
        return Batch(replace(inputs, earlier=earlier), Sentences.of(targets, self.device), previous, events)

    def paragraphs(self, events: range, count: int, chance: random.Random) -> list[list[tuple[int, int]]]:
        """Up to `count` ways to tell a video, which use different sentences as far as its events have them."""
        orders = [chance.sample(range(len(self.texts[event])), len(self.texts[event])) for event in events]
        return [
            [(event, order[way % len(order)]) for event, order in zip(events, orders, strict=True)]
            for way in range(min(count, max(map(len, orders))))
        ]

    def video_batches(self, split: str, size: int, chance: random.Random) -> Iterator[Sequence[range]]:
        """Shuffled batches of videos with about as many events each, which keeps the recurrence's rows full."""
        videos = list(self.split(split).values())
        chance.shuffle(videos)
        pools = batched(videos, size * _BATCHES_SORTED_TOGETHER)
        batches = [batch for pool in pools for batch in batched(sorted(pool, key=len), size)]
        chance.shuffle(batches)
        return iter(batches)
