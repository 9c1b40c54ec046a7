"""The three protocols. Each pairs predictions with references, cuts them into tokens, and adds up any metric."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import progress
from vcap_lib.data.model import Event, Video, merge_shared_spans
from vcap_lib.data.predictions import Predictions
from vcap_lib.evaluation.items import Item
from vcap_lib.evaluation.java import ptb_tokenize
from vcap_lib.evaluation.metrics import NONSENSE, STANDARD, Metric, plain_words, video_diversity
from vcap_lib.evaluation.statistics import as_columns, scores_of_rows, shares
from vcap_lib.text.languages import international_tokens, is_english, other_letters

if TYPE_CHECKING:
    from vcap_lib.features.spans import SpanReader

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
MAX_DENSE_PREDICTIONS = 1000


def overlap(first: Event, second: Event) -> float:
    """Temporal intersection over union, exactly as the 2018 challenge computes it."""
    shared = max(0, min(first.end, second.end) - max(first.start, second.start))
    hull = max(first.end, second.end) - min(first.start, second.start)
    return shared / (min(hull, first.end - first.start + second.end - second.start) + 1e-8)


def event_detection(predicted: Sequence[Event], video: Video) -> dict[str, float]:
    """Precision and recall times 100: of the best annotation at each threshold, then the mean."""
    best = np.zeros((2, len(THRESHOLDS)))
    for events in filter(None, video.annotations if predicted else ()):
        overlaps = np.array([[overlap(guess, event) for event in events] for guess in predicted])
        hits = overlaps > np.array(THRESHOLDS)[:, None, None]  # (threshold, prediction, event)
        best = np.maximum(best, [hits.any(2).mean(1), hits.any(1).mean(1)])
    return {"Precision": 100 * best[0].mean(), "Recall": 100 * best[1].mean()}


class Protocol:
    """One system's predictions for some reference videos, paired into `items`."""

    name: str
    english_tokenizer: str  # that of the protocol's reference tool

    def __init__(self, predictions: Predictions, videos: Sequence[Video]) -> None:
        self.videos = videos
        self.predictions = {video.id: predictions.get(video.id, []) for video in videos}
        self.items = [item for video in videos for item in self.pair(self.predictions[video.id], video)]
        self._references = _sentences(chain(*(events for video in videos for events in video.annotations)))
        self.english = is_english(self._references)
        self.tokenizer = self.english_tokenizer if self.english else "intl+char"

    def pair(self, predicted: list[Event], video: Video) -> Iterator[Item]:
        """One video's items."""
        raise NotImplementedError

    def english_tokens(self, texts: Collection[str]) -> dict[str, str]:
        """Each text's tokens, with spaces between them."""
        raise NotImplementedError

    def tokenise(self, items: Sequence[Item]) -> list[Item]:
        """The same items, with each text as its tokens."""
        texts = {text for item in items for text in (item.caption, *item.references)}
        if self.english:
            tokens = self.english_tokens(texts)
        else:
            tokens = {text: " ".join(international_tokens(text)) for text in texts}
        return [
            replace(
                item, caption=tokens[item.caption], references=tuple(sorted(map(tokens.__getitem__, item.references)))
            )
            for item in items
        ]

    @cached_property
    def _tokenised_items(self) -> list[Item]:
        return self.tokenise(self.items)

    def statistics(self, metric: Metric, reader: "SpanReader | None" = None) -> pd.DataFrame:
        """A row for each video, by a standard metric or any other. `reader` gives pictures and features."""
        items = self._items_for(metric, reader)
        return self.aggregate(metric, items) if "references" in metric.needs else _as_one_corpus(metric, items)

    def marks(self, metric: Metric, reader: "SpanReader | None" = None) -> dict[str, list[Any]]:
        """For each video, the metric's marks of its items."""
        items = self._items_for(metric, reader)
        marks: dict[str, list[Any]] = {}
        for item, mark in zip(items, metric.marks(items), strict=False):
            marks.setdefault(item.video, []).append(mark)
        return marks

    def unpaired_items(self) -> list[Item]:
        """For a metric without references: each prediction with its own span, or one empty item for the video."""
        return [item for video in self.videos for item in _unpaired(self.predictions[video.id], video)]

    def _items_for(self, metric: Metric, reader: "SpanReader | None") -> list[Item]:
        if metric.english_only and not self.english:
            texts = "references" if self._references else "captions"
            raise InputError(
                f"{metric.name} reads English alone, and the {texts} are in another language. "
                'Leave it out; a study does so under --set "metrics=[]"'
            )
        if "references" in metric.needs:
            items = self._tokenised_items if metric.tokenised else self.items
        else:
            items = self.tokenise(self.unpaired_items()) if metric.tokenised else self.unpaired_items()
        return _with_videos(items, self.videos, metric, reader) if looks_at_videos(metric) else items

    def aggregate(self, metric: Metric, items: list[Item]) -> pd.DataFrame:
        return _as_one_corpus(metric, items)

    def counts(self) -> pd.DataFrame:
        """A row for each video, with what the protocol counts whatever the metrics are."""
        items = pd.Series([item.video for item in self.items]).value_counts()
        return self._diversity().join(self._lengths()).assign(items=items.astype(float))

    def _lengths(self) -> pd.DataFrame:
        """Of each video's captions that have references: their number, their words, and their mean reference's."""
        split = plain_words if self.english else international_tokens
        totals = {video.id: np.zeros(3) for video in self.videos}
        for item in self.items:
            if item.caption.strip() and item.references not in ((), (NONSENSE,)):
                reference = fmean(len(split(text)) for text in item.references)
                totals[item.video] += [1, len(split(item.caption)), reference]
        return pd.DataFrame.from_dict(totals, "index", columns=["paired", "caption_words", "reference_words"])

    @cached_property
    def words(self) -> dict[str, list[list[str]]]:
        """Each video's predicted sentences, in the words that diversity counts."""
        split = plain_words if self.english else international_tokens
        return {name: [split(event.sentences[0]) for event in events] for name, events in self.predictions.items()}

    def _diversity(self) -> pd.DataFrame:
        return pd.DataFrame(map(video_diversity, self.words.values()), index=list(self.words))

    def warnings(self) -> list[str]:
        """What the protocol left out."""
        if not self.english:
            return []
        ours = self._dropped_letters(_sentences(chain(*self.predictions.values())))
        theirs = self._dropped_letters(self._references)
        if not ours + theirs:
            return []
        return [
            f"the references are English, so the {self.name} protocol dropped {ours + theirs:,} letters outside "
            f"a to z, as the reference tools do: {ours:,} of the predictions and {theirs:,} of the references"
        ]

    def _dropped_letters(self, texts: list[str]) -> int:
        accented = list(filter(other_letters, texts))
        kept = self.english_tokens(accented) if accented else {}
        return sum(max(0, other_letters(text) - other_letters(kept[text])) for text in accented)


