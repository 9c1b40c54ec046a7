"""The captioner `vlm` with an `endpoint`: a model behind a server with OpenAI's chat API."""

import base64
import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from PIL import Image

from vcap_lib.base.chat import BadAnswer, Chat, NoAnswer, require_answer
from vcap_lib.base.errors import InputError, some
from vcap_lib.base.plugins import PartName
from vcap_lib.base.progress import progress, say
from vcap_lib.captioners.base import Sizes, Weights
from vcap_lib.captioners.vlm import VlmCaptioner, question_about, seed_of
from vcap_lib.decoding.searches import Search
from vcap_lib.event_set import EventSet
from vcap_lib.text.sentences import whole_sentences, without_reasoning

type Request = dict[str, Any]

_OF_LOCAL_MODELS = ("precision", "processor", "frames_as", "brevity", "lora")


class ServedCaptioner(VlmCaptioner):
    """In a study each usable answer is stored, so that no request is made twice. Threads may share it."""

    _source = None  # the model's name is the server's, and stands for no folder or commit here

    def __init__(self, name: PartName, options: Mapping[str, Any], seed: int = 0) -> None:
        super().__init__(name, options, seed)
        if "model" not in options:
            raise InputError("an `endpoint` needs a `model`: the name that the server knows it by")
        if local := [each for each in _OF_LOCAL_MODELS if self._is_changed(each)]:
            raise InputError(f"`{local[0]}` is for a local model, and cannot go with an `endpoint`")

    def __str__(self) -> str:
        return self.settings.model

    def outputs_key(self) -> dict[str, Any]:
        """The stored answers serve all variants and seeds that make the same request."""
        return self.settings.model_dump(include={"endpoint", "model", "revision"})

    def load(self, weights: Weights, sizes: Callable[[], Sizes]) -> None:
        settings = self.settings
        self._chat = Chat(str(settings.endpoint), settings.model, settings, self.outputs and self.outputs / "answers")
        self._ahead: WeakKeyDictionary[EventSet, dict[tuple[int, Search], list[str]]] = WeakKeyDictionary()

    def usage(self) -> str | None:
        return self._chat.usage() if self._chat.used else None

    def videos_at_once(self, search: Search) -> int:
        """All that there are, so that every video is asked about before a failure is raised."""
        return 2**20

    def log_probabilities(self, events: EventSet, number: int, sentences: Sequence[str]) -> list[float]:
        """The chat API scores no given text. Of equal candidates, the one that was drawn most often wins."""
        return [0.0] * len(sentences)

    def write(
        self, events: EventSet, numbers: Sequence[int], earlier: Sequence[Sequence[str]], search: Search
    ) -> Iterator[list[str]]:
        """No answer depends on an earlier one, so the videos' later events are asked about along with these."""
        if search.name == "beam":
            raise InputError("a server does no beam search. Take the selector greedy, or one that samples")
        ahead = self._ahead.setdefault(events, {})
        wanted: list[int] = []
        for number in numbers:
            if (number, search) not in ahead:
                left = len(events.video_of[number].events) - events.position_of[number]
                wanted += range(number, number + left)
        if wanted:
            ahead |= {(number, search): each for number, each in self._ask_about(events, wanted, search).items()}
        return (ahead.pop((number, search)) for number in numbers)

    def _ask_about(self, events: EventSet, numbers: Sequence[int], search: Search) -> dict[int, list[str]]:
        """Each event's sentences. An unusable sample is no candidate, and any other failure is raised at the end."""
        in_a_study = self.outputs is not None  # `vcap caption` has its own progress, over many calls
        written: dict[int, list[str]] = {number: [] for number in numbers}
        failures: list[tuple[int, InputError]] = []
        asked: list[int] = []

        def requests() -> Iterator[Request]:
            for number in progress(numbers, "describing") if in_a_study else numbers:
                try:
                    for request in self._requests(events, number, search):
                        asked.append(number)
                        yield request
                except InputError as error:  # a damaged video
                    failures.append((number, error))

        if in_a_study:
            say(f"frames go to {self.settings.endpoint}, unless their answer is stored")
        for at, answer in enumerate(self._chat.each(self._ask, requests())):
            if isinstance(answer, NoAnswer):
                failures.append((asked[at], answer))
            else:
                written[asked[at]].append(answer)
        if in_a_study and (usage := self.usage()):
            say(usage)
        failures = [(number, why) for number, why in failures if not (written[number] and isinstance(why, BadAnswer))]
        if failures:
            raise _no_captions(events, failures) if in_a_study else failures[0][1]
        return written

    def _requests(self, events: EventSet, number: int, search: Search) -> list[Request]:
        """One for the greedy answer, or one for each sample, as not every server takes `n`."""
        question = question_about(events, number, self.settings)
        pictures = [_picture(each, self.settings.max_side) for each in question.pictures]
        content = [*pictures, {"type": "text", "text": question.text}]
        request = {"content": content, "temperature": 0, "max_tokens": self.settings.max_tokens}
        if search.name != "sample" or not search.temperature:
            return [request]
        names = (f"{seed_of(events, number, search)}/{draw}" for draw in range(search.samples))
        seeds = (zlib.crc32(name.encode()) % 2**31 for name in names)
        return [request | {"temperature": search.temperature, "seed": seed} for seed in seeds]

    def _ask(self, request: Request) -> str:
        fields: Request = request | self.settings.request
        return self._chat.ask(read=self._caption_in, **fields)

    def _caption_in(self, text: str) -> str:
        answer = without_reasoning(text)
        if answer is None:
            raise BadAnswer("the model reasoned without coming to an answer")
        return whole_sentences(require_answer(answer), True, self.settings.one_sentence)


def _picture(picture: Image.Image, max_side: int) -> dict[str, Any]:
    """As a part of a message."""
    smaller = picture.convert("RGB")
    smaller.thumbnail((max_side, max_side))
    file = io.BytesIO()
    smaller.save(file, "JPEG", quality=90)
    encoded = base64.b64encode(file.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{encoded}"}}


def _no_captions(events: EventSet, failures: Iterable[tuple[int, InputError]]) -> NoAnswer:
    """Its message has a line for each cause, with the videos that met it."""
    videos: dict[str, dict[str, None]] = {}
    for number, why in failures:
        videos.setdefault(str(why), {})[events.video_of[number].id] = None
    return NoAnswer("".join(f"\n  {some(names, 100)}: {cause}" for cause, names in videos.items()))
