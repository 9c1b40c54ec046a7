import random
from math import exp

import pytest
import tiny
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pytest import approx

from vcap_lib import InputError
from vcap_lib.data import Event, Video
from vcap_lib.evaluation import score
from vcap_lib.evaluation.metrics import plain_words, video_diversity


def clips(*captions):
    return [Video(f"v{at}", (Event(tuple(texts)),)) for at, texts in enumerate(captions)]


def said(*sentences):
    return {f"v{at}": [Event((text,))] for at, text in enumerate(sentences)}


def test_sums_of_statistics_give_pycocoevalcaps_corpus_scores(meteor):
    texts = [text.lower()[:-1] for story in tiny.stories(80) for text, _ in story]
    references = {at: texts[3 * at : 3 * at + 3] for at in range(30)}
    hypotheses = {at: [text] for at, text in enumerate([texts[0], "a puppy running", *texts[-28:]])}
    scores = score(said(*(text for (text,) in hypotheses.values())), clips(*references.values()), "sentence").scores
    rows = meteor.statistics([text for (text,) in hypotheses.values()], list(map(sorted, references.values())))
    statistics = [" ".join(map(str, row)) for row in rows]
    meteor.ask(" ||| ".join(["EVAL", *statistics]))
    *_, corpus_meteor = [float(meteor._process.stdout.readline()) for _ in range(30)]
    expected = {
        "BLEU-4": Bleu(4).compute_score(references, hypotheses, verbose=0)[0][3],
        "METEOR": corpus_meteor,
        "ROUGE-L": Rouge().compute_score(references, hypotheses)[0],
        "CIDEr-D": Cider().compute_score(references, hypotheses)[0],
    }
    assert {name: scores[name] / 100 for name in expected} == approx(expected)


def test_a_paragraph_keeps_letters_alone_and_a_missing_video_counts_as_empty():
    references = [
        Video("a", (Event(("The man's 2 dogs",), 0, 1), Event(("run.",), 1, 2))),
        Video("b", (Event(("Nobody came here today.",), 0, 1),)),
    ]
    result = score(
        {"a": [Event(("the MAN s",)), Event(("dogs-run",))], "stray": [Event(("x",))]}, references, "paragraph"
    )
    assert result.scores["BLEU-4"] == approx(100 * exp(1 - 9 / 5))
    assert result.scores["ROUGE-L"] == approx(50)
    assert result.coverage == {"reference_videos": 2, "videos_with_prediction": 1, "predictions_without_reference": 1}


def test_dense_pairs_at_each_threshold_and_detection_needs_more_than_it():
    references = [
        Video("a", (Event(("a dog runs",), 0, 10), Event(("it sleeps",), 20, 30))),
        Video("b", (Event(("x",), 0, 1),)),
    ]
    scores = score({"a": [Event(("a dog runs",), 0, 6)]}, references, "dense").scores
    # An overlap of 0.6 passes two of the four thresholds, and the second video has no prediction.
    assert [scores[name] for name in ("ROUGE-L", "Precision", "Recall")] == approx([25, 25, 12.5])
    assert scores["F1"] == approx(2 * 25 * 12.5 / 37.5)


def test_diversity_by_hand():
    found = video_diversity([plain_words("A man, rides a horse."), plain_words("a man rides a bike")])
    assert (found["div_1"], found["div_2"], found["re_4"]) == (5 / 10, 5 / 10, 1 / 4)
    assert video_diversity([["too", "short"]])["re_4"] == 0


@pytest.mark.parametrize("protocol", ["sentence", "paragraph", "dense"])
def test_the_order_of_videos_and_annotators_changes_nothing(protocol):
    first, second, guesses = (
        [tuple(Event((text,), at, at + 1) for at, (text, _) in enumerate(story)) for story in tiny.stories(8, seed)]
        for seed in range(3)
    )
    results = []
    for seed, (one, other) in enumerate([(first, second), (second, first)]):
        order = random.Random(seed).sample(range(8), 8)
        references = [Video(f"v{at}", one[at], other_annotations=(other[at],)) for at in order]
        results.append(score({f"v{at}": list(guesses[at]) for at in order[::-1]}, references, protocol))
    assert results[0].scores == results[1].scores and results[0].signature == results[1].signature


def test_the_signature_changes_with_the_references():
    one, other = (score(said("a dog"), clips([text]), "paragraph", meteor=False) for text in ("a dog", "a cat"))
    assert one.signature != other.signature and "protocol:paragraph" in one.signature
    assert any("CIDEr-D means nothing" in warning for warning in one.warnings)


def test_predictions_of_which_no_id_matches_are_refused():
    with pytest.raises(InputError, match=r"Predicted: other.*References: v0"):
        score({"other": [Event(("a dog",))]}, clips(["a dog"]), "sentence")
