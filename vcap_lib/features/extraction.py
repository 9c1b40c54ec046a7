"""Running backbones over videos, in batches that cross from one video into the next."""

import math
import multiprocessing
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain, islice
from math import ceil
from pathlib import Path
from time import monotonic

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from vcap_lib.base.errors import InputError
from vcap_lib.base.kernels import keep_freed_memory
from vcap_lib.features.backbones import Backbone
from vcap_lib.features.frames import (
    Frame,
    Frames,
    NotSeekable,
    frames_at,
    frames_by_rate,
    frames_spread,
    last_time,
    seekable_frames,
    timed_frames,
    with_frames,
)
from vcap_lib.features.streams import Rows, StreamSettings


@dataclass(frozen=True)
class Clip:
    """A video to extract. `spans` matter only to start-middle-end pooling, which needs no other frames."""

    id: str
    path: Path
    spans: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class ExtractionJob:
    """The videos to extract for one stream, with its backbone and settings."""

    clips: Sequence[Clip]
    backbone: Backbone
    settings: StreamSettings


type Extracted = tuple[dict[str, Rows], dict[str, str]]
"""The rows of each readable video, and the fault of each other one."""


@dataclass(frozen=True)
class _Window:
    job: int
    video: str
    time: float
    pictures: np.ndarray


@dataclass(frozen=True)
class _Problem:
    """A video's `lost` packets or its `fault`. A fault voids its windows so far, as does reading it `again`."""

    job: int
    video: str
    lost: int = 0
    fault: str = ""
    again: bool = False


def chosen_frames(clip: Clip, settings: StreamSettings, on_damage: Callable[[int], None] = lambda lost: None) -> Frames:
    """The frames that the stream embeds. The whole video is decoded, and twice if the choice needs its length."""
    frames = partial(timed_frames, clip.path, settings.folder_fps)
    return choose(frames(on_damage), frames(), clip, settings)


def choose(frames: Frames, again: Frames, clip: Clip, settings: StreamSettings) -> Frames:
    """Those of `frames` that the stream embeds. `again` holds the same frames, for a second pass."""
    if settings.rows == "events":
        return frames
    if settings.pooling == "start-middle-end":
        last = last_time(frames)
        spans = [(min(start, last), min(end, last)) for start, end in clip.spans or [(0, math.inf)]]
        return frames_at(again, sorted({time for start, end in spans for time in (start, (start + end) / 2, end)}))
    if settings.frames:
        return frames_spread(frames, again, settings.frames)
    return frames_by_rate(frames, settings.fps)


def _window(resized: Sequence[tuple[float, np.ndarray]], size: int) -> tuple[float, np.ndarray]:
    """The pictures that make one vector, with their mean time. The last picture fills a short window up."""
    times, pictures = zip(*resized, strict=True)
    return float(np.mean(times)), np.stack(pictures + pictures[-1:] * (size - len(resized)))


def _windows(frames: Iterable[tuple[float, Frame]], backbone: Backbone) -> Iterator[tuple[float, np.ndarray]]:
    resized = ((time, backbone.resize(frame.picture(False))) for time, frame in frames)
    return (_window(each, backbone.window) for each in batched(resized, backbone.window))


