"""Telling English from other languages, and words in any script."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import regex

# A character of a script that writes no spaces. The last four are signs that both kinds of kana share.
_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc\uff70\uff9e\uff9f"
UNSPACED = rf"(?=[\p{{L}}\p{{M}}\p{{N}}])[{_SCRIPTS}]"
_UNSPACED_RUN = regex.compile(rf"(?:{UNSPACED})+")
_NEEDLESS_SPACE = regex.compile(rf"(?<={UNSPACED}) | (?={UNSPACED})")
_PART_OF_A_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]")
_OTHER_LETTER = regex.compile(r"(?![a-zA-Z])[\p{L}\p{M}]")
_ENGLISH_WORDS = {"a", "an", "the", "and", "of", "in", "on", "at", "to", "with", "is", "are", "he", "she", "it", "they"}
_STRAY_SHARE = 0.01  # of an English set's captions may look foreign, as "sauté onions" does


def is_english(captions: Sequence[str]) -> bool:
    """Whether the letters a to z suffice for these captions, but for a borrowed word such as "café" here and there."""
    return sum(map(_looks_foreign, captions)) <= _STRAY_SHARE * len(captions)


def _looks_foreign(caption: str) -> bool:
    if not other_letters(caption):
        return False
    words = international_tokens(caption)
    return sum(other_letters(word) > 0 for word in words) > sum(word in _ENGLISH_WORDS for word in words)


def other_letters(text: str) -> int:
    """How many letters and accents are not among a to z."""
    return 0 if text.isascii() else len(_OTHER_LETTER.findall(text))


def lower_case(text: str) -> str:
    # İ would keep its dot as an accent, and İki differ from iki.
    return unicodedata.normalize("NFC", text).replace("İ", "i").lower()


def international_tokens(text: str) -> list[str]:
    """Lower-case words without punctuation, by sacreBLEU's `intl`, and its `char` in scripts without spaces."""
    # Without a space after it, a full stop would stay on a final number.
    tokens = _tokenizers()["intl"](split_unspaced(lower_case(text)) + " ").split()
    return [token for token in tokens if _PART_OF_A_WORD.search(token)]


def split_unspaced(text: str) -> str:
    """The text with spaces round each character of Chinese, Japanese, Thai, Lao, Khmer and Burmese."""
    if text.isascii():
        return text
    return _UNSPACED_RUN.sub(lambda run: f" {_tokenizers()['char'](run[0])} ", text)


def join_words(words: Iterable[str]) -> str:
    """The words as text: with spaces between them, except in scripts that write none."""
    text = " ".join(words)
    return text if text.isascii() else _NEEDLESS_SPACE.sub("", text)


@cache
def _tokenizers() -> dict[str, Any]:
    """Imported on first use, since English needs neither."""
    from sacrebleu.tokenizers.tokenizer_char import TokenizerChar
    from sacrebleu.tokenizers.tokenizer_intl import TokenizerV14International

    return {"intl": TokenizerV14International(), "char": TokenizerChar()}
