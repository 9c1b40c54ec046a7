"""Scoring one system: its numbers, what they cover, and a signature of how they were made."""

import hashlib
import json
import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import pandas as pd

from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.data.letters import lacks_spaces, other_letters
from vcap_lib.data.model import Event, Video, merge_shared_spans
from vcap_lib.data.predictions import Predictions, with_ids_of
from vcap_lib.evaluation.intervals import ENOUGH_VIDEOS, estimate, point_scores, scores_from_sums
from vcap_lib.evaluation.java import ptb_tokenize, shared_meteor
from vcap_lib.evaluation.metrics import Metric, plain_words, video_diversity
from vcap_lib.evaluation.protocols import MAX_DENSE_PREDICTIONS, PROTOCOLS, TOKENISATIONS
from vcap_lib.evaluation.soda import SIGNATURE, SODA
from vcap_lib.evaluation.statistics import (
    MetricName,
    added_names,
    added_statistics,
    beyond_the_standard,
    find_metric,
    standard_statistics,
)

type Texts = Mapping[Any, str | Sequence[str]]


@dataclass(frozen=True)
class Result:
    """`statistics` has a row for each reference video and holds no text; `estimate` and `difference` take it."""

    scores: dict[str, float]
    coverage: dict[str, int]
    signature: str
    warnings: list[str]
    statistics: pd.DataFrame

    def as_json(self) -> dict[str, Any]:
        intervals = {name: [each.low, each.high] for name, each in estimate([self.statistics]).items()}
        return {"scores": self.scores, "intervals": intervals, "coverage": self.coverage, "signature": self.signature}

    def per_video(self) -> pd.DataFrame:
        """A row for each reference video: its id in `video`, and each metric on the scale of `scores`."""
        scores = scores_from_sums({name: column.to_numpy(float) for name, column in self.statistics.items()})
        scores |= {name: self.statistics[f"{name}:alone"].to_numpy() for name in added_names(self.statistics)}
        return pd.DataFrame({"video": self.statistics.index, **scores})


def scored_on(result: Result) -> str:
    """Two results can be compared if this is the same: the protocol, the references and the videos."""
    return result.signature.split("|vcap")[0]


def score_captions(
    predictions: Texts,
    references: Texts,
    *,
    protocol: str = "sentence",
    meteor: bool = True,
    metrics: Sequence[MetricName] = (),
) -> Result:
    """Score `{id: text}` against `{id: [texts]}`."""
    return score(predictions, references, protocol, meteor=meteor, metrics=metrics)


def score(
    predictions: Predictions | Texts,
    references: Sequence[Video] | Texts,
    protocol: str,
    *,
    meteor: bool = True,
    metrics: Sequence[MetricName] = (),
) -> Result:
    """Score by the `sentence`, `paragraph` or `dense` protocol. `meteor=False` saves its start-up, and drops SODA_c.

    `metrics` adds to the standard ones: built-in names, `file.py:Name`, or classes and objects of `Metric`.
    """
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    metrics = [metrics] if isinstance(metrics, str | Metric | type) else metrics
    added = [find_metric(each) for each in beyond_the_standard(metrics)]
    references = _as_videos(references)
    if SODA in metrics and protocol != "dense":
        raise InputError(f"{SODA} matches timed events, so it needs the protocol 'dense'")
    with shared_meteor():
        result = _standard_result(predictions, references, protocol, meteor or "METEOR" in metrics or SODA in metrics)
    for metric in added:
        result = with_metric(result, metric, measure(predictions, references, protocol, metric))
    return result


def measure(
    predictions: Predictions | Texts, references: Sequence[Video], protocol: str, metric: Metric
) -> pd.DataFrame:
    """One more metric's statistics, for `with_metric`."""
    _, matched, videos = _paired(predictions, references)
    return added_statistics(matched, videos, protocol, metric)


def with_metric(result: Result, metric: Metric, statistics: pd.DataFrame) -> Result:
    if taken := {*result.scores, "video", "study", "variant", "seed", "split"} & set(added_names(statistics)):
        raise InputError(f"the name '{min(taken)}' is taken, by another metric or a column of the results. Rename one")
    joined = result.statistics.join(statistics)
    scores = point_scores(joined)
    return replace(
        result,
        scores=result.scores | {name: scores[name] for name in added_names(statistics)},
        signature=result.signature + (metric.signature and f"|{metric.name}:{metric.signature}"),
        statistics=joined,
    )


def _paired(
    predictions: Predictions | Texts, references: Sequence[Video]
) -> tuple[Predictions, Predictions, list[Video]]:
    """All predictions, those that can be scored, and the videos that have captions."""
    predictions = with_ids_of(_as_events(predictions, "predictions"), (video.id for video in references))
    videos = sorted(filter(None, map(_captioned, references)), key=lambda video: video.id)
    if not videos:
        raise InputError("the references hold no caption: all are empty")
    known = {video.id for video in videos}
    matched = {name: events for name, events in predictions.items() if name in known and events}
    if not matched:
        raise InputError(
            f"no prediction belongs to a reference video. Predicted: {some(predictions, 3) or 'nothing'}. "
            f"References: {some(sorted(known), 3)}"
        )
    return predictions, matched, videos


