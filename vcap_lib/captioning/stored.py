"""A model's folder: all that is needed to caption a video, without the study or its cache."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from vcap_lib.base.code import checksum
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import read_json, write_json
from vcap_lib.base.plugins import REFERENCE, whole_code_of
from vcap_lib.base.settings import Settings, each_text, validated
from vcap_lib.base.weights import save_weights
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.decoding.turns import DecodingSettings
from vcap_lib.features.streams import StreamSettings
from vcap_lib.models.catalogue import NETWORKS, network_of_fusion
from vcap_lib.models.discriminators import DiscriminatorSettings
from vcap_lib.retrieval.retriever import RetrievalSettings

FORMAT = 2
DESCRIPTION, WEIGHTS, FREQUENCIES = "model.json", "weights.safetensors", "frequencies.h5"
BANKS, CODE = "model-banks", "model-code"

type Tensors = dict[str, dict[str, Tensor]]
"""By part, and then by name. The parts are "captioner", "proposer", each discriminator, "means" and "scales"."""


class CarriedProposer(Settings):
    name: str
    options: dict[str, Any]
    stream: str


class Description(Settings):
    format: Literal[2] = 2
    about: str
    made_by: str
    streams: dict[str, StreamSettings]
    read: list[str]  # the streams that the captioner reads; another may serve retrieval
    steps: int
    from_text: bool
    captioner: str
    options: dict[str, Any]
    max_words: int
    discriminators: DiscriminatorSettings
    selector: SelectorSettings
    decoding: DecodingSettings
    seed: int
    retrieval: RetrievalSettings | None
    k_aux: int | None  # None where no network reads retrieved text
    word_vectors: str | None
    proposer: CarriedProposer | None = None  # None for a model that was handed its events
    words: list[str]


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    captioner, options = network_of_fusion(stored.pop("fusion"))
    options |= {"width": stored.pop("width"), "max_words": stored["max_words"]}
    moved = {
        "discriminators": {"width": stored.pop("discriminator_width"), "head": stored.pop("head")},
        "selector": {key: stored.pop(key) for key in ("search", "weights", "borrow")},
        "read": NETWORKS[captioner].Settings().streams_read(list(stored["streams"])),
    }
    return stored | moved | {"format": FORMAT, "captioner": captioner, "options": options}


def _with_parts(content: dict[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
    """Rename whatever may name a user's own part."""
    return content | {key: each_text(content[key], rename) for key in ("captioner", "options", "selector", "proposer")}


def _carry(name: str, folder: Path) -> str:
    """Write the code of a user's part into the model's folder, and return its name there."""
    if not (code := whole_code_of(name)):
        return name
    home = Path(CODE, checksum(b"".join(code.values()))[:8])
    for path, source in code.items():
        (folder / home / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / home / path).write_bytes(source)
    return f"{(home / next(iter(code))).as_posix()}:{name.rpartition(':')[2]}"


def write_model(folder: Path, description: Description, tensors: Tensors, files: Mapping[str, Path]) -> None:
    """`files` are by their name in the folder. The description comes last, and marks the model as whole."""
    scratch = folder.with_name(f".{folder.name}.unfinished")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    content = _with_parts(description.model_dump(), lambda name: _carry(name, scratch))
    for name, file in files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            (scratch / name).hardlink_to(file.resolve())  # a bank can take gigabytes, and every variant has it
        except OSError:
            shutil.copyfile(file, scratch / name)
    flat = {f"{part}/{name}": tensor for part, named in tensors.items() for name, tensor in named.items()}
    save_weights(flat, scratch / WEIGHTS)
    write_json(scratch / DESCRIPTION, content, indent=None)
    # Only the model's own files are replaced: its folder may also hold a user's notes.
    (folder / DESCRIPTION).unlink(missing_ok=True)
    for name in (BANKS, CODE):
        shutil.rmtree(folder / name, ignore_errors=True)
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
    if isinstance(content, dict) and content.get("format") == 1:
        try:
            content = _from_format_1(content)
        except KeyError as missing:
            raise InputError(f"{folder / DESCRIPTION}: {missing} is missing") from None
    content = validated(TypeAdapter(Description), content, str(folder / DESCRIPTION)).model_dump()
    home = folder.resolve()
    description = Description(
        **_with_parts(content, lambda text: str(home / text) if REFERENCE.fullmatch(text) else text)
    )
    try:
        flat = load_file(folder / WEIGHTS)
    except SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS}: damaged ({error})") from None
    tensors: Tensors = {}
    for key, tensor in flat.items():
        part, _, name = key.partition("/")
        tensors.setdefault(part, {})[name] = tensor
    return description, tensors
