"""The pictures and features of any span of a video, for scoring a caption against them."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image

from vcap_lib.base.code import checksum
from vcap_lib.base.errors import InputError, some
from vcap_lib.base.files import replacing
from vcap_lib.data.model import Event, Video
from vcap_lib.features.backbones import backbone_source, load_backbone
from vcap_lib.features.frames import length_of, pictures_of_event

ROWS = 4  # of a span's features


class SpanReader:
    """`files` are by the videos' ids. A picture is embedded once, and its vector is also kept in the folder `store`.

    `layout` is the rate of a folder of frames, and whether it holds one picture an event. Without it, a folder's
    frames fill the video's duration.
    """

    description = f"{ROWS}-frames"  # for a result's signature

    def __init__(
        self, files: Mapping[str, Path], layout: tuple[float, bool] | None = None, store: Path | None = None
    ) -> None:
        self._files = files
        self._layout = layout
        self._store = store
        self._vectors: dict[str, np.ndarray] = {}

    def require_files(self, ids: Iterable[str], user: str) -> None:
        if absent := sorted(set(ids) - self._files.keys()):
            raise InputError(
                f"{user} looks at the videos, and {len(absent):,} have no file: {some(absent, 3)}. "
                "Add them, or list the ids of the others"
            )

    def has_features(self) -> bool:
        """Whether they come without the videos' files."""
        return False

    def pictures(self, video: Video, span: tuple[float, float], count: int = 1) -> list[Image.Image]:
        """Frames spread over the span, at the video's own size."""
        file = self._files[video.id]
        rate, one_an_event = self._layout or _layout_of(file, video)
        if one_an_event and file.is_dir():
            stills = [pictures_of_event(file, video, at, 1, rate, True)[0] for at in events_in(video, span)]
            return [stills[int((at + 0.5) * len(stills) / count)] for at in range(count)]
        return pictures_of_event(file, replace(video, events=(Event((), *span),)), 0, count, rate)

    def features(self, video: Video, span: tuple[float, float], backbone: str) -> np.ndarray:
        """(rows, width), in order of time."""
        network = load_backbone(backbone)
        resized = map(network.resize, self.pictures(video, span, ROWS * network.window))
        weights = _weights_of(backbone).encode()
        vectors = []
        for window in map(np.stack, batched(resized, network.window)):
            name = checksum(weights + window.tobytes())
            if name not in self._vectors and not self._load(name):
                self._keep(name, network.embed(window)[0])
            vectors.append(self._vectors[name])
        return np.stack(vectors)

    def _load(self, name: str) -> bool:
        if self._store:
            with suppress(OSError, ValueError, EOFError):  # it is not stored, or was cut short
                self._vectors[name] = np.load(self._store / f"{name}.npy")
        return name in self._vectors

    def _keep(self, name: str, vector: np.ndarray) -> None:
        self._vectors[name] = vector
        if self._store:
            with suppress(OSError), replacing(self._store / f"{name}.npy") as scratch:
                np.save(scratch, vector)


def events_in(video: Video, span: tuple[float, float]) -> list[int]:
    """The positions of the video's events that stand for a span: all for the whole video, or else the nearest one."""
    positions = list(range(len(video.events)))
    start, end = span
    if math.isinf(end):
        return positions
    return [min(positions, key=lambda at: abs(video.events[at].start - start) + abs(video.events[at].end - end))]


def _weights_of(backbone: str) -> str:
    """What changes with a backbone's weights."""
    source = backbone_source(backbone)
    files = sorted(source.iterdir()) if isinstance(source, Path) else []
    return ascii([backbone, source, [file.stat().st_ctime_ns for file in files]])


def _layout_of(file: Path, video: Video) -> tuple[float, bool]:
    if not file.is_dir():
        return 1.0, False
    count = length_of(file)
    return count / (video.duration or count), count == len(video.events)
