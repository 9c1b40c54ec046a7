"""Words for training, in scripts with spaces and without."""

import pytest
from pycocoevalcap.cider.cider import Cider as ReferenceCider

from vcap_lib.text.cider import Cider, Frequencies
from vcap_lib.text.languages import is_english
from vcap_lib.text.vocabulary import Vocabulary, split_words


@pytest.mark.parametrize(
    ("sentence", "words", "written"),
    [
        ("A man's café.", "a man's café", "a man's café"),
        ("男人穿T恤。", "男 人 穿 t 恤", "男人穿t恤"),
        ("猫がギターをひく", "猫 が ギ タ ー を ひ く", "猫がギターをひく"),
        ("หมาวิ่ง", "ห ม า ว ิ ่ ง", "หมาวิ่ง"),
        ("남자가 기타를 친다", "남자가 기타를 친다", "남자가 기타를 친다"),
    ],
)
def test_a_sentence_is_split_and_written_as_its_script_has_it(sentence, words, written):
    assert split_words(sentence) == split_words(words) == words.split()
    vocabulary = Vocabulary.from_sentences([sentence])
    assert vocabulary.decode(vocabulary.encode(sentence)) == written


def test_a_saved_vocabulary_of_whole_chinese_words_reads_and_writes_them_with_spaces():
    vocabulary = Vocabulary(["一个", "男人", "跑"])
    assert vocabulary.encode("一个 男人 跑。") == [4, 5, 6] and vocabulary.decode([4, 5, 6]) == "一个 男人 跑"


def test_the_fast_cider_counts_characters():
    true = ["一个男人在切番茄", "两只小狗在草地上跑", "一个女孩在唱歌"]
    said = "一个女人在切番茄"
    references = {at: [" ".join(text)] for at, text in enumerate(true)}
    expected = ReferenceCider().compute_score(references, {at: [" ".join(said)] for at in references})[1]
    found = Cider(Frequencies.of([text] for text in true)).between([said], true)[0]
    assert found == pytest.approx(expected) and found[0] > 3


def test_a_few_foreign_words_leave_a_set_english_and_a_few_foreign_captions_do_not():
    assert is_english(["sauté onions", *["stir the soup"] * 200])
    assert not is_english(["ένας σκύλος τρέχει", *["a dog runs"] * 9])
    assert not is_english(["Ein Hund läuft durch den Park", "Eine Frau singt"])
