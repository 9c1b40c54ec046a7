"""A video file as a player shows it: its track, its clock and its colours. It needs PyAV.

`play` decodes every frame. `listed_frames` gives the same times and pictures, and seeks to those that are asked for.

The track is the default one, or else FFmpeg's choice, and never a cover picture. Times count from where a player
starts, and run on where the clock goes back or skips more than an hour (10 s in an MPEG stream). The length is
the end of the last frame, whatever the header says. HDR is mapped to BT.709 and clipped above 1,000 nits. Damage in a
stretch that seeking skips goes unreported.
"""

import heapq
import struct
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import dropwhile, islice, pairwise
from pathlib import Path

import av
from av.sidedata.sidedata import SideDataContainer
from av.stream import Disposition
from av.video.reformatter import ColorTrc
from PIL import Image, ImageOps

from vcap_lib.base.errors import InputError
from vcap_lib.features.frames import MAX_PIXELS, UNREAD, Frame, NotSeekable

_CLOCK_RESET = 1.0  # seconds backwards, and more than reordered frames explain
_BRIEF = 0.2  # seconds that a codec's delay or an uneven clock explains
_RESERVED_MATRIX = 3
_UNSPECIFIED = 2
_REORDERED = 16  # the most frames by which a codec stores one out of its place

# In these, every packet is one frame, and says when it is shown.
_CONTAINERS = ("mov,mp4", "matroska,webm")
_CODECS = ("h264", "hevc", "vp9", "av1")


def play(path: Path, on_damage: Callable[[int], None]) -> Iterator[tuple[float, Frame]]:
    """Each frame lasts until the next one, and the last as long as the file says."""
    try:
        video = Playback(path)
        last = None
        for time, frame in video:
            if last:
                yield video.timed(*last, time)
            last = time, frame
    except (av.FFmpegError, OSError) as error:
        fault = UNREAD if isinstance(error, OSError) else "not a readable video"
        raise InputError(f"{path}: {fault} ({error.strerror or error})") from None
    if not last:
        raise InputError(f"{path}: " + ("none of its packets can be decoded" if video.lost else "holds no pictures"))
    if video.lost:
        on_damage(video.lost)
    yield video.timed(time, frame, video.end(time, float(frame.duration * (frame.time_base or 0))))


def _track(container: av.container.InputContainer, path: Path) -> av.VideoStream:
    tracks = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
    if not tracks or container.format.name == "tty":  # FFmpeg would film a text file as it scrolls by
        raise InputError(f"{path}: holds no pictures")
    best = container.streams.best("video")

    def rank(track: av.VideoStream) -> tuple[bool, ...]:
        # A cover may lack its flag, and even be the default track.
        moves = len(tracks) == 1 or _has_two_packets(path, track.index)
        return moves, bool(track.codec_context), bool(track.disposition & Disposition.default), track is best

    track = max(tracks, key=rank)
    if not track.codec_context:
        raise InputError(f"{path}: FFmpeg has no decoder for its video")
    if track.codec_context.width * track.codec_context.height > MAX_PIXELS:
        raise InputError(f"{path}: its frames have more than the limit of {MAX_PIXELS:,} pixels")
    return track


def open_video(path: Path) -> av.container.InputContainer:
    # An absolute path keeps FFmpeg from reading a name such as "concat:a.mp4" as a protocol.
    return av.open(str(path.absolute()))


def _has_two_packets(path: Path, index: int) -> bool:
    with open_video(path) as container:
        packets = _packets(container, container.streams[index])
        return sum(bool(packet and packet.size) for packet in islice(packets, 2)) == 2


def _packets(container: av.container.InputContainer, track: av.VideoStream) -> Iterator[av.Packet | None]:
    """An empty packet comes last, which drains the decoder; or None where the file breaks off."""
    try:
        yield from container.demux(track)
    except av.InvalidDataError:
        yield None


def _stamped_as_stored(container: av.container.InputContainer, track: av.VideoStream) -> bool:
    """Whether the codec may reorder frames while the timestamps only count packets, as in AVI and copies from it."""
    if not track.codec_context.has_b_frames:
        return False
    stamps = (packet.pts for packet in _packets(container, track) if packet and packet.size)
    return all(first is not None and second is not None and first < second for first, second in pairwise(stamps))


def _restamped(frames: Iterable[av.VideoFrame]) -> Iterator[tuple[float | None, av.VideoFrame]]:
    """The frames in their own order, which is the one to show them in, with their timestamps sorted."""
    waiting: deque[av.VideoFrame] = deque()
    stamps: list[float] = []

    def first() -> tuple[float | None, av.VideoFrame]:
        frame = waiting.popleft()
        return None if frame.time is None else heapq.heappop(stamps), frame

    for frame in frames:
        waiting.append(frame)
        if frame.time is not None:
            heapq.heappush(stamps, frame.time)
        if len(waiting) > _REORDERED:
            yield first()
    while waiting:
        yield first()


