"""One variant with one seed: what notebooks and programs read results through."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from torch import nn

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.data.banks import picture_bytes
from vcap_lib.data.model import CaptionedImage, Remarks, Video
from vcap_lib.data.predictions import Predictions
from vcap_lib.decoding.selectors import Choice, score_table
from vcap_lib.decoding.stepping import attention_maps
from vcap_lib.evaluation.scoring import Result
from vcap_lib.features.events import Span, Timeline
from vcap_lib.features.frames import event_pictures, open_picture
from vcap_lib.models.network import Network
from vcap_lib.study.export import export
from vcap_lib.study.pipeline import REPORTED_SPLITS, Pipeline
from vcap_lib.study.stage import Stage, following, upstream
from vcap_lib.study.stages.banks import bank_remarks
from vcap_lib.study.stages.material import Material
from vcap_lib.study.stages.proposals import timeline
from vcap_lib.text.phrases import Phrase
from vcap_lib.text.vocabulary import Vocabulary


class Unit:
    """Each method builds the stages that it needs, or loads them from the cache. Get one from `Study.unit`.

    An event is given as its video and its position in that video, counted from 0.
    """

    def __init__(self, variant: str, pipeline: Pipeline) -> None:
        self.variant, self.seed, self.settings = variant, pipeline.seed, pipeline.settings
        self._pipeline = pipeline

    def videos(self, split: str) -> list[Video]:
        """The videos of "train", "val" or "test" that have features."""
        if split not in ("train", "val", "test"):
            raise unknown("split", split, ("train", "val", "test"))
        return [video for video in self._pipeline.material.videos if video.split == split]

    def remarks(self) -> list[str]:
        """What was repaired or skipped, with counts and names."""
        pipeline = self._pipeline
        found: list[Remarks] = [pipeline.sources.dataset.remarks]
        if not pipeline.material.on_request or pipeline.events.is_finished():  # nothing is extracted for a remark
            found.append(pipeline.events.remarks())
        if pipeline.proposals and pipeline.proposals.is_finished():
            found.append(pipeline.proposals.remarks())
        found += map(bank_remarks, pipeline.banks if pipeline.uses_bank else [])
        return [line for remarks in found for line in remarks.lines()]

    @cached_property
    def _first_events(self) -> dict[tuple[str | None, str], int]:
        videos = self._pipeline.material.videos
        starts = np.cumsum([0, *(len(video.events) for video in videos)]).tolist()
        return {(video.split, video.id): start for video, start in zip(videos, starts, strict=False)}

    def _events(self, video: Video) -> range:
        first = self._first_events[video.split, video.id]
        return range(first, first + len(video.events))

    def proposals(self, split: str = "val") -> dict[str, list[Span]]:
        """The spans that are described in each video of "val" or "test": the proposer's, or else the true ones."""
        if split not in REPORTED_SPLITS:
            raise unknown("split", split, REPORTED_SPLITS)
        described = (self._pipeline.proposals or self._pipeline.material).videos
        spans = {video.id: [(e.start, e.end) for e in video.events] for video in described if video.split == split}
        return {video.id: spans.get(video.id, []) for video in self.videos(split)}

    def timeline(self, video: Video) -> Timeline:
        """The video as a proposer is shown it."""
        pipeline = self._pipeline
        return timeline(video, pipeline.annotated.streams[pipeline.stream_name(self.settings.proposers.stream)])

    def _described(self, video: Video, material: Material) -> range:
        """The numbers of the video's events, or of those that were proposed for it."""
        if not self._pipeline.proposals:
            return self._events(video)
        if (events := material.split(str(video.split)).get(video.id)) is None:
            raise InputError(f"no event is proposed for the video '{video.id}'")
        return events

    def file(self, video: Video) -> Path | None:
        """The video's file or folder of frames, where the study has it."""
        return self._pipeline.sources.dataset.media.get(video.id)

    def pictures(self, video: Video, count: int = 1) -> list[list[Image.Image]]:
        """For each event, `count` frames spread over it; none where the study has no video files."""
        stream = next(iter(self.settings.streams.values()))
        return event_pictures(self.file(video), video, count, stream.folder_fps, stream.rows == "events")

    def steps(self, video: Video, position: int = 0, stream: str | None = None) -> np.ndarray:
        """The event's pooled features (steps, width)."""
        features = self._pipeline.events.features[self._pipeline.stream_name(stream)]
        event = self._events(video)[position]
        return np.array(features.steps[event, : features.lengths[event]])

    def neighbours(self, video: Video, position: int = 0) -> list[tuple[CaptionedImage, float]]:
        """The event's nearest bank entries with their cosines."""
        stage = self._pipeline.neighbours
        return [(stage.bank[row], cosine) for row, cosine in stage.neighbours[self._events(video)[position]]]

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
        return self._pipeline.phrases.auxiliary.captions(self._events(video)[position])

    def phrases(self, video: Video, position: int = 0) -> list[Phrase]:
        """The phrases of the event's first `k_aux` retrieved captions."""
        return self._pipeline.phrases.auxiliary.phrases(self._events(video)[position], self.settings.k_aux)

    def vocabulary(self) -> Vocabulary:
        return self._pipeline.vocabulary.vocabulary

    def word_vectors(self) -> object:
        """The study's gensim vectors."""
        return self._pipeline.vectors.load()

    def clusters(self) -> pd.DataFrame:
        """A row a word, in the vocabulary's order: word, cluster, cosine to its centre, borrowed_from, vector."""
        return self._pipeline.clusters.table

    def captioner(self) -> Network:
        """The trained network. A function has none."""
        network = self._pipeline.captioner.network
        assert isinstance(network, Network)
        return network

    def discriminators(self) -> list[str]:
        """The kinds that the variant's own selector uses."""
        return list(self._pipeline.predictions(self.settings.selector, "val").jury.discriminators)

    def discriminator(self, kind: str) -> nn.Module:
        """The trained network of this kind."""
        return self._pipeline.discriminator(kind).network

    def history(self, discriminator: str | None = None) -> pd.DataFrame:
        """A row of figures an epoch, of the captioner or of one kind of discriminator. A function has none."""
        stage = self._pipeline.discriminator(discriminator) if discriminator else self._pipeline.captioner
        return pd.DataFrame(stage.history() or {"epoch": []}).set_index("epoch")

    def predictions(self, split: str = "val", selector: str | None = None) -> Predictions:
        """Each video's events with their sentences, by `selector` or else the variant's own."""
        return self._pipeline.predictions(selector or self.settings.selector, split).predictions()

    def result(self, split: str = "val", selector: str | None = None) -> Result:
        """The scores of `predictions`, with each video's statistics."""
        result = self._pipeline.scores(selector or self.settings.selector, split).result()
        self._pipeline.sources.cache.announce(f"warning: {line}" for line in result.warnings)
        return result

    def forget(self, stage: str) -> None:
        """Drop this stage and all that follows from it from the cache, as `vcap run --force` does."""
        pipeline, stages = self._pipeline, list[Stage]()
        for selector in self.settings.selectors:
            with suppress(InputError):  # it needs a bank, and the study has none
                stages += [pipeline.scores(selector, split) for split in REPORTED_SPLITS]
        if stage not in (known := dict.fromkeys(each.name for each in upstream(stages, also_on_request=True))):
            raise unknown("stage", stage, known)
        for each in following(stages, [stage]):
            each.forget()
        self._pipeline = pipeline.afresh()

    def save_model(self, folder: str | Path) -> Path:
        """Write the captioner and all that its selector needs, for `Model` and `vcap caption --model`."""
        export(self._pipeline, self.variant, folder := Path(folder).expanduser().resolve())
        return folder

    def candidates(self, video: Video, selector: str | None = None) -> list[pd.DataFrame]:
        """For each described event, the distinct sentences drawn, with each scorer's opinion; the winner first."""
        stage = self._pipeline.predictions(selector or self.settings.selector, "val")
        decoder, tables = stage.narrator.decoder(stage.material), []

        def watch(choice: Choice) -> None:
            tables.append(pd.DataFrame(score_table(choice, decoder.scorers, decoder.weights)))

        decoder.describe(stage.material, {video.id: self._described(video, stage.material)}, watch)
        return [table.sort_values(["total", "drawn"], ascending=False, ignore_index=True) for table in tables]

    def attention(self, video: Video, sentences: list[str]) -> list[pd.DataFrame]:
        """For each described event, the weight on each phrase (rows; the last is "no bias") at each word (columns)."""
        words = [tuple(self.vocabulary().encode(sentence)) for sentence in sentences]
        material = self._pipeline.as_proposed(self._pipeline.material)
        events, tables = self._described(video, material), []
        maps = attention_maps(self.captioner(), material, events, words)
        for event, weights, sentence in zip(events, maps, words, strict=False):
            slots = [*(phrase.text for phrase in material.auxiliary.phrases(event, self.settings.k_aux)), "no bias"]
            tables.append(pd.DataFrame(weights.T, slots, self.vocabulary().words_of(sentence)))
        return tables
