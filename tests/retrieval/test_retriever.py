"""From an event to its query, its ordered captions and their phrases."""

from types import SimpleNamespace

import numpy as np
import pytest
from gensim.models import KeyedVectors

from vcap_lib.data import CaptionedImage
from vcap_lib.retrieval.auxiliary import AuxiliaryText
from vcap_lib.retrieval.bank import Bank, query_vectors, write_bank_part
from vcap_lib.retrieval.retriever import Neighbours, RetrievalSettings, Retriever
from vcap_lib.study import Study
from vcap_lib.text import Phrase


@pytest.mark.parametrize(
    ("query", "centre", "expected"), [("middle", False, [4, 0]), ("mean", False, [0, 6]), ("mean", True, [-1, 4])]
)
def test_the_query_is_the_middle_frame_or_the_mean_less_the_training_mean(query, centre, expected):
    features = SimpleNamespace(middles=np.array([[4, 0]]), means=lambda: np.array([[0, 6]]), mean=np.array([1, 2]))
    assert query_vectors(features, query, centre).tolist() == [expected]


def test_without_a_true_sentence_the_most_central_caption_is_first(tmp_path):
    vectors = KeyedVectors(2)
    vectors.add_vectors(["dog", "wolf", "car"], np.array([[1, 0], [0.8, 0.6], [0, 1]]))
    entries = [CaptionedImage("a", ("car", "dog")), CaptionedImage("b", ("wolf",))]
    write_bank_part(tmp_path / "part-0.parquet", entries, np.eye(2))
    retriever = Retriever(Bank([tmp_path]), RetrievalSettings(), lambda: vectors)
    # The summed distances are 0.63 + 0.89 for the wolf, 0.63 + 1.41 for the dog, and 0.89 + 1.41 for the car.
    assert Neighbours(retriever, None, [[(0, 0.9), (1, 0.1)]]).captions(0) == ["wolf", "dog", "car"]
    published = Retriever(Bank([tmp_path]), RetrievalSettings(captions="one"), lambda: vectors)
    assert Neighbours(published, None, [[(0, 0.9), (1, 0.1)]]).captions(0) == ["car", "wolf"]


def test_telling_words_are_common_among_the_neighbours_and_rare_in_the_bank(tmp_path):
    captions = [("a dog runs", "a dog"), ("a dog", "a cat"), ("a man runs",), ("a man",)]
    entries = [CaptionedImage(str(row), each) for row, each in enumerate(captions)]
    write_bank_part(tmp_path / "part-0.parquet", entries, np.eye(4))
    retriever = Retriever(Bank([tmp_path]), RetrievalSettings(), None)
    words, weights = zip(*Neighbours(retriever, None, [[(0, 0.5), (1, 0.5)]]).telling_words(0), strict=True)
    # Share times log(5 / entries): 0.75 * 0.92, 0.25 * 1.61, 0.25 * 0.92 and 1 * 0.22.
    assert words == ("dog", "cat", "runs", "a") and np.square(weights) == pytest.approx([0.75, 0.25, 0.25, 1])


def test_only_training_captions_are_ordered_by_the_true_sentence(study_file, tmp_path):
    study = Study(study_file, out=tmp_path / "run", settings=["retrieval.pool=100"])  # which is the whole bank

    def share_led_by_the_truth(variant, split):
        """Among the events whose very sentence another training video has."""
        unit = study.unit(variant)
        led = []
        for video in unit.videos(split):
            others = {event.sentences[0] for each in unit.videos("train") if each != video for event in each.events}
            for position, event in enumerate(video.events):
                if event.sentences[0] in others:
                    led.append(unit.retrieved(video, position)[0] == event.sentences[0])
        assert len(led) > 5
        return np.mean(led)

    assert share_led_by_the_truth("attention-k1", "train") == 1
    assert share_led_by_the_truth("attention-k1", "val") < 0.4
    assert share_led_by_the_truth("attention-k1", "test") < 0.4
    assert share_led_by_the_truth("attention-k1-consensus", "train") < 0.4


def test_k_aux_counts_captions_and_a_stranger_gets_its_stand_in():
    phrases = {word: [Phrase(word, "noun")] for word in ("puppy", "cat", "bird")}
    auxiliary = AuxiliaryText({(0, None): ["puppy", "cat", "bird"]}, phrases, {"puppy": "dog"})
    assert [phrase.text for phrase in auxiliary.phrases(0, k_aux=2)] == ["puppy", "cat"]
    assert auxiliary.in_known_words("A puppy runs.") == "a dog runs"
