"""The three ways of pairing predictions with references, and the tokens that each compares."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from vcap_lib.base.errors import InputError
from vcap_lib.data.model import Event, Video, merge_shared_spans
from vcap_lib.data.predictions import Predictions
from vcap_lib.evaluation.java import ptb_tokenize
from vcap_lib.evaluation.metrics import NONSENSE

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
MAX_DENSE_PREDICTIONS = 1000


@dataclass(frozen=True)
class Item:
    """One text with its references."""

    video: str
    caption: str
    references: tuple[str, ...]
    threshold: float = 0.0  # of the overlap at which the dense protocol paired them


def overlap(first: Event, second: Event) -> float:
    """Temporal intersection over union, exactly as the 2018 challenge computes it."""
    shared = max(0, min(first.end, second.end) - max(first.start, second.start))
    hull = max(first.end, second.end) - min(first.start, second.start)
    return shared / (min(hull, first.end - first.start + second.end - second.start) + 1e-8)


def sentence(predictions: Predictions, references: Sequence[Video]) -> list[Item]:
    return [item for video in references for item in _sentence_items(video, predictions.get(video.id, []))]


def _sentence_items(video: Video, predicted: list[Event]) -> Iterator[Item]:
    events = sorted(merge_shared_spans(chain(*video.annotations)), key=lambda event: (event.start, event.end))
    timed = all(math.isfinite(event.end) for event in predicted)
    if predicted and not (len(events) == len(predicted) == 1 or (timed and math.isfinite(events[0].end))):
        raise InputError(
            f"video '{video.id}' has {len(predicted)} predictions for {len(events)} reference events. "
            "The sentence protocol needs one sentence a clip, or timestamps on both sides"
        )
    for event in events:
        # Ties go by the text, so that the order of the file cannot matter.
        near = sorted((-_closeness(event, guess), guess.sentences[0]) for guess in predicted)
        found = near and (len(events) == len(predicted) == 1 or -near[0][0] >= 0.5)
        yield Item(video.id, near[0][1] if found else "", event.sentences)


def _closeness(event: Event, guess: Event) -> float:
    return 2.0 if (event.start, event.end) == (guess.start, guess.end) else overlap(event, guess)


def paragraph(predictions: Predictions, references: Sequence[Video]) -> list[Item]:
    def joined(sentences: Iterable[str]) -> str:
        return " ".join(map(str.strip, sentences))

    items = []
    for video in references:
        if len(video.events) == 1 and math.isinf(video.events[0].end):  # an untimed clip's captions are alternatives
            paragraphs = [text for events in video.annotations for event in events for text in event.sentences]
        else:
            paragraphs = [joined(text for event in events for text in event.sentences) for events in video.annotations]
        predicted = joined(event.sentences[0] for event in predictions.get(video.id, []))
        items.append(Item(video.id, predicted, tuple(sorted(paragraphs))))
    return items


def dense(predictions: Predictions, references: Sequence[Video]) -> list[Item]:
    items = []
    for video in references:
        predicted = predictions.get(video.id, [])[:MAX_DENSE_PREDICTIONS]
        if not all(math.isfinite(event.end) for event in chain(predicted, *video.annotations)):
            raise InputError(f"video '{video.id}': the dense protocol needs a timestamp on every event, on both sides")
        predicted = sorted(predicted, key=lambda event: (event.start, event.end, event.sentences))
        for threshold in THRESHOLDS:
            for guess in predicted:
                met = [event for event in chain(*video.annotations) if overlap(guess, event) >= threshold]
                for text in sorted(text for event in met for text in event.sentences) or [NONSENSE]:
                    items.append(Item(video.id, guess.sentences[0], (text,), threshold))
    return items


def event_detection(predicted: Sequence[Event], video: Video) -> dict[str, float]:
    """Precision and recall times 100: of the best annotation at each threshold, then the mean."""
    best = np.zeros((2, len(THRESHOLDS)))
    for events in filter(None, video.annotations if predicted else ()):
        overlaps = np.array([[overlap(guess, event) for event in events] for guess in predicted])
        hits = overlaps > np.array(THRESHOLDS)[:, None, None]  # (threshold, prediction, event)
        best = np.maximum(best, [hits.any(2).mean(1), hits.any(1).mean(1)])
    return {"Precision": 100 * best[0].mean(), "Recall": 100 * best[1].mean()}


def tokenised(items: list[Item], protocol: str) -> list[Item]:
    texts = {text for item in items for text in (item.caption, *item.references)}
    if protocol == "paragraph":
        tokens = {text: " ".join(re.findall("[A-Za-z]+", text)).lower() for text in texts}
    else:
        kept = {text: re.sub(r"[^\x00-\x7f]", " ", text) if protocol == "dense" else text for text in texts}
        ptb = ptb_tokenize(kept.values())
        tokens = {text: ptb[kept[text]] for text in texts}
    return [
        replace(item, caption=tokens[item.caption], references=tuple(sorted(tokens[text] for text in item.references)))
        for item in items
    ]


PROTOCOLS: dict[str, Callable[[Predictions, Sequence[Video]], list[Item]]] = {
    "sentence": sentence,
    "paragraph": paragraph,
    "dense": dense,
}
TOKENISATIONS = {"sentence": "ptb", "paragraph": "letters", "dense": "ascii+ptb"}
