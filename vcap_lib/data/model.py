"""The one data model: videos of events, captioned images, and the types that readers check their fields with."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints, TypeAdapter

from vcap_lib.base.errors import some

MAX_CAPTION_CHARACTERS = 10_000
MAX_EVENTS = 10_000
SPLITS = ("train", "val", "test")
_SPLIT_SPELLINGS = {"training": "train", "restval": "train", "testing": "test"} | dict.fromkeys(
    ["validate", "validation", "valid", "dev"], "val"
)


def split_name(name: str) -> str:
    """Data sets spell their splits differently; here they are train, val and test."""
    return _SPLIT_SPELLINGS.get(name.lower(), name.lower())


@dataclass(frozen=True)
class Event:
    """A span in seconds, exactly as annotated, and its sentences. The default span is the whole video.

    `statements` are the single facts in the sentences, where the annotations list them.
    """

    sentences: tuple[str, ...]
    start: float = 0.0
    end: float = math.inf
    statements: tuple[str, ...] = ()
    confidence: tuple[float, ...] = ()  # where it was asked for, from 0 to 100 for each sentence of a model's caption
    id: str | None = field(default=None, compare=False)  # within its video; transcripts go by it

    def __repr__(self) -> str:
        """Cache keys hash this, so `statements` appear only where there are any."""
        statements = f", statements={self.statements!r}" if self.statements else ""
        return f"Event(sentences={self.sentences!r}, start={self.start!r}, end={self.end!r}{statements})"

    def __post_init__(self) -> None:
        if not isinstance(self.sentences, tuple):  # a lone string would be read letter by letter
            texts = [self.sentences] if isinstance(self.sentences, str) else self.sentences
            object.__setattr__(self, "sentences", tuple(texts))

    def span(self, duration: float | None) -> tuple[float, float]:
        """The span to look at: turned round if it is reversed, and cut to the video."""
        last = math.inf if duration is None else duration
        start, end = sorted(min(max(time, 0.0), last) for time in (self.start, self.end))
        return start, end


@dataclass(frozen=True)
class Video:
    """`events` are the first annotator's. Each of `other_annotations` has its own spans and count."""

    id: str
    events: tuple[Event, ...]
    duration: float | None = None
    split: str | None = None
    label: str | None = None
    other_annotations: tuple[tuple[Event, ...], ...] = ()

    @property
    def annotations(self) -> tuple[tuple[Event, ...], ...]:
        return (self.events, *self.other_annotations)


@dataclass(frozen=True)
class CaptionedImage:
    """`file` is the picture, or the tar archive that holds it as `member`."""

    id: str
    captions: tuple[str, ...]
    file: Path | None = None
    member: str | None = None


@dataclass
class Remarks:
    """What was repaired or skipped: each rule that applied, and the names that it applied to."""

    names: dict[str, list[str]] = field(default_factory=dict)

    def add(self, rule: str, *names: str) -> None:
        if names:
            self.names.setdefault(rule, []).extend(names)

    def lines(self) -> list[str]:
        return [f"{rule}: {len(names):,} ({some(dict.fromkeys(names))})" for rule, names in self.names.items()]


def merge_shared_spans(events: Iterable[Event]) -> tuple[Event, ...]:
    """Events with one span become one event with several sentences."""
    merged: dict[tuple[float, float], Event] = {}
    for event in events:
        span = (event.start, event.end)
        first = merged.get(span, replace(event, sentences=(), statements=()))
        merged[span] = replace(
            first, sentences=first.sentences + event.sentences, statements=first.statements + event.statements
        )
    return tuple(merged.values())


def _whole_number_as_text(value: Any) -> Any:
    # pandas writes 101 as 101.0 once a column has had a gap.
    number = isinstance(value, int | float | str) and re.fullmatch(r"(-?\d+)(\.0)?", str(value))
    return number[1] if number else value


def _well_formed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # JSON can spell half of a surrogate pair, which no encoder takes afterwards.
    return unicodedata.normalize("NFC", value.encode(errors="replace").decode()).replace("\xa0", " ")


Name = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True), BeforeValidator(_whole_number_as_text)]
Caption = Annotated[str, StringConstraints(max_length=MAX_CAPTION_CHARACTERS), BeforeValidator(_well_formed)]
Seconds = Annotated[float, Field(allow_inf_nan=False)]
NAME: TypeAdapter[str] = TypeAdapter(Name)
CAPTION: TypeAdapter[str] = TypeAdapter(Caption)
