"""The variants and selectors that every study has, and those that a sweep makes. A variant is what it changes."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import short_name
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.study.settings import StudySettings

_HYBRID = {"visual": 0.8, "language": 0.2, "pairwise": 1.0}

SELECTORS: dict[str, dict[str, Any]] = {
    "greedy": {"search": "greedy"},
    "beam": {"search": "beam"},
    "interpolated": {"search": "greedy", "interpolate": 0.25},
    "random": {"weights": {"random": 1.0}},
    "longest": {"weights": {"length": 1.0}},
    "likeliest": {"weights": {"likelihood": 1.0}},
    **{kind: {"weights": {kind: 1.0}} for kind in DISCRIMINATORS},
    "hybrid": {"weights": _HYBRID},
    "hybrid-sim": {"weights": _HYBRID | {"similarity": 0.5}},
    "consensus": {"weights": {"consensus": 1.0}, "temperature": 0.5},
    "agreement": {"weights": {"agreement": 1.0}, "temperature": 0.5},
    "best": {"weights": {"agreement": 1.0, "consensus": 0.15}, "temperature": 0.5},
    "expected": {"weights": {"expected": 1.0}, "temperature": 0.6},
}

CLUSTER_COUNTS = (10, 20, 100)
LAMBDAS = (1.0, 0.7, 0.3)


def cell_name(clusters: int, lam: float) -> str:
    return f"s2vt-c{clusters}-l{lam}"


_FINE_TUNING = {"epochs": 6, "batch_size": 16, "learning_rate": 1e-4, "warmup": 0.2, "decay": 0.8, "decay_every": 3}
_FINE_TUNING |= {"captions_per_event": 1, "dropout": 0.0, "validate_every": 1}

_WITH_TRAINING_EVENTS: dict[str, Any] = {
    "extends": "transformer",
    "banks": [{"training_events": True}],
    "retrieval": {"query": "mean", "pool": 15, "centre": True},
    "baseline": "transformer",
}

VARIANTS: dict[str, dict[str, Any]] = {
    "advinf": {"generator": {"fusion": "none"}},
    **{
        fusion.replace("_", "-"): {"generator": {"fusion": fusion}, "retrieval": {"captions": "one"}}
        for fusion in ("concat", "avgpool", "avgpool_concat", "avgpool_linear_concat")
    },
    "attention-k1": {"generator": {"fusion": "attention"}, "retrieval": {"captions": "one"}, "k_aux": 1},
    "attention-k10": {"extends": "attention-k1", "k_aux": 10},
    "attention-k1-sim": {"extends": "attention-k1", "selector": "hybrid-sim"},
    "attention-k1-interaction": {"extends": "attention-k1", "discriminators": {"head": "interaction"}},
    "attention-k1-consensus": {"extends": "attention-k1", "retrieval": {"order": "consensus"}},
    "attention-k1-random": {"extends": "attention-k1", "retrieval": {"order": "random"}},
    "attention-k1-cluster": {"extends": "attention-k1", "loss": {"name": "cluster"}},
    "s2vt": {"captioner": "s2vt", "selector": "greedy", "also": [], "baseline": "s2vt"},
    **{
        cell_name(clusters, lam): {"extends": "s2vt", "loss": {"name": "cluster", "clusters": clusters, "lam": lam}}
        for lam in LAMBDAS
        for clusters in CLUSTER_COUNTS
    },
    "s2vt-control": {"extends": "s2vt", "loss": {"name": "control"}},
    "s2vt-shuffled": {"extends": "s2vt", "loss": {"name": "cluster", "shuffled": True}},
    "s2vt-soft": {"extends": "s2vt", "loss": {"name": "soft"}},
    "transformer": {"captioner": "transformer"},
    "transformer-phrases": {
        "extends": "transformer",
        "transformer": {"phrases": True},
        "retrieval": {"order": "consensus"},
        "baseline": "transformer",
    },
    "transformer-copy": _WITH_TRAINING_EVENTS | {"transformer": {"copy_words": 20}},
    "transformer-ngrams": _WITH_TRAINING_EVENTS | {"selector": "interpolated"},
    "transformer-cluster": {"extends": "transformer", "loss": {"name": "cluster"}, "baseline": "transformer"},
    **{
        f"{variant}-self-critical": {
            "extends": variant,
            "init_from": variant,
            "baseline": variant,
            "objective": {"name": "self-critical"},
            section: _FINE_TUNING | {"choose_by": "CIDEr-D"},
        }
        for variant, section in (("advinf", "generator"), ("s2vt", "s2vt"), ("transformer", "transformer"))
    },
    "vlm": {"captioner": "vlm", "selector": "greedy", "also": [], "baseline": "vlm"},
    "vlm-retrieved": {"extends": "vlm", "vlm": {"retrieved": "captions"}},
    "vlm-lora": {"extends": "vlm", "vlm": {"lora": {}}},
    "best": {
        "extends": "advinf",
        "selector": "best",
        "banks": [{"training_events": True}],
        "retrieval": {"query": "mean", "pool": 50, "centre": True},
    },
    "constant": {"captioner": "constant", "selector": "greedy", "also": [], "baseline": None},
    "retrieval": {"extends": "best", "captioner": "retrieval", "also": []},
    "text-only": {"extends": "best", "supervision": {"videos": 0}},
}

SIMPLE_BASELINES = ("constant", "retrieval")  # each has the captioner of its name
CLUSTER_LOSS_ROWS = "s2vt"  # how their names begin

TABLE_5_1 = ("advinf", "attention-k1", "attention-k10")
TABLE_5_2 = (
    "concat",
    "avgpool",
    "avgpool-concat",
    "avgpool-linear-concat",
    "attention-k1",
    "attention-k10",
    "attention-k1-sim",
)

DESCRIPTIONS = {
    "advinf": "The baseline: an LSTM without retrieved phrases, whose samples discriminators choose among.",
    "concat": "The LSTM reads one retrieved phrase with each word.",
    "avgpool": "The LSTM reads the mean of the retrieved phrases.",
    "avgpool-concat": "The LSTM reads the mean of the retrieved nouns and the mean of the verbs.",
    "avgpool-linear-concat": "The LSTM reads the means of the retrieved nouns and verbs through a linear layer.",
    "attention-k1": "The LSTM attends to the phrases of the closest retrieved caption.",
    "attention-k10": "The LSTM attends to the phrases of the ten closest retrieved captions.",
    "attention-k1-sim": "attention-k1, with the similarity discriminator among those that choose.",
    "attention-k1-interaction": "attention-k1, with discriminators whose head can compare two sentences.",
    "attention-k1-consensus": "attention-k1, with the retrieved captions ordered by consensus in training too.",
    "attention-k1-random": "attention-k1, with the phrases of a bank entry that is drawn at random.",
    "attention-k1-cluster": "attention-k1, trained with the word-cluster loss.",
    "s2vt": "S2VT: two stacked LSTMs, trained with cross-entropy and decoded greedily.",
    **{
        cell_name(clusters, lam): f"S2VT with the word-cluster loss, at {clusters} clusters and λ = {lam}."
        for lam in LAMBDAS
        for clusters in CLUSTER_COUNTS
    },
    "s2vt-control": "S2VT with cross-entropy at the word-cluster loss's scale, to test whether the scale is all.",
    "s2vt-shuffled": "S2VT with the word-cluster loss on random clusters, to test whether their meaning matters.",
    "s2vt-soft": "S2VT with cross-entropy plus a distance of expected cluster counts, which has a gradient.",
    "transformer": "A Transformer in place of the LSTM.",
    "transformer-phrases": "The Transformer, which also reads the retrieved phrases, ordered by consensus.",
    "transformer-copy": "The Transformer, which reads and may copy the most telling words of similar training events.",
    "transformer-ngrams": "The Transformer, interpolated with the n-grams of similar training events' captions.",
    "transformer-cluster": "The Transformer, trained with the word-cluster loss.",
    **{
        f"{name}-self-critical": f"{name}, trained further on the CIDEr-D of its own samples."
        for name in ("advinf", "s2vt", "transformer")
    },
    "vlm": "A pretrained video-language model, asked for one sentence and not tuned.",
    "vlm-retrieved": "The pretrained model, with retrieved captions in its prompt.",
    "vlm-lora": "The pretrained model, tuned on the training captions with LoRA.",
    "best": "The baseline's LSTM, choosing the sample that agrees most with the others and with retrieved captions.",
    "constant": "Nothing is trained or seen: every event gets the one training caption that scores best on the others.",
    "retrieval": "Nothing is trained: best's selector picks one of the retrieved captions, word for word.",
    "text-only": "best, trained on captions alone, without a labelled video.",
}


def description(settings: StudySettings, folder: Path, name: str) -> str:
    """A variant's own `description`; or else what is built in, and the settings that the study changes in it.

    `folder` is that of the study's file.
    """
    if files := settings.systems.get(name):
        return f"Captions made elsewhere, from {files if isinstance(files, str) else ', '.join(files)}."
    if MARK in name:
        return "{}, with {} from its sweep.".format(*name.split(MARK, 1))
    changes = dict(settings.variants.get(name, {}))
    if own := changes.pop("description", ""):
        return str(own)
    built_in = set(_assignments(VARIANTS.get(name, {})))
    start = DESCRIPTIONS.get(name) or f"{changes.pop('extends', 'The study’s own settings')}."
    listed = ", ".join(each for each in _assignments(changes) if each not in built_in)
    listed = listed.replace(f"{folder}{os.sep}", "")  # `file.py:Name` was made absolute
    if not listed:
        return start
    return f"{start} This study sets {listed}." if name in DESCRIPTIONS else f"{start[:-1]}, with {listed}."


def _assignments(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"


MARK = "@"  # between a variant's name and its values
MAX_COMBINATIONS = 500


def combinations(variant: str, sweep: Mapping[str, Sequence[Any]]) -> dict[str, dict[str, Any]]:
    """Each combination's name, as `advinf@width=64,dropout=0.1`, with its dotted keys and values."""
    if (count := prod(map(len, sweep.values()))) > MAX_COMBINATIONS:
        raise InputError(f"the sweep has {count:,} combinations, and the limit is {MAX_COMBINATIONS}")
    if outer := [key for key in sweep if key.partition(".")[0] in ("seeds", "run", "sweep", "variants", "systems")]:
        raise InputError(f"'{outer[0]}' belongs to the whole study, and cannot be swept")
    ends = [key.rpartition(".")[2] for key in sweep]
    keys = ends if len(set(ends)) == len(ends) else list(sweep)
    options = [_labelled(values).items() for values in sweep.values()]
    return {
        variant + MARK + ",".join(f"{_plain(key)}={label}" for key, (label, _) in zip(keys, chosen, strict=True)): {
            key: value for key, (_, value) in zip(sweep, chosen, strict=True)
        }
        for chosen in (product(*options) if sweep else ())
    }


def _labelled(values: Sequence[Any]) -> dict[str, Any]:
    distinct = [value for at, value in enumerate(values) if value not in values[:at]]
    labels = [_plain(short_name(value) if isinstance(value, str) else str(value)) for value in distinct]
    if len(set(labels)) < len(labels):
        labels = [f"{label}-{number}" for number, label in enumerate(labels, 1)]
    return dict(zip(labels, distinct, strict=True))


def _plain(text: str) -> str:
    """It becomes part of a file's name."""
    return re.sub(r"[^\w.-]+", "_", text).strip("_")[-40:] or "none"