def _standard_result(predictions: Predictions | Texts, references: list[Video], protocol: str, meteor: bool) -> Result:
    predictions, matched, videos = _paired(predictions, references)
    known = {video.id for video in videos}
    sentences = {video.id: [event.sentences[0] for event in matched.get(video.id, [])] for video in videos}
    variety = pd.DataFrame([video_diversity(texts) for texts in sentences.values()], index=list(sentences))
    statistics = standard_statistics(matched, videos, protocol, meteor).join(variety).rename_axis("video")
    vocabulary = {word for texts in sentences.values() for text in texts for word in plain_words(text)}
    coverage = {
        "reference_videos": len(videos),
        "videos_with_prediction": len(matched),
        "predictions_without_reference": sum(name not in known for name in predictions),
    }
    scores = point_scores(statistics) | {"Vocabulary": len(vocabulary)}
    warnings = _warnings(matched, statistics, protocol) + _text_warnings(matched, videos, protocol)
    if blank := [video.id for video in references if video.id not in known]:
        warnings.append(f"{len(blank):,} reference videos have no caption and are left out: {some(blank, 3)}")
    signature = _signature(videos, protocol) + f"|{SIGNATURE}" * (SODA in scores)
    return Result(scores, coverage, signature, warnings, statistics)


def _as_events(texts: Any, what: str) -> Predictions:
    if not hasattr(texts, "items"):
        raise InputError(f"the {what} need ids: give a mapping, such as {{'video1': 'a man plays'}}")
    events = {}
    for name, value in texts.items():
        listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
        if not all(isinstance(each, str | Event) for each in listed):
            raise InputError(f"the {what} of '{name}' should be a text or a list of texts, not {value!r:.80}")
        events[str(name)] = [
            Event((unicodedata.normalize("NFC", each),)) if isinstance(each, str) else each for each in listed
        ]
    return events


def _as_videos(references: Any) -> list[Video]:
    listed = list(references)
    if all(isinstance(each, Video) for each in listed):
        return listed
    return [Video(name, merge_shared_spans(events)) for name, events in _as_events(references, "references").items()]


def _captioned(video: Video) -> Video | None:
    def filled(events: tuple[Event, ...]) -> tuple[Event, ...]:
        trimmed = (replace(event, sentences=tuple(filter(str.strip, event.sentences))) for event in events)
        return tuple(event for event in trimmed if event.sentences)

    kept = list(filter(None, map(filled, video.annotations)))
    return replace(video, events=kept[0], other_annotations=tuple(kept[1:])) if kept else None


def _signature(videos: list[Video], protocol: str) -> str:
    def described(video: Video) -> list[str]:
        return sorted(
            json.dumps(
                [(float(event.start), float(event.end), [text.split() for text in event.sentences]) for event in events]
            )
            for events in video.annotations
        )

    digest = hashlib.sha256(json.dumps([(video.id, described(video)) for video in videos]).encode()).hexdigest()
    fields = {
        "protocol": protocol,
        "tokenisation": TOKENISATIONS[protocol],
        "references": digest[:8],
        "annotations": max(len(video.annotations) for video in videos),
        "videos": len(videos),
        "vcap": version("vcap"),
        "pycocoevalcap": version("pycocoevalcap"),
    }
    return "|".join(f"{name}:{value}" for name, value in fields.items())


def _warnings(matched: Predictions, statistics: pd.DataFrame, protocol: str) -> list[str]:
    warnings = []
    if missing := [name for name in statistics.index if name not in matched]:
        warnings.append(f"{len(missing):,} reference videos have no prediction and count as empty: {some(missing, 3)}")
    if protocol != "dense" and statistics["items"].sum() == 1:
        warnings.append("CIDEr-D means nothing on one video: it weighs words by their rarity across videos, so it is 0")
    if len(statistics) < ENOUGH_VIDEOS:
        warnings.append(f"intervals are unreliable on fewer than {ENOUGH_VIDEOS} videos")
    if protocol == "dense" and max(map(len, matched.values())) > MAX_DENSE_PREDICTIONS:
        warnings.append(f"only the first {MAX_DENSE_PREDICTIONS:,} predictions of a video are scored")
    if not statistics["words"].sum():
        warnings.append("every prediction is empty")
    if protocol == "sentence" and any(len(events) > 1 and math.isfinite(events[0].end) for events in matched.values()):
        unanswered = statistics["items"].sum() - statistics["sentences"].sum()
        if unanswered > 0:
            warnings.append(f"the references hold {unanswered:,.0f} more events than were predicted")
    return warnings


def _text_warnings(matched: Predictions, videos: list[Video], protocol: str) -> list[str]:
    predicted = [event.sentences[0] for events in matched.values() for event in events]
    true = [text for video in videos for events in video.annotations for event in events for text in event.sentences]
    warnings = []
    # Only PTB's tokenizer keeps any letter beyond z, and it does not know them all.
    foreign = list(filter(other_letters, predicted + true))
    kept = ptb_tokenize(foreign) if foreign and protocol == "sentence" else {}
    ours, theirs = (
        sum(max(0, other_letters(text) - other_letters(kept.get(text, ""))) for text in texts)
        for texts in (predicted, true)
    )
    if ours or theirs:
        warnings.append(
            f"the {protocol} protocol dropped {ours + theirs:,} letters outside a to z, as the reference tools do: "
            f"{ours:,} of the predictions and {theirs:,} of the references"
        )
    if unspaced := sum(map(lacks_spaces, foreign)):
        warnings.append(
            f"{unspaced:,} captions have no spaces, so each is scored as one word. Put spaces between words"
        )
    return warnings
