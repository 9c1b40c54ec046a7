"""A model's folder: all that is needed to caption a video, without the study or its cache."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.settings import Settings, validated
from vcap_lib.decoding.paragraphs import DecodingSettings
from vcap_lib.features.streams import StreamSettings
from vcap_lib.models.discriminators import Head
from vcap_lib.retrieval.neighbours import RetrievalSettings
from vcap_lib.training.loop import save_weights

FORMAT = 1
DESCRIPTION, WEIGHTS, FREQUENCIES, BANKS = "model.json", "weights.safetensors", "frequencies.h5", "model-banks"

type Tensors = dict[str, dict[str, Tensor]]
"""By part, and then by name. The parts are "captioner", each discriminator, "means" and "scales"."""


class Description(Settings):
    format: Literal[1] = 1
    about: str
    made_by: str
    streams: dict[str, StreamSettings]
    steps: int
    from_text: bool
    fusion: str | None
    width: int
    max_words: int
    discriminator_width: int
    head: Head
    search: Literal["greedy", "beam", "sample"]
    weights: dict[str, float]
    borrow: int
    decoding: DecodingSettings
    seed: int
    retrieval: RetrievalSettings | None
    k_aux: int | None  # None where the model reads no phrases
    word_vectors: str | None
    words: list[str]


def write_model(folder: Path, description: Description, tensors: Tensors, files: Mapping[str, Path]) -> None:
    """`files` are by their name in the folder. The description comes last, and marks the model as whole."""
    scratch = folder.with_name(f".{folder.name}.unfinished")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    for name, file in files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            (scratch / name).hardlink_to(file.resolve())  # a bank can take gigabytes, and every variant has it
        except OSError:
            shutil.copyfile(file, scratch / name)
    flat = {f"{part}/{name}": tensor for part, named in tensors.items() for name, tensor in named.items()}
    save_weights(flat, scratch / WEIGHTS)
    write_json(scratch / DESCRIPTION, description.model_dump(), indent=None)
    # Only the model's own files are replaced: its folder may also hold a user's notes.
    (folder / DESCRIPTION).unlink(missing_ok=True)
    shutil.rmtree(folder / BANKS, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == DESCRIPTION):
        entry.replace(folder / entry.name)
    shutil.rmtree(scratch)


def read_model(folder: Path) -> tuple[Description, Tensors]:
    if not (folder / DESCRIPTION).is_file():
        found = sorted(
            str(file.parent) for pattern in ("*/", "models/*/") for file in folder.glob(pattern + DESCRIPTION)
        )
        hint = f"Choose from: {', '.join(found)}" if found else "A run leaves its models in runs/STUDY/models/"
        raise InputError(f"{folder}: not a model's folder, as it has no {DESCRIPTION}. {hint}")
    content = read_json(folder / DESCRIPTION)
    if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > FORMAT:
        raise InputError(f"{folder}: the model has format {content['format']}, which needs a later vcap")
    description = validated(TypeAdapter(Description), content, str(folder / DESCRIPTION))
    try:
        flat = load_file(folder / WEIGHTS)
    except SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS}: damaged ({error})") from None
    tensors: Tensors = {}
    for key, tensor in flat.items():
        part, _, name = key.partition("/")
        tensors.setdefault(part, {})[name] = tensor
    return description, tensors
