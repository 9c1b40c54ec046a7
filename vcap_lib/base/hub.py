"""Which folder or commit a pretrained model's name stands for, and loading exactly that, without running its code."""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants
from safetensors import SafetensorError

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import replacing
from vcap_lib.base.progress import say

SIGLIP = "google/siglip-base-patch16-224"
SMOL_256M = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
SMOL_500M = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
BUILT_IN = {
    SIGLIP: "main",
    SMOL_256M: "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
    SMOL_500M: "4cde9d208e19519c36917aa170fffc7e381aa0ad",
}
"""The names that always mean the hub's models, each with its default revision."""

_TIMEOUT = 5  # seconds
_WEIGHTS = "model*.safetensors"
_OTHER_FILES = ("*.json", "*.jinja", "*.txt", "*.model")

type ModelSource = Path | str | None
"""A local model's folder, or a hub model's commit. None if the name stands for neither."""


def model_folder(name: str) -> Path | None:
    """The absolute folder that `name` stands for, or None for a hub name."""
    folder = Path(name).expanduser()
    return folder.resolve() if name not in BUILT_IN and folder.is_dir() else None


def model_source(name: str, revision: str | None = None) -> ModelSource:
    """The folder of a local model, or else the commit that the hub name resolves to."""
    return model_folder(name) or hub_commit(name, revision)


def hub_commit(name: str, revision: str | None = None) -> str | None:
    """The commit of a branch or tag: from the hub's local cache, or else from the hub. None if neither has it."""
    revision = revision or BUILT_IN.get(name, "main")
    if re.fullmatch(r"[0-9a-f]{40}", revision):
        return revision
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) or not re.fullmatch(r"(\w[\w.-]*/)*\w[\w.-]*", revision):
        return None
    reference = _cache_folder(name) / "refs" / revision
    if reference.is_file():
        return reference.read_text().strip()
    try:
        commit = hub.model_info(name, revision=revision, timeout=_TIMEOUT).sha
    except Exception:  # the errors of a connection differ between versions of huggingface_hub
        return None
    # A download by commit notes no branch in the cache, and without one the name would be unknown offline.
    with suppress(OSError), replacing(reference) as scratch:
        scratch.write_text(commit)
    return commit


def _cache_folder(name: str) -> Path:
    return Path(constants.HF_HUB_CACHE, "models--" + name.replace("/", "--"))


@contextmanager
def loading(what: str, source: ModelSource) -> Iterator[None]:
    """Turns a failure to load `what` into an InputError."""
    if source is None:
        raise InputError(
            f"{what} could not be loaded: it is no folder, it is not in Hugging Face's cache, "
            "and the hub does not know it or cannot be reached"
        )
    try:
        yield
    except InputError:
        raise
    except pickle.UnpicklingError:
        raise InputError(f"{what} could not be loaded: its weights hold something other than tensors") from None
    except (OSError, ValueError, TypeError, RuntimeError, ImportError, SafetensorError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{what} could not be loaded: {cause[:300]}") from None


def load_pretrained(kind: Any, name: str, source: ModelSource, /, **options: Any) -> Any:
    """Transformers' `kind.from_pretrained`, from `source`, and never with code that the model carries."""
    import transformers

    transformers.logging.set_verbosity_error()
    options["trust_remote_code"] = False
    if not isinstance(source, str):
        return kind.from_pretrained(source, **options)
    if Path(name).exists():  # given a built-in name, Transformers would take the folder that is spelt the same
        with suppress(Exception):  # without a connection, the cache may have all that is needed
            hub.snapshot_download(name, revision=source, allow_patterns=[_WEIGHTS, *_OTHER_FILES])
        return kind.from_pretrained(_cache_folder(name) / "snapshots" / source, **options)
    options["revision"] = source
    return kind.from_pretrained(name, **options)


def load_network(kind: Any, name: str, source: ModelSource, **options: Any) -> Any:
    """As `load_pretrained`, for a network. One that lacks weights is refused, and a download is announced."""
    import transformers

    transformers.logging.disable_progress_bar()
    if size := _bytes_to_download(name, source):
        say(f"downloading {name} ({size / 1e9:.1f} GB), which is kept for later calls")
        transformers.logging.enable_progress_bar()
    try:
        # Transformers fills in what is missing or misshapen with random numbers, and reports it.
        network, report = load_pretrained(
            kind, name, source, weights_only=True, ignore_mismatched_sizes=True, output_loading_info=True, **options
        )
    finally:
        transformers.logging.disable_progress_bar()
    if missing := report["missing_keys"]:
        raise ValueError(f"these weights are missing from its files: {some(sorted(missing))}")
    if misshapen := [key for key, *_ in report["mismatched_keys"]]:
        raise ValueError(f"these weights do not fit its config.json: {some(sorted(misshapen))}")
    return network


def _bytes_to_download(name: str, source: ModelSource) -> int:
    if not isinstance(source, str):
        return 0
    snapshot = _cache_folder(name) / "snapshots" / source
    if any(snapshot.glob(_WEIGHTS)) or any(snapshot.glob("pytorch_model*.bin")):
        return 0
    with suppress(Exception):  # the loading that follows says what is wrong with the connection
        files = hub.snapshot_download(name, revision=source, allow_patterns=_WEIGHTS, dry_run=True)
        return sum(file.file_size for file in files if file.will_download)
    return 0
