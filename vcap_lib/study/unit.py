"""One variant with one seed, or one file of an outside system: what notebooks and programs read results through."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from torch import nn

from vcap_lib.base.errors import InputError, some, unknown
from vcap_lib.cache.builder import Builder
from vcap_lib.cache.stage import Stage, downstream, upstream
from vcap_lib.captioners.network import NetworkCaptioner, attention_maps
from vcap_lib.data.banks import picture_bytes
from vcap_lib.data.columns import Columns
from vcap_lib.data.dataset import Dataset
from vcap_lib.data.model import SPLITS, CaptionedImage, Video
from vcap_lib.data.predictions import Predictions, read_predictions, with_ids_of
from vcap_lib.decoding.selectors import Choice, score_table
from vcap_lib.evaluation.scoring import Result, pair
from vcap_lib.event_set import EventSet
from vcap_lib.features.events import Span, Timeline
from vcap_lib.features.frames import event_pictures, open_picture
from vcap_lib.models.network import Network
from vcap_lib.study.export import export
from vcap_lib.study.pipeline import Pipeline
from vcap_lib.study.settings import StudySettings
from vcap_lib.study.stages.events import frame_layout
from vcap_lib.study.stages.proposals import timeline
from vcap_lib.text.phrases import Phrase
from vcap_lib.text.vectors import load_vectors
from vcap_lib.text.vocabulary import Vocabulary


class Unit:
    """Each method builds the stages that it needs, or loads them from the cache. Get one from `Study.unit`.

    An event is given as its video and its position in that video, counted from 0.
    """

    def __init__(self, variant: str, pipeline: Pipeline, builder: Builder) -> None:
        self.variant = variant
        self.seed = pipeline.seed
        self._pipeline = pipeline
        self._builder = builder

    @cached_property
    def settings(self) -> StudySettings:
        """The variant's settings, with its own selector filled in."""
        return self._pipeline.settings.model_copy(update={"selector": self._pipeline.own_selector})

    def _built[S: Stage](self, stage: S) -> S:
        return self._builder.built(stage)

    def _dataset(self) -> Dataset:
        self._builder.build([self._pipeline.sources.demo])
        return self._pipeline.sources.dataset

    def _events(self) -> EventSet:
        """The annotated ones, as the captioner is given them. It trains nothing."""
        stage = self._pipeline.captioner
        return stage.events.open(self._builder, stage.chosen(self.videos("train")).max_words)

    def _number(self, video: Video, position: int) -> int:
        """The event's number in the stages that hold features and phrases."""
        pipeline = self._pipeline
        first = 0
        for each in self._built(pipeline.pooled if self.settings.streams else pipeline.listing).videos:
            if (each.split, each.id) == (video.split, video.id):
                return range(first, first + len(each.events))[position]
            first += len(each.events)
        raise InputError(f"the video '{video.id}' has no features in this study")

    def videos(self, split: str) -> list[Video]:
        """The videos of "train", "val" or "test" that the variant can use."""
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        return [video for video in self._built(self._pipeline.listing).videos if video.split == split]

    def remarks(self) -> list[str]:
        """What was repaired or skipped, with counts and names."""
        pipeline = self._pipeline
        found = [self._dataset().remarks, self._built(pipeline.listing).remarks()]
        if pipeline.proposals and pipeline.proposals.is_finished():
            found.append(pipeline.proposals.remarks())
        if pipeline.uses_bank:
            found += [self._built(bank).remarks() for bank in pipeline.banks]
        return [line for remarks in found for line in remarks.lines()]

    def proposals(self, split: str = "val") -> dict[str, list[Span]]:
        """The spans that are described in each video of "val" or "test": the proposer's, or else the true ones."""
        if split not in ("val", "test"):
            raise unknown("split", split, ("val", "test"))
        described = self._built(self._pipeline.proposals or self._pipeline.listing).videos
        spans = {video.id: [(e.start, e.end) for e in video.events] for video in described if video.split == split}
        return {video.id: spans.get(video.id, []) for video in self.videos(split)}

    def timeline(self, video: Video) -> Timeline:
        """The video as a proposer is shown it."""
        pipeline = self._pipeline
        stream = pipeline.annotated.streams[pipeline.stream_name(self.settings.proposers.stream)]
        self._builder.build([stream.stage])
        return timeline(video, stream)

    def file(self, video: Video) -> Path | None:
        """The video's file or folder of frames, where the study has it."""
        return self._dataset().media.get(video.id)

    def pictures(self, video: Video, count: int = 1) -> list[list[Image.Image]]:
        """For each event, `count` frames spread over it; none where the study has no video files."""
        return event_pictures(self.file(video), video, count, *frame_layout(self._pipeline.settings.streams))

    def steps(self, video: Video, position: int = 0, stream: str | None = None) -> np.ndarray:
        """The event's pooled features (steps, width)."""
        number = self._number(video, position)
        features = self._pipeline.pooled.features[self._pipeline.stream_name(stream)]
        return np.array(features.steps[number, : features.lengths[number]])

    def neighbours(self, video: Video, position: int = 0) -> list[tuple[CaptionedImage, float]]:
        """The event's nearest bank entries with their cosines."""
        found = self._built(self._pipeline.neighbours).neighbours
        return [(found.retriever.bank[row], cosine) for row, cosine in found.hits[self._number(video, position)]]

    def bank_picture(self, entry: CaptionedImage) -> Image.Image | None:
        """The picture of one of `neighbours`, where it has one."""
        if entry.file:
            try:
                return open_picture(picture_bytes(self._pipeline.sources.path(str(entry.file)), entry.member), entry.id)
            except (OSError, InputError):
                return None  # the vectors outlive the pictures, which are large and often deleted
        video = next((video for video in self.videos("train") if video.id == entry.id), None)
        return next(iter(self.pictures(video)[int(entry.member)]), None) if video and entry.member else None

    def retrieved(self, video: Video, position: int = 0) -> list[str]:
        """The ten closest of the event's retrieved captions, after reordering."""
        return self._built(self._pipeline.phrases).auxiliary.captions(self._number(video, position))

    def phrases(self, video: Video, position: int = 0) -> list[Phrase]:
        """The phrases of the event's first `k_aux` retrieved captions, or of its speech."""
        auxiliary = self._built(self._pipeline.phrases).auxiliary
        return auxiliary.phrases(self._number(video, position), self.settings.k_aux)

    def speech(self, video: Video, position: int = 0) -> list[str]:
        """The lines that are said in the event."""
        return self._built(self._pipeline.speech).lines([video])[position]

    def vocabulary(self) -> Vocabulary:
        return self._built(self._pipeline.vocabulary).vocabulary

    def word_vectors(self) -> object:
        """The study's gensim vectors."""
        return load_vectors(self._pipeline.sources.file(self.settings.text.vectors))

    def clusters(self) -> pd.DataFrame:
        """A row a word, in the vocabulary's order: word, cluster, cosine to its centre, borrowed_from, vector."""
        return self._built(self._pipeline.clusters).table

    def captioner(self) -> Network:
        """The trained network. A function or a pretrained model has none."""
        captioner = self._pipeline.captioner.load(self._builder)
        if not isinstance(captioner, NetworkCaptioner):
            raise InputError(f"{captioner} is no word-by-word network")
        return captioner.network

    def discriminators(self) -> list[str]:
        """The kinds that the variant's own selector uses."""
        return list(self._pipeline.predictions(self._pipeline.own_selector, "test").discriminators)

    def discriminator(self, kind: str) -> nn.Module:
        """The trained network of this kind."""
        return self._pipeline.discriminator(kind).load(self._builder)

    def history(self, discriminator: str | None = None) -> pd.DataFrame:
        """A row of figures an epoch, of the captioner or of one kind of discriminator. A function has none."""
        stage = self._pipeline.discriminator(discriminator) if discriminator else self._pipeline.captioner
        return pd.DataFrame(self._built(stage).history() or {"epoch": []}).set_index("epoch")

    def predictions(self, split: str = "val", selector: str | None = None) -> Predictions:
        """Each video's events with their sentences, by `selector` or else the variant's own."""
        return self._built(self._pipeline.predictions(selector or self._pipeline.own_selector, split)).predictions()

    def result(self, split: str = "val", selector: str | None = None) -> Result:
        """The scores of `predictions`, with each video's statistics."""
        return self._pipeline.scores(selector or self._pipeline.own_selector, split).result(self._builder)

    def forget(self, stage: str) -> None:
        """Drop this stage and all that follows from it from the cache, as `vcap run --force` does."""
        stages: list[Stage] = []
        for selector in self.settings.selectors:
            with suppress(InputError):  # it needs a bank, and the study has none
                stages += [self._pipeline.scores(selector, split) for split in self.settings.data.held_out]
        for each in stages_from(stages, [stage]):
            each.forget()
        self._pipeline = self._pipeline.afresh()

    def save_model(self, folder: str | Path) -> Path:
        """Write the captioner and all that its selector needs, for `Model` and `vcap caption --model`."""
        path = Path(folder).expanduser().resolve()
        export(self._pipeline, self._builder, self.variant, path)
        return path

    def candidates(self, video: Video, selector: str | None = None) -> list[pd.DataFrame]:
        """For each described event, the distinct sentences drawn, with each scorer's opinion; the winner first."""
        stage = self._pipeline.predictions(selector or self._pipeline.own_selector, "test")
        decoder = stage.decoder(self._builder)
        events = stage.open_events(self._builder)
        tables = []

        def watch(choice: Choice) -> None:
            tables.append(pd.DataFrame(score_table(choice, decoder.scorers(events), decoder.weights)))

        with self._builder.watching_inputs(stage.captioner):  # a function's answers are stored
            decoder.describe(events, {video.id: _described(events, video)}, watch)
        return [table.sort_values(["total", "drawn"], ascending=False, ignore_index=True) for table in tables]

    def attention(self, video: Video, sentences: list[str]) -> list[pd.DataFrame]:
        """For each described event, the weight on each phrase (rows; the last is "no bias") at each word (columns)."""
        pipeline = self._pipeline
        events = pipeline.captioner.open_events(self._builder, pipeline.as_proposed(pipeline.events))
        numbers = _described(events, video)
        words = [tuple(events.vocabulary.encode(sentence)) for sentence in sentences]
        maps = attention_maps(self.captioner(), events, numbers, words)
        tables = []
        for number, weights, sentence in zip(numbers, maps, words, strict=True):
            phrases = events.auxiliary.phrases(number, events.k_aux) if events.auxiliary else []
            slots = [*(phrase.text for phrase in phrases), "no bias"]
            tables.append(pd.DataFrame(weights.T, slots, events.vocabulary.words_of(sentence)))
        return tables


