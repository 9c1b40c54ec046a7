"""A line on what each of a study's variants and systems is."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from vcap_lib.study.catalogue import CLUSTER_COUNTS, LAMBDAS, VARIANTS, cell_name
from vcap_lib.study.sweeps import MARK

if TYPE_CHECKING:
    from vcap_lib.study.study import Study

BUILT_IN = {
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
    "transformer-phrases": "The Transformer, which also reads the retrieved phrases.",
    "transformer-cluster": "The Transformer, trained with the word-cluster loss.",
    **{
        f"{name}-self-critical": f"{name}, trained further on the CIDEr-D of its own samples."
        for name in ("advinf", "s2vt", "transformer")
    },
    "vlm": "A pretrained video-language model, asked for one sentence and not tuned.",
    "vlm-retrieved": "The pretrained model, with retrieved captions in its prompt.",
    "vlm-lora": "The pretrained model, tuned on the training captions with LoRA.",
    "best": "The baseline's LSTM, choosing the sample that agrees most with the others and with retrieved captions.",
    "retrieval": "Nothing is trained: best's selector picks one of the retrieved captions, word for word.",
    "text-only": "best, trained on captions alone, without a labelled video.",
}


def description(study: "Study", name: str) -> str:
    """A variant's own `description`; or else what is built in, and the settings that the study changes in it."""
    if files := study.settings.systems.get(name):
        return f"Captions made elsewhere, from {files if isinstance(files, str) else ', '.join(files)}."
    if MARK in name:
        return "{}, with {} from its sweep.".format(*name.split(MARK, 1))
    changes = dict(study.settings.variants.get(name, {}))
    if own := changes.pop("description", ""):
        return str(own)
    built_in = set(_assignments(VARIANTS.get(name, {})))
    start = BUILT_IN.get(name) or f"{changes.pop('extends', 'The study’s own settings')}."
    listed = ", ".join(each for each in _assignments(changes) if each not in built_in)
    listed = listed.replace(f"{study.file.parent}{os.sep}", "")  # `file.py:Name` was made absolute
    if not listed:
        return start
    return f"{start} This study sets {listed}." if name in BUILT_IN else f"{start[:-1]}, with {listed}."


def _assignments(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _assignments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"
