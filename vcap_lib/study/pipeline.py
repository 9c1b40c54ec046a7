"""The stages of one variant with one seed, wired together. Nothing is computed until a stage is read."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from vcap_lib.base.errors import InputError, unknown
from vcap_lib.base.plugins import look_up
from vcap_lib.captioning.blueprint import CAPTIONERS, Blueprint
from vcap_lib.captioning.footage import Reading
from vcap_lib.decoding.scorers import SCORERS
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.models.settings import DISCRIMINATORS
from vcap_lib.retrieval.bank import BankSettings
from vcap_lib.study.settings import StudySettings
from vcap_lib.study.stage import Stage
from vcap_lib.study.stages.banks import EventBankStage, FileBankStage
from vcap_lib.study.stages.captioner import CaptionerStage, FunctionStage, NetworkStage
from vcap_lib.study.stages.captions import Jury, PredictionStage
from vcap_lib.study.stages.continued import Continuation
from vcap_lib.study.stages.discriminators import DiscriminatorStage
from vcap_lib.study.stages.features import Events, EventStage
from vcap_lib.study.stages.material import Material
from vcap_lib.study.stages.proposals import ProposalStage, ProposerStage, is_a_file
from vcap_lib.study.stages.retrieval import NeighbourStage, OrderStage, PhraseStage
from vcap_lib.study.stages.scores import ScoreStage
from vcap_lib.study.stages.sources import Sources
from vcap_lib.study.stages.supervision import SupervisionStage
from vcap_lib.study.stages.text import ClusterStage, FrequencyStage, VocabularyStage, WordVectors
from vcap_lib.study.stages.vlm import VlmStage
from vcap_lib.training.captioning import ObjectiveSettings

REPORTED_SPLITS = ("val", "test")


class Pipeline:
    def __init__(self, settings: StudySettings, sources: Sources, seed: int, start: "Pipeline | None" = None) -> None:
        """`start` is the pipeline of the variant that `init_from` names."""
        self.settings, self.sources, self.seed, self.start = settings, sources, seed, start
        self.vectors = WordVectors(sources, settings.text.vectors)
        self.discriminator = cache(self._discriminator)
        self.predictions = cache(self._predictions)
        self._neighbours_of, self._phrases_of = cache(self._search), cache(self._extract_phrases)

    def afresh(self) -> "Pipeline":
        """The same, with nothing loaded yet."""
        return Pipeline(self.settings, self.sources, self.seed, self.start and self.start.afresh())

    @cached_property
    def blueprint(self) -> Blueprint:
        name = self.settings.captioner
        options = dict(getattr(self.settings, name)) if name in CAPTIONERS else self.settings.options
        return Blueprint.named(name, options)

    @property
    def uses_phrases(self) -> bool:
        return self.blueprint.settings.reads_phrases()

    def stream_name(self, name: str | None) -> str:
        """The named stream, or else the first."""
        if name and name not in self.settings.streams:
            raise unknown("stream", name, self.settings.streams)
        return name or next(iter(self.settings.streams))

    @property
    def uses_bank(self) -> bool:
        selectors = map(self.selector, self.selectors)
        return self.blueprint.reads_captions or any(
            each.reads_pool or "similarity" in each.weights for each in selectors
        )

    @cached_property
    def annotated(self) -> EventStage:
        return EventStage(self.sources, self.settings.streams, self.blueprint.settings.steps, self.settings.missing)

    @cached_property
    def supervision(self) -> SupervisionStage | None:
        settings, stream = self.settings.supervision, self.settings.streams[self.stream_name(None)]
        if settings.videos is None and not settings.captions:
            return None
        texts = (
            FileBankStage(self.sources, BankSettings(captions=settings.captions), stream) if settings.captions else None
        )
        return SupervisionStage(self.annotated, settings.videos, texts, self.seed)

    @property
    def events(self) -> Events:
        return self.supervision or self.annotated

    @cached_property
    def proposals(self) -> ProposalStage | None:
        """None where the true events are described."""
        name, proposers = self.settings.proposer, self.settings.proposers
        if name == "annotated":
            return None
        stream = self.stream_name(proposers.stream)
        source = (
            Path(name)
            if is_a_file(name)
            else ProposerStage(name, proposers.of(name), self.events, stream, self.annotated, self.seed)
        )
        return ProposalStage(source, self.annotated, stream, bool(self.settings.supervision.captions))

    @property
    def proposer(self) -> ProposerStage | None:
        source = self.proposals and self.proposals.source
        return source if isinstance(source, ProposerStage) else None

    @cached_property
    def vocabulary(self) -> VocabularyStage:
        return VocabularyStage(self.sources, self.settings.text.min_count, self.supervision)

    @cached_property
    def clusters(self) -> ClusterStage:
        return ClusterStage(self.vocabulary, self.vectors, self.settings.loss.clusters, self.seed)

    @cached_property
    def banks(self) -> list[Stage]:
        if not self.settings.banks:
            raise InputError("this needs retrieved captions, and the study lists no `banks`")
        stream = self.stream_name(self.settings.retrieval.stream)
        return [
            EventBankStage(self.events, stream, self.settings.retrieval.query, bank.training_events == "videos")
            if bank.training_events
            else FileBankStage(self.sources, bank, self.settings.streams[stream])
            for bank in self.settings.banks
        ]

    def _search(self, events: Events) -> NeighbourStage:
        retrieval = self.settings.retrieval
        return NeighbourStage(
            events, self.banks, self.stream_name(retrieval.stream), retrieval, self.vectors, self.seed
        )

    def _extract_phrases(self, events: Events) -> PhraseStage:
        return PhraseStage(OrderStage(self._neighbours_of(events), self.settings.retrieval.order), self.vocabulary)

    @property
    def neighbours(self) -> NeighbourStage:
        return self._neighbours_of(self.events)

    @property
    def phrases(self) -> PhraseStage:
        return self._phrases_of(self.events)

    @cached_property
    def material(self) -> Material:
        settings, needs = self.settings, self.blueprint.settings
        streams = {name: settings.streams[name] for name in needs.streams_read(list(settings.streams))}
        material = Material(
            self.sources,
            self.events,
            self.vocabulary,
            Reading(streams, needs.max_words),
            search=lambda: self.neighbours,
            text_noise=settings.supervision.noise if settings.supervision.captions else 0.0,
            on_request=not self.blueprint.is_network,
        )
        return self._with_captions(material) if self.uses_phrases else material

    def _with_captions(self, material: Material) -> Material:
        return replace(material, phrases=self.phrases, reading=replace(material.reading, k_aux=self.settings.k_aux))

    @cached_property
    def _material_with_captions(self) -> Material:
        return self.material if self.uses_phrases else self._with_captions(self.material)

    def as_proposed(self, material: Material) -> Material:
        """The same reading of the proposed events, if there are any."""
        if not (events := self.proposals):
            return material
        phrases = material.phrases and self._phrases_of(events)
        return replace(
            material, events=events, search=lambda: self._neighbours_of(events), phrases=phrases, on_request=False
        )

    @cached_property
    def captioner(self) -> CaptionerStage:
        settings = self.settings
        if self.blueprint.is_network:
            return NetworkStage(
                self.blueprint,
                self.material,
                settings.loss,
                self.clusters,
                settings.protocol,
                self.seed,
                self._continuation(),
            )
        if self.blueprint.is_pretrained:
            if self.start or settings.objective != ObjectiveSettings():
                raise InputError("`objective` and `init_from` are for word-by-word networks. Tune vlm with `vlm.lora`")
            return VlmStage(self.blueprint, self.material, self._files_read, self.seed)
        return self._function(self.material)

    def _function(self, material: Material) -> FunctionStage:
        may_read: list[Stage] = [material.events]
        with suppress(InputError):  # a study without a fitting bank says so if the function asks for one
            may_read.append(material.search())
        return FunctionStage(self.blueprint, material, may_read, self._files_read, self.seed)

    @property
    def _files_read(self) -> list[object]:
        return [self.sources.media, self.vectors.fingerprint()]

    @cached_property
    def describer(self) -> CaptionerStage:
        """The captioner, as it is asked about held-out videos.

        A function's answers are kept by an event's place in its video, so proposed events need a stage of their own.
        """
        if self.proposals and not (self.blueprint.is_network or self.blueprint.is_pretrained):
            return self._function(self.as_proposed(self.material))
        return self.captioner

    def _continuation(self) -> Continuation | None:
        objective, start = self.settings.objective, self.start
        if not start and objective.name == ObjectiveSettings().name:
            return None
        kinds = [kind for kind in DISCRIMINATORS if objective.reward.get(kind)]
        if not start:
            if objective.name == "self-critical" or kinds:
                raise InputError(f"{objective.name} goes on from a trained captioner. Name its variant in `init_from`")
            return Continuation(objective, None, {})
        if not isinstance(start.captioner, NetworkStage):
            raise InputError(f"init_from names '{self.settings.init_from}', which is no word-by-word network")
        return Continuation(objective, start.captioner, {kind: start.discriminator(kind) for kind in kinds})

    def _discriminator(self, kind: str) -> DiscriminatorStage:
        if kind not in DISCRIMINATORS:
            raise unknown("discriminator", kind, DISCRIMINATORS)
        material = self._material_with_captions if kind == "similarity" else self.material
        return DiscriminatorStage(kind, self.captioner, material, self.settings.discriminators)

    def selector(self, name: str) -> SelectorSettings:
        if name not in self.settings.selectors:
            raise unknown("selector", name, self.settings.selectors)
        selector = self.settings.selectors[name]
        weights = {scorer: weight for scorer, weight in selector.weights.items() if weight}
        if "pairwise" in weights and not self.sources.has_paragraphs:
            del weights["pairwise"]
        for scorer in weights:
            look_up("scorer", scorer, dict.fromkeys(SCORERS))
        return selector.model_copy(update={"weights": weights})

    def _predictions(self, name: str, split: str) -> PredictionStage:
        if split not in REPORTED_SPLITS:
            raise unknown("split", split, REPORTED_SPLITS)
        selector = self.selector(name)
        true = self._material_with_captions if "similarity" in selector.weights else self.material
        material = self.as_proposed(true)
        jury = Jury(
            {kind: self.discriminator(kind) for kind in DISCRIMINATORS if kind in selector.weights},
            FrequencyStage(self.events) if selector.needs_frequencies else None,
            material.search() if selector.reads_pool else None,
        )
        return PredictionStage(self.describer, material, selector, self.settings.decoding, jury, split, name)

    def scores(self, selector: str, split: str) -> ScoreStage:
        stage = ScoreStage(self.predictions(selector, split), self.material, self.settings.protocol)
        return stage.with_metrics(self.settings.metrics)

    @property
    def selectors(self) -> list[str]:
        return list(dict.fromkeys([self.settings.selector, *self.settings.also]))

    def targets(self) -> list[Stage]:
        scores = [self.scores(selector, split) for selector in self.selectors for split in REPORTED_SPLITS]
        return [stage for each in scores for stage in (each, *each.added)]
