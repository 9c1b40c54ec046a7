"""The phrases of an event's speech, in the form in which networks read those of retrieved captions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vcap_lib.retrieval.auxiliary import AuxiliaryText, Orders
from vcap_lib.text.phrases import Phrase, pool_phrases

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

_AUXILIARIES = {"am", "is", "are", "was", "were", "be", "been", "being", "do", "does", "did", "have", "has", "had"}
_AUXILIARIES |= {"can", "could", "will", "would", "shall", "should", "may", "might", "must"}


def spoken_text(speech: Sequence[Sequence[str]], known: Sequence[str], vectors: "KeyedVectors") -> AuxiliaryText:
    """Each event's lines as one caption, with ten of its phrases. `known` are the captions' words, commonest first.

    Most of what people say describes nothing. So the phrases are those whose last word captions use most, followed by
    those that captions never use, and then by auxiliaries.
    """
    by_line = AuxiliaryText.of({(event, None): list(lines) for event, lines in enumerate(speech)}, known, vectors)
    ranks = {word: rank for rank, word in enumerate(known)}

    def rank(phrase: Phrase) -> tuple[bool, int]:
        return phrase.text in _AUXILIARIES, ranks.get(phrase.text.split()[-1], len(ranks))

    orders: Orders = {}
    phrases = {}
    for event, lines in enumerate(speech):
        text = " ".join(lines)
        orders[event, None] = [text] if text else []
        said = [phrase for line in lines for phrase in by_line.phrases_of[line]]
        phrases[text] = pool_phrases([sorted(said, key=rank)])
    return AuxiliaryText(orders, phrases, by_line.stand_ins)
