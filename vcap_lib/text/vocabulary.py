"""The words that a model reads and writes."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy

import regex

from vcap_lib.text.languages import UNSPACED, join_words, lower_case, split_unspaced

PAD, START, END, UNKNOWN = range(4)
SPECIAL = ("<pad>", "<start>", "<end>", "<unk>")
# Accents and vowel signs belong to their letter. Persian and Indic words hold invisible joiners.
_PART = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*"
_WORD = regex.compile(rf"{_PART}(?:['\u200c\u200d]{_PART})*")
_WORD_OR_CHARACTER = regex.compile(f"{UNSPACED}|{_WORD.pattern}")


def split_words(sentence: str) -> list[str]:
    """Lower-case words without punctuation. In a script without spaces, each character is a word."""
    text = _normalised(sentence)
    if text.isascii():
        return _WORD.findall(text)
    return _WORD_OR_CHARACTER.findall(split_unspaced(text))


def _normalised(sentence: str) -> str:
    return lower_case(sentence).replace("’", "'")


class Vocabulary:
    """Word numbers. The first four are padding, start, end and the unknown word."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._tokens: Mapping[int, str] = dict(enumerate([*SPECIAL, *words]))
        self._numbers: Mapping[str, int] = {word: number for number, word in self._tokens.items()}
        # A model may have learnt such scripts in words of several characters, which only spaces can tell apart.
        self._spaced = any(len(split_unspaced(word).split()) > 1 for word in words)

    @classmethod
    def from_sentences(cls, sentences: Iterable[str], min_count: int = 1) -> "Vocabulary":
        counts = Counter(word for sentence in sentences for word in split_words(sentence))
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    def extended(self, borrowed: Sequence[str]) -> "Vocabulary":
        """With the borrowed words that it lacks, numbered after all others by their first place in `borrowed`."""
        added: dict[str, int] = {}
        for number, word in enumerate(borrowed, len(self)):
            if word not in self:
                added.setdefault(word, number)
        extended = copy(self)
        extended._numbers = ChainMap(added, self._numbers)  # type: ignore[arg-type]
        extended._tokens = ChainMap({number: word for word, number in added.items()}, self._tokens)  # type: ignore[arg-type]
        return extended

    def number(self, word: str) -> int:
        return self._numbers[word]

    def known(self, numbers: Iterable[int]) -> tuple[int, ...]:
        """The numbers of an `extended` vocabulary, with the unknown word for those that it added."""
        return tuple(number if number in self._tokens else UNKNOWN for number in numbers)

    def __len__(self) -> int:
        return len(self._tokens)

    def __contains__(self, word: str) -> bool:
        return word in self._numbers

    def encode(self, sentence: str) -> list[int]:
        words = _WORD.findall(_normalised(sentence)) if self._spaced else split_words(sentence)
        return [self._numbers.get(word, UNKNOWN) for word in words]

    def words_of(self, numbers: Iterable[int]) -> list[str]:
        """The words with these numbers, without padding, start and end."""
        return [self._tokens[number] for number in numbers if number > END]

    def decode(self, numbers: Iterable[int]) -> str:
        words = self.words_of(numbers)
        return " ".join(words) if self._spaced else join_words(words)
