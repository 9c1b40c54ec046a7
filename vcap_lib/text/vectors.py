"""Word vectors in gensim's form: spaCy's large English ones, or a word2vec or GloVe file."""

import importlib.util
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.text.spelling import nearest_spellings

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
