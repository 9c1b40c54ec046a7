"""The words that a model reads and writes."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import regex

PAD, START, END, UNKNOWN = range(4)
SPECIAL = ("<pad>", "<start>", "<end>", "<unk>")
# Accents and vowel signs belong to their letter. Persian and Indic words hold invisible joiners.
_PART = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*"
_WORD = regex.compile(rf"{_PART}(?:['\u200c\u200d]{_PART})*")


def split_words(sentence: str) -> list[str]:
    # In lower case, İ would keep its dot as an accent, and İki differ from iki.
    return _WORD.findall(unicodedata.normalize("NFC", sentence).replace("İ", "i").lower().replace("’", "'"))


class Vocabulary:
    """Word numbers. The first four are padding, start, end and the unknown word."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._tokens = [*SPECIAL, *words]
        self._numbers = {word: number for number, word in enumerate(self._tokens)}

    @classmethod
    def from_sentences(cls, sentences: Iterable[str], min_count: int = 1) -> "Vocabulary":
        counts = Counter(word for sentence in sentences for word in split_words(sentence))
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    def __len__(self) -> int:
        return len(self._tokens)

    def __contains__(self, word: str) -> bool:
        return word in self._numbers

    def encode(self, sentence: str) -> list[int]:
        return [self._numbers.get(word, UNKNOWN) for word in split_words(sentence)]

    def decode(self, numbers: Iterable[int]) -> str:
        return " ".join(self._tokens[number] for number in numbers if number > END)
