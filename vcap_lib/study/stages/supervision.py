"""Learning from fewer labelled videos, from captions without videos, or from both."""

import random
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from vcap_lib.base.arrays import unit_length
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.data.model import Event, Remarks, Video
from vcap_lib.features.events import EventFeatures
from vcap_lib.retrieval.bank import Bank
from vcap_lib.study.stages.banks import FileBankStage, refuse_held_out_captions
from vcap_lib.study.stages.events import AnnotatedStage, EventStage

if TYPE_CHECKING:
    from vcap_lib.cache.builder import Builder


class SupervisionStage(EventStage):
    """The entries of `texts` as training videos, then `labelled` of the true ones, then the other splits.

    Text and video vectors lie in two separate cones. Each is centred on its own mean, which brings them together.
    """

    name = "supervision"

    def __init__(self, annotated: AnnotatedStage, labelled: int | None, texts: FileBankStage | None, seed: int) -> None:
        if labelled == 0 and not texts:
            raise InputError("without labelled videos, supervision.captions must name a file of captions to learn from")
        self.sources = annotated.sources
        self.annotated = annotated
        self.labelled = labelled
        self.texts = texts
        self.seed = seed
        super().__init__(annotated.cache, {"videos": labelled, "seed": seed if labelled else None}, [annotated, texts])
        self.reads = self.inputs

    @cached_property
    def _bank(self) -> Bank:
        assert self.texts
        return Bank([self.texts.folder])

    def require_enough(self, videos: int) -> None:
        if (self.labelled or 0) > videos:
            raise InputError(
                f"supervision.videos is {self.labelled:,}, which is more than the {videos:,} training videos"
            )

    def make(self, builder: "Builder") -> None:
        names = [video.id for video in self.annotated.videos if video.split == "train"]
        self.require_enough(len(names))
        if self.texts:
            refuse_held_out_captions(self._bank, self.annotated.videos)
            if [each.width for each in self.annotated.features.values()] != [self._bank.width]:
                raise InputError("learning from captions alone needs exactly one stream, made by their SigLIP backbone")
        # One shuffle for every count, so that a smaller set is part of each larger one.
        random.Random(self.seed).shuffle(names)
        write_json(self.folder / "videos.json", {"format": 1, "labelled": sorted(names[: self.labelled])})

    @cached_property
    def _kept(self) -> list[bool]:
        labelled = set(read_json(self.folder / "videos.json")["labelled"])
        return [video.split != "train" or video.id in labelled for video in self.annotated.videos]

    @cached_property
    def text_count(self) -> int:
        return len(self._bank) if self.texts else 0

    @cached_property
    def videos(self) -> list[Video]:
        kept = [video for video, keep in zip(self.annotated.videos, self._kept, strict=True) if keep]
        entries = (self._bank[row] for row in range(self.text_count))
        return [Video(f"text:{entry.id}", (Event(entry.captions),), split="train") for entry in entries] + kept

    @cached_property
    def features(self) -> dict[str, EventFeatures]:
        rows = np.repeat(self._kept, [len(video.events) for video in self.annotated.videos])
        if not self.texts:
            return {name: each.only(rows) for name, each in self.annotated.features.items()}
        ((name, seen),) = self.annotated.features.items()
        texts = np.concatenate(list(self._bank.blocks()), dtype=np.float32)
        vectors = np.concatenate([unit_length(texts - texts.mean(0)), seen.only(rows).directions()])
        return {name: EventFeatures.of_directions(vectors)}

    def remarks(self) -> Remarks:
        return Remarks(self.annotated.remarks().names | (self.texts.remarks().names if self.texts else {}))
