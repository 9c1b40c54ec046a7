"""What a training batch holds."""

from types import SimpleNamespace

import numpy as np
import tiny
import torch
from pytest import approx

from vcap_lib.event_set import Noise
from vcap_lib.models.inputs import NOUN, VERB
from vcap_lib.retrieval.auxiliary import AuxiliaryText
from vcap_lib.study import Study
from vcap_lib.text import Phrase
from vcap_lib.text.vocabulary import END, PAD


def test_a_row_has_the_phrases_that_were_ordered_for_its_own_sentence():
    phrases = {
        "first": [Phrase("dog", "noun")],
        "second": [Phrase("a cat in the old horse park", "noun"), Phrase("runs", "verb")],
    }
    orders = {(0, 0): ["first", "second"], (0, 1): ["second", "first"]}
    data = tiny.examples(auxiliary=AuxiliaryText(orders, phrases, {}))
    inputs = data.batch([[(0, 0)], [(0, 1)]]).inputs
    texts = [[data.vocabulary.decode(words[words != PAD].tolist()) for words in row[:2]] for row in inputs.phrase_words]
    assert texts == [["dog", ""], ["cat in the old horse park", "runs"]]  # a long phrase keeps its last six words
    assert inputs.phrase_kinds[:, :2].tolist() == [[NOUN, 0], [NOUN, VERB]]


def test_a_row_is_given_the_sentences_before_it_in_its_own_paragraph():
    data = tiny.examples()
    first, second = (data.sentences(event)[0] for event in (0, 1))
    batch = data.batch([[(0, 0), (1, 0), (2, 0)], [(3, 0)]])
    assert batch.previous.tolist() == [-1, 0, 1, -1]
    earlier = [row[row != PAD].tolist() for row in batch.inputs.earlier]
    assert earlier == [[], [*first, END], [*first, END, *second, END], []]


def test_noise_of_twice_a_text_s_length_is_fresh_in_each_batch_and_spares_the_videos():
    direction = torch.eye(4000)[0]
    stream = SimpleNamespace(steps=direction.repeat(3, 1, 1).numpy(), lengths=np.ones(3, int), width=4000)
    data = tiny.examples(streams={"seen": stream}, noise=Noise(events=2, size=2.0))
    torch.manual_seed(0)
    first, second = (data.batch([[(2, 0)], [(0, 0)], [(1, 0)]]).inputs.streams["seen"].steps[:, 0] for _ in range(2))
    assert (first @ direction).tolist() == approx([5**-0.5, 5**-0.5, 1], abs=0.04)  # sides of 1 and 2 at a right angle
    assert first.norm(dim=1).tolist() == approx([1, 1, 1], abs=1e-4)
    assert float(first[0] @ second[0]) == approx(1 / 5, abs=0.06)
    assert data.inputs([0]).streams["seen"].steps[0, 0].equal(direction)  # as decoding sees it


def test_a_study_s_noise_reaches_training(study_file, tmp_path, monkeypatch):
    def embed_texts(texts):
        return np.array([[word in text for word in tiny.ANIMALS + tiny.ACTIONS] for text in texts], float)

    monkeypatch.setattr(
        "vcap_lib.study.stages.banks.load_backbone", lambda name, size: SimpleNamespace(embed_texts=embed_texts)
    )
    sentences = [text for events in tiny.stories(60, seed=5) for text, _ in events]
    study_file.with_name("texts.txt").write_text("".join(f"t{at}\t{text}\n" for at, text in enumerate(sentences)))
    settings = ["supervision.captions=texts.txt", "streams.appearance.backbone=x", "generator.epochs=4"]
    study = Study(study_file, out=tmp_path / "run", settings=settings)
    clean, drowned = (study.unit("text-only", 0, {"supervision.noise": size}).history() for size in (0.0, 100.0))
    assert clean["loss"].iloc[-1] < drowned["loss"].iloc[-1] - 0.1
