"""`vcap caption --confidence`: each sentence's `Grounded` score."""

import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

from vcap_lib.base.progress import say
from vcap_lib.data.model import Event, Video
from vcap_lib.evaluation.grounded import DOUBTFUL, Grounded, sentences_of
from vcap_lib.evaluation.items import Item
from vcap_lib.features.spans import SpanReader
from vcap_lib.report.media import frame_rate
from vcap_lib.text.languages import is_english


class Confidence:
    """Scores captions against their own video. Several threads may call it."""

    def __init__(self) -> None:
        self.metric = Grounded()
        self._lock = threading.Lock()

    def added_to(self, video: Video, file: Path) -> Video:
        """The captioned video with each event's `confidence`. Captions in another language than English get none."""
        file = file.expanduser()
        if not is_english([event.sentences[0] for event in video.events]):
            say(f"warning: {file}: the captions are not in English, so they get no confidence")
            return video
        reader = SpanReader({video.id: file}, (frame_rate(file, video), False))
        items = []
        for event in video.events:
            features = partial(reader.features, video, (event.start, event.end), self.metric.backbone)
            items.append(Item(video.id, event.sentences[0], (), features=features))
        with self._lock:
            scores = self.metric.sentence_scores(items)
        events = (
            replace(event, confidence=tuple(round(score, 1) for score in own))
            for event, own in zip(video.events, scores, strict=True)
        )
        return replace(video, events=tuple(events))


def scored_sentences(event: Event) -> list[tuple[str, float, bool]]:
    """Each sentence of the event's caption with its confidence, and whether it is doubtful. Empty if there is none."""
    scored = zip(sentences_of(event.sentences[0]), event.confidence, strict=False)
    return [(sentence, score, score < DOUBTFUL) for sentence, score in scored]
