"""A video's pictures by their time."""

import math
from pathlib import Path

from PIL import Image

from vcap_lib.features.frames import picture, timed_frames


class Reel:
    """It plays on from the last time that was asked for, so events in order cost one pass and not one each."""

    def __init__(self, path: Path, folder_rate: float) -> None:
        self._path, self._folder_rate, self._time = path, folder_rate, math.inf

    def at(self, time: float) -> Image.Image:
        if time < self._time:
            self._frames = (frame for _, frame in timed_frames(self._path, self._folder_rate))
            self._shown = next(self._frames)
        self._time = time
        while self._shown.end <= time and (following := next(self._frames, None)):
            self._shown = following
        return picture(self._shown)
