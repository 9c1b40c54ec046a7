"""Sentences that stop in mid-phrase, as training for a metric can make them."""

from collections.abc import Iterable
from statistics import fmean

from vcap_lib.text.vocabulary import split_words

_NEVER_LAST = {"a", "an", "the", "his", "their", "its", "and", "or", "while", "is", "are"}
_NEVER_LAST |= {"of", "with", "in", "on", "to", "at", "for", "from", "about"}


def dangling_share(sentences: Iterable[str]) -> float:
    """Of those that end in an article, a conjunction, a common preposition or the like."""
    return fmean(bool(_NEVER_LAST.intersection(split_words(sentence)[-1:])) for sentence in sentences)
