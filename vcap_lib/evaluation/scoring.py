"""Scoring one system: its numbers, what they cover, and a signature of how they were made."""

import hashlib
import json
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pandas as pd

from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.base.plugins import Part, look_up, short_name
from vcap_lib.data.model import Event, Video, merge_shared_spans
from vcap_lib.data.predictions import Predictions, with_ids_of
from vcap_lib.evaluation.intervals import ENOUGH_VIDEOS, estimate, point_scores, scores_from_sums
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.evaluation.metrics import ACCURACY, Metric, standard
from vcap_lib.evaluation.protocols import PROTOCOLS, DenseProtocol, NoReferences, Protocol
from vcap_lib.evaluation.soda import SIGNATURE, SODA, soda
from vcap_lib.evaluation.statistics import added_names

if TYPE_CHECKING:
    from vcap_lib.features.spans import SpanReader

type Texts = Mapping[Any, str | Sequence[str]]
type MetricName = str | Part | Metric | type[Metric]

_STANDARD_NAMES = ("BLEU", *ACCURACY, SODA)
# Imported by name, so that an edit to one is no edit to training. A metric with several columns is listed under its
# own name first, and then under that of each column.
BUILT_IN = {
    "SBERT": "vcap_lib.evaluation.sbert:Sbert",
    "Grounded": "vcap_lib.evaluation.grounded:Grounded",
    **dict.fromkeys(["facts", "Fact-P", "Fact-R", "Fact-F"], "vcap_lib.evaluation.facts:Facts"),
}
_SERVED_FACTS = "facts:"  # and then the judge, as MODEL@ADDRESS
# Once for each class: a study looks its metrics up for every row, and one may load a model when it is made.
_instance: Callable[..., Metric] = cache(lambda kind, *arguments: kind(*arguments))


@dataclass(frozen=True)
class Result:
    """`statistics` has a row for each reference video and holds no text; `estimate` and `difference` take it."""

    scores: dict[str, float]
    coverage: dict[str, int]
    signature: str
    warnings: list[str]
    statistics: pd.DataFrame
    marks: dict[str, dict[str, list[Any]]] = field(default_factory=dict)  # by metric and video, one for each item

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
    references: Sequence[Video] | Texts | None = None,
    protocol: str = "sentence",
    *,
    meteor: bool = True,
    metrics: Sequence[MetricName] = (),
    videos: "Mapping[str, str | Path] | SpanReader | None" = None,
) -> Result:
    """Score by the `sentence`, `paragraph` or `dense` protocol. `meteor=False` saves its start-up, and drops SODA_c.

    `metrics` adds to the standard ones: built-in names, `file.py:Name`, or classes and objects of `Metric`.
    `videos` has each id's file, for the metrics that look at it. Without references, only `metrics` are scored.
    """
    if isinstance(metrics, str | Metric | type):
        metrics = [metrics]
    added = [find_metric(each) for each in beyond_the_standard(metrics)]
    if SODA in metrics and protocol != "dense":
        raise InputError(f"{SODA} matches timed events, so it needs the protocol 'dense'")
    with_meteor = meteor or "METEOR" in metrics or SODA in metrics
    events = _as_events(predictions, "predictions")
    reader = _as_reader(videos)
    paired: Protocol
    if references is None:
        require_no_references(metrics)
        listed = [Video(name, (Event(()),)) for name in sorted(events)]
        if not any(events.values()):
            raise InputError("there is no caption to score")
        paired = NoReferences(events, listed)
    else:
        listed = _as_videos(references)
        events = with_ids_of(events, (video.id for video in listed))
        paired = pair(events, listed, protocol)
    with shared_meteor():
        statistics = paired.counts()
        if references is not None:
            statistics = statistics.join([paired.statistics(metric) for metric in standard(with_meteor)])
        if with_meteor and isinstance(paired, DenseProtocol):
            statistics[SODA] = soda(paired)
    vocabulary = {word for sentences in paired.words.values() for words in sentences for word in words}
    scores = point_scores(statistics) | {"Vocabulary": len(vocabulary)}
    coverage = {
        "reference_videos": len(paired.videos),
        "videos_with_prediction": sum(map(bool, paired.predictions.values())),
        "predictions_without_reference": len(events.keys() - paired.predictions.keys()),
    }
    result = Result(
        scores, coverage, _signature(paired, scores), _warnings(paired, listed), statistics.rename_axis("video")
    )
    for metric in added:
        found = paired.statistics(metric, reader), paired.marks(metric, reader)
        result = with_metric(result, metric, *found, reader.description if reader else "")
    return result


def require_no_references(metrics: Sequence[MetricName]) -> None:
    """Refuse these metrics unless all can be scored without references."""
    if not metrics:
        raise InputError("give --references, or a metric that needs none: --metric Grounded --videos DIR")
    for each in metrics:
        if each in _STANDARD_NAMES or "references" in find_metric(each).needs:
            raise InputError(f"{each if isinstance(each, str) else find_metric(each).name} needs --references")


def _as_reader(videos: "Mapping[str, str | Path] | SpanReader | None") -> "SpanReader | None":
    if isinstance(videos, str | Path):
        raise InputError("`videos` should give each id's file, as in {'video1': 'clips/video1.mp4'}")
    if not isinstance(videos, Mapping):
        return videos
    from vcap_lib.features.spans import SpanReader  # it imports torch

    return SpanReader({str(name): Path(file).expanduser() for name, file in videos.items()})


