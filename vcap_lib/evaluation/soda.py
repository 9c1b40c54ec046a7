"""SODA_c (Fujita et al., 2020): how well the predicted events tell the true story, in order and without padding."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from vcap_lib.data.model import Event
from vcap_lib.evaluation.items import Item
from vcap_lib.evaluation.metrics import Meteor
from vcap_lib.evaluation.protocols import MAX_DENSE_PREDICTIONS, DenseProtocol, overlap

SODA = "SODA_c"
SIGNATURE = f"{SODA}:mean-of-annotators"


def best_matching(gains: np.ndarray) -> float:
    """The largest sum of `gains` (predicted, true) over one-to-one matchings that keep both orders."""
    best = np.zeros(gains.shape[1] + 1)  # of the predictions so far, with the first 0, 1, 2 … true events
    for row in gains:
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + row))
    return float(best[-1])


def f_measure(gains: np.ndarray) -> float:
    """The harmonic mean of the best sum over the predicted events, and of that sum over the true ones."""
    return 2 * best_matching(gains) / sum(gains.shape)


def soda(protocol: DenseProtocol) -> list[float]:
    """Each video's score times 100, as the mean over its annotators."""
    stories = [
        [
            (_in_order(protocol.predictions[video.id][:MAX_DENSE_PREDICTIONS]), _in_order(true))
            for true in video.annotations
        ]
        for video in protocol.videos
    ]
    met = (
        _pair(guess, event)
        for story in stories
        for predicted, true in story
        for guess in predicted
        for event in true
        if overlap(guess, event) > 0
    )
    meteors = _meteors(list(dict.fromkeys(met)), protocol)
    return [100 * fmean(f_measure(_gains(*sides, meteors)) for sides in story) for story in stories]


def _in_order(events: Sequence[Event]) -> list[Event]:
    """An event for each sentence. Those that start together keep the file's order, as in the authors' tool."""
    single = (Event((text,), event.start, event.end) for event in events for text in event.sentences)
    return sorted(single, key=lambda event: event.start)


def _pair(guess: Event, event: Event) -> Item:
    """The authors' tool gives METEOR the true sentence as its hypothesis, and the prediction as its reference."""
    return Item("", event.sentences[0], guess.sentences)


def _meteors(pairs: list[Item], protocol: DenseProtocol) -> dict[Item, float]:
    """From 0 to 1."""
    if not pairs:
        return {}
    items = protocol.tokenise(pairs)
    metric = Meteor()
    scores = metric.score(metric.statistics([item.caption for item in items], [item.references for item in items]))
    return dict(zip(pairs, (scores / 100).tolist(), strict=True))


def _gains(predicted: Sequence[Event], true: Sequence[Event], meteors: Mapping[Item, float]) -> np.ndarray:
    gains = [
        max(0, overlap(guess, event)) * meteors.get(_pair(guess, event), 0) for guess in predicted for event in true
    ]
    return np.reshape(gains, (len(predicted), len(true)))
