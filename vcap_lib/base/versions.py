"""The versions that a run records."""

import platform
import re
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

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


@cache
def code_version() -> str:
    checkout = Path(__file__).resolve().parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return __version__
    commit = subprocess.run(["git", "rev-parse", "--short", "HEAD"], cwd=checkout, capture_output=True, text=True)
    return f"{__version__} at {commit.stdout.strip() or 'an unknown commit'}"
