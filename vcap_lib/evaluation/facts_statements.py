"""Cutting English text into statements, whatever its style: prose, lists, or words without punctuation."""

import re

MOST_WORDS = 25

_END = re.compile(
    r"[\n\r;•]"
    # Titles, initials and abbreviations such as "e.g." end no sentence.
    r"""|(?<!\b[A-Z])(?<!\.[a-z])(?<!\b(?:[MD]r|Ms|St|vs))(?<!\bMrs)[.!?…]+["'”)*]*(?=\s|$|[A-Z][a-z ])"""
)
_LIST_MARK = re.compile(r"^\s*(?:[-*#>]+\s|\(?\d{1,2}\)\s)?\s*")
_CONJUNCTION = r"(?:and|but|while|whereas|before|after|as|when|then)\b"
# Where a long sentence is cut, from the best place to the worst.
_BREAKS = [re.compile(each) for each in (rf"[,:]\s+(?={_CONJUNCTION})", rf"[,:]\s+|\s+(?={_CONJUNCTION})", r"\s+")]


def statements(text: str) -> list[str]:
    """The text's sentences, lines and items, with each long one cut into clauses. Each is a part of `text`."""
    parts = (_LIST_MARK.sub("", part).rstrip() for part in _END.split(text))
    return [clause for part in parts for clause in _clauses(part) if re.search(r"[^\W\d_]", clause)]


def _clauses(sentence: str) -> list[str]:
    words = [word.start() for word in re.finditer(r"\S+", sentence)]
    if len(words) <= MOST_WORDS:
        return [sentence]
    first, middle, last = (words[len(words) * quarter // 4] for quarter in (1, 2, 3))
    places = ([found for found in each.finditer(sentence) if first <= found.end() <= last] for each in _BREAKS)
    cut = min(next(filter(None, places)), key=lambda found: abs(found.end() - middle))
    return _clauses(sentence[: cut.start()]) + _clauses(sentence[cut.end() :])


def content_words(text: str) -> list[str]:
    """Its distinct words in lower case, without function words unless it has no others."""
    from spacy.lang.en.stop_words import STOP_WORDS

    words = list(dict.fromkeys(re.findall(r"[^\W_]+", text.lower())))
    return [word for word in words if word not in STOP_WORDS] or words


def as_sentence(statement: str) -> str:
    """With a capital and a full stop, and without Markdown's emphasis, so that a judge sees one style."""
    readable = statement.encode(errors="replace").decode()  # JSON can hold half a surrogate pair
    text = " ".join(readable.replace("*", "").split()).rstrip(" .")
    if text.isupper():
        text = text.lower()
    return f"{text[:1].upper()}{text[1:]}."
