"""A saved or pretrained model, from a video file to its timed sentences."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.hub import BUILT_IN, SMOL_500M
from vcap_lib.base.settings import validated
from vcap_lib.captioners.base import Captioner, Sizes, make_captioner
from vcap_lib.captioning.cuts import on_cuts
from vcap_lib.captioning.proposers import Propose, named_proposer, within
from vcap_lib.captioning.saved import BANKS, CODE, CONFIG, FREQUENCIES, WEIGHTS, ModelConfig, Tensors, read_model
from vcap_lib.captioning.scenes import find_scenes
from vcap_lib.captioning.spans import GivenEvents, joined
from vcap_lib.captioning.speech import said_in, subtitles_beside
from vcap_lib.captioning.video import FeatureExtractor, VideoFile
from vcap_lib.data.model import Event, Video
from vcap_lib.data.speech import lines_in
from vcap_lib.decoding.decoder import Decoder
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.event_set import EventSet
from vcap_lib.features.events import Span, Timeline
from vcap_lib.features.whisper import Whisper, WhisperSettings
from vcap_lib.models.adapters import ADAPTER_CONFIG
from vcap_lib.models.discriminators import build_discriminator
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.retrieval.bank import Bank
from vcap_lib.retrieval.retriever import Retriever
from vcap_lib.retrieval.spoken import spoken_text
from vcap_lib.text.cider import Cider, Frequencies
from vcap_lib.text.sentences import polished
from vcap_lib.text.vectors import load_vectors
from vcap_lib.text.vocabulary import Vocabulary
from vcap_lib.training.networks import with_weights

PACKAGED = Path(__file__).with_name("packaged")
BREVITY = 3.0  # chosen on the validation clips of msrvtt-1k; more begins to break phrases off
_HUB_NAME = re.compile(r"(?P<owner>\w[\w.-]*)/\w[\w.-]*")


class Model:
    """`folder` is a model that a run saved, "small", or a pretrained model's hub name or folder.

    `settings` change those of a pretrained model, such as its `prompt`. With `tidy`, sentences get a capital and a full
    stop, and blank stretches none. A run's model is not tidy unless that is asked for, so it says what its study said.
    A model that carries its author's own code is refused without `trust_code`, since opening it runs that code.
    With the setting `endpoint`, `folder` may be a model's name on that server. No other server is ever asked.
    `whisper` changes how speech is recognised, as in {"model": "openai/whisper-base", "language": "en"}.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        tidy: bool | None = None,
        trust_code: bool = False,
        whisper: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        source = folder or SMOL_500M
        endpoint = settings.get("endpoint")
        saved = saved_folder(source) if endpoint is None or (Path(source).expanduser() / CONFIG).is_file() else None
        if endpoint and not folder and "model" not in settings:
            raise InputError("--endpoint needs --model: the name that the server knows the model by")
        self._folder = saved or PACKAGED
        self.name = str(settings.get("model", source))
        self._tidy = self._folder == PACKAGED if tidy is None else tidy
        self._config, self._tensors = read_model(saved, trust_code) if saved else _pretrained(source, endpoint)
        self._captioner = make_captioner(self._config.captioner, self._config.options, self._config.seed)
        if settings:
            self._captioner = self._captioner.adjusted(settings)
        if not endpoint and (stored := getattr(self._captioner.settings, "endpoint", None)):
            raise InputError(f"{source}: this model sends frames to a server. To allow that, add --endpoint {stored}")
        self._vocabulary = Vocabulary(self._config.words)
        self._extractor = self._load_extractor()
        self._proposer = self._load_proposer()
        self._retriever = self._load_retriever()
        # Where nothing is said, a pretrained model's prompt stays as it is. So one copy of it serves all calls.
        self._is_pretrained = self._config.captioner == "vlm"
        self._writer = self._captioner.adjusted({"speech": True}) if self._is_pretrained else self._captioner
        self._decoder = self._load_decoder(self._writer)
        changes = validated(TypeAdapter(WhisperSettings), whisper or {}, "whisper").model_dump(exclude_unset=True)
        self._whisper = Whisper(self._config.whisper.model_copy(update=changes))
        self._given = GivenEvents()

    def caption(
        self,
        video: str | Path,
        events: str | Path | Sequence[tuple[float, float]] = "auto",
        encoding: str | None = None,
        columns: str | None = None,
        speech: bool = False,
    ) -> Video:
        """`events` is "auto", "whole", a file of events, or pairs of start and end in seconds.

        "auto" asks the model's own proposer, or else goes by the video's scenes. `encoding` is for a file of events
        that is not Unicode, and `columns` names its keys, as in "start=t0,end=t1".
        The result's id is the file's stem, and each of its events has one sentence.

        With `speech`, the model is given what is said in each event, from the video's subtitles if it has any and else
        from Whisper. A model that learnt from speech always is.
        """
        reads_speech = self._reads_speech(speech)
        path = Path(video).expanduser()
        given = self._given.spans(path, events, encoding, columns)
        file = self._open(path, finds_events=not given)

        spans = self._given_spans(file, given) if given else self._found_spans(file)
        timed = []
        if spans:
            event_set = self._make_events(file, spans, skips_blanks=self._tidy and bool(given))
            if reads_speech:
                event_set = self._with_speech(event_set, said_in(path, self._whisper, encoding), spans)
            elif self._is_pretrained:
                event_set = self._with_speech(event_set, [], spans)
            timed = self._describe(event_set, spans)

        if not given and (self._tidy or not self._proposer):
            timed = joined(timed)
        return Video(path.stem, tuple(timed), round(file.duration, 3))

    def key(self) -> dict[str, Any]:
        """All that its sentences depend on, beside the video and its events. A `Path` stands for its content."""
        files = [self._folder / name for name in (CONFIG, WEIGHTS, FREQUENCIES, BANKS, CODE)]
        return self._captioner.writing_key() | {"saved": [file for file in files if file.exists()], "tidy": self._tidy}

    def speech_key(self, video: Path, speech: bool = False) -> dict[str, Any]:
        """What `key` lacks for this video where speech is read."""
        if not self._reads_speech(speech):
            return {}
        return {"subtitles": subtitles_beside(video), "whisper": dict(self._whisper.settings)}

    @property
    def videos_at_once(self) -> int:
        """How many threads may call `caption` together. Only a served model takes more than one."""
        settings = self._captioner.settings
        return settings.concurrency if getattr(settings, "endpoint", None) else 1

    def usage(self) -> str | None:
        """A line on the requests, tokens and time of a served model, once it has been asked."""
        return self._writer.usage()

    def _reads_speech(self, is_asked: bool) -> bool:
        if self._is_pretrained:
            return is_asked or "speech" in self._captioner.needs
        if is_asked and not self._config.reads_speech:
            raise InputError(
                f"{self.name}: this model cannot read speech. "
                "Use a pretrained model, or one that learnt from a study's `data.speech`"
            )
        return self._config.reads_speech

    def _open(self, path: Path, finds_events: bool) -> VideoFile:
        """After the first pass. If features are sure to be needed, that pass extracts them."""
        file = VideoFile(path, self._extractor, finds_events)
        reads_features = "features" in self._captioner.needs and self._config.read
        if reads_features or (finds_events and not self._proposer and not file.is_short()):
            file.embed_video(next(iter(self._extractor.streams)))
        else:
            file.scan()
        return file

    def _given_spans(self, file: VideoFile, given: Sequence[Span]) -> list[Span]:
        """In order and cut to the video. If tidy, without those that are wholly blank."""
        spans = file.within(given)
        return [span for span in spans if file.blanks.filled(span)] if self._tidy else spans

    def _found_spans(self, file: VideoFile) -> list[Span]:
        """By the model's own proposer, or else scene by scene."""
        cuts = file.cuts.found()
        stream = self._config.proposer.stream if self._config.proposer else next(iter(self._extractor.streams))
        rows = partial(file.embed_video, stream)

        spans = [(0.0, file.duration)]
        if self._proposer:
            timeline = Timeline(file.path.stem, file.duration, rows)
            spans = within(timeline, self._proposer(timeline))
        if self._tidy:
            spans = on_cuts((part for span in spans for part in file.blanks.filled(span)), cuts, file.duration)
        if not self._proposer:
            look = partial(file.embed_frames, stream)
            _, scale = self._extractor.moments[stream]
            spans = [scene for span in spans for scene in find_scenes(span, cuts, rows, look, scale)]
        return sorted(Event((), *span).span(file.duration) for span in spans)

    def _make_events(self, file: VideoFile, spans: Sequence[Span], skips_blanks: bool) -> EventSet:
        """With `skips_blanks`, the captioner is shown only the longest part of each span that is not blank."""
        if skips_blanks:
            spans = [max(file.blanks.filled(span), key=lambda part: part[1] - part[0]) for span in spans]
        config = self._config
        k_aux = config.k_aux if config.borrow_from == "banks" else None
        events = file.events(spans, config.read, self._vocabulary, config.max_words, self._retriever, k_aux)
        vectors = partial(load_vectors, self._word_vectors)
        return replace(events, load_word_vectors=vectors, borrow_from=config.borrow_from)

    def _with_speech(self, events: EventSet, lines: Sequence[Event], spans: Sequence[Span]) -> EventSet:
        """The events with the lines that are said in their spans, and with those lines' phrases if they are read."""
        said = [lines_in(lines, *span) for span in spans]
        events = replace(events, load_speech=lambda: said)
        if self._config.k_aux and self._config.borrow_from == "speech":
            vectors = events.load_word_vectors()
            return replace(events, auxiliary=spoken_text(said, self._vocabulary.words, vectors))
        return events

    def _describe(self, events: EventSet, spans: Sequence[Span]) -> list[Event]:
        """A sentence for each event, with the times of its span."""
        (described,) = self._decoder.describe(events, events.split(None)).values()
        timed = []
        for event, (start, end) in zip(described, spans, strict=True):
            sentence = polished(event.sentences[0]) if self._tidy else event.sentences[0]
            timed.append(Event((sentence,), round(start, 3), round(end, 3)))
        return timed

    def _load_extractor(self) -> FeatureExtractor:
        """A model without streams finds a video's scenes as the packaged one does."""
        config, tensors = (self._config, self._tensors) if self._config.streams else read_model(PACKAGED)
        for name, stream in config.streams.items():
            if not stream.backbone:
                origin = "labels" if stream.from_label else "stored features, and its study names no `backbone`"
                raise InputError(
                    f"{self._folder}: this model cannot watch a video. Its stream '{name}' comes from {origin}"
                )
        moments = {name: (tensors["means"][name].numpy(), float(tensors["scales"][name])) for name in config.streams}
        return FeatureExtractor(config.streams, config.steps, moments, config.from_text)

    def _load_proposer(self) -> Propose | None:
        saved = self._config.proposer
        if not saved:
            return None
        try:
            return named_proposer(saved.name, saved.options).load(self._tensors.get("proposer", {}))
        except (KeyError, RuntimeError):
            raise InputError(f"{self._folder / WEIGHTS}: does not hold the proposer that {CONFIG} describes") from None

    @property
    def _word_vectors(self) -> Path | None:
        return self._folder / self._config.word_vectors if self._config.word_vectors else None

    def _load_retriever(self) -> Retriever | None:
        config = self._config
        if not config.retrieval:
            return None
        bank = Bank(sorted((self._folder / BANKS).glob("[0-9]*")))
        return Retriever(bank, config.retrieval, partial(load_vectors, self._word_vectors))

    def _load_decoder(self, captioner: Captioner) -> Decoder:
        config = self._config
        widths = {name: len(self._extractor.moments[name][0]) for name in config.read}
        discriminators = {}
        try:
            sizes = Sizes(widths, len(self._vocabulary), config.max_words)
            captioner.load(self._tensors.get("captioner", {}), lambda: sizes)
            for kind in DISCRIMINATORS:
                if kind in config.selector.weights:
                    width = config.discriminator_widths.get(kind, config.discriminators.width)
                    settings = config.discriminators.model_copy(update={"width": width})
                    network = build_discriminator(kind, settings, widths, sizes.vocabulary)
                    discriminators[kind] = with_weights(
                        f"the {kind} discriminator", network, self._tensors.get(kind, {})
                    )
        except InputError as error:
            raise InputError(f"{self._folder / WEIGHTS}: {error}") from None
        cider = Cider(Frequencies.read(self._folder / FREQUENCIES)) if config.selector.needs_frequencies else None
        return Decoder(captioner, config.selector, config.decoding, config.seed, discriminators, cider)


