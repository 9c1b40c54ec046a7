"""Fact-P, Fact-R and Fact-F: what a caption invents, and what it misses."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from vcap_lib.evaluation.facts_judges import EntailmentJudge, Question, served_judge
from vcap_lib.evaluation.facts_statements import as_sentence, content_words, statements
from vcap_lib.evaluation.items import Item
from vcap_lib.evaluation.metrics import NONSENSE, Metric, Sums, ratio

MOST_REFERENCES = 3  # whose statements a caption should cover
SUPPORTED = 0.5  # below this, a statement is marked as unsupported or missed
_MOST_REMEMBERED = 200_000

type Sentences = tuple[str, ...]
type Mark = dict[str, dict[str, float]]


class Facts(Metric):
    """`judge` is `MODEL@ADDRESS` for a served language model. Without it, the local entailment model judges."""

    name = "facts"
    tokenised = False
    english_only = True

    def __init__(self, judge: str | None = None) -> None:
        self.judge = EntailmentJudge() if judge is None else served_judge(judge)
        self.signature = self.judge.signature
        self._answers: dict[Question, float] = {}  # systems often agree on a caption

    def measure(self, items: Sequence[Item]) -> Sums:
        marks = self.marks(items)
        return {
            "supported": [fmean(mark["caption"].values() or [0.0]) for mark in marks],
            "covered": [fmean(mark["references"].values() or [0.0]) for mark in marks],
        }

    def score(self, sums: Sums) -> dict[str, np.ndarray]:
        precision = 100 * ratio(sums["supported"], sums["items"])
        recall = 100 * ratio(sums["covered"], sums["items"])
        return {"Fact-P": precision, "Fact-R": recall, "Fact-F": ratio(2 * precision * recall, precision + recall)}

    def marks(self, items: Sequence[Item]) -> list[Mark]:
        """For each item, the statements of its `caption` and of its `references`, with the other side's support."""
        asked = list(map(questions, items))
        support = self.support(question for sides in asked for side in sides.values() for question in side)
        return [
            {name: {each.statement: support[each] for each in side} for name, side in sides.items()} for sides in asked
        ]

    def support(self, asked: Iterable[Question]) -> dict[Question, float]:
        """From 0 to 1, how far each statement follows from its evidence."""
        if len(self._answers) > _MOST_REMEMBERED:
            self._answers.clear()
        wanted = dict.fromkeys(asked)
        for_the_judge = []
        for question in wanted:
            if question in self._answers:
                continue
            if not question.evidence:
                self._answers[question] = 0.0
            elif as_sentence(question.statement).lower() in (as_sentence(each).lower() for each in question.evidence):
                self._answers[question] = 1.0
            else:
                for_the_judge.append(question)
        if for_the_judge:
            self._answers.update(zip(for_the_judge, self.judge.support(for_the_judge), strict=True))
        return {question: self._answers[question] for question in wanted}


def unsupported(marks: Sequence[Mark], side: str) -> list[str]:
    """The statements of a video's `caption` or `references` that have too little support in each of its items."""
    best: dict[str, float] = {}
    for mark in marks:
        for statement, support in mark[side].items():
            best[statement] = max(support, best.get(statement, 0.0))
    return [statement for statement, support in best.items() if support < SUPPORTED]


def questions(item: Item) -> dict[str, list[Question]]:
    """Each statement of the `caption` against all references, and each of the `references` against the caption."""
    caption, *references = item.sentences or [(text,) for text in (item.caption, *item.references)]
    references = sorted(each for each in references if each != (NONSENSE,))
    said = _statements([caption])
    known = _statements(references)
    wanted = tuple(dict.fromkeys(filter(statements, item.statements))) or _statements(_most_typical(references))
    return {
        "caption": [Question(known, statement) for statement in said],
        "references": [Question(said, statement) for statement in wanted],
    }


def _statements(texts: Iterable[Sentences]) -> tuple[str, ...]:
    """Each once, so that repeating a true one gains nothing."""
    found: dict[str, str] = {}
    for statement in (each for text in texts for sentence in text for each in statements(sentence)):
        found.setdefault(as_sentence(statement).lower(), statement)
    return tuple(found.values())


def _most_typical(references: list[Sentences]) -> list[Sentences]:
    """Those that share most words with the others, by Dice's coefficient. No caption plays a part in the choice."""
    distinct = list(dict.fromkeys(references))
    if len(distinct) <= MOST_REFERENCES:
        return references
    words = {each: set(content_words(" ".join(each))) for each in distinct}

    def shared(one: Sentences) -> float:
        own = words[one]
        return sum(len(own & words[other]) / max(len(own) + len(words[other]), 1) for other in references)

    return sorted(distinct, key=shared, reverse=True)[:MOST_REFERENCES]
