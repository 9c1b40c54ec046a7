"""Whole sentences, with a capital and a full stop."""

import regex

# A stop that a new sentence follows. Initials and titles, as in "Dr. J. Smith", end none.
_END = regex.compile(r"""(?<!\b(?:\p{Lu}|Mr|Mrs|Ms|Dr|St|vs))[.!?]+["”’')]*(?=\s+["“]?[^\p{Ll}\s]|\s*\n)""")
_STOPPED = regex.compile(r"""[.!?…。！？]["”’')]*$""")  # noqa: RUF001
# Alone, the words of the second kind can end a sentence: "a man turns it on".
_NEEDS_MORE = r"(?-i:a)|an|the|their|its|and|or|but|while|of|with"
_LEADS_ON = r"in|on|to|at|for|from|about|into|by|is|are"
_DANGLING = regex.compile(rf"(?:[\s,]+(?:{_NEEDS_MORE}|{_LEADS_ON}))*[\s,]+(?:{_NEEDS_MORE})$", regex.IGNORECASE)


def sentence_ends(text: str) -> list[int]:
    """Where each sentence but the last ends."""
    return [end.end() for end in _END.finditer(text)]


def whole_sentences(text: str, finished: bool, only_first: bool) -> str:
    """Of a text that was cut off, the sentences that are whole; or else its first one up to the last comma."""
    ends = sentence_ends(text)
    if ends and only_first:
        text = text[: ends[0]]
    elif not finished and not _STOPPED.search(text.strip()):
        text = text[: ends[-1]] if ends else text.rpartition(", ")[0] or text
    return " ".join(text.split())


def polished(sentence: str) -> str:
    if not _STOPPED.search(sentence := sentence.strip()):
        sentence = _DANGLING.sub("", sentence.rstrip(",;:- ")) + "."
    return regex.sub(r"^[\W_]*\p{Ll}", lambda start: start[0].upper(), sentence)