class Playback:
    """The frames of a file's track, with their times. Once they are read, `lost` counts the damaged packets."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lost = 0
        with open_video(path) as container:
            track = _track(container, path)
            self.index = track.index
            self.aspect = float(track.sample_aspect_ratio or 1)
            self.gap = 1 / float(track.guessed_rate or 25)
            steady = self.gap <= 1 and float(track.average_rate or 25) * self.gap > 0.75
            self.usual = max(_BRIEF, 1.5 * self.gap if steady else 0)
            clock_jumps = bool(container.format.flags & av.format.Flags.ts_discont.value)
            self.longest = 10 if clock_jumps else 3600  # as in ffplay, a longer wait for the next frame is a jump
            self.start = None if container.start_time is None else container.start_time / av.time_base
            track_start = (track.start_time or 0) * float(track.time_base)
            self.late = self.start is not None and track_start > self.start + _BRIEF
            self.stamped_as_stored = not clock_jumps and _stamped_as_stored(container, track)

    def picture(self, frame: av.VideoFrame, square: bool) -> Image.Image:
        return _picture(frame, self.aspect, self.path, square)

    def timed(self, time: float, frame: av.VideoFrame, end: float) -> tuple[float, Frame]:
        return time, Frame(partial(self.picture, frame), end, end - time > self.usual, frame)

    def end(self, time: float, stated: float) -> float:
        """Of the last frame, from its time and the length that the file states for it."""
        return time + (stated if 0 < stated <= self.longest else self.gap)

    def __iter__(self) -> Iterator[tuple[float, av.VideoFrame]]:
        if self.stamped_as_stored:
            return self.clocked(_restamped(self._frames()))
        return self.clocked((frame.time, frame) for frame in self._frames())

    def clocked[T](self, frames: Iterable[tuple[float | None, T]]) -> Iterator[tuple[float, T]]:
        """From the file's timestamps to the times that a player shows."""
        origin = None
        time = -self.gap
        earliest = -max(_CLOCK_RESET, 8 * self.gap)
        for stamp, frame in frames:
            if stamp is not None:
                if origin is None and self.start is not None and self._starts_late(stamp - self.start):
                    origin = self.start
                elif origin is None or not earliest <= stamp - origin - time <= self.longest:
                    origin = stamp - (time + self.gap)  # the clock starts anew where recordings were joined
            # Raw streams have no timestamps, and a damaged file's may run out of order.
            time = time + self.gap if stamp is None or origin is None else max(stamp - origin, time, 0.0)
            yield time, frame

    def _starts_late(self, wait: float) -> bool:
        """After the sound, or after frames that are lost. A decoder's own delay is up to two frames."""
        return 0 < wait <= 3600 and (self.late or self.lost > 0 or wait > max(_BRIEF, 2.5 * self.gap))

    def _frames(self) -> Iterator[av.VideoFrame]:
        count, whole = yield from self._decode("AUTO")
        if not whole:  # PyAV drops the frames that other threads still hold when one of the last packets fails
            yield from islice(self._decode("NONE"), count, None)

    def _decode(self, threading: str) -> Generator[av.VideoFrame, None, tuple[int, bool]]:
        """Returns how many frames there were, and whether the last packet's was among them."""
        count = self.lost = 0
        awaited = shown = float("-inf")
        with open_video(self.path) as container:
            track = container.streams[self.index]
            track.codec_context.thread_type = threading
            for packet in _packets(container, track):
                if packet is not None and packet.pts is not None and not packet.is_discard:
                    awaited = max(awaited, packet.pts)
                try:
                    frames = track.decode(packet)
                except av.FFmpegError:
                    frames = []
                    self.lost += 1
                if packet is None:
                    self.lost += 1
                for frame in frames:
                    count += 1
                    self.lost += int(frame.is_corrupt)
                    shown = max(shown, awaited if frame.pts is None else frame.pts)
                    yield frame
        return count, shown >= awaited


