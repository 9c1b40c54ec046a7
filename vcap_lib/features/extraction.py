"""Running a backbone over videos, in batches that cross from one video into the next."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from vcap_lib.base.errors import InputError
from vcap_lib.features.backbones import Backbone
from vcap_lib.features.frames import Frames, frames_at, frames_by_rate, frames_spread, last_time, timed_frames
from vcap_lib.features.pictures import Frame
from vcap_lib.features.streams import Rows, StreamSettings


@dataclass(frozen=True)
class Clip:
    """A video to extract. `spans` matter only to start-middle-end pooling, which needs no other frames."""

    id: str
    path: Path
    spans: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class _Window:
    video: str
    time: float
    pictures: np.ndarray


@dataclass(frozen=True)
class _Trouble:
    video: str
    lost: int
    fault: str = ""


def chosen_frames(clip: Clip, settings: StreamSettings, on_damage: Callable[[int], None] = lambda lost: None) -> Frames:
    frames = timed_frames(clip.path, settings.folder_fps, on_damage)
    if settings.rows == "events":
        return frames
    if settings.pooling == "start-middle-end":
        last = last_time(frames)
        spans = [(min(start, last), min(end, last)) for start, end in clip.spans or [(0, math.inf)]]
        times = sorted({time for start, end in spans for time in (start, (start + end) / 2, end)})
        return frames_at(timed_frames(clip.path, settings.folder_fps), times)
    if settings.frames:
        return frames_spread(frames, timed_frames(clip.path, settings.folder_fps), settings.frames)
    return frames_by_rate(frames, settings.fps)


def _windows(frames: Iterable[tuple[float, Frame]], backbone: Backbone) -> Iterator[tuple[float, np.ndarray]]:
    """The pictures that make each vector, with their mean time. The last picture fills a short window up."""
    resized = ((time, backbone.resize(frame.picture(False))) for time, frame in frames)
    for window in batched(resized, backbone.window):
        times, pictures = zip(*window, strict=True)
        yield float(np.mean(times)), np.stack(pictures + pictures[-1:] * (backbone.window - len(window)))


def embed_frames(frames: Iterable[tuple[float, Frame]], backbone: Backbone) -> Rows:
    """One video's rows."""
    times: list[float] = []
    vectors = []
    for batch in batched(_windows(frames, backbone), max(1, backbone.batch_size // backbone.window)):
        times += [time for time, _ in batch]
        vectors.append(backbone.embed(np.concatenate([pictures for _, pictures in batch])))
    return Rows(np.concatenate(vectors), np.array(times))


class _Windows(IterableDataset):
    def __init__(self, clips: Sequence[Clip], backbone: Backbone, settings: StreamSettings) -> None:
        self.clips, self.backbone, self.settings = clips, backbone, settings

    def __iter__(self) -> Iterator[_Window | _Trouble]:
        worker = get_worker_info()
        for clip in self.clips[worker.id :: worker.num_workers] if worker else self.clips:
            lost: list[int] = []
            try:
                for time, pictures in _windows(chosen_frames(clip, self.settings, lost.append), self.backbone):
                    yield _Window(clip.id, time, pictures)
                yield from (_Trouble(clip.id, count) for count in lost)
            except InputError as error:
                yield _Trouble(clip.id, 0, str(error))


def extract(
    clips: Sequence[Clip], backbone: Backbone, settings: StreamSettings
) -> tuple[dict[str, Rows], dict[str, str]]:
    """The rows of each readable video, and the fault of each other one."""
    # On a CPU, decoding in other processes would only take cores away from the backbone.
    workers = 8 if backbone.device.type == "cuda" else 0
    size = max(1, backbone.batch_size // backbone.window)
    found = defaultdict(list)
    troubles: dict[str, _Trouble] = {}
    for batch in DataLoader(_Windows(clips, backbone, settings), size, num_workers=workers, collate_fn=list):
        troubles |= {item.video: item for item in batch if isinstance(item, _Trouble)}
        if windows := [item for item in batch if isinstance(item, _Window)]:
            vectors = backbone.embed(np.concatenate([window.pictures for window in windows]))
            for window, vector in zip(windows, vectors, strict=True):
                found[window.video].append((window.time, vector))
    faults = {name: each.fault for name, each in troubles.items() if each.fault}
    lost = {name: each.lost for name, each in troubles.items()}
    rows = {
        name: Rows(np.stack([vector for _, vector in timed]), np.array([time for time, _ in timed]), lost.get(name, 0))
        for name, timed in found.items()
        if name not in faults
    }
    return rows, faults
