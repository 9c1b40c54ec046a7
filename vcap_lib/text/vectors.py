"""Word vectors from spaCy or a file, vectors for misspelt words, and clusters of words by k-means."""

import importlib.util
from collections.abc import Collection, Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rapidfuzz.distance import LCSseq, Prefix
from rapidfuzz.process import cdist

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say
from vcap_lib.text.vocabulary import split_words

if TYPE_CHECKING:
    from gensim.models import KeyedVectors
    from spacy.language import Language

SPACY_MODEL = "en_core_web_lg"


def require_spacy_model() -> None:
    if importlib.util.find_spec(SPACY_MODEL) is None:
        raise InputError(
            f"spaCy's model {SPACY_MODEL} is missing. Fetch it with `python -m spacy download {SPACY_MODEL}`"
        )


@lru_cache(maxsize=1)
def english() -> "Language":
    import spacy

    require_spacy_model()
    return spacy.load(SPACY_MODEL, exclude=["parser", "ner", "lemmatizer", "senter"])


@lru_cache(maxsize=1)
def load_vectors(file: Path | None = None) -> "KeyedVectors":
    """spaCy's lower-case words, or a file: word2vec's binary form if it is named .bin or .bin.gz, else text."""
    from gensim.models import KeyedVectors

    if file is None:
        vocab = english().vocab
        rows = {word: row for key, row in vocab.vectors.key2row.items() if (word := vocab.strings[key]).islower()}
        vectors = KeyedVectors(vocab.vectors_length)
        vectors.index_to_key = list(rows)
        vectors.key_to_index = {word: number for number, word in enumerate(rows)}
        vectors.vectors = np.asarray(vocab.vectors.data)[list(rows.values())]
        return vectors
    from gensim.utils import open as open_compressed

    try:
        with open_compressed(str(file), "rb") as stream:
            has_header = len(stream.readline().split()) == 2  # GloVe files have none
        binary = ".bin" in file.suffixes
        return KeyedVectors.load_word2vec_format(
            str(file), binary=binary, no_header=not has_header, unicode_errors="ignore"
        )
    except (OSError, ValueError, EOFError, TypeError) as error:
        raise InputError(f"{file}: not a word2vec or GloVe file ({error})") from None


def vectors_with_fallback(words: Sequence[str], vectors: "KeyedVectors") -> tuple[np.ndarray, dict[str, str]]:
    """Unit vectors, and for each word that has none the word whose spelling lent it one."""
    missing = [word for word in words if word not in vectors]
    # Without digits, capitals and joined phrases, the candidates are few enough to compare them all.
    candidates = [word for word in vectors.index_to_key if word.isalpha() and word.islower()] if missing else []
    borrowed = nearest_spellings(missing, candidates or vectors.index_to_key)
    return unit_length(np.array([vectors[borrowed.get(word, word)] for word in words])), borrowed


def stand_ins(words: Iterable[str], known: Sequence[str], vectors: "KeyedVectors") -> dict[str, str]:
    """For each word outside `known`, the known word that is nearest in meaning."""
    strangers = sorted(set(words) - set(known))
    if not strangers:
        return {}
    targets = [word for word in known if word in vectors]
    with_vector = [word for word in strangers if word in vectors and targets]
    nearest = nearest_spellings(sorted(set(strangers) - set(with_vector)), known)
    if with_vector:
        matrix = unit_length(vectors[targets])
        nearest |= {word: targets[int((matrix @ vectors[word]).argmax())] for word in with_vector}
    return nearest


def spelling_similarity(first: str, second: str) -> float:
    """Islam and Inkpen's measure: the mean of the longest common subsequence, prefix and substring, normalised."""
    substring = SequenceMatcher(None, first, second, autojunk=False).find_longest_match().size
    lengths = LCSseq.similarity(first, second), Prefix.similarity(first, second), substring
    return sum(length**2 for length in lengths) / (3 * len(first) * len(second))


def nearest_spellings(words: Sequence[str], candidates: Sequence[str]) -> dict[str, str]:
    """Each word's most similar candidate; of equals, the earliest."""
    candidate_lengths = np.array([len(candidate) for candidate in candidates], np.float32)
    nearest = {}
    for batch in batched(words, 64):
        subsequences = cdist(batch, candidates, scorer=LCSseq.similarity, dtype=np.uint16, workers=-1)
        prefixes = cdist(batch, candidates, scorer=Prefix.similarity, dtype=np.uint16, workers=-1)
        for word, subsequence, prefix in zip(batch, subsequences, prefixes, strict=True):
            # The substring is slow to find, but it lies between the prefix and the subsequence.
            # That bounds the measure on both sides, and leaves few candidates to work out.
            long, short = (np.square(each, dtype=np.float32) / candidate_lengths for each in (subsequence, prefix))
            upper = (2 * long + short) / (3 * len(word))
            best, best_score = 0, 0.0
            hopeful = np.flatnonzero(upper > max(0, (long + 2 * short).max() / (3 * len(word)) - 1e-5))
            for at in hopeful[np.argsort(-upper[hopeful], kind="stable")]:
                if upper[at] < best_score - 1e-5:
                    break
                if ((similarity := spelling_similarity(word, candidates[at])), -at) > (best_score, -best):
                    best, best_score = at, similarity
            nearest[word] = candidates[best]
    return nearest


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
