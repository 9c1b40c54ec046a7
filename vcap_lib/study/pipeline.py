"""The stages of one variant with one seed, wired together. Nothing is built here."""

from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.plugins import look_up
from vcap_lib.cache.stage import Stage
from vcap_lib.captioners.base import Captioner, Need, make_captioner
from vcap_lib.data.predictions import Predictions
from vcap_lib.data.speech import WHISPER
from vcap_lib.decoding.scorers import SCORERS
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.evaluation.headline import with_headline
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.retrieval.bank import BankSettings
from vcap_lib.study.settings import StudySettings, names_a_file
from vcap_lib.study.stages.banks import BankStage, EventBankStage, FileBankStage
from vcap_lib.study.stages.captioner import CaptionerStage, LossStages
from vcap_lib.study.stages.discriminators import DiscriminatorStage
from vcap_lib.study.stages.events import AnnotatedStage, EventStage, EventStages, StreamSource, VideoList, VideoStage
from vcap_lib.study.stages.predictions import PredictionStage
from vcap_lib.study.stages.proposals import ProposalStage, ProposerStage
from vcap_lib.study.stages.retrieval import NeighbourStage, OrderStage, PhraseStage, SpokenPhraseStage
from vcap_lib.study.stages.scores import ScoreStage
from vcap_lib.study.stages.sources import Sources
from vcap_lib.study.stages.speech import SpeechStage, SubtitleStage, TranscriptStage, WhisperStage
from vcap_lib.study.stages.supervision import SupervisionStage
from vcap_lib.study.stages.text import ClusterStage, FrequencyStage, VocabularyStage
from vcap_lib.training.captioning import OBJECTIVES, ObjectiveSettings
from vcap_lib.training.losses import LOSSES
from vcap_lib.training.rewards import find_reward


