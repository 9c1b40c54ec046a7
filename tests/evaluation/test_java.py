import locale
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from vcap_lib import InputError
from vcap_lib.data import Event, Video
from vcap_lib.evaluation import java, score

AWKWARD = ["\r", "\n", "\r\n", "\u2028", "\x85", "\x0b", "\x0c", "\x1c", "\0", "|||", "||||||", " ||| ", "<a", "<!--"]
AWKWARD += ['<a href="', "\ufeff", "\ud83d", "😀", "é", "SCORE", "EVAL", "", " ", "..."]


@pytest.mark.parametrize("protocol", ["sentence", "dense"])
def test_nothing_in_a_caption_shifts_another_videos_score(protocol):
    texts = [text for each in AWKWARD for text in (f"a{each}b {each}", each, 'a small dog runs home"> -->')]
    references = [Video(f"{at:03}", (Event((text,), 0, 1),)) for at, text in enumerate(texts)]
    statistics = score({video.id: list(video.events) for video in references}, references, protocol).statistics
    clean = statistics.loc[[video.id for video in references[2::3]]]
    assert len(clean.drop_duplicates()) == 1
    assert (clean["ROUGE-L"] / 100 if protocol == "dense" else clean["rouge"]).tolist() == approx([1] * len(AWKWARD))


@settings(max_examples=5)
@given(st.lists(st.lists(st.sampled_from(AWKWARD) | st.text(max_size=5), max_size=6).map("".join), min_size=30))
def test_the_tokenizer_keeps_each_text_on_its_line(texts):
    tokens = java.ptb_tokenize(f"number{at:04}x {text}" for at, text in enumerate(texts))
    assert all(tokenized.startswith(text[:11]) for text, tokenized in tokens.items())


def test_a_decimal_comma_locale_changes_nothing_and_the_process_ends(monkeypatch, meteor):
    arguments = ["un café très chaud"], [["un café chaud"]]
    expected = meteor.statistics(*arguments)
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    german = java.MeteorProcess()
    assert german.statistics(*arguments) == expected
    assert java.ptb_tokenize(["Un café."]) == {"Un café.": "un café"}
    process = german._process
    german.close()
    assert process.poll() is not None


@pytest.fixture
def c_locale(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    before = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, "C")
    yield
    locale.setlocale(locale.LC_CTYPE, before)


def test_the_programs_find_their_files_under_any_path_in_the_c_locale(monkeypatch, tmp_path, meteor, c_locale):
    arguments = ["he gave up a lot of things"], [["he abandoned many things"]]
    expected = meteor.statistics(*arguments)
    for module in (java.meteor, java.ptbtokenizer):
        moved = shutil.copytree(Path(module.__file__).parent, tmp_path / "my thèse 日本 100%" / module.__name__)
        monkeypatch.setattr("tempfile.tempdir", str(moved))
        monkeypatch.setattr(module, "__file__", str(moved / "module.py"))
    assert java.ptb_tokenize(["Un café."]) == {"Un café.": "un café"}
    elsewhere = java.MeteorProcess()
    assert elsewhere.statistics(*arguments) == expected
    elsewhere.close()


def test_an_option_that_this_java_lacks_is_passed_over(monkeypatch):
    # What -Xlog is to Java 8.
    command = java.java_command()
    monkeypatch.setattr(java, "java_command", lambda: [*command, "-Xfrom-a-later-release"])
    assert java.ptb_tokenize(["A dog."]) == {"A dog.": "a dog"}


def test_without_java_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(java.shutil, "which", lambda *_, **__: None)
    with pytest.raises(InputError, match="conda install -c conda-forge openjdk"):
        java.ptb_tokenize(["a dog"])
