"""Clusters of words with similar meaning: k-means by cosine."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say
from vcap_lib.text.vectors import load_vectors, vectors_with_fallback
from vcap_lib.text.vocabulary import split_words

if TYPE_CHECKING:
    from gensim.models import KeyedVectors


def cluster_words(
    tokens: Sequence[str],
    clusters: int = 20,
    *,
    special: Collection[str] = (),
    seed: int = 0,
    vectors: "KeyedVectors | None" = None,
) -> np.ndarray:
    """Each token's cluster, as `ClusterLoss.of_ids` takes them: -1 for the `special` ones and for punctuation."""
    # Tokenizers mark where a word begins or goes on: "Ġdog", "▁dog", "##s".
    words = ["" if token in special else "".join(split_words(token.lstrip("Ġ▁Ċ"))) for token in tokens]
    if not (distinct := list(filter(None, dict.fromkeys(words)))):
        raise InputError("none of the tokens is a word")
    points, _ = vectors_with_fallback(distinct, load_vectors() if vectors is None else vectors)
    found = dict(zip(distinct, cosine_kmeans(points, clusters, seed)[0].tolist(), strict=True))
    return np.array([found.get(word, -1) for word in words])


def cosine_kmeans(vectors: np.ndarray, clusters: int, seed: int, iterations: int = 25) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's cluster, and its cosine to that cluster's centre."""
    from sklearn.cluster import KMeans, kmeans_plusplus

    points = unit_length(vectors)
    if len(points) <= clusters:
        say(f"  {len(points)} words cannot fill {clusters} clusters, so each word is a cluster of its own")
        return np.arange(len(points)), np.ones(len(points))
    centres, _ = kmeans_plusplus(points, clusters, random_state=seed)
    for _ in range(iterations):
        # scikit-learn measures Euclidean distance, which orders as the cosine does while the centres have length one.
        centres = unit_length(KMeans(clusters, init=centres, n_init=1, max_iter=1).fit(points).cluster_centers_)
    cosines = points @ centres.T
    return cosines.argmax(1), cosines.max(1)
