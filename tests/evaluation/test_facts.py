import numpy as np
import pytest
from chat_server import serving
from pytest import approx

from vcap_lib.base.errors import InputError
from vcap_lib.data import Event, Video
from vcap_lib.evaluation import estimate, facts_judges, score, score_captions
from vcap_lib.evaluation.facts import Facts
from vcap_lib.evaluation.facts_statements import MOST_WORDS, statements
from vcap_lib.evaluation.scoring import beyond_the_standard, find_metric, pair

COLUMNS = ["Fact-P", "Fact-R", "Fact-F"]


class WordJudge:
    """A statement is supported if one statement of the evidence has all of its words."""

    def __init__(self):
        self.asked = []

    def support(self, questions):
        self.asked += questions
        return [float(any(set(said.split()) <= set(each.split()) for each in known)) for known, said in questions]


@pytest.fixture
def facts():
    metric = Facts()
    metric.judge = WordJudge()
    return metric


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("vcap_lib.base.user_cache.user_cache_path", lambda name: tmp_path / name)


def scores(predictions, references, metric, protocol="paragraph"):
    result = score(predictions, references, protocol, meteor=False, metrics=[metric])
    return [result.scores[name] for name in COLUMNS]


@pytest.mark.parametrize(
    "text",
    [
        "Dr. J. Li pours 2.5 cups. A dog barks!",
        "Dr. J. Li pours 2.5 cups . A dog barks .",
        "Dr. J. Li pours 2.5 cups.A dog barks",
        "Dr. J. Li pours 2.5 cups; A dog barks",
        "- Dr. J. Li pours 2.5 cups\r\n* A dog barks\n\n",
        "1. Dr. J. Li pours 2.5 cups.\n2) A dog barks...",
    ],
)
def test_each_style_gives_the_same_statements(text):
    assert statements(text) == ["Dr. J. Li pours 2.5 cups", "A dog barks"]


def test_a_long_sentence_is_cut_between_clauses_and_loses_no_word():
    first, second = "a man " + "very " * 10 + "slowly walks", "while a dog " + "quite " * 14 + "barks"
    assert statements(f"{first}, {second}.") == [first, second]
    words = [f"w{at}" for at in range(1000)]
    parts = [each.split() for each in statements(" ".join(words))]
    assert [word for part in parts for word in part] == words and max(map(len, parts)) <= MOST_WORDS


def test_a_paragraph_keeps_its_sentences_apart_and_gains_nothing_by_silence_or_repeats(facts):
    events = tuple(Event((text,), at, at + 1) for at, text in enumerate(["a red dog runs", "a cat sits", "rain falls"]))
    references = [Video(name, events) for name in "abc"]
    said = {"a": ["a dog runs", "a dog runs", "a cat sits", "a cow moos"], "b": " . "}
    result = score(said, references, "paragraph", meteor=False, metrics=[facts])
    assert result.per_video()[COLUMNS].to_numpy() == approx(np.array([[200 / 3, 100 / 3, 400 / 9], [0] * 3, [0] * 3]))
    assert estimate([result.statistics])["Fact-F"].value == approx(400 / 27)
    (mark,) = result.marks["facts"]["a"]
    assert mark["caption"] == {"a dog runs": 1, "a cat sits": 1, "a cow moos": 0}
    assert mark["references"] == {"a red dog runs": 0, "a cat sits": 1, "rain falls": 0}


@pytest.mark.parametrize("protocol", ["sentence", "paragraph", "dense"])
def test_listed_statements_are_the_ones_to_cover(facts, protocol):
    true = Event(("a dog runs and sits",), 0, 4, statements=("a dog runs", "a dog sits"))
    said = {"a": [Event(("a dog runs",), 0, 4)]}
    assert scores(said, [Video("a", (true,))], facts, protocol) == approx([100, 50, 200 / 3])


def test_a_prediction_that_overlaps_no_event_is_unsupported(facts):
    said = {"a": [Event(("abc123!@#",), 5, 9)]}
    assert scores(said, [Video("a", (Event(("a dog runs",), 0, 4),))], facts, "dense") == [0, 0, 0]


def test_many_references_all_give_support_and_the_typical_ones_are_to_be_covered(facts):
    typical = ["a dog runs", "a brown dog runs", "a dog runs fast"]
    references = ["snow lies about", *typical, "some music plays"]
    for order in (references, references[::-1]):
        paired = pair({"a": [Event(("snow lies",))]}, [Video("a", (Event(order),))], "sentence")
        (mark,) = paired.marks(facts)["a"]
        assert mark == {"caption": {"snow lies": 1}, "references": dict.fromkeys(typical, 0)}
    assert len(facts.judge.asked) == 4  # and none of them twice


def test_a_served_judge_is_named_asked_once_and_never_guessed_for():
    answers = {"A dog runs.": "<think>no?</think> **Yes**.", "A cow moos.": "Perhaps", "A red dog runs.": "No"}

    def answer(request):
        return answers[request["messages"][0]["content"].split("Statement: ")[1].splitlines()[0]]

    texts = {"a": "a dog runs. a cow moos"}, {"a": ["a red dog runs"]}
    with serving(answer) as server:
        name = f"facts:tiny@v2@{server.url}"
        with pytest.raises(InputError, match="no verdict on 1 of 3"):
            scores(*texts, name)
        answers["A cow moos."] = "no"
        result = score_captions(*texts, protocol="paragraph", meteor=False, metrics=[name])
    assert [result.scores[each] for each in COLUMNS] == [50, 0, 0]
    assert result.signature.endswith(f"|{name}")
    assert [(each["model"], each["temperature"]) for each in server.requests] == [("tiny@v2", 0)] * 4
    assert beyond_the_standard([name, "Fact-F"]) == [name]
    with pytest.raises(InputError, match="MODEL@ADDRESS"):
        find_metric("facts:tiny")


def test_the_local_judge_finds_one_false_sentence_in_any_style_and_at_any_depth():
    try:
        tokenizer, network, _ = facts_judges._model()
    except InputError as error:
        pytest.skip(str(error))
    known = ["A man slices an onion on a board. He fries the onion in a pan."]
    true, false = "he cooks the onion", "he throws the onion away"
    styles = ["A man cuts an onion. {}.", "- a man cuts an onion\n- {}", "a man cuts an onion and {}"]
    styles.append("A man cuts an onion. " * 100 + "{}")
    said = {f"{at}{ending}": style.format(ending) for at, style in enumerate(styles) for ending in (true, false)}
    videos = [Video(name, (Event(known),)) for name in said]
    paired = pair({name: [Event((text,))] for name, text in said.items()}, videos, "paragraph")
    precision = paired.statistics(find_metric("facts"))["Fact-P:alone"]
    assert all(precision[f"{at}{true}"] > precision[f"{at}{false}"] + 10 for at in range(len(styles)))

    # Leaving out the distances that cannot occur changes nothing.
    facts_judges._keep_distances_within(512)
    plain = network(**tokenizer(known, [true], return_tensors="pt").to(network.device)).logits.tolist()
    assert facts_judges._logits([f'["{known[0]}", "{true}"]']) == approx(np.array(plain), abs=1e-4)
