"""Which files Chromium plays, and copies of those that it does not. The one module here that needs PyAV."""

import heapq
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import av
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from PIL import Image

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import progress
from vcap_lib.features.frames import Frames, picture, timed_frames

LONGEST_SIDE = 854
_CONTAINERS = {"mov", "matroska"}  # FFmpeg's first names for MP4 and WebM
_PICTURES = {"h264", "vp8", "vp9", "av1"}
_SOUNDS = {"aac", "mp3", "opus", "vorbis", "flac"}
_TICKS = 1000  # a second, of a copy's picture
_SAMPLES = 48_000  # a second, of its sound
_BT601 = 6  # the matrix that FFmpeg converts RGB with; a browser that is not told guesses


def plays_as_it_is(file: Path) -> bool:
    """Only the header is read. With a second track or a late clock, a browser would show other frames than vcap."""
    with suppress(av.FFmpegError, OSError), _open(file) as container:
        tracks = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
        return (
            container.format.name.partition(",")[0] in _CONTAINERS
            and len(tracks) == 1
            and _codec(tracks[0]) in _PICTURES
            and tracks[0].codec_context.pix_fmt in ("yuv420p", "yuvj420p")
            and all(_codec(each) in _SOUNDS for each in container.streams.audio)
            and abs(container.start_time or 0) < 0.2 * av.time_base
        )
    return False


def _open(file: Path) -> av.container.InputContainer:
    return av.open(str(file.absolute()))


def _codec(track: av.stream.Stream) -> str | None:
    return track.codec_context and track.codec_context.codec.canonical_name


def write_playable(file: Path, target: BinaryIO, folder_rate: float = 1.0) -> None:
    """H.264 and AAC in MP4. The frames and their times are those that captioners see, so events fit the copy."""
    frames = timed_frames(file, folder_rate)
    first = next(frames)
    size = picture(first[1]).size
    # H.264 stores colour for each two by two pixels.
    width, height = (max(2, 2 * round(side * min(1, LONGEST_SIDE / max(size)) / 2)) for side in size)
    try:
        with av.open(target, "w", format="mp4") as copy:
            track = copy.add_stream("h264", width=width, height=height, options={"preset": "superfast", "bf": "0"})
            track.codec_context.time_base = Fraction(1, _TICKS)
            track.codec_context.colorspace = _BT601
            parts = [_picture_packets(chain([first], frames), track, file.name)]
            if not file.is_dir() and (sound := next(sounds := _sounds(file), None)):
                parts.append(_sound_packets(chain([sound], sounds), copy.add_stream("aac", rate=_SAMPLES)))
            for packet in heapq.merge(*parts, key=lambda packet: packet.dts * packet.time_base):
                copy.mux(packet)
    except av.FFmpegError as error:
        raise InputError(f"{file}: FFmpeg cannot convert it ({error.strerror})") from None


def _picture_packets(frames: Frames, track: av.VideoStream, label: str) -> Iterator[av.Packet]:
    durations: dict[int, int] = {}
    tick = -1
    colours = VideoReformatter()

    def encoded(frame: av.VideoFrame | None) -> Iterator[av.Packet]:
        for packet in track.encode(frame):
            packet.duration = durations.pop(packet.pts)  # or else the last frame would have no length
            yield packet

    for time, shown in progress(frames, label):
        image = picture(shown).resize((track.width, track.height), Image.Resampling.BILINEAR, reducing_gap=1)
        frame = colours.reformat(av.VideoFrame.from_image(image), format="yuv420p")
        tick = max(tick + 1, round(time * _TICKS)) if tick >= 0 else 0
        frame.pts = tick
        frame.time_base = Fraction(1, _TICKS)
        durations[tick] = max(1, round(shown.end * _TICKS) - tick)
        yield from encoded(frame)
    yield from encoded(None)


def _sounds(file: Path) -> Iterator[av.AudioFrame]:
    """The sound without gaps, from where it starts. Damaged packets are passed over."""
    with _open(file) as container, suppress(av.InvalidDataError):
        track = container.streams.best("audio")
        if not track or not track.codec_context:
            return
        lag = float((track.start_time or 0) * track.time_base) - (container.start_time or 0) / av.time_base
        sample = round(max(0, lag) * _SAMPLES)
        resampler = av.AudioResampler("fltp", "stereo", _SAMPLES)
        for packet in container.demux(track):
            with suppress(av.FFmpegError, ValueError):
                for frame in chain.from_iterable(map(resampler.resample, packet.decode())):
                    frame.pts = sample
                    frame.time_base = Fraction(1, _SAMPLES)
                    sample += frame.samples
                    yield frame


def _sound_packets(frames: Iterator[av.AudioFrame], track: av.AudioStream) -> Iterator[av.Packet]:
    return chain.from_iterable(map(track.encode, chain(frames, [None])))
