import threading
import time

import pytest
from chat_server import completion, serving

from vcap_lib.base.chat import KEY_VARIABLE, Chat, ChatSettings, NoAnswer
from vcap_lib.base.errors import InputError

KEY = "sk-made/up-0123456789"
ONCE = ChatSettings(retries=0)


def echo(request):
    return request["messages"][0]["content"]


def test_as_many_requests_as_allowed_run_side_by_side_and_keep_their_order():
    together = threading.Barrier(4, timeout=20)

    def answer(request):
        together.wait()
        return echo(request)

    with serving(answer) as server:
        chat = Chat(server.url, "m", ChatSettings(concurrency=4, retries=0))
        assert list(chat.each(chat.ask, list("abcdefgh"))) == list("abcdefgh")
    assert "8 requests, 80 tokens in and 24 out" in chat.usage()


def test_a_retry_waits_as_long_as_the_server_asks():
    times = []

    def answer(request):
        times.append(time.monotonic())
        return "yes" if len(times) > 1 else (503, {}, {"Retry-After": "1"})

    with serving(answer) as server:
        assert Chat(server.url, "m").ask("?") == "yes"
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(" \n"), "empty"),
        (completion(None), "empty"),
        (completion("A dog. It", "length"), "cut off"),
        (completion("A dog.", "content_filter"), "refused"),
        (completion(None, refusal="No."), "refused"),
        (completion("I'm sorry, but I can't help with that."), "refused"),
        ((200, {"choices": []}, {}), "no chat completion"),
        ((400, {"error": {"message": "too many images"}}, {}), "400: too many images"),
    ],
)
def test_an_unusable_answer_is_not_stored_and_is_the_only_one_asked_for_again(tmp_path, reply, cause):
    with serving(lambda request: reply if echo(request) == "bad" else "fine") as server:
        chat = Chat(server.url, "m", ONCE, tmp_path / "answers")
        failure, answer = chat.each(chat.ask, ["bad", "good"])
        assert isinstance(failure, NoAnswer)
        assert cause in str(failure)
        assert answer == "fine"
        server.answer = lambda request: "mended"
        assert list(chat.each(chat.ask, ["bad", "good"])) == ["mended", "fine"]


def test_a_slow_answer_times_out():
    with serving(lambda request: time.sleep(1) or "late") as server, pytest.raises(NoAnswer, match="timeout"):
        Chat(server.url, "m", ChatSettings(timeout=0.1, retries=0)).ask("?")


@pytest.mark.parametrize(
    "reply",
    [
        (401, {"error": {"message": f"wrong key: {KEY}"}}, {}),
        (500, {"detail": f"Bearer {KEY[:14]}..."}, {}),
        (200, {"echo": KEY}, {}),
        completion(f"Your key is {KEY}."),
    ],
)
def test_a_key_that_the_server_repeats_reaches_no_message_or_file(monkeypatch, tmp_path, reply):
    monkeypatch.setenv(KEY_VARIABLE, KEY + "\n")
    with serving(lambda request: reply) as server, pytest.raises(InputError) as raised:
        Chat(server.url, "m", ONCE, tmp_path).ask("?")
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert KEY[:10] not in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_the_environment_and_redirects_send_nothing_elsewhere(monkeypatch):
    with serving(echo) as other, serving(lambda request: (307, {}, {"Location": other.url})) as server:
        for name in (KEY_VARIABLE, "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("OPENAI_BASE_URL", "http_proxy"):
            monkeypatch.setenv(name, other.url)
        for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_CUSTOM_HEADERS"):
            monkeypatch.setenv(name, f"X-Key:{KEY}")
        with pytest.raises(InputError, match="307"):
            Chat(server.url, "m", ONCE).ask("?")
    assert not other.requests
    assert KEY not in str(server.headers)


@pytest.mark.parametrize("endpoint", ["", "127.0.0.1:8000", "http://me:secret@127.0.0.1", "http://127.0.0.1?k=secret"])
def test_an_address_that_is_none_or_holds_a_key_is_refused_unquoted(endpoint):
    with pytest.raises(InputError, match="the endpoint") as raised:
        Chat(endpoint, "m")
    assert "secret" not in str(raised.value)


def test_a_server_that_has_stopped_ends_all_questions():
    with serving(echo) as server:
        chat = Chat(server.url, "m", ONCE)
    with pytest.raises(InputError, match="cannot be reached"):
        list(chat.each(chat.ask, ["a", "b"]))
