"""Everything that a study file can set. The defaults here are the two documents' own values; see `defaults`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt

from vcap_lib.base.plugins import REFERENCE, Part, PartName
from vcap_lib.base.settings import Settings
from vcap_lib.captioning.proposers import ProposerSettings
from vcap_lib.data.dataset import DataSettings
from vcap_lib.decoding.searches import DecodingSettings
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.features.streams import StreamSettings
from vcap_lib.features.whisper import WhisperSettings
from vcap_lib.models.discriminators import DiscriminatorSettings
from vcap_lib.models.generator import GeneratorSettings
from vcap_lib.models.s2vt import S2vtSettings
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.models.transformer import TransformerSettings
from vcap_lib.models.vlm import VlmSettings
from vcap_lib.retrieval.bank import BankSettings
from vcap_lib.retrieval.retriever import RetrievalSettings
from vcap_lib.training.captioning import ObjectiveSettings
from vcap_lib.training.losses import LossSettings


class TextSettings(Settings):
    vectors: str | None = None
    min_count: PositiveInt = 1


class SupervisionSettings(Settings):
    videos: NonNegativeInt | None = None
    captions: str | None = None
    noise: float = Field(default=2.0, ge=0)


class StudySettings(Settings):
    description: str = ""
    notice: str = ""
    sources: dict[str, str] = {}
    published: dict[str, dict[str, float]] = {}
    published_note: str = ""
    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)
    run: list[str] = ["advinf"]
    always_run: list[str] = []
    simple_baselines: list[Literal["constant", "retrieval"]] = ["constant", "retrieval"]
    variants: dict[str, dict[str, Any]] = {}
    sweep: dict[str, Annotated[list[JsonValue | Part], Field(min_length=1)]] = {}
    sweep_by: str = "CIDEr-D"
    systems: dict[str, str | Annotated[list[str], Field(min_length=1)]] = {}
    system_columns: dict[str, dict[str, str]] = {}  # for each of the systems, as for --columns
    baseline: str | None = "advinf"

    data: DataSettings
    defaults: Literal["fitted", "published"] = "fitted"  # whether the data decides the training that is not set
    streams: dict[str, StreamSettings] = {}
    missing: Literal["skip", "error"] = "skip"
    whisper: WhisperSettings = WhisperSettings()
    banks: list[BankSettings] = []
    retrieval: RetrievalSettings = RetrievalSettings()
    borrow_from: Literal["banks", "speech"] | None = None  # or else speech, if the study has any
    k_aux: int = Field(default=1, ge=1, le=10)
    text: TextSettings = TextSettings()
    supervision: SupervisionSettings = SupervisionSettings()
    proposer: PartName = "annotated"
    proposers: ProposerSettings = ProposerSettings()
    captioner: PartName = "generator"
    options: dict[str, Any] = {}  # of a user's own captioner; a built-in one has the section of its name
    generator: GeneratorSettings = GeneratorSettings()
    s2vt: S2vtSettings = S2vtSettings()
    transformer: TransformerSettings = TransformerSettings()
    vlm: VlmSettings = VlmSettings()
    loss: LossSettings = LossSettings()
    objective: ObjectiveSettings = ObjectiveSettings()
    init_from: str | None = None
    discriminators: DiscriminatorSettings = DiscriminatorSettings()
    decoding: DecodingSettings = DecodingSettings()
    selectors: dict[str, SelectorSettings] = {}
    selector: str | None = None  # or else the captioner's own
    also: list[str] = ["greedy"]
    protocol: Literal["sentence", "paragraph", "dense"] = "sentence"
    metrics: list[PartName] = []
    headline: str | None = None  # the metric that leads the report, orders the tables and is tested
    depends_on: list[str] = []  # files and folders that the user's own parts read

    def captioner_options(self) -> dict[str, Any]:
        """What the study sets in the section that has the captioner's name, or else in `options`."""
        section = getattr(self, str(self.captioner), None)
        if not isinstance(section, NetworkSettings | VlmSettings):
            return self.options
        return {name: getattr(section, name) for name in section.model_fields_set}


def names_a_file(proposer: PartName) -> bool:
    """Of proposals, and not a built-in name or a user's function."""
    return isinstance(proposer, str) and bool(Path(proposer).suffix) and not REFERENCE.fullmatch(proposer)
