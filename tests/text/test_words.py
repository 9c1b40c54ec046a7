import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from vcap_lib import InputError
from vcap_lib.text import Phrase, Vocabulary, extract_phrases, load_vectors, spelling_similarity
from vcap_lib.text.phrases import pool_phrases
from vcap_lib.text.vectors import cosine_kmeans, nearest_spellings, stand_ins, vectors_with_fallback

WORDS = st.text("abc", min_size=1, max_size=7)


def toy_vectors():
    vectors = KeyedVectors(2)
    vectors.add_vectors(["guitar", "violin", "dog", "puppy"], np.array([[2, 0], [3, 1], [0, 1], [1, 4]], np.float32))
    return vectors


def test_the_vocabulary_keeps_frequent_words():
    vocabulary = Vocabulary.from_sentences(["A dog's ball.", "a DOG’S bone, a café", "café"], min_count=2)
    assert vocabulary.words == ["a", "café", "dog's"]
    assert vocabulary.decode(vocabulary.encode("A red café!")) == "a <unk> café"


def test_words_of_any_alphabet_stay_whole():
    vocabulary = Vocabulary.from_sentences(["İki c\u0327ay, iki çay", "किताब।", "می\u200cرود"])
    assert vocabulary.words == ["iki", "çay", "می\u200cرود", "किताब"]


@pytest.mark.parametrize(
    ("caption", "nouns", "verbs"),
    [
        ("a young woman with large eyes looking down to up", ["woman", "eyes"], ["looking"]),
        ("portrait of a man playing the violin", ["portrait", "man", "violin"], ["playing"]),
        ("A football player is running on a dirt road.", ["football player", "dirt road"], ["is", "running"]),
        ("", [], []),
    ],
)
def test_phrases(caption, nouns, verbs):
    expected = [Phrase(text, "noun") for text in nouns] + [Phrase(text, "verb") for text in verbs]
    assert extract_phrases([caption]) == [expected]


def test_the_first_ten_distinct_phrases_are_kept():
    by_caption = [[Phrase(str(number), "noun"), Phrase("is", "verb")] for number in range(12)]
    assert [phrase.text for phrase in pool_phrases(by_caption)] == ["0", "is", *"12345678"]


def test_spelling_similarity_by_hand():
    # The subsequence is "albatr"; the prefix and the substring are "alba".
    assert spelling_similarity("albastru", "albatros") == approx((36 + 16 + 16) / (3 * 8 * 8))
    assert spelling_similarity("xcat", "cats") == approx((9 + 0 + 9) / (3 * 4 * 4))
    assert spelling_similarity("dog", "dog") == 1


@given(WORDS, st.lists(WORDS, min_size=1, max_size=30))
def test_the_pruned_search_finds_the_most_similar_spelling(word, candidates):
    assert nearest_spellings([word], candidates) == {word: max(candidates, key=lambda c: spelling_similarity(word, c))}


def test_a_word_without_a_vector_borrows_one():
    points, borrowed = vectors_with_fallback(["dog", "guitarr"], toy_vectors())
    assert borrowed == {"guitarr": "guitar"} and points.tolist() == [[0, 1], [1, 0]]


def test_bank_words_outside_the_vocabulary_stay_apart():
    found = stand_ins(["puppy", "violin", "dog", "dogg"], ["guitar", "dog"], toy_vectors())
    assert found == {"puppy": "dog", "violin": "guitar", "dogg": "dog"}


def test_clusters_go_by_direction_and_not_by_length():
    clusters, cosines = cosine_kmeans(np.array([[1, 0.1], [100, 0], [0.1, 1], [0, 100]]), 2, seed=0)
    assert clusters[0] == clusters[1] != clusters[2] == clusters[3] and cosines.min() > 0.99


@pytest.mark.parametrize(("name", "header"), [("w.txt", True), ("glove.txt", False), ("w.bin", True)])
def test_word2vec_and_glove_files(tmp_path, name, header):
    toy_vectors().save_word2vec_format(str(tmp_path / name), binary=name.endswith("bin"), write_header=header)
    assert load_vectors(tmp_path / name)["puppy"].tolist() == [1, 4]


def test_another_file_is_refused_as_vectors(tmp_path):
    (tmp_path / "notes.txt").write_text("these are not vectors\n")
    with pytest.raises(InputError, match="not a word2vec or GloVe file"):
        load_vectors(tmp_path / "notes.txt")
