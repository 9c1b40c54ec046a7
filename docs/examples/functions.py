"""Captioners that are functions. Yours could as well call a pretrained model."""

import numpy as np

from vcap_lib.captioning import EventView, in_batches

COLOURS = {"red": (220, 40, 40), "green": (30, 160, 60), "blue": (40, 80, 230), "yellow": (240, 205, 20)}


def borrow(event: EventView, count: int = 5) -> list[str]:
    """The retrieved captions that the video has not had yet."""
    fresh = [caption for caption in event.retrieved if caption not in event.earlier]
    return (fresh or event.retrieved)[:count]


@in_batches(16)
def name_the_colour(events: list[EventView]) -> list[list[str]]:
    """The colour that most pixels of the middle frame are near to."""
    pixels = np.stack([np.asarray(event.pictures(1)[0].resize((32, 32)), float) for event in events])
    near = np.linalg.norm(pixels[..., None, :] - np.array(list(COLOURS.values())), axis=-1) < 60
    return [[f"a {list(COLOURS)[best]} shape moves"] for best in near.sum((1, 2)).argmax(1)]
