"""The settings that all trained networks share."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from vcap_lib.base.settings import Settings

MAX_WORDS = 1000
DISCRIMINATORS = ("visual", "language", "pairwise", "similarity")


class TrainingSettings(Settings):
    epochs: PositiveInt = 50
    batch_size: PositiveInt = 16
    optimizer: Literal["adam", "adamw"] = "adam"
    learning_rate: PositiveFloat = 5e-4
    warmup: float = Field(default=0.0, ge=0)  # in epochs
    decay: float = Field(default=0.8, gt=0, le=1)
    decay_every: PositiveInt = 3
    weight_decay: float = Field(default=0.0, ge=0)
    clip: PositiveFloat | None = 0.1
    validate_every: PositiveInt = 1
    patience: PositiveInt | None = None  # in validations
    min_gain: float = Field(default=0.0, ge=0)


class NetworkSettings(TrainingSettings):
    """A network's own settings extend these. The three methods say what it needs of an event."""

    width: int = Field(default=512, ge=2, le=8192)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    steps: int = Field(default=10, ge=1, le=1000)
    max_words: int = Field(default=30, ge=1, le=MAX_WORDS)  # unless it is set, it grows to fit the training captions
    copy_words: int = Field(default=0, ge=0, le=1000)  # how many borrowed words it reads and may copy
    pretrained_embedding: bool = False  # the embedding and the output layer start from the study's word vectors
    captions_per_event: PositiveInt = 1
    choose_by: Literal["METEOR", "CIDEr-D", "cross-entropy"] = "METEOR"

    def streams_read(self, streams: list[str]) -> list[str]:
        return streams

    def reads_phrases(self) -> bool:
        return False

    def reads_context(self, epoch: int) -> bool:
        """Whether it is given the previous sentences in this epoch of training, counted from 0."""
        return True
