"""From a language model's text to whole sentences: without reasoning or list marks, with a capital and a full stop."""

import regex

_REASONING_STARTS = r"<(?:think|thinking|thought|reasoning)>|\[THINK\]|◁think▷|<\|channel>"
_REASONING_ENDS = r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]|◁/think▷|<channel\|>"
REASONING_TAG = regex.compile(f"{_REASONING_STARTS}|(?P<end>{_REASONING_ENDS})", regex.IGNORECASE)

# Unicode's sentence terminals beyond ASCII, without Myanmar's comma and with the stops of Khmer and Tibetan.
_OTHER_STOP = r"(?:(?![.!?\u104a])[\p{Sentence_Terminal}\u17d4\u0f0d])"
_CLOSER = r"""["'”\p{Pe}\p{Pf}]"""
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_END = regex.compile(
    # A stop that a new sentence follows. Initials and titles, as in "Dr. J. Smith", end none.
    rf"""(?<!\b(?:\p{{Lu}}|Mr|Mrs|Ms|Dr|St|vs))[.!?]+{_CLOSER}*(?=\s+["“]?(?:[^\p{{Ll}}\s]|\p{{Georgian}})|\s*\n)"""
    rf"|(?<={_UNSPACED})[.!?]+(?={_UNSPACED})"
    # Other scripts' stops need no space after them. A decimal point is none, nor is a cry quoted within a sentence.
    rf"|(?!\uff0e\d|[\uff01\uff1f]+{_CLOSER}\S){_OTHER_STOP}++{_CLOSER}*+(?=\s*[^\s\ufffd]|\s*\n)"
)
_STOPPED = regex.compile(rf"(?:[.!?…]|{_OTHER_STOP}){_CLOSER}*$")
_UP_TO_LAST_COMMA = regex.compile(r"(.+)(?:, |[\uff0c\u3001\u060c])", regex.DOTALL)

_NUMBER = r"\(?\d{1,2}(?:[.)](?=\s|\p{L}|$)|[\uff09\uff0e\u3001](?!\d))"
# A bullet or a number starts a line. A number may also follow a sentence, and the first one a colon.
_LIST_MARK = regex.compile(
    rf"(?:(?:^|\s*\n)\s*(?:[-*•]\s|[a-z]\)\s|{_NUMBER})"
    rf"|(?<=\p{{L}}[.!?]\s|{_OTHER_STOP}){_NUMBER}|(?<=:\s|\uff1a)(?=1\D){_NUMBER}(?=\s*\S))\s*"
)

# Alone, the words of the second kind can end a sentence: "a man turns it on".
_NEEDS_MORE = r"(?-i:a)|an|the|their|its|and|or|but|while|of|with"
_LEADS_ON = r"in|on|to|at|for|from|about|into|by|is|are"
_DANGLING = regex.compile(rf"(?:[\s,]+(?:{_NEEDS_MORE}|{_LEADS_ON}))*[\s,]+(?:{_NEEDS_MORE})$", regex.IGNORECASE)


def without_reasoning(text: str) -> str | None:
    """The answer that follows a model's reasoning, or None if the text ends within the reasoning."""
    tags = list(REASONING_TAG.finditer(text))
    if not tags:
        return text
    if not tags[-1]["end"]:
        return None
    return regex.sub(r"</?answer>", "", text[tags[-1].end() :])


def _without_list_marks(text: str) -> str:
    """Each item of a list becomes a sentence. A text without letters, such as the answer "3.", is no list."""

    def between_items(mark: regex.Match) -> str:
        return ".\n" if text[: mark.start()][-1:].isalnum() else "\n"

    text = regex.sub(r"(?m)\*\*|^\s*#+ ", "", text)  # Markdown's bold and headings, which would hide a mark
    return _LIST_MARK.sub(between_items, text) if regex.search(r"\p{L}", text) else text


def has_whole_sentence(text: str) -> bool:
    """Whether a text that is being written has gone past the end of its first sentence."""
    return bool(regex.search(r"\p{L}", text) and _END.search(_without_list_marks(text)))


def whole_sentences(text: str, finished: bool, only_first: bool) -> str:
    """Of a text that was cut off, the sentences that are whole; or else its first one up to the last comma."""
    text = _without_list_marks(text)
    ends = [end.end() for end in _END.finditer(text)]
    if ends and only_first:
        text = text[: ends[0]]
    elif not finished and not _STOPPED.search(text.strip()):
        if ends:
            text = text[: ends[-1]]
        elif clauses := _UP_TO_LAST_COMMA.match(text):
            text = clauses[1]
    return " ".join(text.split())


def polished(sentence: str) -> str:
    """The sentence with a capital and a full stop, and without words at its end that lead nowhere."""
    sentence = sentence.strip()
    if not _STOPPED.search(sentence):
        sentence = _DANGLING.sub("", sentence.rstrip(",;:- "))
        sentence += "。" if regex.match(_UNSPACED, sentence[-1:]) else "."
    return regex.sub(r"^[\W_]*(?!\p{Georgian})\p{Ll}", lambda start: start[0].upper(), sentence)
