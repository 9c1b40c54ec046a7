"""How varied a video's sentences are: Div-1, Div-2 and RE-4."""

from collections.abc import Sequence

import numpy as np

from vcap_lib.evaluation.metric import Sums, ratio

DIVERSITY = ("Div-1", "Div-2", "RE-4")


def plain_words(sentence: str) -> list[str]:
    return sentence.lower().strip().removesuffix(".").replace(",", " ").split()


def video_diversity(sentences: Sequence[str]) -> dict[str, float]:
    texts = [plain_words(sentence) for sentence in sentences]
    unigrams, bigrams, fourgrams = (
        [tuple(words[at : at + n]) for words in texts for at in range(len(words) - n + 1)] for n in (1, 2, 4)
    )
    return {
        "predicted": float(bool(sentences)),
        "sentences": len(sentences),
        "words": len(unigrams),
        "div_1": len(set(unigrams)) / max(len(unigrams), 1),
        "div_2": len(set(bigrams)) / max(len(unigrams), 1),
        "re_4": (len(fourgrams) - len(set(fourgrams))) / max(len(fourgrams), 1),
    }


def diversity(sums: Sums) -> dict[str, np.ndarray]:
    scores = {name: ratio(sums[name.lower().replace("-", "_")], sums["predicted"]) for name in DIVERSITY}
    return scores | {"Length": ratio(sums["words"], sums["sentences"])}
