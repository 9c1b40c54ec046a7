"""A metric of your own: `vcap score ... --metric metrics.py:Unsupported`, or `metrics: [metrics.py:Unsupported]`."""

from collections.abc import Mapping, Sequence

from vcap_lib.evaluation import Metric


class Unsupported(Metric):
    """Of every hundred words in the captions, how many no reference uses."""

    higher_is_better = False

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, list[int]]:
        said = [caption.split() for caption in captions]
        true = [set(" ".join(texts).split()) for texts in references]
        return {
            "words": [len(words) for words in said],
            "unsupported": [sum(word not in known for word in words) for words, known in zip(said, true, strict=True)],
        }

    def score(self, sums: Mapping[str, float]) -> float:
        return 100 * sums["unsupported"] / sums["words"]
