"""A stored model, from a video file to its timed sentences."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torch import nn

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.captioning.answers import Answers
from vcap_lib.captioning.blueprint import Blueprint
from vcap_lib.captioning.footage import Reading
from vcap_lib.captioning.given import GivenEvents
from vcap_lib.captioning.narrator import Narrator
from vcap_lib.captioning.stored import BANKS, FREQUENCIES, WEIGHTS, read_model
from vcap_lib.captioning.watched import Eyes, WatchedFootage
from vcap_lib.data.model import Video
from vcap_lib.decoding.stepping import NetworkCaptioner
from vcap_lib.decoding.turns import Captioner
from vcap_lib.models.discriminators import DISCRIMINATORS, build_discriminator
from vcap_lib.retrieval.bank import Bank
from vcap_lib.retrieval.retriever import Retriever
from vcap_lib.text.cider import Cider, Frequencies
from vcap_lib.text.vectors import load_vectors
from vcap_lib.text.vocabulary import Vocabulary

PACKAGED = Path(__file__).with_name("packaged")


class Model:
    """The packaged model, or the one in `folder`, as `vcap run` and `Unit.save_model` leave it.

    A model with parts of its author's own carries their code, and opening it runs that code.
    """

    def __init__(self, folder: str | Path | None = None) -> None:
        self._folder = Path(folder).expanduser() if folder else PACKAGED
        self._stored, self._tensors = read_model(self._folder)
        stored, tensors = self._stored, self._tensors
        for name, stream in stored.streams.items():
            if not stream.backbone:
                raise InputError(
                    f"{self._folder}: this model cannot watch a video. Its stream '{name}' comes from "
                    + ("labels" if stream.from_label else "stored features, and its study names no `backbone`")
                )
        moments = {name: (tensors["means"][name].numpy(), float(tensors["scales"][name])) for name in stored.streams}
        self._eyes = Eyes(stored.streams, stored.steps, moments, stored.from_text)
        self._reading = Reading({name: stored.streams[name] for name in stored.read}, stored.max_words, stored.k_aux)
        self._vocabulary, self._given = Vocabulary(stored.words), GivenEvents()
        self._blueprint = Blueprint.named(stored.captioner, stored.options)
        self._narrator, self._retriever = self._load_narrator(), self._load_retriever()

    def caption(self, video: str | Path, events: str | Path | Sequence[tuple[float, float]] = "auto") -> Video:
        """`events` is "auto", "whole", a file of events, or pairs of start and end in seconds.

        The result's id is the file's stem, and each of its events has one sentence.
        """
        path = Path(video).expanduser()
        parts = self._eyes, self._reading, self._vocabulary, self._retriever
        footage = WatchedFootage(path, self._given.spans(path, events), *parts, looking=self._blueprint.is_network)
        # A name would seed the samples, and a caption should not change when its file is renamed.
        (said,) = self._narrator.describe(footage, {"": range(len(footage.spans))}).values()
        timed = (replace(event, start=round(event.start, 3), end=round(event.end, 3)) for event in said)
        return Video(path.stem, tuple(timed), round(footage.duration, 3))

    def _load_narrator(self) -> Narrator:
        stored, blueprint = self._stored, self._blueprint
        sizes = {name: len(self._eyes.moments[name][0]) for name in stored.read}, len(self._vocabulary)
        captioner: Captioner = (
            NetworkCaptioner(self._loaded("captioner", blueprint.network(*sizes)))
            if blueprint.is_network
            else blueprint.function(stored.seed, Answers())
        )
        discriminators = {
            kind: self._loaded(kind, build_discriminator(kind, stored.discriminators, *sizes))
            for kind in DISCRIMINATORS
            if kind in stored.selector.weights
        }
        cider = Cider(Frequencies.read(self._folder / FREQUENCIES)) if stored.selector.needs_frequencies else None
        return Narrator(captioner, stored.selector, stored.decoding, stored.seed, discriminators, cider)

    def _load_retriever(self) -> Retriever | None:
        if not (settings := self._stored.retrieval):
            return None
        vectors = self._folder / self._stored.word_vectors if self._stored.word_vectors else None
        return Retriever(Bank(sorted((self._folder / BANKS).glob("[0-9]*"))), settings, partial(load_vectors, vectors))

    def _loaded[T: nn.Module](self, part: str, network: T) -> T:
        try:
            network.load_state_dict(self._tensors[part])
        except (KeyError, RuntimeError):
            raise InputError(f"{self._folder / WEIGHTS}: does not hold the {part} that model.json describes") from None
        return network.to(best_device()).eval()