def embed_frames(frames: Iterable[tuple[float, Frame]], backbone: Backbone) -> Rows:
    """One video's rows."""
    times: list[float] = []
    vectors = []
    for batch in batched(_windows(frames, backbone), max(1, backbone.batch_size // backbone.window)):
        times += [time for time, _ in batch]
        vectors.append(backbone.embed(np.concatenate([pictures for _, pictures in batch])))
    return Rows(np.concatenate(vectors), np.array(times))


class _Windows:
    def __init__(self, jobs: Sequence[ExtractionJob]) -> None:
        self.jobs = jobs
        self.videos: dict[Path, list[tuple[int, Clip]]] = defaultdict(list)
        for number, job in enumerate(jobs):
            for clip in job.clips:
                self.videos[clip.path].append((number, clip))

    def __iter__(self) -> Iterator[_Window | _Problem]:
        worker = get_worker_info()
        paths = list(self.videos)
        for path in paths[worker.id :: worker.num_workers] if worker else paths:
            try:
                yield from self._in_one_pass(path)
            except (NotSeekable, InputError):
                for number, clip in self.videos[path]:
                    yield _Problem(number, clip.id, again=True)
                    yield from self._alone(number, clip)

    def _in_one_pass(self, path: Path) -> Iterator[_Window]:
        with seekable_frames(path) as frames:
            wanted = [
                (time, frame, number, clip.id)
                for number, clip in self.videos[path]
                for time, frame in choose(iter(frames), iter(frames), clip, self.jobs[number].settings)
            ]
            left = Counter((number, name) for _, _, number, name in wanted)
            resized = defaultdict(list)
            for time, frame, number, name in sorted(wanted, key=lambda each: each[1].end):
                backbone = self.jobs[number].backbone
                whose = number, name
                resized[whose].append((time, backbone.resize(frame.picture(False))))
                left[whose] -= 1
                if len(resized[whose]) == backbone.window or not left[whose]:
                    yield _Window(number, name, *_window(resized.pop(whose), backbone.window))

    def _alone(self, number: int, clip: Clip) -> Iterator[_Window | _Problem]:
        job = self.jobs[number]
        lost: list[int] = []
        try:
            for window in _windows(chosen_frames(clip, job.settings, lost.append), job.backbone):
                yield _Window(number, clip.id, *window)
            yield from (_Problem(number, clip.id, count) for count in lost)
        except InputError as error:
            yield _Problem(number, clip.id, fault=str(error))


class _Embedder:
    """Gathers one stream's windows into batches."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._waiting: list[_Window] = []
        self._found: dict[str, list[tuple[float, np.ndarray]]] = defaultdict(list)
        self._problems: dict[str, _Problem] = {}

    def take(self, item: _Window | _Problem) -> None:
        if isinstance(item, _Window):
            self._waiting.append(item)
            if len(self._waiting) >= self._backbone.batch_size // self._backbone.window:
                self._embed()
            return
        self._problems[item.video] = item
        if item.fault or item.again:
            self._waiting = [window for window in self._waiting if window.video != item.video]
            self._found.pop(item.video, None)

    def _embed(self) -> None:
        windows, self._waiting = self._waiting, []
        vectors = self._backbone.embed(np.concatenate([window.pictures for window in windows]))
        for window, vector in zip(windows, vectors, strict=True):
            self._found[window.video].append((window.time, vector))

    def finish(self) -> Extracted:
        if self._waiting:
            self._embed()
        lost = {name: each.lost for name, each in self._problems.items()}
        rows = {}
        for name, timed in self._found.items():
            times, vectors = zip(*timed, strict=True)
            rows[name] = Rows(np.stack(vectors), np.array(times), lost.get(name, 0))
        return rows, {name: each.fault for name, each in self._problems.items() if each.fault}


class _Orders(IterableDataset):
    """Each pass over it decodes the videos of the next order in `queue`: some clips and settings for each backbone."""

    def __init__(self, backbones: Sequence[Backbone]) -> None:
        self.backbones = backbones
        self.queue = multiprocessing.get_context("fork").Queue()

    def __iter__(self) -> Iterator[_Window | _Problem]:
        order = zip(self.backbones, self.queue.get(), strict=True)
        windows = iter(_Windows([ExtractionJob(clips, backbone, settings) for backbone, (clips, settings) in order]))
        # PyAV keeps a colour converter for each thread. The one that a fork inherits lacks its threads, and hangs.
        with ThreadPoolExecutor(1) as new_thread:
            while item := new_thread.submit(next, windows, None).result():
                yield item


class DecodingWorkers:
    """The processes that decode videos for a GPU. They are kept between calls, until the backbones change."""

    def __init__(self, count: int | None = None) -> None:
        self._count = count
        self._orders: _Orders | None = None
        self._loader: DataLoader | None = None

    def windows(self, jobs: Sequence[ExtractionJob]) -> Iterable[_Window | _Problem]:
        backbones = [job.backbone for job in jobs]
        count = self._count
        if count is None:  # on a CPU, decoding in other processes would only take cores away from the backbone
            count = 8 if any(backbone.device.type == "cuda" for backbone in backbones) else 0
        if not count:
            return _Windows(jobs)
        if self._orders is None or self._loader is None or self._orders.backbones != backbones:
            self._orders = _Orders(backbones)
            # In a job's process they would be spawned by default, and each would import torch and copy the backbones.
            self._loader = DataLoader(
                self._orders,
                16,
                num_workers=count,
                collate_fn=list,
                multiprocessing_context="fork",
                persistent_workers=True,
            )
        batches = iter(self._loader)
        for _ in range(count):
            self._orders.queue.put([(job.clips, job.settings) for job in jobs])
        return chain.from_iterable(batches)


def extract_together(jobs: Sequence[ExtractionJob], workers: DecodingWorkers | None = None) -> list[Extracted]:
    """A video that several streams want is decoded once, if its packets allow seeking."""
    keep_freed_memory()
    embedders = [_Embedder(job.backbone) for job in jobs]
    workers = workers or DecodingWorkers()
    for item in workers.windows(jobs):
        embedders[item.job].take(item)
    return [each.finish() for each in embedders]


def extract(clips: Sequence[Clip], backbone: Backbone, settings: StreamSettings) -> Extracted:
    return extract_together([ExtractionJob(clips, backbone, settings)])[0]


@dataclass(frozen=True)
class Timing:
    rows: int
    width: int
    decoding: float  # seconds for going through the whole video, without its pictures
    seconds_a_row: float


def time_extraction(clip: Clip, backbone: Backbone, settings: StreamSettings) -> Timing:
    """What a video will cost to extract, from embedding only its first few frames."""

    def timed(every: Callable[[], Frames]) -> Timing:
        started = monotonic()
        chosen = choose(every(), every(), clip, settings)
        first = list(islice(chosen, max(backbone.window, backbone.batch_size // 8)))
        rows = ceil((len(first) + sum(1 for _ in chosen)) / backbone.window)
        counted = monotonic()
        vectors = embed_frames(first, backbone).vectors
        return Timing(rows, vectors.shape[1], counted - started, (monotonic() - counted) / len(vectors))

    return with_frames(clip.path, settings.folder_fps, timed)