def _picture(frame: av.VideoFrame, aspect: float, path: Path, square: bool) -> Image.Image:
    """Upright, and in standard colours."""
    width = max(1, min(round(frame.width * aspect), MAX_PIXELS // frame.height)) if square else None
    try:
        image = Image.fromarray(_standard_colours(frame).to_ndarray(format="rgb24", width=width))
    except av.FFmpegError as error:
        raise InputError(f"{path}: FFmpeg cannot convert its colours to RGB ({error.strerror})") from None
    # `frame.side_data` would tie the frame into a cycle, and keep its pixels until the next collection.
    if matrix := SideDataContainer(frame).get("DISPLAYMATRIX"):  # type: ignore[call-arg]
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        image = ImageOps.flip(image) if a * d < b * c else image  # front cameras store a mirror image
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def _standard_colours(frame: av.VideoFrame) -> av.VideoFrame:
    if frame.colorspace == _RESERVED_MATRIX:  # some encoders write it where they mean none
        frame.colorspace = _UNSPECIFIED
    if frame.color_trc == ColorTrc.SMPTE2084:
        # Left alone, FFmpeg makes room for 10,000 nits and dims everything. HLG ends at 1,000, as most masters do.
        frame = _scaled(frame, "out_transfer=arib-std-b67:intent=relative_colorimetric")
    if frame.color_trc == ColorTrc.ARIB_STD_B67:
        frame = _scaled(frame, "out_transfer=bt709:out_primaries=bt709:intent=perceptual")
    return frame


def _scaled(frame: av.VideoFrame, options: str) -> av.VideoFrame:
    source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1"
    graph = _scaler(f"{source}:colorspace={frame.colorspace}:range={frame.color_range}", options)
    graph.vpush(frame)
    return graph.vpull()


@lru_cache(maxsize=4)  # a graph takes seconds to fill its table of colours
def _scaler(source: str, options: str) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.link_nodes(graph.add("buffer", source), graph.add("scale", options), graph.add("buffersink")).configure()
    return graph


@contextmanager
def listed_frames(path: Path) -> Iterator[list[tuple[float, Frame]]]:
    """Every frame with its time, read off the packets. Inside the block, a picture is decoded when it is asked for.

    Ask in the order of time. `NotSeekable` may come at any point, since damage shows only in decoding.
    """
    try:
        with open_video(path) as container:
            yield _Seeker(Playback(path), container).listed()
    except (av.FFmpegError, OSError):
        raise NotSeekable from None


class _Seeker:
    """A frame is known by its stamp, which is its packet's `pts`."""

    def __init__(self, video: Playback, container: av.container.InputContainer) -> None:
        self._video = video
        self._container = container
        self._track = next(each for each in container.streams.video if each.index == video.index)
        self._codec = self._track.codec_context.codec.canonical_name
        if not container.format.name.startswith(_CONTAINERS) or self._codec not in _CODECS:
            raise NotSeekable
        self._track.codec_context.thread_type = "AUTO"
        self._keys: list[int] = []
        self._stamps: list[int] = []
        self._decoded: Iterator[av.VideoFrame] = iter(())
        self._wanted = self._fed = float("-inf")
        self._last: tuple[int, bool, Image.Image] | None = None

    def listed(self) -> list[tuple[float, Frame]]:
        lengths = self._read_packets()
        video = self._video
        unit = self._track.time_base
        assert unit
        stamps = self._stamps = sorted(lengths)
        stamped = ((float(stamp) * unit.numerator / unit.denominator, stamp) for stamp in stamps)
        times = [time for time, _ in video.clocked(stamped)]
        times.append(video.end(times[-1], float(lengths[stamps[-1]] * unit)))
        if not self._keys or self._keys[0] > stamps[0] or self._keys != sorted(self._keys):
            raise NotSeekable
        return [
            (time, Frame(partial(self._picture, stamp), end, end - time > video.usual))
            for stamp, (time, end) in zip(stamps, pairwise(times), strict=True)
        ]

    def _read_packets(self) -> dict[int, int]:
        """Note the key frames, and return how long each frame that is shown lasts."""
        lengths: dict[int, int] = {}
        for packet in self._container.demux(self._track):
            if not packet.size:
                continue
            if (stamp := packet.pts) is None or stamp in lengths or packet.is_corrupt:
                raise NotSeekable
            if not self._keys:
                if not packet.is_keyframe:
                    raise NotSeekable
                self._track.decode(packet)  # it names the encoder, whose known faults the decoder allows for
            if packet.is_keyframe:
                self._keys.append(stamp)
            if not packet.is_discard:
                lengths[stamp] = packet.duration or 0
        if not lengths:
            raise NotSeekable
        return lengths

    def _picture(self, stamp: int, square: bool) -> Image.Image:
        if not self._last or self._last[:2] != (stamp, square):
            self._last = stamp, square, self._video.picture(self._frame(stamp), square)
        return self._last[2]

    def _frame(self, stamp: int) -> av.VideoFrame:
        key = self._keys[bisect_right(self._keys, stamp) - 1]
        if stamp <= self._wanted or key > self._fed:
            self._decoded = self._decode_from(key)
            if self._video.stamped_as_stored:
                self._decoded = self._while_in_order(self._decoded, key)
        self._wanted = stamp
        for frame in self._decoded:
            if frame.is_corrupt or frame.pts is None or frame.pts > stamp:
                break
            if frame.pts == stamp:
                return frame
        raise NotSeekable

    def _while_in_order(self, frames: Iterator[av.VideoFrame], key: int) -> Iterator[av.VideoFrame]:
        """Stamps that count packets name the right frames only up to the first one that is reordered."""
        for frame, stamp in zip(frames, self._stamps[bisect_left(self._stamps, key) :], strict=False):
            if frame.pts != stamp:
                return
            yield frame

    def _decode_from(self, key: int) -> Iterator[av.VideoFrame]:
        self._container.seek(key, stream=self._track)
        self._fed = key
        for packet in dropwhile(lambda packet: packet.pts != key, self._container.demux(self._track)):
            stamp = self._wanted if packet.pts is None else packet.pts
            self._fed = max(self._fed, stamp)
            if self._codec == "h264":  # which marks for certain the frames that no other is built from
                self._track.codec_context.skip_frame = "NONREF" if stamp < self._wanted else "DEFAULT"
            yield from self._track.decode(packet)
