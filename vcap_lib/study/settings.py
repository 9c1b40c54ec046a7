"""Everything that a study file can set. The defaults are the two documents' own values."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from vcap_lib.base.settings import Settings
from vcap_lib.data.dataset import DataSettings
from vcap_lib.decoding.paragraphs import DecodingSettings
from vcap_lib.features.streams import StreamSettings
from vcap_lib.models.discriminators import Head
from vcap_lib.retrieval.bank import BankSettings
from vcap_lib.retrieval.neighbours import RetrievalSettings
from vcap_lib.training.loop import TrainingSettings


class TextSettings(Settings):
    vectors: str | None = None
    min_count: PositiveInt = 1


class SupervisionSettings(Settings):
    videos: NonNegativeInt | None = None
    captions: str | None = None
    noise: float = Field(default=2.0, ge=0)


class CaptionerSettings(TrainingSettings):
    width: int = Field(default=512, ge=2, le=8192)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    steps: int = Field(default=10, ge=1, le=1000)
    max_words: int = Field(default=30, ge=1, le=1000)
    captions_per_event: PositiveInt = 1
    choose_by: Literal["METEOR", "CIDEr-D", "cross-entropy"] = "METEOR"


class GeneratorSettings(CaptionerSettings):
    fusion: str = "none"
    context_from: NonNegativeInt = 10


class S2vtSettings(CaptionerSettings):
    stream: str | None = None
    steps: int = Field(default=40, ge=1, le=1000)
    max_words: int = Field(default=28, ge=1, le=1000)
    choose_by: Literal["METEOR", "CIDEr-D", "cross-entropy"] = "cross-entropy"
    epochs: PositiveInt = 3000
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 1e-4
    decay_every: PositiveInt = 200
    weight_decay: float = Field(default=1e-5, ge=0)
    clip: PositiveFloat | None = None


class LossSettings(Settings):
    name: str = "cross-entropy"
    clusters: PositiveInt = 20
    lam: PositiveFloat = 0.3


class DiscriminatorSettings(TrainingSettings):
    width: int = Field(default=512, ge=2, le=8192)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    head: Head = "concat"
    negative_weight: PositiveFloat = 0.5
    rounds: PositiveInt = 10
    epochs: PositiveInt = 10


class SelectorSettings(Settings):
    search: Literal["greedy", "beam", "sample"] = "sample"
    weights: dict[str, float] = {}
    temperature: float | None = Field(default=None, ge=0)
    borrow: int = Field(default=0, ge=0, le=100)

    @property
    def reads_pool(self) -> bool:
        return bool(self.borrow or self.weights.get("agreement"))


class StudySettings(Settings):
    description: str = ""
    notice: str = ""
    sources: dict[str, str] = {}
    published: dict[str, dict[str, float]] = {}
    published_note: str = ""
    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)
    run: list[str] = Field(default=["advinf"], min_length=1)
    always_run: list[str] = []
    variants: dict[str, dict[str, Any]] = {}
    baseline: str = "advinf"

    data: DataSettings
    streams: dict[str, StreamSettings] = Field(min_length=1)
    missing: Literal["skip", "error"] = "skip"
    banks: list[BankSettings] = []
    retrieval: RetrievalSettings = RetrievalSettings()
    k_aux: int = Field(default=1, ge=1, le=10)
    text: TextSettings = TextSettings()
    supervision: SupervisionSettings = SupervisionSettings()
    captioner: Literal["generator", "s2vt"] = "generator"
    generator: GeneratorSettings = GeneratorSettings()
    s2vt: S2vtSettings = S2vtSettings()
    loss: LossSettings = LossSettings()
    discriminators: DiscriminatorSettings = DiscriminatorSettings()
    decoding: DecodingSettings = DecodingSettings()
    selectors: dict[str, SelectorSettings] = {}
    selector: str = "hybrid"
    also: list[str] = ["greedy"]
    protocol: Literal["sentence", "paragraph", "dense"] = "sentence"
