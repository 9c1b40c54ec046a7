"""Asking a server that has OpenAI's chat API, such as vLLM, llama.cpp or Ollama."""

import hashlib
import json
import os
import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.progress import duration
from vcap_lib.base.settings import Settings, validated

KEY_VARIABLE = "VCAP_API_KEY"  # not OPENAI_API_KEY, which is meant for one host and would go to any
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_TELLING = 8  # so many characters of a key count as the key
_REFUSAL = re.compile(
    r"\W*(?:(?:sorry|unfortunately),? (?:but )?I\b|I(?:.m| am) (?:\w+ )?(?:sorry|unable|not able)|I apologi[sz]e"
    r"|I (?:can.?t|can ?not|won.t|will not) (?:help|assist|provide|describe|comply|fulfill?|process|view|analy[sz]e)"
    r"|as an AI\b)",
    re.IGNORECASE,
)


def _checked_endpoint(url: str) -> str:
    """The address is not quoted in a refusal, as it may hold a key."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url.strip():
        raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(f"the address is stored with the results, so it takes no login or query. Set {KEY_VARIABLE}")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") if parts.path.strip("/") else "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}"


type Endpoint = Annotated[str, AfterValidator(_checked_endpoint)]


class ChatSettings(Settings):
    """How requests are made. No answer depends on these."""

    concurrency: int = Field(default=8, ge=1, le=512)
    timeout: float = Field(default=300, gt=0)  # seconds, for each attempt
    retries: int = Field(default=5, ge=0, le=100)


class NoAnswer(InputError):
    """One question got no usable answer, and others still may."""


class BadAnswer(NoAnswer):
    """The server answered, but with something empty, refused or cut off."""


def require_answer(text: str | None) -> str:
    """The text without the space around it. One that is empty, or that declines to answer, raises `NoAnswer`."""
    if not text or not re.search(r"\w", text):
        raise BadAnswer("the answer is empty")
    if _REFUSAL.match(text):
        raise BadAnswer("the model refused to answer")
    return text.strip()


class Chat:
    """One model on one server. Any number of threads may ask, and `concurrency` of them are served at a time.

    With a `folder`, each usable answer is stored there, and the same question is not sent again.
    """

    def __init__(self, endpoint: str, model: str, settings: ChatSettings | None = None, folder: Path | None = None):
        import openai

        self.endpoint: str = validated(TypeAdapter(Endpoint), endpoint, "the endpoint")
        self.model = model
        self.settings = settings or ChatSettings()
        self.folder = folder
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"{KEY_VARIABLE} holds a space or another character that no key has")
        # Neither a redirect nor a proxy may take a request for this machine anywhere else.
        is_local = urlsplit(self.endpoint).hostname in ("localhost", "127.0.0.1", "0.0.0.0", "::1")
        connection = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=not is_local, event_hooks={"request": [self._set_headers]}
        )
        self._client = openai.OpenAI(
            base_url=self.endpoint,
            api_key="unused",
            timeout=self.settings.timeout,
            max_retries=self.settings.retries,
            http_client=connection,
        )
        self._free = threading.Semaphore(self.settings.concurrency)
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self.used: Counter[str] = Counter()  # "requests", "prompt_tokens" and "completion_tokens"

    def _set_headers(self, request: Any) -> None:
        """The package adds keys and accounts from its own environment variables, which are not for this server."""
        for name in set(request.headers) - _PLAIN_HEADERS:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def ask(
        self, content: str | Sequence[Mapping[str, Any]], read: Callable[[str], str | None] = str, **fields: Any
    ) -> str:
        """The answer to one user's message. `fields` are the request's others, such as `temperature`; None omits one.

        `read` takes what is wanted from the answer's text. Where it finds nothing, as where the request fails or the
        answer is cut off or refused, `NoAnswer` is raised. A fault that every question would meet is an `InputError`.
        """
        request = {name: value for name, value in fields.items() if value is not None}
        request |= {"model": self.model, "messages": [{"role": "user", "content": content}]}
        name = hashlib.sha256(json.dumps([self.endpoint, request], sort_keys=True).encode()).hexdigest()
        file = self.folder and self.folder / f"{name[:32]}.json"
        if file:
            with suppress(InputError):
                return require_answer(read(read_json(file)["text"]))
        text = self._text_of(self._send(request))
        answer = require_answer(read(text))
        if file:
            with self._lock:  # two threads may have asked the same
                write_json(file, {"format": 1, "text": text})
        return answer

    def each[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R | NoAnswer]:
        """For each item in order, what `work` returns or the `NoAnswer` that it raises. Items are done side by side.

        They are drawn in the caller's thread, and only shortly before their turn.
        """
        room = threading.Semaphore(2 * self.settings.concurrency)
        begun: deque[AsyncResult[R | NoAnswer]] = deque()

        def attempt(item: T) -> R | NoAnswer:
            try:
                return work(item)
            except NoAnswer as failure:
                return type(failure)(str(failure))  # without the traceback, which holds the request
            finally:
                room.release()

        # Unlike an executor's, these threads do not hold up Ctrl-C until their requests end.
        with ThreadPool(self.settings.concurrency) as pool:
            for item in items:
                room.acquire()
                begun.append(pool.apply_async(attempt, [item]))
                while begun and begun[0].ready():
                    yield begun.popleft().get()
            for each in begun:
                yield each.get()

    def usage(self) -> str:
        """A line on all requests so far."""
        return (
            f"{self.model} at {self.endpoint}: {self.used['requests']:,} requests, {self.used['prompt_tokens']:,} "
            f"tokens in and {self.used['completion_tokens']:,} out, in {duration(time.monotonic() - self._started)}"
        )

    def _send(self, request: dict[str, Any]) -> str:
        """The response's body. The package retries, and waits as long as `Retry-After` says."""
        import openai

        try:
            with self._free:
                self._count(requests=1)
                return self._client.post("/chat/completions", body=request, cast_to=str)
        except openai.APIStatusError as error:
            status = error.status_code
            said = error.body
            if isinstance(said, dict):
                said = said.get("message") or said.get("detail") or said
            cause = f"answered with status {status}: {self._quoted(said)}"
            if status in (401, 403):
                raise InputError(f"{self.endpoint} {cause}. Is its key in {KEY_VARIABLE}?") from None
            if status in (404, 405) or status < 400:
                raise InputError(f"{self.endpoint} {cause}. Check the address, and the name '{self.model}'") from None
            raise NoAnswer(f"the server {cause}") from None
        except openai.APIConnectionError as error:
            cause = self._quoted(error.__cause__)
            if type(error.__cause__).__name__.startswith("Connect"):  # the classes depend on the package's version
                raise InputError(f"{self.endpoint} cannot be reached: {cause}") from None
            if isinstance(error, openai.APITimeoutError):
                raise NoAnswer(f"no answer within the `timeout` of {self.settings.timeout:g} s") from None
            raise NoAnswer(f"the connection broke: {cause}") from None

    def _text_of(self, body: str) -> str:
        try:
            response = json.loads(body)
            choice = response["choices"][0]
            usage = response.get("usage") or {}
            self._count(**{name: int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens")})
            ending = choice.get("finish_reason")
            refusal = choice["message"].get("refusal")
            text = choice["message"].get("content") or ""
            if not isinstance(text, str):
                text = "".join(part["text"] for part in text if part["type"] == "text")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise NoAnswer(f"the server sent no chat completion, but: {self._quoted(body)}") from None
        if refusal or ending == "content_filter":
            raise BadAnswer("the model refused to answer")
        if ending in ("length", "model_length", "max_tokens"):
            raise BadAnswer("the answer was cut off. Raise `max_tokens`")
        if ending in ("abort", "error"):
            raise NoAnswer("the server broke off its answer")
        if len(self._key) >= _TELLING and self._key in text:
            raise NoAnswer("the answer repeats the key")
        return text

    def _count(self, **amounts: int) -> None:
        with self._lock:
            self.used.update(amounts)

    def _quoted(self, said: object) -> str:
        """The start of a server's words on one line, without any word that holds a part of the key."""
        key = self._key
        parts = {key[at : at + _TELLING] for at in range(max(1, len(key) - _TELLING + 1))} - {""}
        words = ["[key]" if any(part in word for part in parts) else word for word in str(said).split()[:50]]
        return "".join(filter(str.isprintable, " ".join(words)))[:300].rstrip(".")
