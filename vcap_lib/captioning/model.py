"""A stored model, from a video file to its timed sentences."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from torch import nn

from vcap_lib.base.device import best_device
from vcap_lib.base.errors import InputError
from vcap_lib.captioning.answers import Answers
from vcap_lib.captioning.blueprint import Blueprint
from vcap_lib.captioning.events import joined
from vcap_lib.captioning.footage import Reading
from vcap_lib.captioning.given import GivenEvents
from vcap_lib.captioning.narrator import Narrator
from vcap_lib.captioning.proposers import Propose, named_proposer
from vcap_lib.captioning.sources import PACKAGED, folder_of, pretrained
from vcap_lib.captioning.stored import BANKS, FREQUENCIES, WEIGHTS, CarriedProposer, Description, Tensors, read_model
from vcap_lib.captioning.vlm.captioner import VlmCaptioner
from vcap_lib.captioning.watched import Eyes, WatchedFootage
from vcap_lib.data.model import Event, Video
from vcap_lib.decoding.stepping import NetworkCaptioner
from vcap_lib.decoding.turns import Captioner
from vcap_lib.models.discriminators import build_discriminator
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.models.vlm import Vlm, VlmSettings
from vcap_lib.retrieval.bank import Bank
from vcap_lib.retrieval.retriever import Retriever
from vcap_lib.text.cider import Cider, Frequencies
from vcap_lib.text.sentences import polished
from vcap_lib.text.vectors import load_vectors
from vcap_lib.text.vocabulary import Vocabulary


class Model:
    """`folder` is a model that a run saved, "small", or a pretrained model's hub name or folder.

    `settings` change those of a pretrained model, such as its `prompt`. With `tidy`, sentences get a capital and a full
    stop, and blank stretches none. A run's model is not tidy unless that is asked for, so it says what its study said.

    A model with parts of its author's own carries their code, and opening it runs that code.
    """

    def __init__(self, folder: str | Path | None = None, *, tidy: bool | None = None, **settings: Any) -> None:
        source = folder or VlmSettings().model
        self._folder = (saved := folder_of(source)) or PACKAGED
        self._tidy = self._folder == PACKAGED if tidy is None else tidy
        stored, tensors = self._stored, self._tensors = read_model(saved) if saved else pretrained(source)
        self._blueprint = Blueprint.named(stored.captioner, stored.options)
        if settings:
            if not self._blueprint.is_pretrained:
                raise InputError(f"{source}: only a pretrained model takes the setting '{min(settings)}'")
            free = {"one_sentence": False, "brevity": 0} if "prompt" in settings else {}  # it may ask for length
            free |= {"seconds_per_frame": 0} if "frames" in settings else {}
            self._blueprint = Blueprint.named(stored.captioner, stored.options | free | settings)
        for name, stream in stored.streams.items():
            if not stream.backbone:
                raise InputError(
                    f"{self._folder}: this model cannot watch a video. Its stream '{name}' comes from "
                    + ("labels" if stream.from_label else "stored features, and its study names no `backbone`")
                )
        # A pretrained model needs no stream, and finds events as the packaged one does.
        borrows = self._blueprint.is_pretrained and not stored.streams
        self._eyes = _eyes(*read_model(PACKAGED) if borrows else (stored, tensors))
        if stored.proposer:
            self._eyes = replace(
                self._eyes, propose=self._load_proposer(stored.proposer), proposer_stream=stored.proposer.stream
            )
        self._reading = Reading({name: stored.streams[name] for name in stored.read}, stored.max_words, stored.k_aux)
        self._vocabulary, self._given = Vocabulary(stored.words), GivenEvents()
        self._narrator, self._retriever = self._load_narrator(), self._load_retriever()

    def caption(self, video: str | Path, events: str | Path | Sequence[tuple[float, float]] = "auto") -> Video:
        """`events` is "auto", "whole", a file of events, or pairs of start and end in seconds.

        "auto" asks the model's own proposer, or else goes by the video's scenes. The result's id is the file's stem,
        and each of its events has one sentence.
        """
        path = Path(video).expanduser()
        given, parts = self._given.spans(path, events), (self._eyes, self._reading, self._vocabulary, self._retriever)
        footage = WatchedFootage(path, given, *parts, self._blueprint.is_network, self._tidy)
        # A name would seed the samples, and a caption should not change when its file is renamed.
        said = self._narrator.describe(footage, {"": range(len(footage.spans))})[""] if footage.spans else []
        sentences = (polished(event.sentences[0]) if self._tidy else event.sentences[0] for event in said)
        pairs = zip(sentences, footage.times, strict=True)
        timed = (Event((sentence,), round(start, 3), round(end, 3)) for sentence, (start, end) in pairs)
        joins = not given and (self._tidy or not self._stored.proposer)
        return Video(path.stem, tuple(joined(timed) if joins else timed), round(footage.duration, 3))

    def _load_proposer(self, carried: CarriedProposer) -> Propose:
        try:
            return named_proposer(carried.name, carried.options).load(self._tensors.get("proposer", {}))
        except (KeyError, RuntimeError):
            raise InputError(
                f"{self._folder / WEIGHTS}: does not hold the proposer that model.json describes"
            ) from None

    def _load_narrator(self) -> Narrator:
        stored, blueprint = self._stored, self._blueprint
        sizes = {name: len(self._eyes.moments[name][0]) for name in stored.read}, len(self._vocabulary)
        captioner: Captioner
        if blueprint.is_network:
            captioner = NetworkCaptioner(self._loaded("captioner", blueprint.network(*sizes)))
        elif blueprint.is_pretrained:
            captioner = VlmCaptioner(cache(partial(Vlm, blueprint.part, tuned=self._tensors.get("captioner", {}))))
        else:
            captioner = blueprint.function(stored.seed, Answers())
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


def _eyes(stored: Description, tensors: Tensors) -> Eyes:
    moments = {name: (tensors["means"][name].numpy(), float(tensors["scales"][name])) for name in stored.streams}
    return Eyes(stored.streams, stored.steps, moments, stored.from_text)
