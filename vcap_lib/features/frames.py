"""Pictures, the frames of a video file or folder with their times, and the ways to choose among them."""

import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from vcap_lib.base.errors import InputError
from vcap_lib.data.media import IMAGE_SUFFIXES, files_under
from vcap_lib.data.model import Video

MAX_PICTURES = 1000  # of one event
MAX_PIXELS = 8192 * 8192
UNREAD = "could not be read"  # in a fault of the system and not of the content, which is worth another try


class NotSeekable(Exception):
    """The video has to be decoded from its start: for its format, or because it is damaged."""


@dataclass(frozen=True)
class Frame:
    """It is on screen until `end`. A `held` one stays longer than the frames of a video with a steady rate do.

    `picture(True)` has square pixels. A backbone squashes pictures anyway, and takes the stored ones.
    """

    picture: Callable[[bool], Image.Image]
    end: float
    held: bool = False
    decoded: Any = None  # PyAV's own frame, where the video is played through


def read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {UNREAD} ({error.strerror or error})") from None


def open_picture(content: bytes, name: object) -> Image.Image:
    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"more than the limit of {MAX_PIXELS:,} pixels")
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name}: not a readable picture ({type(error).__name__})") from None


type Frames = Iterator[tuple[float, Frame]]


def picture(frame: Frame) -> Image.Image:
    return frame.picture(True)


def timed_frames(path: Path, folder_rate: float = 1.0, on_damage: Callable[[int], None] = lambda lost: None) -> Frames:
    """Every frame with its time in seconds. At the end of a damaged video, `on_damage` hears how many packets were."""
    if not path.is_dir():
        from vcap_lib.features.playback import play  # a machine that only trains may lack PyAV

        return play(path, on_damage)
    if not (files := files_under(path, IMAGE_SUFFIXES)):
        raise InputError(f"{path}: a folder without pictures")
    return ((at / folder_rate, Frame(partial(_still, file), (at + 1) / folder_rate)) for at, file in enumerate(files))


def seekable_frames(path: Path) -> AbstractContextManager[list[tuple[float, Frame]]]:
    """The same frames as a list, of which only those that are looked at get decoded. It may raise `NotSeekable`."""
    if path.is_dir():
        raise NotSeekable
    from vcap_lib.features.playback import listed_frames

    return listed_frames(path)


def with_frames[T](path: Path, folder_rate: float, function: Callable[[Callable[[], Frames]], T]) -> T:
    """The result of `function`, which is given a way to iterate the frames anew. It seeks where the file allows."""
    try:
        with seekable_frames(path) as frames:
            return function(partial(iter, frames))
    except NotSeekable:
        return function(partial(timed_frames, path, folder_rate))


def _still(file: Path, square: bool) -> Image.Image:
    return open_picture(read_bytes(file), file)


def last_time(frames: Iterable[tuple[float, Frame]]) -> float:
    """The latest time that is worth looking at."""
    return max(frame.end if frame.held else time for time, frame in frames)


def length_of(path: Path, folder_rate: float = 1.0) -> float:
    return with_frames(path, folder_rate, lambda frames: max(frame.end for _, frame in frames()))


def frames_by_rate(frames: Iterable[tuple[float, Frame]], rate: float) -> Frames:
    """The first frame of every 1 / rate seconds. A held frame comes again for as long as it is on screen."""
    last = -1
    for time, frame in frames:
        if (slot := int(time * rate + 1e-3)) > last:
            last = slot
            yield time, frame
        while frame.held and last + 1 < frame.end * rate - 1e-3:
            last += 1
            yield last / rate, frame


def frames_spread(counted: Frames, frames: Frames, wanted: int) -> Frames:
    """Of n frames, numbers floor((i + 0.5) n / wanted); or at such times, where the rate varies.

    Headers misstate n, so this takes the same frames twice, and counts the first.
    """
    timings = [(time, frame.end, frame.held) for time, frame in counted]
    if any(held for _, _, held in timings):
        start, end = timings[0][0], timings[-1][1]
        return frames_at(frames, [start + (at + 0.5) * (end - start) / wanted for at in range(wanted)])
    numbers = {int((at + 0.5) * len(timings) / wanted) for at in range(wanted)}
    return (timed for number, timed in enumerate(frames) if number in numbers)


def frames_at(frames: Iterable[tuple[float, Frame]], times: Sequence[float]) -> Frames:
    """For each of the sorted `times`, the frame that is on screen then. A held frame takes the time asked for."""
    waiting = list(reversed(times))
    for time, frame in frames:
        while waiting and waiting[-1] < frame.end:
            asked = waiting.pop()
            yield asked if frame.held else time, frame
        if not waiting:
            return
    yield from ((asked if frame.held else time, frame) for asked in reversed(waiting))


def event_pictures(
    path: Path | None, video: Video, count: int, folder_rate: float, one_an_event: bool
) -> list[list[Image.Image]]:
    """For figures: `count` small pictures spread over each event."""

    def small(frame: Frame) -> Image.Image:
        return ImageOps.contain(picture(frame), (320, 320))

    if path and one_an_event and path.is_dir():
        chosen = [[small(frame)] for _, frame in islice(timed_frames(path), len(video.events))]
    elif path:
        chosen = with_frames(path, folder_rate, partial(_spread_over_events, video, count, small))
    else:
        chosen = []
    return chosen + [[] for _ in video.events[len(chosen) :]]


def pictures_of_event(
    path: Path, video: Video, position: int, count: int, folder_rate: float, one_an_event: bool = False
) -> list[Image.Image]:
    """`count` pictures spread over one event, at their own size."""
    if not isinstance(count, int) or not 1 <= count <= MAX_PICTURES:
        raise InputError(f"{count} pictures of an event are asked for, where 1 to {MAX_PICTURES:,} are allowed")
    if one_an_event and path.is_dir():
        return [picture(frame) for _, frame in islice(timed_frames(path), position, position + 1)] * count
    alone = replace(video, events=video.events[position : position + 1])
    return with_frames(path, folder_rate, partial(_spread_over_events, alone, count, picture))[0]


def _spread_over_events(
    video: Video, count: int, show: Callable[[Frame], Image.Image], frames: Callable[[], Frames]
) -> list[list[Image.Image]]:
    last = video.duration or max(frame.end for _, frame in frames())
    spans = [event.span(last) for event in video.events]
    times = [[start + (at + 0.5) / count * (end - start) for at in range(count)] for start, end in spans]
    ordered = sorted({time for row in times for time in row})
    shown = {time: show(frame) for time, (_, frame) in zip(ordered, frames_at(frames(), ordered), strict=True)}
    return [[shown[time] for time in row] for row in times]


class FrameReader:
    """A video's pictures by their time. It decodes on from the last time asked for, so rising times cost one pass."""

    def __init__(self, path: Path, folder_rate: float) -> None:
        self._path = path
        self._folder_rate = folder_rate
        self._time = math.inf

    def at(self, time: float) -> Image.Image:
        if time < self._time:
            self._frames = (frame for _, frame in timed_frames(self._path, self._folder_rate))
            self._shown = next(self._frames)
        self._time = time
        while self._shown.end <= time and (following := next(self._frames, None)):
            self._shown = following
        return picture(self._shown)
