"""A saved model's folder: all that is needed to caption a video, without the study or its cache."""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from vcap_lib.base.code import checksum
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import link_or_copy, read_json, write_json
from vcap_lib.base.plugins import REFERENCE, FilePart, Part, PartName
from vcap_lib.base.settings import Settings, map_values, validated, values_in
from vcap_lib.base.weights import save_weights
from vcap_lib.decoding.searches import DecodingSettings
from vcap_lib.decoding.selectors import SelectorSettings
from vcap_lib.features.streams import StreamSettings
from vcap_lib.features.whisper import WhisperSettings
from vcap_lib.models.discriminators import DiscriminatorSettings
from vcap_lib.retrieval.retriever import RetrievalSettings

FORMAT = 2
CONFIG, WEIGHTS, FREQUENCIES = "model.json", "weights.safetensors", "frequencies.h5"
BANKS, CODE = "model-banks", "model-code"
_WITH_PARTS = ("captioner", "options", "selector", "proposer")  # the keys that may name a user's own part

type Tensors = dict[str, dict[str, Tensor]]
"""By part, and then by name. The parts are "captioner", "proposer", each discriminator, "means" and "scales"."""


class SavedProposer(Settings):
    name: PartName
    options: dict[str, Any]
    stream: str


class ModelConfig(Settings):
    """The content of model.json."""

    format: Literal[2] = 2
    about: str
    made_by: str
    streams: dict[str, StreamSettings]
    read: list[str]  # the streams that the captioner reads; another may serve retrieval
    steps: int
    from_text: bool
    captioner: PartName
    options: dict[str, Any]
    max_words: int
    discriminators: DiscriminatorSettings
    discriminator_widths: dict[str, int] = {}  # a kept discriminator may be wider than one that was trained later
    selector: SelectorSettings
    decoding: DecodingSettings
    seed: int
    retrieval: RetrievalSettings | None
    k_aux: int | None  # None where no network reads retrieved text
    borrow_from: Literal["banks", "speech"] = "banks"
    reads_speech: bool = False
    whisper: WhisperSettings = WhisperSettings()
    word_vectors: str | None
    proposer: SavedProposer | None = None  # None for a model that was handed its events
    words: list[str]


def write_model(folder: Path, config: ModelConfig, tensors: Tensors, files: Mapping[str, Path]) -> None:
    """`files` are by their name in the folder. Only a model's own files are replaced, as it may hold a user's notes."""
    scratch = folder.with_name(f".{folder.name}.unfinished")
    _require_replaceable(folder, [CONFIG, WEIGHTS, BANKS, CODE, *files], scratch)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)

    content = map_values(config, lambda value: value)
    for key in _WITH_PARTS:
        content[key] = map_values(content[key], partial(_write_code, scratch))
    for name, file in files.items():
        link_or_copy(file, scratch / name)  # a bank can take gigabytes, and every variant has it
    flat = {f"{part}/{name}": tensor for part, named in tensors.items() for name, tensor in named.items()}
    save_weights(flat, scratch / WEIGHTS)
    write_json(scratch / CONFIG, content, indent=None)

    # The config goes first and comes last, so that half a model never opens.
    (folder / CONFIG).unlink(missing_ok=True)
    for old in [*folder.glob(f"{BANKS}/{'[0-9]' * 3}"), *folder.glob(f"{CODE}/{'[0-9a-f]' * 8}")]:
        shutil.rmtree(old)
    written = [file for file in scratch.rglob("*") if file.is_file()]
    for file in sorted(written, key=lambda file: file == scratch / CONFIG):
        target = folder / file.relative_to(scratch)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    shutil.rmtree(scratch)


