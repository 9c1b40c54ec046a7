"""Video captioning with retrieved phrases, adversarial inference and a word-cluster loss."""

from importlib import import_module
from typing import Any

from vcap_lib.base import code as _code  # noqa: F401 (it notes the library's source before any of that is imported)
from vcap_lib.base.errors import InputError

__version__ = "0.1.0"

# Each is imported when it is first used, so that scoring starts without torch.
_NAMES = {
    "study": ["CaptionBank", "Chapter", "Study", "Unit"],
    "captioners.base": ["Captioner"],
    "captioning": ["EventView", "Model", "Timeline", "in_batches", "render"],
    "data": ["Event", "Video", "read_predictions", "read_videos"],
    "evaluation": ["Metric", "Result", "read_references", "score", "score_captions"],
    "models": ["Fusion", "Network", "NetworkSettings"],
    "training": ["ClusterLoss", "Tokens"],
}
_PACKAGE_OF = {name: package for package, names in _NAMES.items() for name in names}

__all__ = ["InputError", "__version__", *_PACKAGE_OF]


def __getattr__(name: str) -> Any:
    if name not in _PACKAGE_OF:
        raise AttributeError(f"module 'vcap_lib' has no attribute '{name}'")
    return getattr(import_module(f"vcap_lib.{_PACKAGE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
