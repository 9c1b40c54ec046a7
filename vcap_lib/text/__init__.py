"""Vocabulary, word vectors, phrases, Word Mover's Distance and word clusters."""

from vcap_lib.text.phrases import Phrase, extract_phrases
from vcap_lib.text.vectors import cluster_words, load_vectors, spelling_similarity
from vcap_lib.text.vocabulary import Vocabulary
from vcap_lib.text.wmd import WordMover

__all__ = [
    "Phrase",
    "Vocabulary",
    "WordMover",
    "cluster_words",
    "extract_phrases",
    "load_vectors",
    "spelling_similarity",
]