def pair(predictions: Predictions, references: Sequence[Video], protocol: str) -> Protocol:
    """The reference videos that have captions and their predictions, under the protocol of this name."""
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    predictions = with_ids_of(predictions, (video.id for video in references))
    videos = sorted(filter(None, map(_captioned, references)), key=lambda video: video.id)
    if not videos:
        raise InputError("the references hold no caption: all are empty")
    if not any(predictions.get(video.id) for video in videos):
        raise InputError(
            f"no prediction belongs to a reference video. Predicted: {some(predictions, 3) or 'nothing'}. "
            f"References: {some([video.id for video in videos], 3)}"
        )
    return PROTOCOLS[protocol](predictions, videos)


def with_metric(
    result: Result, metric: Metric, statistics: pd.DataFrame, marks: dict[str, list[Any]], frames: str
) -> Result:
    """`result` with one more metric, given what its protocol made of that. `frames` says where features came from."""
    if taken := {*result.scores, "video", "study", "variant", "seed", "split"} & set(added_names(statistics)):
        raise InputError(f"the name '{min(taken)}' is taken, by another metric or a column of the results. Rename one")
    joined = result.statistics.join(statistics)
    scores = point_scores(joined)
    added = {name: scores[name] for name in added_names(statistics)}
    signature = result.signature
    if metric.signature:
        signature += f"|{metric.name}:{metric.signature}"
    if "features" in metric.needs:
        signature += f"|{metric.name}-features:{frames}"
    all_marks = result.marks | {metric.name: marks} if marks else result.marks
    return replace(result, scores=result.scores | added, signature=signature, statistics=joined, marks=all_marks)


def find_metric(given: MetricName) -> Metric:
    """The metric for a built-in name, `file.py:Name`, a class or an object."""
    if isinstance(given, str) and given.startswith(_SERVED_FACTS):
        return _instance(resolve_name(BUILT_IN["facts"]), given.removeprefix(_SERVED_FACTS))
    known = dict.fromkeys(_STANDARD_NAMES) | BUILT_IN
    found = look_up("metric", given, known) if isinstance(given, str | Part) else given
    if isinstance(given, str) and given in BUILT_IN:
        found = resolve_name(BUILT_IN[given])
    metric = _instance(found) if isinstance(found, type) and issubclass(found, Metric) else found
    if not isinstance(metric, Metric):
        raise InputError(f"the metric '{short_name(str(given))}' should be a subclass of vcap_lib.evaluation.Metric")
    return metric


def beyond_the_standard[T](metrics: Iterable[T]) -> list[T]:
    """Each once. Naming a standard metric changes nothing."""
    listed = list(map(_own_name, metrics))
    if any(isinstance(each, str) and each.startswith(_SERVED_FACTS) for each in listed):
        listed = [each for each in listed if each != "facts"]  # which a headline such as Fact-F adds
    return [each for at, each in enumerate(listed) if each not in (*_STANDARD_NAMES, *listed[:at])]


def _own_name(given: Any) -> Any:
    """A built-in metric's, where that of one of its columns is given."""
    if isinstance(given, str) and given in BUILT_IN:
        return next(name for name, place in BUILT_IN.items() if place == BUILT_IN[given])
    return given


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


def _signature(paired: Protocol, scores: dict[str, float]) -> str:
    def described(video: Video) -> list[str]:
        return sorted(
            json.dumps(
                [
                    (
                        float(event.start),
                        float(event.end),
                        [text.split() for text in event.sentences + event.statements],
                    )
                    for event in events
                ]
            )
            for events in video.annotations
        )

    references = json.dumps([(video.id, described(video)) for video in paired.videos])
    fields = [
        f"protocol:{paired.name}",
        f"tokenisation:{paired.tokenizer}",
        f"references:{hashlib.sha256(references.encode()).hexdigest()[:8]}",
        f"annotations:{max(len(video.annotations) for video in paired.videos)}",
        f"videos:{len(paired.videos)}",
        f"vcap:{version('vcap')}",
        f"pycocoevalcap:{version('pycocoevalcap')}",
    ]
    if not paired.english:
        fields.append(f"sacrebleu:{version('sacrebleu')}")
    if SODA in scores:
        fields.append(SIGNATURE)
    return "|".join(fields)


def _warnings(paired: Protocol, references: Sequence[Video]) -> list[str]:
    warnings = []
    kind = "videos" if isinstance(paired, NoReferences) else "reference videos"
    if missing := [name for name, events in paired.predictions.items() if not events]:
        warnings.append(f"{len(missing):,} {kind} have no prediction and count as empty: {some(missing, 3)}")
    if blank := [video.id for video in references if video.id not in paired.predictions]:
        warnings.append(f"{len(blank):,} reference videos have no caption and are left out: {some(blank, 3)}")
    if len(paired.items) == 1 and not isinstance(paired, NoReferences):
        warnings.append("CIDEr-D means nothing on one video: it weighs words by their rarity across videos, so it is 0")
    if len(paired.videos) < ENOUGH_VIDEOS:
        warnings.append(f"intervals are unreliable on fewer than {ENOUGH_VIDEOS} videos")
    if not any(map(any, paired.words.values())):
        warnings.append("every prediction is empty")
    return warnings + paired.warnings()
