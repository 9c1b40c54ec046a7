"""Saying how large a model is before it is downloaded."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vcap_lib.base.progress import say

_WEIGHTS = "model*.safetensors"


@contextmanager
def announced_download(name: str, revision: str | None = None) -> Iterator[None]:
    """Around the loading of a Transformers model. Only a download gets a line and progress bars."""
    from transformers import logging

    logging.disable_progress_bar()
    if size := _bytes_to_download(name, revision):
        say(f"downloading {name} ({size / 1e9:.1f} GB), which is kept for later calls")
        logging.enable_progress_bar()
    try:
        yield
    finally:
        logging.disable_progress_bar()


def _bytes_to_download(name: str, revision: str | None) -> int:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    with suppress(Exception):  # the loading that follows says what is wrong with the name or the connection
        config = Path(name, "config.json")
        known = config if config.is_file() else try_to_load_from_cache(name, config.name, revision=revision)
        if not (known and any(Path(known).parent.glob(_WEIGHTS))) and not config.is_file():
            files = snapshot_download(name, revision=revision, allow_patterns=_WEIGHTS, dry_run=True)
            return sum(file.file_size for file in files if file.will_download)
    return 0
