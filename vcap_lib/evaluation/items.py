"""What a metric scores: a caption with its references and its span of the video."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

from vcap_lib.base.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image


def _not_asked_for(*arguments: object, **options: object) -> NoReturn:
    raise InputError(
        'a metric that reads an item\'s pictures or features must list "pictures" or "features" in `needs`'
    )


@dataclass(frozen=True)
class Item:
    """`video` is an id, and `start` and `end` are in seconds. The default span is the whole video.

    `pictures(count)` gives frames spread over the span, and `features()` its vectors (rows, width).
    """

    video: str
    caption: str
    references: tuple[str, ...]
    threshold: float = 0.0  # of the overlap at which the dense protocol paired them
    statements: tuple[str, ...] = ()  # of the references, where the annotations list them
    start: float = 0.0
    end: float = math.inf
    sentences: tuple[tuple[str, ...], ...] = ()  # that a paragraph joins: the caption's, then each reference's
    pictures: Callable[..., list["Image.Image"]] = field(default=_not_asked_for, compare=False, repr=False)
    features: Callable[[], "np.ndarray"] = field(default=_not_asked_for, compare=False, repr=False)