def saved_folder(name: str | Path) -> Path | None:
    """The saved model that a name stands for, or None for a pretrained one. Built-in names never mean a folder."""
    if name == "small":
        return PACKAGED
    if name in BUILT_IN:
        return None
    folder = Path(name).expanduser()
    if (folder / CONFIG).is_file():
        return folder
    match = _HUB_NAME.fullmatch(name) if isinstance(name, str) else None
    is_on_hub = match is not None and not Path(match["owner"]).exists()
    is_pretrained = (folder / "config.json").is_file() or (folder / ADAPTER_CONFIG).is_file()
    return None if is_on_hub or is_pretrained else folder


def pretrained_options(model: str, endpoint: str | None = None) -> dict[str, Any]:
    """The settings of `vlm` with which a pretrained model captions a video."""
    options: dict[str, Any] = {"brevity": BREVITY} if endpoint is None else {"endpoint": endpoint}
    return options | {"model": model, "frames": 2, "seconds_per_frame": 4}


def _pretrained(name: str | Path, endpoint: str | None) -> tuple[ModelConfig, Tensors]:
    """As a study without streams would have saved it."""
    model = name if isinstance(name, str) else str(name.expanduser().resolve())
    own = {
        "captioner": "vlm",
        "options": pretrained_options(model, endpoint),
        "selector": SelectorSettings(search="greedy"),
        "streams": {},
        "read": [],
        "retrieval": None,
        "k_aux": None,
    }
    return read_model(PACKAGED)[0].model_copy(update=own), {}
