"""Scores where the references are not English."""

import pytest
import sacrebleu
from pytest import approx

from vcap_lib import InputError
from vcap_lib.data import Event, Video
from vcap_lib.evaluation import score

PROTOCOLS = ["sentence", "paragraph", "dense"]
# Each pair has no word in common, and in the scripts without spaces no character.
PAIRS = {
    "Greek": ("Ένας άντρας παίζει κιθάρα.", "μια γάτα κοιμάται ήσυχα"),
    "Turkish": ("Kız gül aldı, öldü.", "köz göl alda ıldı"),
    "Hindi": ("एक आदमी गिटार बजाता है।", "दो औरतें खाना पकाती हैं"),
    "Vietnamese": ("người đàn ông chơi nhạc", "ngươi đán ống chới nhác"),
    "Chinese": ("一个男人正在弹吉他。", "两只小狗跑过草地"),
    "Japanese": ("おとこがギターをひく。", "ねむるイヌたち"),
    "Thai": ("หมาวิ่งเร็ว", "ปลูกผัก"),
}


def scored(said, true, protocol, **options):
    return score({"a": [Event(said, 0, 5)]}, [Video("a", (Event(true, 0, 5),))], protocol, **options)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("language", PAIRS)
def test_the_true_caption_gets_100_and_a_wholly_wrong_one_0(protocol, language):
    true, wrong = PAIRS[language]
    for said, expected in [(true.lower().rstrip(".。।"), 100), (wrong, 0)]:
        result = scored(said, true, protocol)
        assert [result.scores[name] for name in ("BLEU-1", "METEOR", "ROUGE-L")] == approx([expected] * 3, abs=1e-3)
        assert result.scores.get("SODA_c", expected) == approx(expected, abs=1e-3)
        assert "|tokenisation:intl+char|" in result.signature and "dropped" not in str(result.warnings)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_chinese_gets_sacrebleu_s_score_however_it_was_spaced(protocol):
    said, true = "一个男人正在用iphone切番茄", "一个 女人 正在 用 iphone 切 番茄"
    scores = scored(said, true, protocol, meteor=False).scores
    assert scores["BLEU-4"] == approx(sacrebleu.corpus_bleu([said], [[true]], tokenize="zh").score)
    assert (scores["Length"], scores["Vocabulary"]) == (11, 11)


def test_diversity_counts_characters_in_a_script_without_spaces():
    scores = scored("狗追狗追。", "一只狗在跑", "paragraph", meteor=False).scores
    assert (scores["Div-1"], scores["Div-2"]) == (2 / 4, 2 / 4)


@pytest.mark.parametrize("protocol", ["paragraph", "dense"])
def test_english_with_a_borrowed_word_keeps_the_reference_tool_s_tokens(protocol):
    result = scored("a man sits in the cafè", "a man sits in the café", protocol, meteor=False)
    assert result.scores["BLEU-4"] == approx(100) and "intl" not in result.signature
    assert "1 of the predictions and 1 of the references" in str(result.warnings)


def test_a_metric_for_english_alone_is_refused():
    with pytest.raises(InputError, match="SBERT reads English alone"):
        scored("ปลูกผัก", "หมาวิ่งเร็ว", "sentence", meteor=False, metrics=["SBERT"])