def _require_replaceable(folder: Path, names: list[str], scratch: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder}: is a file, and a model is saved as a folder")
    taken = [name for name in names if (folder / name).exists()]
    was_interrupted = (scratch / CONFIG).exists() and CONFIG not in taken
    if not taken or was_interrupted:
        return
    try:
        _read_config(folder)
    except (InputError, FileNotFoundError):
        raise InputError(
            f"{folder}: is no model of vcap's, and has a {taken[0]} of its own. Choose another folder"
        ) from None


def _write_code(folder: Path, value: Any) -> Any:
    """Write the code of a user's part into the model's folder, and return its name there. Other values stay."""
    if isinstance(value, str) and REFERENCE.fullmatch(value):
        value = FilePart(value)
    if not isinstance(value, Part):
        return value
    value.require_whole()
    home = Path(CODE, checksum(b"".join(value.sources.values()))[:8])
    for path, source in value.sources.items():
        (folder / home / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / home / path).write_bytes(source)
    return f"{(home / next(iter(value.sources))).as_posix()}:{value.name.rpartition(':')[2]}"


def read_model(folder: Path, trust_code: bool = False) -> tuple[ModelConfig, Tensors]:
    if not (folder / CONFIG).is_file():
        found = sorted(str(file.parent) for pattern in ("*/", "models/*/") for file in folder.glob(pattern + CONFIG))
        hint = f"Choose from: {', '.join(found)}" if found else "A run leaves its models in runs/STUDY/models/"
        raise InputError(f"{folder}: not a model's folder, as it has no {CONFIG}. {hint}")
    content = _read_config(folder).model_dump()
    if not trust_code:
        _refuse_code(folder, content)

    def located(value: Any) -> Any:
        return str(folder.resolve() / value) if isinstance(value, str) and REFERENCE.fullmatch(value) else value

    config = ModelConfig(**content | {key: map_values(content[key], located) for key in _WITH_PARTS})
    try:
        flat = load_file(folder / WEIGHTS)
    except SafetensorError as error:
        raise InputError(f"{folder / WEIGHTS}: damaged ({error})") from None
    tensors: Tensors = {}
    for key, tensor in flat.items():
        part, _, name = key.partition("/")
        tensors.setdefault(part, {})[name] = tensor
    return config, tensors


def _refuse_code(folder: Path, content: Mapping[str, Any]) -> None:
    texts = [each for each in values_in([content[key] for key in _WITH_PARTS]) if isinstance(each, str)]
    named = [folder / match["file"] for match in map(REFERENCE.fullmatch, texts) if match]
    if named:
        files = sorted({*named, *(folder / CODE).rglob("*.py")})
        listed = "".join(f"\n  {file}" for file in files)
        raise InputError(
            f"{folder}: this model carries Python code, which would run with all your rights. "
            f"If you trust these files, add --trust-code (in Python, trust_code=True):{listed}"
        )


def _read_config(folder: Path) -> ModelConfig:
    content = read_json(folder / CONFIG)
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{folder}: the model has format {version}, which needs a later vcap")
    if version == 1:
        try:
            content = _from_format_1(content)
        except KeyError as missing:
            raise InputError(f"{folder / CONFIG}: {missing} is missing") from None
    config = validated(TypeAdapter(ModelConfig), content, str(folder / CONFIG))
    if config.captioner == "vlm" and config.options.get("lora"):
        config.options.setdefault("frames_as", "pictures")  # an adapter from before that setting was tuned on them
    return config


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """That format had two networks. S2VT was the one without a fusion, and read the first stream."""
    options = {"width": stored.pop("width"), "max_words": stored["max_words"]}
    if fusion := stored.pop("fusion"):
        stored |= {"captioner": "generator", "options": options | {"fusion": fusion}, "read": list(stored["streams"])}
    else:
        stored |= {"captioner": "s2vt", "options": options, "read": list(stored["streams"])[:1]}
    stored["discriminators"] = {"width": stored.pop("discriminator_width"), "head": stored.pop("head")}
    stored["selector"] = {key: stored.pop(key) for key in ("search", "weights", "borrow")}
    return stored | {"format": FORMAT}
