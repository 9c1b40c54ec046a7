"""A video file's sound and its subtitle track, on the clock that a player shows. It needs PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
import pysubs2
from av.stream import Disposition
from av.subtitles.subtitle import AssSubtitle

from vcap_lib.base.errors import InputError
from vcap_lib.data.model import Event
from vcap_lib.features.frames import UNREAD
from vcap_lib.features.playback import open_video

_SHORTEST_GAP = 0.2  # seconds without sound that an uneven clock does not explain


@contextmanager
def _opened(path: Path) -> Iterator[av.container.InputContainer]:
    """A fault of the disk, which may pass, is told apart from a damaged file, which gives what it has."""
    try:
        with open_video(path) as container:
            yield container
    except OSError as error:
        raise InputError(f"{path}: {UNREAD} ({error.strerror or error})") from None


def _start(container: av.container.InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


def read_sound(path: Path, rate: int) -> np.ndarray:
    """Mono samples from the video's start, with silence where the track has gaps. Empty if there is no sound."""
    parts = [np.zeros(0, np.float32)]
    with suppress(av.FFmpegError), _opened(path) as container:
        tracks = [each for each in container.streams.audio if each.codec_context]
        if not tracks:
            return parts[0]
        track = max(tracks, key=lambda each: bool(each.disposition & Disposition.default))
        # As for the pictures, a longer wait is a jump of the clock, where recordings were joined.
        longest_gap = 10 if container.format.flags & av.format.Flags.ts_discont.value else 3600
        resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}  # a broadcast changes its channels midway
        end = _start(container)
        for frame in _sound_frames(container, track):
            time = end if frame.time is None else frame.time
            if _SHORTEST_GAP < time - end <= longest_gap:
                parts.append(np.zeros(round((time - end) * rate), np.float32))
            end = time + frame.samples / frame.sample_rate
            kind = (frame.format.name, frame.layout.name, frame.sample_rate)
            if kind not in resamplers:
                resamplers[kind] = av.AudioResampler("flt", "mono", rate)
            parts += [each.to_ndarray()[0] for each in resamplers[kind].resample(frame)]
    return np.concatenate(parts)


def _sound_frames(container: av.container.InputContainer, track: av.AudioStream) -> Iterator[av.AudioFrame]:
    for packet in container.demux(track):
        with suppress(av.InvalidDataError):
            yield from track.decode(packet)


def read_subtitle_track(path: Path) -> list[Event]:
    """The cues of the default track of text, or else of the first. Forced subtitles are only a few of the lines."""
    cues: dict[int, list[Event]] = {}
    with suppress(av.FFmpegError), _opened(path) as container:
        tracks = [each for each in container.streams.subtitles if each.codec_context]
        tracks = [each for each in tracks if not each.disposition & Disposition.forced]
        for track in sorted(tracks, key=lambda each: not each.disposition & Disposition.default):
            cues[track.index] = []
        for packet in container.demux(tracks) if tracks else ():
            if packet.pts is None:
                continue
            start = float(packet.pts * packet.time_base) - _start(container)
            end = start + float((packet.duration or 0) * packet.time_base)
            for part in packet.decode():
                if isinstance(part, AssSubtitle):  # FFmpeg gives all text as a line of ASS, after eight other fields
                    text = pysubs2.SSAEvent(text=part.ass.decode(errors="replace").split(",", 8)[-1]).plaintext
                    cues[packet.stream.index].append(Event((text,), start, end))
    return next(filter(None, cues.values()), [])
