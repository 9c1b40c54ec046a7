"""The versions that a run records."""

import platform
import re
from contextlib import suppress
from importlib import metadata

from vcap_lib import __version__

# What bears on results and is not among vcap's own requirements, or not under this name.
_BESIDE_THE_REQUIREMENTS = ["en_core_web_lg", "faiss", "faiss-gpu", "tokenizers"]


def versions() -> dict[str, str]:
    """Of Python, the platform, vcap and each installed dependency, read from metadata without an import."""
    found = {"python": platform.python_version(), "platform": platform.platform(), "vcap": __version__}
    names = list(_BESIDE_THE_REQUIREMENTS)
    with suppress(metadata.PackageNotFoundError):
        names += [re.split(r"[^\w.-]", each)[0] for each in metadata.requires("vcap") or () if "extra ==" not in each]
    for name in sorted(names):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
