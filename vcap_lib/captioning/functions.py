"""Any function from an event to sentences, as a captioner."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import torch
from PIL import Image

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.base.settings import validated
from vcap_lib.captioning.answers import Answers
from vcap_lib.captioning.footage import Footage
from vcap_lib.data.model import CAPTION
from vcap_lib.decoding.searches import Candidates
from vcap_lib.decoding.selectors import Search
from vcap_lib.decoding.turns import DecodingSettings, Turn
from vcap_lib.text.vocabulary import UNKNOWN

_VIDEOS_AT_ONCE = 64


class EventView:
    """What a function sees of an event: `video` is its video's id, and `start` and `end` are in seconds.

    The rest is made only if it is asked for. A clip whose length no annotation gives ends at infinity.
    """

    def __init__(self, video: str, start: float, end: float, makers: Mapping[str, Callable[..., Any]]) -> None:
        self.video, self.start, self.end = video, start, end
        self._makers = makers
        self._asked: set[str] = set()

    def __repr__(self) -> str:
        return f"EventView({self.video!r}, {self.start}, {self.end})"

    def _make(self, what: str, *arguments: Any) -> Any:
        self._asked.add(what)
        return self._makers[what](*arguments)

    def pictures(self, count: int = 1) -> list[Image.Image]:
        """Frames spread over the event, at the video's own size."""
        return self._make("pictures", count)

    def steps(self, stream: str | None = None) -> np.ndarray:
        """The event's features (steps, width) in this stream, or else in the first."""
        return self._make("steps", stream)

    @property
    def retrieved(self) -> list[str]:
        """Up to ten captions of similar bank entries, the most central first."""
        return self._make("retrieved")

    @property
    def earlier(self) -> list[str]:
        """The sentences that were chosen for the video's earlier events."""
        return self._make("earlier")


def in_batches[F: Callable[..., Any]](size: int) -> Callable[[F], F]:
    """Mark a function that takes a list of up to `size` events, and returns each one's sentences."""
    if not isinstance(size, int) or size < 1:
        raise InputError("in_batches needs the size of a batch, as in @in_batches(8)")

    def mark(function: F) -> F:
        function.events_at_once = size  # type: ignore[attr-defined]
        return function

    return mark


@dataclass(frozen=True)
class FunctionCaptioner:
    """Greedy and beam search take the first sentence. Otherwise all compete, and a repeated one counts as often."""

    name: str
    function: Callable[..., Any]
    options: Mapping[str, Any]
    seed: int
    answers: Answers = field(default_factory=Answers)

    @property
    def _batch(self) -> int | None:
        return getattr(self.function, "events_at_once", None)

    def videos_at_once(self, search: Search, settings: DecodingSettings) -> int:
        return max(_VIDEOS_AT_ONCE, self._batch or 1)

    def propose(self, turn: Turn) -> Candidates:
        vocabulary, rows = turn.source.vocabulary, []
        for event, (answer, borrowed) in enumerate(zip(self._answers(turn), turn.borrowed, strict=True)):
            counts = dict.fromkeys(map(vocabulary.decode, borrowed), 0)
            own = Counter(answer if turn.search == "sample" else answer[:1])
            rows += [(sentence, event, own[sentence], 0.0) for sentence in dict(own) | counts]
        return candidates_of(turn, rows)  # a function gives no probability

    def _answers(self, turn: Turn) -> list[list[str]]:
        questions = [
            (video, turn.position, said) for video, said in zip(turn.videos, turn.earlier_sentences, strict=True)
        ]
        answers = {row: known for row, question in enumerate(questions) if (known := self.answers.get(*question))}
        for rows in batched((row for row in range(len(questions)) if row not in answers), self._batch or 1):
            views = [_view(turn, row) for row in rows]
            seed_everything(f"{self.seed}/{views[0].video}/{turn.position}")
            for row, view, answer in zip(rows, views, self._call(views), strict=True):
                answers[row] = self._checked(answer, view)
                self.answers.keep(*questions[row], view._asked, answers[row])
        return [answers[row] for row in range(len(questions))]

    def _call(self, views: list[EventView]) -> Sequence[Any]:
        if not self._batch:
            return [self.function(views[0], **self.options)]
        returned = self.function(views, **self.options)
        answers = list(returned) if isinstance(returned, Iterable) and not isinstance(returned, str) else []
        if len(answers) != len(views):
            raise InputError(f"{self.name} was given {len(views)} events, and should return a list for each")
        return answers

    def _checked(self, answer: Any, view: EventView) -> list[str]:
        is_list = isinstance(answer, Iterable) and not isinstance(answer, str | Mapping | set)
        sentences = list(answer) if is_list else [answer]
        where = f"{self.name}, for the video '{view.video}'"
        if not sentences or not all(isinstance(each, str) for each in sentences):
            raise InputError(f"{where}: expected a list of one or more sentences, not {answer!r:.80}")
        return [validated(CAPTION, " ".join(each.split()), where) for each in sentences]


def candidates_of(turn: Turn, rows: Sequence[tuple[str, int, int, float]]) -> Candidates:
    """From a row a sentence: its text, its event's row, how often it was drawn, and its log-probability."""
    sentences, *numbers = zip(*rows, strict=True)
    words = [tuple(turn.source.vocabulary.encode(each)[: turn.source.max_words]) or (UNKNOWN,) for each in sentences]
    events, drawn, totals = (torch.tensor(each, device=best_device()) for each in numbers)
    return Candidates(words, events, drawn, totals, torch.zeros_like(totals)[:, None], sentences)  # there is no state


def _view(turn: Turn, row: int) -> EventView:
    footage, event = turn.source, turn.events[row]
    assert isinstance(footage, Footage)
    video, position = footage.places[event]
    makers: dict[str, Callable[..., Any]] = {
        "pictures": lambda count: footage.pictures(video, position, count),
        "steps": lambda stream: footage.steps(event, stream),
        "retrieved": lambda every=False: list(footage.pool(event)) if every else footage.captions(event),
        "earlier": partial(list, turn.earlier_sentences[row]),
    }
    return EventView(video.id, *video.events[position].span(video.duration), makers)


def seed_everything(key: str) -> None:
    """So a function that samples repeats with its seed, in whatever order the events come."""
    random.seed(key)
    np.random.seed(random.getrandbits(32))
    torch.manual_seed(random.getrandbits(63))
