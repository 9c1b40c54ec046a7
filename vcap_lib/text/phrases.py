"""Noun and verb phrases, found by part-of-speech patterns, and sentences that stop in mid-phrase."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from vcap_lib.base.progress import progress
from vcap_lib.text.vectors import english
from vcap_lib.text.vocabulary import split_words

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

MAX_PHRASES = 10
# The tagger takes these for nouns where a caption uses them loosely, as in "looking down to up".
_DIRECTIONS = {"up", "down", "out", "off", "over"}
_NEVER_LAST = {"a", "an", "the", "his", "their", "its", "and", "or", "while", "is", "are"}
_NEVER_LAST |= {"of", "with", "in", "on", "to", "at", "for", "from", "about"}


@dataclass(frozen=True)
class Phrase:
    """A run of nouns, or a verb, from a caption."""

    text: str
    kind: Literal["noun", "verb"]


def extract_phrases(captions: Sequence[str]) -> list[list[Phrase]]:
    """For each caption, its runs of nouns and then its verbs, auxiliaries included."""
    documents = english().pipe((caption.lower() for caption in captions), batch_size=256)
    return [list(dict.fromkeys(_phrases(document))) for document in progress(documents, "tagging", len(captions))]


def _phrases(document: "Doc") -> Iterator[Phrase]:
    def is_noun(token: "Token") -> bool:
        return token.pos_ in ("NOUN", "PROPN") and token.text not in _DIRECTIONS and bool(split_words(token.text))

    for noun, run in groupby(document, is_noun):
        if noun:
            yield Phrase(" ".join(word for token in run for word in split_words(token.text)), "noun")
    yield from (Phrase(token.text, "verb") for token in document if token.pos_ in ("VERB", "AUX") and token.is_alpha)


def pool_phrases(by_caption: Iterable[Iterable[Phrase]]) -> list[Phrase]:
    """The first ten distinct phrases of captions that are in order of closeness."""
    distinct: dict[str, Phrase] = {}
    for phrases in by_caption:
        for phrase in phrases:
            distinct.setdefault(phrase.text, phrase)
    return list(distinct.values())[:MAX_PHRASES]


def dangling_share(sentences: Iterable[str]) -> float:
    """The share of sentences that end in an article, a conjunction, a common preposition or the like."""
    return fmean(bool(_NEVER_LAST.intersection(split_words(sentence)[-1:])) for sentence in sentences)