def _described(events: EventSet, video: Video) -> range:
    """The numbers of the video's events, or of those that were proposed for it."""
    numbers = events.split(video.split).get(video.id)
    if numbers is None:
        raise InputError(f"no event is proposed for the video '{video.id}'")
    return numbers


def stages_from(targets: list[Stage], names: list[str]) -> list[Stage]:
    """Among what the targets need, the stages with these names, and all that follow from them."""
    known = dict.fromkeys(stage.name for stage in upstream(targets, on_request=True))
    for name in names:
        if name not in known:
            raise unknown("stage", name, known)
    return downstream(targets, names)


class System:
    """One file of `systems`. It answers as a `Unit` does, on the videos of the unit `beside` it."""

    def __init__(self, name: str, seed: int, file: Path, beside: Unit) -> None:
        self.variant = name
        self.seed = seed
        self.settings = beside.settings
        self._file = file
        self._beside = beside

    @cached_property
    def _said(self) -> Predictions:
        dataset = self._beside._dataset()
        tested = [video.id for video in dataset.split("test")]
        columns = Columns(self.settings.system_columns.get(self.variant))
        said = read_predictions(self._file, dataset.split("test"), self.settings.data.encoding, columns=columns)
        columns.require_found()
        said = with_ids_of(said, dict.fromkeys(video.id for video in dataset.videos))
        if not any(video.id in said for video in dataset.videos if video.split != "train"):
            raise InputError(
                f"{self._file}: holds no caption of a validation or test video, such as {some(tested, 2)}. "
                f"It has {some(said, 2) or 'none'}"
            )
        return {name: events for name, events in said.items() if events}

    def coverage(self) -> str:
        """How many videos it has captions of. It refuses a file that cannot be scored, and builds nothing."""
        dataset = self._beside._dataset()
        for split in self.settings.data.held_out:
            videos = dataset.split(split)
            if any(video.id in self._said for video in videos):
                try:
                    pair(self._said, videos, self.settings.protocol)
                except InputError as error:
                    raise InputError(f"{self._file}: {error}") from None
        return f"system {self.variant} ({self._file.name}): captions of {dataset.coverage(self._said)}"

    def predictions(self, split: str = "val", selector: str | None = None) -> Predictions:
        return {video.id: self._said[video.id] for video in self._beside.videos(split) if video.id in self._said}

    def result(self, split: str = "val", selector: str | None = None) -> Result:
        said = self.predictions(split)
        if not said:
            raise InputError(f"{self._file}: holds no caption of a {split} video")
        return self._beside._pipeline.scores_of(said, split, self.variant).result(self._beside._builder)

    def discriminators(self) -> list[str]:
        return []

    def history(self) -> pd.DataFrame:
        return pd.DataFrame()
