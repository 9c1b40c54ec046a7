"""The built-in networks. Each has a section of its own name in a study."""

from typing import Any

from vcap_lib.models.generator import Generator
from vcap_lib.models.network import Network
from vcap_lib.models.s2vt import S2VT
from vcap_lib.models.transformer import Transformer

NETWORKS: dict[str, type[Network]] = {"generator": Generator, "s2vt": S2VT, "transformer": Transformer}


# The first release had two networks, and knew them by their fusion: S2VT by having none.
def name_in_keys(name: str, settings: Any) -> str | None:
    return {"generator": getattr(settings, "fusion", None), "s2vt": None}.get(name, name)


def network_of_fusion(fusion: str | None) -> tuple[str, dict[str, str]]:
    return ("generator", {"fusion": fusion}) if fusion else ("s2vt", {})
