"""What docs/findings.md compares, question by question, and the rule for a verdict.

The primary comparisons, their metric and this rule were committed before any of their systems had a test score.
"""

from dataclasses import dataclass

from vcap_lib.evaluation import Estimate

BENCHMARK, WITH_VIDEOS, PARAGRAPHS = "msrvtt-5k", "msrvtt-1k", "activitynet-classes"
SPEECH, STILLS = "youcook2-speech", "youcook2-600"
TRUTH = "msrvtt-5k-third"  # the rows of truth.py
THESIS, PAPER = "attention-k1", "s2vt-c20-l0.3"
THESIS_ALL = f"{THESIS}-all"  # with all five captions of each retrieved image
MENDED = f"{THESIS}-interaction"
TOO_SMALL = {"CIDEr-D": 2.0, "RE-4": 0.01, "Fact-P": 1.0}
LOWER_IS_BETTER = {"RE-4"}


@dataclass(frozen=True)
class Comparison:
    """`system` minus `against`. The primary ones have five seeds, and share one correction. The others are leads."""

    system: str
    against: str
    primary: bool = False
    study: str = BENCHMARK
    metric: str = "CIDEr-D"

    def verdict(self, gain: Estimate) -> str:
        """`gain` has its corrected p-value. An effect that is sure but too small is too small."""
        if max(-gain.low, gain.high) < TOO_SMALL[self.metric]:
            return "too small to matter"
        direction = "helps" if (gain.value < 0) == (self.metric in LOWER_IS_BETTER) else "hurts"
        if self.primary:
            return direction if gain.beyond_chance else "undecided"
        return direction if gain.low * gain.high > 0 else "undecided"


_CONTROLS = ("greedy", "random", "longest")

QUESTIONS: dict[str, list[Comparison]] = {
    "phrases": [
        Comparison(THESIS_ALL, "advinf", primary=True),
        Comparison(THESIS, "advinf"),
        Comparison(f"{THESIS}-consensus", "advinf"),
        Comparison(f"{THESIS}-consensus-all", "advinf"),
        *(Comparison(f"transformer-phrases{kind}", "transformer") for kind in ("-truth", "-truth-one", "", "-one")),
    ],
    "copy": [
        Comparison("transformer-copy+greedy", "transformer", primary=True),
        # The second design. It was chosen on a fold of the training clips, after the first had its test score.
        Comparison("transformer-copy", "transformer", primary=True),
        Comparison("transformer-ngrams", "transformer"),
        Comparison("best-copy", "best"),
    ],
    "speech": [
        Comparison("copy-speech", "advinf+greedy", study=STILLS),
        Comparison("copy-both", "copy-speech", study=STILLS),
        Comparison("attention-speech", "advinf", study=STILLS),
    ],
    "hybrid": [
        Comparison(name, f"{name}+{control}", primary=True) for name in ("advinf", THESIS_ALL) for control in _CONTROLS
    ],
    "loss": [
        Comparison(PAPER, "s2vt", primary=True),
        Comparison(PAPER, "s2vt-control", primary=True),
        Comparison("s2vt-long-c20-l0.3", "s2vt-long"),
        Comparison("s2vt-long-c20-l0.3", "s2vt-long-control"),
    ],
    "helps": [
        Comparison("transformer+consensus", "transformer", primary=True),
        Comparison("transformer-self-critical", "transformer"),
        Comparison("transformer-captions", "transformer"),
        *(Comparison("best", name) for name in ("best+greedy", "retrieval", "faulkner-lstm-ve")),
        Comparison("vlm-retrieved", "vlm", study=WITH_VIDEOS),
    ],
    "only in the plot": [
        Comparison(f"{THESIS}-conceptual", "advinf"),
        Comparison(f"{THESIS}-consensus-all", f"{THESIS}-random-all"),
        Comparison(PAPER, "s2vt-shuffled"),
        Comparison("s2vt-control", "s2vt"),
        Comparison("s2vt-soft", "s2vt"),
        Comparison("transformer-cluster", "transformer"),
    ],
    "truth": [
        Comparison(name, "transformer", study=TRUTH, metric="Fact-P")
        for name in ("best", "transformer-self-critical", "faulkner-lstm-ve", "faulkner-lstm", "faulkner-transformer")
    ],
    "paragraphs": [
        Comparison(system, against, study=PARAGRAPHS, metric="RE-4")
        for system, against in [
            *((THESIS, f"{THESIS}+{control}") for control in _CONTROLS),
            (MENDED, THESIS),
            (f"{MENDED}-sim", MENDED),
        ]
    ],
}

# The table that opens the page: each question with the system and the partner that answer it.
VERDICTS = {
    "Do the thesis's phrases help its LSTM?": (THESIS_ALL, "advinf"),
    "Do they help a Transformer, in the thesis's order?": ("transformer-phrases-truth", "transformer"),
    "In consensus order?": ("transformer-phrases", "transformer"),
    "Does copying retrieved words help?": ("transformer-copy+greedy", "transformer"),
    "With the retrieved n-grams too?": ("transformer-copy", "transformer"),
    "Is speech better than a picture?": ("copy-speech", "advinf+greedy"),
    "Does the hybrid discriminator beat greedy search?": ("advinf", "advinf+greedy"),
    "Does it cut repetition in paragraphs?": (THESIS, f"{THESIS}+greedy"),
    "Does the cluster loss help S2VT?": (PAPER, "s2vt"),
    "Does it, trained to convergence?": ("s2vt-long-c20-l0.3", "s2vt-long"),
    "Does choosing the consensus of samples help?": ("transformer+consensus", "transformer"),
    "Does self-critical training help?": ("transformer-self-critical", "transformer"),
    "Does choosing by retrieved captions help?": ("best", "best+greedy"),
    "Are `best`'s captions more often true?": ("best", "transformer"),
}
