"""Networks by name, for the stages that train them and the stored models that bring their weights."""

from collections.abc import Mapping

from torch import nn

from vcap_lib.base.plugins import look_up
from vcap_lib.models.discriminators import Head, LanguageDiscriminator, PairDiscriminator, VisualDiscriminator
from vcap_lib.models.fusions import FUSIONS
from vcap_lib.models.generator import Generator
from vcap_lib.models.interface import Captioner
from vcap_lib.models.s2vt import S2VT


def build_captioner(
    fusion: str | None, stream_widths: Mapping[str, int], words: int, width: int, dropout: float = 0.0
) -> Captioner:
    """The generator with this fusion, or S2VT, which has none."""
    if fusion is None:
        return S2VT(stream_widths, words, width, dropout)
    return Generator(stream_widths, words, width, dropout, look_up("fusion", fusion, FUSIONS)(width))


def build_discriminator(
    kind: str, head: Head, stream_widths: Mapping[str, int], words: int, width: int, dropout: float = 0.0
) -> nn.Module:
    sizes = words, width, dropout
    if kind == "visual":
        return VisualDiscriminator(stream_widths, *sizes)
    return LanguageDiscriminator(*sizes) if kind == "language" else PairDiscriminator(*sizes, head)
