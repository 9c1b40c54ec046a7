"""What text in other scripts needs to be warned of."""

import regex

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{4,}")
_LONGEST_WORD = 15
_OTHER_LETTER = regex.compile(r"(?![a-zA-Z])[\p{L}\p{M}]")


def lacks_spaces(text: str) -> bool:
    """Whether a script that writes no spaces was left uncut, so that a whole clause counts as one word."""
    runs = [] if text.isascii() else _UNSPACED.findall(text)
    return bool(runs) and (len(text.split()) == 1 or max(map(len, runs)) > _LONGEST_WORD)


def other_letters(text: str) -> int:
    """How many letters and accents are not among a to z."""
    return 0 if text.isascii() else len(_OTHER_LETTER.findall(text))
