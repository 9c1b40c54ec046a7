"""A PEFT adapter's folder: the model that it was trained on, and putting it on that model."""

from pathlib import Path
from typing import Any

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import read_json
from vcap_lib.base.hub import BUILT_IN, ModelSource, model_folder, model_source

ADAPTER_CONFIG = "adapter_config.json"


def base_of(source: ModelSource) -> tuple[str, ModelSource] | None:
    """The name and source of an adapter's base model. None if `source` is no adapter's folder."""
    if not isinstance(source, Path) or (source / "config.json").is_file() or not (source / ADAPTER_CONFIG).is_file():
        return None
    file = source / ADAPTER_CONFIG
    config = read_json(file)
    name = config.get("base_model_name_or_path") if isinstance(config, dict) else None
    if not name or not isinstance(name, str):
        raise InputError(f"{file}: names no base model in `base_model_name_or_path`")
    if config.get("megatron_config"):  # PEFT would import whichever module the file names
        raise InputError(f"{file}: an adapter for Megatron's layers cannot be loaded")
    # Beside the adapter first, so that a saved model finds the same base from any working directory.
    beside = None if name in BUILT_IN else model_folder(str(source.parent / name))
    base = beside or model_source(name, config.get("revision"))
    if base is None:
        raise InputError(
            f"{file}: its base model '{name}' is no folder, and the hub does not know it or is not reached"
        )
    return name, base


def add_adapter(network: Any, folder: Path) -> None:
    """Transformers would leave out what does not fit, and so answer as the base model does."""
    report = network.load_adapter(str(folder), adapter_name="stored", ignore_mismatched_sizes=True)
    if unfit := {*report.missing_keys, *report.unexpected_keys, *(key for key, *_ in report.mismatched_keys)}:
        raise ValueError(f"these weights of the adapter are missing or do not fit its base: {some(sorted(unfit))}")