class SentenceProtocol(Protocol):
    """Each event is an item, with the prediction that overlaps it most. COCO's evaluation is the reference tool."""

    name = "sentence"
    english_tokenizer = "ptb"

    def pair(self, predicted: list[Event], video: Video) -> Iterator[Item]:
        events = sorted(merge_shared_spans(chain(*video.annotations)), key=lambda event: (event.start, event.end))
        if len(events) == len(predicted) == 1:
            yield _item_of(events[0], predicted[0].sentences[0], video)
            return
        if predicted and not all(math.isfinite(event.end) for event in (*predicted, events[0])):
            raise InputError(
                f"video '{video.id}' has {len(predicted)} predictions for {len(events)} reference events. "
                "The sentence protocol needs one sentence a clip, or timestamps on both sides"
            )
        for event in events:
            # Ties go by the text, so that the order of the file cannot matter.
            near = [(-_closeness(event, guess), guess.sentences[0]) for guess in predicted]
            distance, caption = min(near, default=(0, ""))
            yield _item_of(event, caption if -distance >= 0.5 else "", video)

    def unpaired_items(self) -> list[Item]:
        """A caption need not have times here, and stands for its true event."""
        return [replace(item, references=(), statements=()) for item in self.items]

    def english_tokens(self, texts: Collection[str]) -> dict[str, str]:
        return ptb_tokenize(texts)

    def warnings(self) -> list[str]:
        warnings = super().warnings()
        unanswered = len(self.items) - sum(map(len, self.predictions.values()))
        if unanswered > 0 and any(len(events) > 1 for events in self.predictions.values()):
            warnings.append(f"the references hold {unanswered:,} more events than were predicted")
        return warnings