class Pipeline:
    def __init__(self, settings: StudySettings, sources: Sources, seed: int, start: "Pipeline | None" = None) -> None:
        """`start` is the pipeline of the variant that `init_from` names."""
        self.settings = settings
        self.sources = sources
        self.seed = seed
        self.start = start
        self._fits_defaults = settings.defaults == "fitted"
        self.discriminator = cache(self._discriminator)
        self.predictions = cache(self._predictions)
        self.scores = cache(self._scores)
        self._neighbours_of = cache(self._search)
        self._phrases_of = cache(self._extract_phrases)

    def afresh(self) -> "Pipeline":
        """The same, with nothing loaded yet."""
        return Pipeline(self.settings, self.sources, self.seed, self.start and self.start.afresh())

    @cached_property
    def model(self) -> Captioner:
        """The captioner before it is fitted."""
        return make_captioner(self.settings.captioner, self.settings.captioner_options(), self.seed)

    def stream_name(self, name: str | None, user: str = "this") -> str:
        """The named stream, or else the first. `user` says what needs it."""
        if not self.settings.streams:
            raise InputError(f"{user} needs features, and the study lists no `streams`")
        if name and name not in self.settings.streams:
            raise unknown("stream", name, self.settings.streams)
        return name or next(iter(self.settings.streams))

    def _require_splits(self, user: str, *splits: str) -> None:
        for split in splits:
            if split not in self.settings.data.splits:
                raise InputError(f"{user} needs the split '{split}', and the study gives no data.{split}.files")

    @property
    def borrow_from(self) -> Literal["banks", "speech"]:
        return self.settings.borrow_from or ("speech" if self.settings.data.speech else "banks")

    @property
    def needs(self) -> frozenset[Need]:
        return self.model.needs_with(self.borrow_from)

    @property
    def uses_bank(self) -> bool:
        selectors = list(map(self.selector, self.selectors))
        if "retrieved" in self.needs or any(each.reads_pool for each in selectors):
            return True
        reads_phrases = "phrases" in self.needs or any("similarity" in each.weights for each in selectors)
        return reads_phrases and self.borrow_from == "banks"

    # Videos and events

    @cached_property
    def usable(self) -> VideoStage:
        settings = self.settings
        streams = [StreamSource(self.sources, name, stream) for name, stream in settings.streams.items()]
        if streams:
            needs_files = any(stream.is_extracted for stream in streams)
        else:  # outside systems are scored beside the default network, which has no use for a file then
            needs_files = bool(settings.data.videos) and "features" not in self.model.needs
        return VideoStage(self.sources, streams, needs_files, settings.missing)

    @cached_property
    def annotated(self) -> AnnotatedStage:
        self.stream_name(None)
        return AnnotatedStage(self.usable, self.model.event_settings.steps)

    @cached_property
    def supervision(self) -> SupervisionStage | None:
        settings = self.settings.supervision
        if settings.videos is None and not settings.captions:
            return None
        stream = self.settings.streams[self.stream_name(None, "`supervision`")]
        texts = None
        if settings.captions:
            texts = FileBankStage(self.sources, BankSettings(captions=settings.captions), stream)
        return SupervisionStage(self.annotated, settings.videos, texts, self.seed)

    @property
    def pooled(self) -> EventStage:
        return self.supervision or self.annotated

    @property
    def listing(self) -> VideoList:
        """The videos that are trained on and scored. Where nothing is sure to need features, none are extracted."""
        needs_features = self.supervision or self.proposals or self.needs & {"features", "retrieved"}
        return self.pooled if needs_features and self.settings.streams else self.usable

    @cached_property
    def proposals(self) -> ProposalStage | None:
        """None where the true events are described."""
        name = self.settings.proposer
        if name == "annotated":
            return None
        if self.settings.data.speech and isinstance(self.speech, TranscriptStage):
            raise InputError(
                f"{self.settings.data.speech}: transcripts that are cut by the true events give those events away, so "
                "they cannot go with a proposer. Give data.speech a folder of subtitles, `whisper` or null"
            )
        stream = self.stream_name(self.settings.proposers.stream, "a proposer")
        source: ProposerStage | Path
        if names_a_file(name):
            source = Path(str(name))
        else:
            source = ProposerStage(
                name, self.settings.proposers.of(name), self.pooled, stream, self.annotated, self.seed
            )
        return ProposalStage(source, self.annotated, stream, bool(self.settings.supervision.captions))

    # Text and retrieval

    @cached_property
    def vocabulary(self) -> VocabularyStage:
        self._require_splits("a vocabulary", "train")
        return VocabularyStage(self.sources, self.settings.text, self.supervision, self._fits_defaults)

    @cached_property
    def clusters(self) -> ClusterStage:
        return ClusterStage(self.vocabulary, self.settings.text.vectors, self.settings.loss.clusters, self.seed)

    @cached_property
    def speech(self) -> SpeechStage:
        source = self.settings.data.speech
        if not source:
            raise InputError("this needs speech, and the study gives no `data.speech`")
        if source == WHISPER:
            return WhisperStage(self.sources, self.settings.whisper)
        path = self.sources.path(source)
        if path.resolve() in {self.sources.path(name).resolve() for name in self.settings.data.text_files()}:
            raise InputError(f"{path}: holds the true captions, so as `data.speech` it would give the answers away")
        if path.is_file() or (path.suffix and not path.exists()):
            return TranscriptStage(self.sources, source)
        return SubtitleStage(self.sources, source)

    @cached_property
    def banks(self) -> list[BankStage]:
        if not self.settings.banks:
            raise InputError("this needs retrieved captions, and the study lists no `banks`")
        retrieval = self.settings.retrieval
        stream = self.stream_name(retrieval.stream, "retrieval")
        banks: list[BankStage] = []
        for bank in self.settings.banks:
            if bank.training_events:
                self._require_splits("a bank of training events", "train")
                banks.append(EventBankStage(self.pooled, stream, retrieval.query, bank.training_events == "videos"))
            else:
                banks.append(FileBankStage(self.sources, bank, self.settings.streams[stream]))
        return banks

    def _search(self, events: EventStage | None = None) -> NeighbourStage:
        banks = self.banks
        retrieval = self.settings.retrieval
        retrieval = retrieval.model_copy(update={"stream": self.stream_name(retrieval.stream)})
        return NeighbourStage(events or self.pooled, banks, retrieval, self.settings.text.vectors, self.seed)

    def _extract_phrases(self, events: EventStage | None = None) -> PhraseStage | SpokenPhraseStage:
        if self.borrow_from == "speech":
            return SpokenPhraseStage(self.speech, events or self.listing, self.vocabulary, self.settings.text.vectors)
        return PhraseStage(OrderStage(self._neighbours_of(events)), self.vocabulary)

    @property
    def neighbours(self) -> NeighbourStage:
        return self._neighbours_of(None)

    @property
    def phrases(self) -> PhraseStage | SpokenPhraseStage:
        return self._phrases_of(None)

    # What fills an EventSet

    @cached_property
    def events(self) -> EventStages:
        settings = self.settings
        read = self.model.event_settings.streams_read(list(settings.streams)) if settings.streams else []
        events = EventStages(
            listing=self.listing,
            pooled=self.pooled if settings.streams else None,
            streams={name: settings.streams[name] for name in read},
            vocabulary=self.vocabulary if "train" in settings.data.splits else None,
            neighbours=partial(self._neighbours_of, None),
            speech=lambda: self.speech,
            borrow_from=self.borrow_from,
            noise=settings.supervision.noise if settings.supervision.captions else 0.0,
            word_vectors=settings.text.vectors,
        )
        return self._with_phrases(events) if "phrases" in self.model.needs else events

    def _with_phrases(self, events: EventStages) -> EventStages:
        k_aux = 1 if self.borrow_from == "speech" else self.settings.k_aux  # an event's speech is one text
        return replace(events, phrases=self.phrases, k_aux=k_aux)

    def as_proposed(self, events: EventStages) -> EventStages:
        """The same for the proposed events, if there are any."""
        proposals = self.proposals
        if not proposals:
            return events
        phrases = self._phrases_of(proposals) if events.phrases else None
        neighbours = partial(self._neighbours_of, proposals)
        return replace(events, listing=proposals, pooled=proposals, neighbours=neighbours, phrases=phrases)

    # Training

    @cached_property
    def captioner(self) -> CaptionerStage:
        model = self.model
        if "features" in model.needs and not self.settings.data.speech:
            self.stream_name(None, f"the captioner {model}")
        if "training" in model.needs:
            self._require_splits(f"training {model}", "train", "val")
        if "loss" in model.needs:
            return CaptionerStage(model, self.events, self._losses(), self._fits_defaults)
        if self.start or self.settings.objective != ObjectiveSettings():
            raise InputError("`objective` and `init_from` are for word-by-word networks. Tune vlm with `vlm.lora`")
        return CaptionerStage(model, self.events)

    def _losses(self) -> LossStages:
        loss = self.settings.loss
        objective = self.settings.objective
        look_up("loss", loss.name, dict.fromkeys(LOSSES))
        look_up("objective", objective.name, OBJECTIVES)
        for name in objective.reward:
            find_reward(name)

        losses = LossStages(loss, objective, self.settings.protocol)
        kinds = [kind for kind in DISCRIMINATORS if objective.reward.get(kind)]
        if self.start:
            if "loss" not in self.start.model.needs:
                raise InputError(f"init_from names '{self.settings.init_from}', which is no word-by-word network")
            discriminators = {kind: self.start.discriminator(kind) for kind in kinds}
            losses = replace(losses, start=self.start.captioner, discriminators=discriminators)
        elif objective.name == "self-critical" or (kinds and objective.name != "teacher-forcing"):
            raise InputError(f"{objective.name} goes on from a trained captioner. Name its variant in `init_from`")

        if loss.name in ("cluster", "soft"):
            return replace(losses, clusters=self.clusters)
        if loss.name == "control":
            published = replace(losses, loss=loss.model_copy(update={"name": "cluster"}), clusters=self.clusters)
            return replace(losses, imitated=CaptionerStage(self.model, self.events, published, self._fits_defaults))
        return losses

    def _discriminator(self, kind: str) -> DiscriminatorStage:
        if kind not in DISCRIMINATORS:
            raise unknown("discriminator", kind, DISCRIMINATORS)
        if kind == "visual":
            self.stream_name(None, f"the {kind} discriminator")
        self._require_splits(f"the {kind} discriminator", "train", "val")
        events = self._with_phrases(self.events) if kind == "similarity" else self.events
        return DiscriminatorStage(kind, self.captioner, events, self.settings.discriminators, self._fits_defaults)

    # Writing and scoring

    @property
    def own_selector(self) -> str:
        default = self.model.default_selector
        if default == "hybrid" and self.settings.data.speech and not self.settings.streams:
            default = "beam"  # the visual discriminator would have nothing to look at
        return self.settings.selector or default

    @property
    def selectors(self) -> list[str]:
        return list(dict.fromkeys([self.own_selector, *self.settings.also]))

    def selector(self, name: str) -> SelectorSettings:
        if name not in self.settings.selectors:
            raise unknown("selector", name, self.settings.selectors)
        selector = self.settings.selectors[name]
        if selector.interpolate and "loss" not in self.model.needs:
            raise InputError(f"the selector {name} interpolates each next word, so it needs a word-by-word network")
        weights = {scorer: weight for scorer, weight in selector.weights.items() if weight}
        if "pairwise" in weights and not self.sources.has_paragraphs:
            del weights["pairwise"]
        for scorer in weights:
            look_up("scorer", scorer, dict.fromkeys(SCORERS))
        return selector.model_copy(update={"weights": weights})

    @cached_property
    def _captioner_of_proposals(self) -> CaptionerStage:
        """A function's answers are stored by an event's place in its video, so proposed events need their own."""
        if self.proposals and self.model.may_ask_for:
            return CaptionerStage(self.model, self.as_proposed(self.events))
        return self.captioner

    def _predictions(self, name: str, split: str) -> PredictionStage:
        if split not in ("val", "test"):
            raise unknown("split", split, ("val", "test"))
        self._require_splits("this", split)
        selector = self.selector(name)
        captioner = self._captioner_of_proposals
        events = self._with_phrases(self.events) if "similarity" in selector.weights else self.events
        discriminators = {kind: self.discriminator(kind) for kind in DISCRIMINATORS if kind in selector.weights}
        frequencies = None
        if selector.needs_frequencies:
            self._require_splits(f"the selector {name}", "train")
            frequencies = FrequencyStage(self.events)
        decoding = self.settings.decoding
        return PredictionStage(
            captioner, self.as_proposed(events), selector, decoding, discriminators, frequencies, split, name
        )

    def _scores(self, selector: str, split: str) -> ScoreStage:
        predictions = self.predictions(selector, split)
        return self.scores_of(predictions, split, selector)

    def scores_of(self, captions: PredictionStage | Predictions, split: str, label: str) -> ScoreStage:
        settings = self.settings
        metrics = with_headline(settings.metrics, settings.headline)
        return ScoreStage(captions, self.listing, split, settings.protocol, metrics, label, self.usable.streams)

    def targets(self) -> list[Stage]:
        scores = [self.scores(selector, split) for selector in self.selectors for split in self.settings.data.held_out]
        return [stage for each in scores for stage in (each, *each.added)]
