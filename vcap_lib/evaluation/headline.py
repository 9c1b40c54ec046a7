"""Which metric decides a comparison: the one that was chosen, or else CIDEr-D where the captions' lengths allow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.evaluation.metrics import ACCURACY, DIVERSITY
from vcap_lib.evaluation.scoring import BUILT_IN, Result, beyond_the_standard
from vcap_lib.evaluation.soda import SODA

CIDER = "CIDEr-D"
_IN_PLACE_OF_CIDER = ("Fact-F", "SBERT")  # in order of their agreement with people
_FAR_RATIO = 2
_FAR_WORDS = 18  # at this difference in length, CIDEr-D's penalty leaves 1% of the score
_SIGNS = {"RE-4": -1, "Vocabulary": 0, "Length": 0}  # elsewhere, higher is better
_ALWAYS_SCORED = (*ACCURACY, *DIVERSITY, SODA, "Precision", "Recall", "F1")


def direction(result: Result, metric: str) -> float:
    """1 where a higher score is better, -1 where a lower one is, and 0 where neither is."""
    stored = result.statistics.get(f"{metric}:sign")
    return _SIGNS.get(metric, 1) if stored is None else stored.iloc[0]


def with_headline[T](metrics: Sequence[T], headline: str | None) -> list[T | str]:
    """The metrics to score, so that the headline is among their columns. A name that none can have is refused."""
    if headline in BUILT_IN:
        return list(metrics) if headline in metrics else [*metrics, headline]
    has_own = any(each not in list(BUILT_IN) for each in beyond_the_standard(metrics))
    if headline and headline not in _ALWAYS_SCORED and not has_own:
        raise unknown("headline", headline, [*_ALWAYS_SCORED, *BUILT_IN])
    return list(metrics)


def _far_length(results: Sequence[Result]) -> float | None:
    """The captions' words over their references', in all seeds, if the two are far apart."""
    columns = ["paired", "caption_words", "reference_words"]
    count, captions, references = sum(each.statistics.reindex(columns=columns).sum().to_numpy() for each in results)
    shorter, longer = sorted([captions, references])
    if shorter and (longer > _FAR_RATIO * shorter or longer - shorter > _FAR_WORDS * count):
        return float(captions / references)
    return None


@dataclass(frozen=True)
class Headline:
    """`metric` orders the systems. `unlike` has the length ratio of each whose captions are far too long or short."""

    metric: str
    is_chosen: bool = False
    unlike: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, systems: Mapping[str, Sequence[Result]], chosen: str | None = None) -> "Headline":
        """`systems` holds each one's results by seed."""
        results = [result for seeds in systems.values() for result in seeds]
        shared = [name for name in results[0].scores if all(name in result.scores for result in results)]
        ranking = [name for name in shared if direction(results[0], name)]
        unlike = {name: ratio for name, seeds in systems.items() if (ratio := _far_length(seeds))}
        if chosen:
            if chosen not in ranking:
                raise InputError(f"the headline '{chosen}' is none of the scores that rank: {', '.join(ranking)}")
            return cls(chosen, True, unlike)
        if CIDER not in shared:  # there are no references
            return cls(next(name for name in ranking if name not in DIVERSITY))
        others = [name for name in _IN_PLACE_OF_CIDER if unlike and name in shared]
        return cls(next(iter(others), CIDER), False, unlike)

    @property
    def decides(self) -> bool:
        """Whether a verdict may rest on `metric`."""
        return self.is_chosen or self.metric != CIDER or not self.unlike

    def note(self) -> str:
        """On the captions' lengths, where they bear on the choice of the metric."""
        if not self.unlike or (self.is_chosen and self.metric != CIDER):
            return ""
        lengths = some([f"{name}: {ratio:.1f} times" for name, ratio in self.unlike.items()], 3)
        cause = f"Captions are far from the references' length ({lengths}), so CIDEr-D mostly measures length."
        if not self.decides:
            return f"{cause} Choose another headline, such as Fact-F."
        return cause if self.is_chosen else f"{cause} {self.metric} decides in its place."
