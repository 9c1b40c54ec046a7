"""Any function from an event to sentences, as a captioner."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vcap_lib.base.code import checksum
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import REFERENCE, Part, PartName, look_up, require_callable
from vcap_lib.base.settings import map_values
from vcap_lib.captioners.base import Captioner, Need, seed_everything
from vcap_lib.decoding.searches import Search
from vcap_lib.event_set import EventSet

_NEEDS: dict[str, Need] = {"pictures": "pictures", "steps": "features", "retrieved": "retrieved", "speech": "speech"}


class EventView:
    """What a function sees of an event: `video` is its video's id, and `start` and `end` are in seconds.

    The rest is made only if it is asked for. A clip whose length no annotation gives ends at infinity.
    """

    def __init__(self, events: EventSet, number: int, earlier: Sequence[str]) -> None:
        self.video = events.video_of[number].id
        self.start, self.end = events.span(number)
        self._events = events
        self._number = number
        self._position = events.position_of[number]
        self._earlier = list(earlier)
        self._asked: set[str] = set()

    def __repr__(self) -> str:
        return f"EventView({self.video!r}, {self.start}, {self.end})"

    def pictures(self, count: int = 1) -> list[Image.Image]:
        """Frames spread over the event, at the video's own size."""
        self._asked.add("pictures")
        return self._events.pictures(self._number, count)

    def steps(self, stream: str | None = None) -> np.ndarray:
        """The event's features (steps, width) in this stream, or else in the first."""
        self._asked.add("steps")
        return self._events.steps(self._number, stream)

    @property
    def retrieved(self) -> list[str]:
        """Up to ten captions of similar bank entries, the most central first."""
        self._asked.add("retrieved")
        return self._events.neighbours.captions(self._number)

    @property
    def speech(self) -> list[str]:
        """The lines that are said in the event."""
        self._asked.add("speech")
        return list(self._events.speech[self._number])

    @property
    def earlier(self) -> list[str]:
        """The sentences that were chosen for the video's earlier events."""
        self._asked.add("earlier")
        return list(self._earlier)


def in_batches[F: Callable[..., Any]](size: int) -> Callable[[F], F]:
    """Mark a function that takes a list of up to `size` events, and returns each one's sentences."""
    if not isinstance(size, int) or size < 1:
        raise InputError("in_batches needs the size of a batch, as in @in_batches(8)")

    def mark(function: F) -> F:
        function.events_at_once = size  # type: ignore[attr-defined]
        return function

    return mark


def _loaded(option: Any) -> Any:
    """An option that names code is given as that function or class, in a study and in its saved model alike."""
    names_code = isinstance(option, Part) or (isinstance(option, str) and REFERENCE.fullmatch(option))
    return look_up("option", option, {}) if names_code else option


class FunctionCaptioner(Captioner):
    """Its options are the function's keyword arguments. Each answer is stored, so that nothing is asked twice."""

    may_ask_for = frozenset(_NEEDS.values())

    def __init__(self, name: PartName, options: Mapping[str, Any], seed: int, function: Callable[..., Any]) -> None:
        self._function = function
        self._batch_size: int | None = getattr(function, "events_at_once", None)
        super().__init__(name, options, seed)

    def read_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        require_callable(self._function, self.name, "an event", options)
        return dict(options)

    def videos_at_once(self, search: Search) -> int:
        return max(super().videos_at_once(search), self._batch_size or 1)

    def write(
        self, events: EventSet, numbers: Sequence[int], earlier: Sequence[Sequence[str]], search: Search
    ) -> list[list[str]]:
        """Greedy and beam search take the first sentence of an answer. Otherwise all compete."""
        views = [EventView(events, number, said) for number, said in zip(numbers, earlier, strict=True)]
        answers = {view: self._stored_answer(view) for view in views}
        for batch in batched([view for view in views if not answers[view]], self._batch_size or 1):
            seed_everything(f"{self.seed}/{batch[0].video}/{batch[0]._position}")
            for view, answer in zip(batch, self._call(list(batch)), strict=True):
                answers[view] = self.as_sentences(answer, view.video)
                self._store_answer(view, answers[view])
        return [answer if search.name == "sample" else answer[:1] for answer in answers.values()]

    def _call(self, views: list[EventView]) -> Sequence[Any]:
        options = map_values(self.settings, _loaded)
        if not self._batch_size:
            return [self._function(views[0], **options)]
        returned = self._function(views, **options)
        answers = list(returned) if isinstance(returned, Iterable) and not isinstance(returned, str) else []
        if len(answers) != len(views):
            raise InputError(f"{self} was given {len(views)} events, and should return a list for each")
        return answers

    def _answer_file(self, view: EventView, earlier: list[str] | None) -> Path:
        """An answer holds after any earlier sentences, unless the function has looked at them."""
        assert self.outputs
        question = json.dumps([view.video, view._position, earlier])
        return self.outputs / "answers" / f"{checksum(question.encode())}.json"

    def _stored_answer(self, view: EventView) -> list[str]:
        for earlier in (None, view._earlier) if self.outputs else ():
            with suppress(InputError):
                return read_json(self._answer_file(view, earlier))["sentences"]
        return []

    def _store_answer(self, view: EventView, sentences: list[str]) -> None:
        if not self.outputs:
            return
        file = self._answer_file(view, view._earlier if "earlier" in view._asked else None)
        file.parent.mkdir(exist_ok=True)
        for what in view._asked:
            (file.parent / f"asked-{what}").touch()
        write_json(file, {"format": 1, "sentences": sentences})

    def asked_for(self) -> set[Need]:
        assert self.outputs
        return {need for what, need in _NEEDS.items() if (self.outputs / "answers" / f"asked-{what}").exists()}