class ParagraphProtocol(Protocol):
    """Each video is an item, with its sentences joined. MART's script is the reference tool."""

    name = "paragraph"
    english_tokenizer = "letters"

    def pair(self, predicted: list[Event], video: Video) -> Iterator[Item]:
        paragraphs: list[tuple[str, ...]]
        if len(video.events) == 1 and math.isinf(video.events[0].end):  # an untimed clip's captions are alternatives
            paragraphs = [(text,) for text in _sentences(chain(*video.annotations))]
        else:
            paragraphs = [tuple(map(str.strip, _sentences(events))) for events in video.annotations]
        said = tuple(event.sentences[0].strip() for event in predicted)
        statements = tuple(each for event in chain(*video.annotations) for each in event.statements)
        references = tuple(sorted(map(" ".join, paragraphs)))
        yield Item(video.id, " ".join(said), references, statements=statements, sentences=(said, *paragraphs))

    def english_tokens(self, texts: Collection[str]) -> dict[str, str]:
        return {text: " ".join(re.findall("[A-Za-z]+", text)).lower() for text in texts}


class DenseProtocol(Protocol):
    """Each prediction is an item with each sentence that it overlaps, as in the 2018 ActivityNet challenge."""

    name = "dense"
    english_tokenizer = "ascii+ptb"

    def pair(self, predicted: list[Event], video: Video) -> Iterator[Item]:
        predicted = predicted[:MAX_DENSE_PREDICTIONS]
        if not all(math.isfinite(event.end) for event in chain(predicted, *video.annotations)):
            raise InputError(f"video '{video.id}': the dense protocol needs a timestamp on every event, on both sides")
        predicted = sorted(predicted, key=lambda event: (event.start, event.end, event.sentences))
        for threshold in THRESHOLDS:
            for guess in predicted:
                met = [event for event in chain(*video.annotations) if overlap(guess, event) >= threshold]
                true = sorted((text, event.statements) for event in met for text in event.sentences)
                for text, statements in true or [(NONSENSE, ())]:
                    yield Item(video.id, guess.sentences[0], (text,), threshold, statements, guess.start, guess.end)

    def english_tokens(self, texts: Collection[str]) -> dict[str, str]:
        in_ascii = {text: re.sub(r"[^\x00-\x7f]", " ", text) for text in texts}
        tokens = ptb_tokenize(in_ascii.values())
        return {text: tokens[in_ascii[text]] for text in texts}

    def aggregate(self, metric: Metric, items: list[Item]) -> pd.DataFrame:
        """Each video is a corpus at each threshold, and gets the mean of their scores."""
        keys = [pd.Index([item.video for item in items]), pd.Index([item.threshold for item in items])]
        if metric.reads_corpus:
            corpora = list(pd.Series(items).groupby(keys).indices.values())
            parts = [_measure(metric, [items[at] for at in rows]) for rows in progress(corpora, metric.name)]
            measured = pd.concat(parts).set_axis(np.concatenate(corpora)).sort_index()
        else:  # most pairs come again at the next threshold
            rows, distinct = pd.factorize(pd.Series([replace(item, threshold=0.0) for item in items]))
            measured = _measure(metric, list(distinct)).iloc[rows].reset_index(drop=True)
        sums = measured.assign(items=1.0).groupby(keys).sum()
        scores = scores_of_rows(metric, sums)
        if metric in STANDARD and "cider_unpenalised" in sums:
            scores["cider_unpenalised"] = sums["cider_unpenalised"] / sums["items"]
        means = scores.groupby(level=0).mean().reindex(list(self.predictions), fill_value=0.0)
        return means if metric in STANDARD else as_columns(metric, means, 1.0, means)

    def counts(self) -> pd.DataFrame:
        found = [event_detection(self.predictions[video.id][:MAX_DENSE_PREDICTIONS], video) for video in self.videos]
        detection = pd.DataFrame(found, index=list(self.predictions))
        return self._diversity().join([self._lengths(), detection]).assign(videos=1.0)

    def warnings(self) -> list[str]:
        warnings = super().warnings()
        if max(map(len, self.predictions.values())) > MAX_DENSE_PREDICTIONS:
            warnings.append(f"only the first {MAX_DENSE_PREDICTIONS:,} predictions of a video are scored")
        return warnings


