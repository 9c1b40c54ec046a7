import math
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
from pytest import approx

from vcap_lib import InputError
from vcap_lib.data import Event, Video
from vcap_lib.evaluation import Metric, estimate, score, score_captions
from vcap_lib.evaluation.comparison import Lengths
from vcap_lib.evaluation.metrics import Bleu, CiderD

UNSUPPORTED = f"{Path(__file__).parents[2] / 'docs/examples/metrics.py'}:Unsupported"
TRUE = {"a": "a man plays the guitar", "b": "two dogs chase some ball"}


def test_each_video_has_its_scores_on_the_scale_of_the_tables():
    result = score_captions({"a": TRUE["a"], "b": "nothing here"}, TRUE, protocol="paragraph", meteor=False)
    videos = result.per_video()
    assert list(videos) == ["video", *(name for name in result.scores if name != "Vocabulary")]
    assert videos["video"].tolist() == ["a", "b"] and videos["Length"].tolist() == [5, 2]
    assert videos["CIDEr-D"].tolist() == approx([1000, 0]) and videos["BLEU-4"].tolist() == approx([100, 0], abs=1e-4)


def scored(said, *metrics, true=TRUE):
    return score_captions(said, true, protocol="paragraph", meteor=False, metrics=metrics)


def test_a_metric_in_a_file_is_scored_from_sums_and_is_read_again_without_its_code(tmp_path):
    result = scored({"a": "A man eats soup.", "b": "dogs"}, UNSUPPORTED, "CIDEr-D")
    assert result.scores["Unsupported"] == approx(100 * 2 / 5)  # the mean of the videos would be 25
    assert result.per_video()["Unsupported"].tolist() == [50, 0]
    result.statistics.to_parquet(tmp_path / "stored.parquet")
    program = (
        "import sys, pandas; from vcap_lib.evaluation import estimate; "
        "print(estimate([pandas.read_parquet(sys.argv[1])])['Unsupported'], 'torch' in sys.modules)"
    )
    out = subprocess.check_output([sys.executable, "-c", program, tmp_path / "stored.parquet"], text=True)
    assert out.strip() == f"{estimate([result.statistics])['Unsupported']} False"


def test_a_video_on_which_a_metric_is_undefined_counts_as_0():
    assert scored({"a": "soup"}, UNSUPPORTED).per_video()["Unsupported"].tolist() == [100, 0]


class OwnBleu(Bleu):
    def score(self, sums):
        return {"own BLEU": super().score(sums)["BLEU-2"]}


class OwnCider(CiderD):
    name = "own CIDEr"


@pytest.mark.parametrize("protocol", ["sentence", "paragraph", "dense"])
def test_a_copy_of_a_standard_metric_gets_its_score_and_interval(protocol):
    true, said = (
        [
            tuple(Event((text + end,), at, at + 1) for at, (text, _) in enumerate(story))
            for story in tiny.stories(60, seed)
        ]
        for seed, end in enumerate(
            ["", " Then it stops."]
        )  # longer, so that BLEU is away from its brevity penalty's kink
    )
    videos = [Video(str(at), events) for at, events in enumerate(true)]
    result = score(dict(enumerate(said[:-1])), videos, protocol, meteor=False, metrics=[OwnBleu, OwnCider()])
    found, each = estimate([result.statistics]), result.per_video()
    for own, standard, error in (("own CIDEr", "CIDEr-D", 1e-6), ("own BLEU", "BLEU-2", 0.5)):
        assert result.scores[own] == approx(result.scores[standard]) and each[own].tolist() == approx(each[standard])
        assert (found[own].low, found[own].high) == approx((found[standard].low, found[standard].high), abs=error)


class TooFew(Metric):
    def statistics(self, captions, references):
        return {"count": [1]}


@pytest.mark.parametrize(
    ("metric", "words"),
    [("SBRET", "Did you mean 'SBERT'"), (len, "subclass"), (TooFew, "each of the 2"), (CiderD, "'CIDEr-D' is taken")],
)
def test_a_faulty_metric_is_named(metric, words):
    with pytest.raises(InputError, match=words):
        scored(TRUE, metric)


def test_sbert_reads_meaning_and_gives_nothing_for_a_missing_or_stray_caption():
    videos = [Video(name, (Event(("A man plays the guitar.", "It rains."), 0, 1),)) for name in "abcd"]
    said = {"a": "A man plays the guitar.", "b": "Someone strums an instrument", "c": "A man eats the cake."}
    timed = {name: [Event((text,), 0, 1)] for name, text in said.items()}
    result = score(timed, videos, "sentence", meteor=False, metrics=["SBERT"])
    same, reworded, wrong, missing = result.per_video()["SBERT"]
    assert same == approx(100, abs=1e-3) and reworded > wrong + 10 and missing == 0
    assert "|SBERT:sentence-transformers/all-MiniLM-L6-v2@" in result.signature
    stray = {"a": [Event((said["a"],), 5, 6)]}
    assert score(stray, videos, "dense", meteor=False, metrics=["SBERT"]).scores["SBERT"] == 0


def test_the_length_penalty_explains_what_padding_costs_and_nothing_between_equal_lengths():
    def runs(said):
        return [scored({name: said(text) for name, text in TRUE.items()}).statistics]

    exact, padded = runs(str), runs(lambda text: text + " so" * 6)
    other = runs(lambda text: text.split(" ", 1)[1] + " so" * 7)
    lengths, left = Lengths.of(padded, exact), math.exp(-(6**2) / 72)
    overlap = 100 * padded[0]["cider"].mean() / left
    assert (
        lengths.differ and lengths.words == (11, 5) and lengths.explained == approx((1000 + overlap) / 2 * (1 - left))
    )
    assert not Lengths.of(padded, other).differ and Lengths.of(padded, other).explained == approx(0)
    assert Lengths.of([padded[0].drop(columns="cider_unpenalised")], exact).explained is None
