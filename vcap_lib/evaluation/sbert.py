"""SBERT: how near a caption's meaning is to that of its nearest reference."""

from collections.abc import Sequence
from functools import cache
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np

from vcap_lib.base.errors import InputError
from vcap_lib.base.user_cache import kept_rows
from vcap_lib.evaluation.metrics import NONSENSE, Metric, Sums, ratio

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_MAX_TOKENS = 256  # the model's own limit
_BATCH_SIZE = 64
_MOST_REMEMBERED = 100_000
_SOURCE = Path(__file__).read_text(encoding="utf-8")  # it names the model's commit, and says how vectors are made


class Sbert(Metric):
    name = "SBERT"
    tokenised = False
    english_only = True  # the model takes most words of other scripts for one unknown word
    signature = f"{MODEL}@{REVISION[:8]}"

    def __init__(self) -> None:
        self._vectors: dict[str, np.ndarray] = {}  # every system of a study meets the same references

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Sums:
        if len(self._vectors) > _MOST_REMEMBERED:
            self._vectors.clear()
        vectors = self._vectors
        for text, vector in embed({*captions, *chain(*references)} - vectors.keys()).items():
            # Any two texts have some cosine, and a missing or stray caption must not earn it.
            vectors[text] = np.zeros_like(vector) if text.strip() in ("", NONSENSE) else vector
        items = zip(captions, references, strict=True)
        return {"cosine": [max(vectors[caption] @ vectors[text] for text in texts) for caption, texts in items]}

    def score(self, sums: Sums) -> np.ndarray:
        return 100 * ratio(sums["cosine"], sums["items"])


def embed(texts: set[str]) -> dict[str, np.ndarray]:
    """Each text's mean token vector, at unit length. Those of many texts are kept between runs."""
    by_length = sorted(texts, key=lambda text: (len(text), text))  # little padding, and the same batches every time
    return kept_rows("SBERT", _SOURCE, by_length, _vectors)


def _vectors(texts: Sequence[str]) -> np.ndarray:
    import torch

    tokenizer, network = _model()
    vectors = []
    for batch in batched(texts, _BATCH_SIZE):
        readable = [text.encode(errors="replace").decode() for text in batch]  # JSON can hold half a surrogate pair
        tokens = tokenizer(readable, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
        with torch.inference_mode(), torch.autocast(network.device.type, enabled=False):  # training may have it on
            states = network(**tokens.to(network.device)).last_hidden_state * tokens["attention_mask"][..., None]
        vectors.append(torch.nn.functional.normalize(states.sum(1)).cpu().numpy())
    return np.concatenate(vectors)


@cache
def _model() -> tuple[Any, Any]:
    import transformers

    from vcap_lib.base.device import best_device
    from vcap_lib.base.kernels import infer_through_onednn

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, revision=REVISION)
        network = transformers.AutoModel.from_pretrained(MODEL, revision=REVISION).eval().to(best_device())
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"SBERT's model '{MODEL}' could not be loaded: {str(error).splitlines()[0]} "
            'A study goes on without it under --set "metrics=[]"'
        ) from None
    infer_through_onednn(network)
    return tokenizer, network
