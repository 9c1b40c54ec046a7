"""From a captioner's name and options to the captioner."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from vcap_lib.base.errors import InputError
from vcap_lib.base.plugins import look_up, short_name
from vcap_lib.base.settings import validated
from vcap_lib.captioning.answers import Answers
from vcap_lib.captioning.borrowing import retrieval
from vcap_lib.captioning.functions import FunctionCaptioner
from vcap_lib.models.catalogue import NETWORKS
from vcap_lib.models.network import Network
from vcap_lib.models.settings import NetworkSettings
from vcap_lib.models.vlm import CAVEAT, VlmSettings

CAPTIONERS = {**NETWORKS, "vlm": VlmSettings}  # each has a section of its own name in a study
_FUNCTIONS: dict[str, Any] = {"retrieval": retrieval}


@dataclass(frozen=True)
class Blueprint:
    name: str
    part: Any  # a subclass of Network, a function, or a pretrained model's settings
    settings: NetworkSettings  # any other part is given events as a network with the defaults would be
    options: Mapping[str, Any]

    @classmethod
    def named(cls, name: str, options: Mapping[str, Any]) -> "Blueprint":
        """`options` are a built-in captioner's or a network's settings, or a function's keyword arguments."""
        part, where = look_up("captioner", name, CAPTIONERS | _FUNCTIONS), f"the options of {short_name(name)}"
        if part is VlmSettings:
            vlm = validated(TypeAdapter(VlmSettings), dict(options), where)
            pinned = {"revision": vlm.pinned}  # stored, so that results keep their model if vcap pins another
            return cls(name, vlm, NetworkSettings(), vlm.model_dump(mode="json", exclude_defaults=True) | pinned)
        if isinstance(part, type) and issubclass(part, Network):
            if lacking := sorted(part.__abstractmethods__):
                raise InputError(f"the network {short_name(name)} lacks the method '{lacking[0]}'")
            settings = validated(TypeAdapter(part.Settings), dict(options), where)
            return cls(name, part, settings, settings.model_dump(mode="json", exclude_defaults=True))
        if isinstance(part, type) or not callable(part):
            raise InputError(f"the captioner {short_name(name)} should be a function, or a subclass of Network")
        try:
            inspect.signature(part).bind(None, **options)
        except TypeError as error:
            raise InputError(f"{short_name(name)} cannot be called with an event and its options: {error}") from None
        return cls(name, part, NetworkSettings(), options)

    @property
    def is_network(self) -> bool:
        return isinstance(self.part, type)

    @property
    def is_pretrained(self) -> bool:
        return isinstance(self.part, VlmSettings)

    @property
    def reads_captions(self) -> bool:
        """Whether it is known to read retrieved text. A function shows that only as it runs."""
        return self.part.retrieved != "none" if self.is_pretrained else self.settings.reads_phrases()

    @property
    def caveat(self) -> str:
        """What has to be said beside its scores."""
        return CAVEAT if self.is_pretrained else ""

    def network(self, stream_widths: Mapping[str, int], vocabulary_size: int) -> Network:
        network = self.part(self.settings, stream_widths, vocabulary_size)
        if lacking := [layer for layer in ("embedding", "output") if not hasattr(network, layer)]:
            raise InputError(f"the network {short_name(self.name)} should make a layer called '{lacking[0]}'")
        return network

    def function(self, seed: int, answers: Answers) -> FunctionCaptioner:
        return FunctionCaptioner(short_name(self.name), self.part, self.options, seed, answers)
