"""Pictures out of a video file or a folder of frames: upright, and timed from zero."""

import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import av
from av.sidedata.sidedata import SideDataContainer
from PIL import Image, ImageOps

from vcap_lib.base.errors import InputError
from vcap_lib.data.media import IMAGE_SUFFIXES, files_under
from vcap_lib.data.model import Video

MAX_PIXELS = 8192 * 8192
_CLOCK_RESET = 1.0  # seconds backwards, and more than reordered frames explain

type Frame = av.VideoFrame | Path


def open_picture(content: bytes, name: object) -> Image.Image:
    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"more than the limit of {MAX_PIXELS:,} pixels")
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{name}: not a readable picture ({type(error).__name__})") from None


def picture(frame: Frame) -> Image.Image:
    if isinstance(frame, Path):
        return open_picture(frame.read_bytes(), frame)
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    # `frame.side_data` would tie the frame into a cycle, and keep its pixels until the next collection.
    if matrix := SideDataContainer(frame).get("DISPLAYMATRIX"):  # type: ignore[call-arg]
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        image = ImageOps.flip(image) if a * d < b * c else image  # front cameras store a mirror image
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def timed_frames(path: Path, folder_rate: float = 1.0) -> Iterator[tuple[float, Frame]]:
    """Every frame with its time in seconds. Frames become pictures only when they are chosen."""
    if path.is_dir():
        if not (files := files_under(path, IMAGE_SUFFIXES)):
            raise InputError(f"{path}: a folder without pictures")
        yield from ((at / folder_rate, file) for at, file in enumerate(files))
        return
    try:
        # An absolute path keeps FFmpeg from reading a name such as "concat:a.mp4" as a protocol.
        with av.open(str(path.absolute())) as container:
            streams = [each for each in container.streams.video if not each.disposition & each.disposition.attached_pic]
            if not streams or container.format.name == "tty":  # FFmpeg would film a text file as it scrolls by
                raise InputError(f"{path}: holds no pictures")
            if not (decoder := streams[0].codec_context):
                raise InputError(f"{path}: FFmpeg has no decoder for its video")
            if decoder.width * decoder.height > MAX_PIXELS:
                raise InputError(f"{path}: its frames have more than the limit of {MAX_PIXELS:,} pixels")
            decoder.thread_type = "AUTO"
            gap = 1 / float(streams[0].guessed_rate or 25)
            origin, time = None, -gap
            for frame in container.decode(streams[0]):
                # The clock starts anew where recordings were joined.
                if frame.time is not None and (
                    origin is None or frame.time - origin < time - max(_CLOCK_RESET, 8 * gap)
                ):
                    origin = frame.time - (time + gap)
                stamped = None if frame.time is None or origin is None else frame.time - origin
                # Raw streams have no timestamps, and AVI's may run out of order.
                time = time + gap if stamped is None or time < 0 else max(stamped, time)
                yield time, frame
            if time < 0:
                raise InputError(f"{path}: holds no pictures")
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video ({error.strerror})") from None


def frames_by_rate(frames: Iterable[tuple[float, Frame]], rate: float) -> Iterator[tuple[float, Frame]]:
    """The first frame of every 1 / rate seconds."""
    last = -1
    for time, frame in frames:
        if (slot := int(time * rate + 1e-3)) > last:
            last = slot
            yield time, frame


def frames_spread(path: Path, wanted: int, folder_rate: float = 1.0) -> Iterator[tuple[float, Frame]]:
    """Of n frames, numbers floor((i + 0.5) n / wanted). Headers misstate n, so the frames are counted."""
    total = sum(1 for _ in timed_frames(path, folder_rate))
    numbers = {int((at + 0.5) * total / wanted) for at in range(wanted)}
    return (timed for number, timed in enumerate(timed_frames(path, folder_rate)) if number in numbers)


def frames_at(frames: Iterable[tuple[float, Frame]], times: Sequence[float]) -> Iterator[tuple[float, Frame]]:
    """For each of the sorted `times`, the frame that is on screen then."""
    waiting = list(reversed(times))
    shown = None
    for timed in frames:
        while waiting and waiting[-1] < timed[0]:
            waiting.pop()
            yield shown or timed
        if not waiting:
            return
        shown = timed
    if shown:
        yield from [shown] * len(waiting)


def event_pictures(
    path: Path | None, video: Video, count: int, folder_rate: float, one_an_event: bool
) -> list[list[Image.Image]]:
    """For figures: `count` small pictures spread over each event."""
    if path is None:
        return [[] for _ in video.events]
    if one_an_event:
        chosen = [[frame] for _, frame in islice(timed_frames(path), len(video.events))]
    else:
        last = video.duration or max(time for time, _ in timed_frames(path, folder_rate))
        spans = [event.span(last) for event in video.events]
        times = [[start + (at + 0.5) / count * (end - start) for at in range(count)] for start, end in spans]
        ordered = sorted({time for row in times for time in row})
        shown = dict(zip(ordered, frames_at(timed_frames(path, folder_rate), ordered), strict=True))
        chosen = [[shown[time][1] for time in row] for row in times]
    chosen += [[]] * (len(video.events) - len(chosen))
    return [[ImageOps.contain(picture(frame), (320, 320)) for frame in row] for row in chosen]