class NoReferences(SentenceProtocol):
    """Each prediction is an item. The captions themselves decide the language."""

    name = "none"

    def __init__(self, predictions: Predictions, videos: Sequence[Video]) -> None:
        super().__init__(predictions, videos)
        self.english = is_english([item.caption for item in self.items])
        self.tokenizer = self.english_tokenizer if self.english else "intl+char"

    def pair(self, predicted: list[Event], video: Video) -> Iterator[Item]:
        return _unpaired(predicted, video)

    def warnings(self) -> list[str]:
        return []


PROTOCOLS = {each.name: each for each in (SentenceProtocol, ParagraphProtocol, DenseProtocol)}


def looks_at_videos(metric: Metric) -> bool:
    return "pictures" in metric.needs or "features" in metric.needs


def _item_of(true: Event, caption: str, video: Video) -> Item:
    return Item(video.id, caption, true.sentences, statements=true.statements, start=true.start, end=true.end)


def _unpaired(predicted: list[Event], video: Video) -> Iterator[Item]:
    for event in predicted or [Event(("",))]:
        yield Item(video.id, event.sentences[0], (), start=event.start, end=event.end)


def _with_videos(items: list[Item], videos: Sequence[Video], metric: Metric, reader: "SpanReader | None") -> list[Item]:
    """The items, each with the pictures and features that the metric needs."""
    if reader is None:
        raise InputError(f"{metric.name} looks at the videos. Give their folder, with --videos DIR")
    computes_features = "features" in metric.needs and not reader.has_features()
    if computes_features and not metric.backbone:
        raise InputError(f"{metric.name} needs features, and no stream has them. Give the metric a `backbone`")
    if computes_features or "pictures" in metric.needs:
        reader.require_files((item.video for item in items if item.caption.strip()), metric.name)
    by_id = {video.id: video for video in videos}
    shown = []
    for item in items:
        place = by_id[item.video], (item.start, item.end)
        if "pictures" in metric.needs:
            item = replace(item, pictures=partial(reader.pictures, *place))
        if "features" in metric.needs:
            item = replace(item, features=partial(reader.features, *place, str(metric.backbone)))
        shown.append(item)
    return shown


def _as_one_corpus(metric: Metric, items: list[Item]) -> pd.DataFrame:
    """A row for each video. The score of all comes from the sums over their items."""
    sums = _measure(metric, items).assign(items=1.0).groupby(pd.Index([item.video for item in items])).sum()
    if metric in STANDARD:
        return sums.drop(columns="items")
    return as_columns(metric, shares(metric, sums), sums["items"], scores_of_rows(metric, sums))


def _sentences(events: Iterable[Event]) -> list[str]:
    return [text for event in events for text in event.sentences]


def _closeness(event: Event, guess: Event) -> float:
    return 2.0 if (event.start, event.end) == (guess.start, guess.end) else overlap(event, guess)


def _measure(metric: Metric, items: list[Item]) -> pd.DataFrame:
    """The metric's statistics, with a row for each item."""
    found = metric.measure(items)
    try:
        table = np.array([found[name] for name in found], float).T
    except (TypeError, ValueError, IndexError):
        table = np.zeros(0)
    if table.ndim != 2 or len(table) != len(items) or not np.isfinite(table).all():
        raise InputError(
            f"the metric {metric.name}: `statistics` should return {{name: a finite number for each of the "
            f"{len(items):,} captions}}, not {found!r:.80}"
        )
    return pd.DataFrame(table, columns=list(found))
