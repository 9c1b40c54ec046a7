"""`vcap run --dry-run`: the time and disk that the pending stages will take.

Backbones are timed on a few pictures. All else is made in two trials of different size, and scaled along that line.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from statistics import fmean, median
from time import monotonic

import numpy as np
from tqdm import tqdm

from vcap_lib.base.errors import InputError, some
from vcap_lib.base.progress import progress
from vcap_lib.data.banks import list_shards, read_captioned_images, read_shard
from vcap_lib.data.model import CaptionedImage, Remarks
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.extraction import time_extraction
from vcap_lib.study.inputs import missing_inputs
from vcap_lib.study.runner import Run
from vcap_lib.study.stage import Stage, upstream
from vcap_lib.study.stages.banks import FileBankStage
from vcap_lib.study.stages.captions import PredictionStage
from vcap_lib.study.stages.features import FeatureStage
from vcap_lib.study.stages.sources import DemoStage
from vcap_lib.study.trial import Cost, Looks, Trial, spread

_TRIALS = {"train": 32, "val": 2, "test": 2}, {"train": 128, "val": 5, "test": 5}  # videos
_VIDEOS_LOOKED_OVER = 5
_SAMPLED = ("samples", "predictions", "scores")


def describe_estimate(run: Run, pending: Sequence[Stage]) -> Iterator[str]:
    """Lines for people to read."""
    if missing_inputs(run.study, run.units) or any(isinstance(stage, DemoStage) for stage in pending):
        yield "Time and disk cannot be estimated before the data is there"
        return
    costs = estimate(run, pending)
    known = [(stage.name, cost) for stage in pending if (cost := costs[stage.key])]
    yield f"{'':<15}{'stages':>7}{'time':>11}{'disk':>10}"
    for name in [*dict(known), "in all"]:
        own = [cost for stage, cost in known if name in (stage, "in all")]
        time, size = _duration(sum(each.seconds for each in own)), tqdm.format_sizeof(sum(c.size for c in own), "B")
        yield f"{name:<15}{len(own):>7,}{time:>11}{size:>10}" + ("   or much less" if name in _SAMPLED else "")
    if unknown := [str(stage) for stage in pending if not costs[stage.key]]:
        yield f"Left out, as they cannot be tried: {some(dict.fromkeys(unknown), 3)}"
    yield "A rough guide, for one job. The trial's networks are untrained, and write longer and more varied sentences"


def _duration(seconds: float) -> str:
    unit, length = ("h", 3600) if seconds > 5400 else ("min", 60) if seconds > 90 else ("s", 1)
    return f"{seconds / length:,.{int(unit == 'h')}f} {unit}"


def estimate(run: Run, pending: Sequence[Stage]) -> dict[str, Cost | None]:
    """By key. Of the stages that differ only in the seed or in a sweep's values, one is tried for all."""
    run.give_titles()
    looked_over, entries = cache(_look_over), cache(_entries)
    looks, warm = Looks(lambda stage: looked_over(stage)[0], entries), set[type]()
    first_of_kind: dict[str, Stage] = {}
    for stage in pending:
        first_of_kind.setdefault(_kind(stage), stage)
    with tempfile.TemporaryDirectory() as scratch, shared_meteor():
        trials = [Trial(run, Path(scratch, str(at)), each, looks) for at, each in enumerate(_TRIALS)]

        def cost_of(stage: Stage) -> Cost | None:
            if isinstance(stage, FeatureStage):
                return looked_over(stage)[1]
            if isinstance(stage, FileBankStage):
                return _bank_cost(stage, *entries(stage))
            small, large = (trial.make(stage.key, warm) for trial in trials)
            sizes = (_events(each) for each in (*(trial.stages[stage.key] for trial in trials), stage))
            return _along_the_line(small, large, *sizes) if small and large else None

        costs = {kind: cost_of(stage) for kind, stage in progress(first_of_kind.items(), "trying stages")}
    return {stage.key: costs[_kind(stage)] for stage in pending}


def _kind(stage: Stage) -> str:
    if isinstance(stage, FeatureStage | FileBankStage):
        return stage.key
    return re.sub(r"@\S*|\.?seed ?\d+", "", f"{stage.cache.title(stage.key)} {stage}")


def _events(stage: Stage) -> int:
    """How many the stage's work grows with: those of the split that it captions or scores, or else of training."""
    before = upstream([stage])
    split = next((each.split for each in reversed(before) if isinstance(each, PredictionStage)), "train")
    sources = next(each.sources for each in before if hasattr(each, "sources"))
    return sum(len(video.events) for video in sources.dataset.split(split))


def _along_the_line(small: Cost, large: Cost, few: int, more: int, whole: int) -> Cost:
    steps = (whole - more) / (more - few) if more > few else 0
    return Cost(
        large.seconds + steps * max(0, large.seconds - small.seconds),
        large.size + steps * max(0, large.size - small.size),
    )


def _look_over(stage: FeatureStage) -> tuple[tuple[int, int], Cost]:
    """The shape of a usual video's rows, and the cost of the parts that are left."""
    clips, found = list(stage._clips.values()), []
    for clip in spread(clips, _VIDEOS_LOOKED_OVER):
        with suppress(InputError):
            found.append(time_extraction(clip, stage.backbone(), stage.settings))
    if not found:
        raise InputError(f"{stage}: none of the videos that were tried can be read. `vcap check` says why")
    rows, width, left = fmean(each.rows for each in found), found[0].width, stage.videos_left()
    seconds = fmean(each.decoding for each in found) + rows * median(each.seconds_a_row for each in found)
    return (round(rows), width), Cost(left * seconds, left * rows * (4 * width + 8))


def _entries(stage: FileBankStage) -> tuple[list[CaptionedImage], int]:
    if stage.settings.shards:
        shards = list_shards(stage.sources.path(stage.settings.shards))
        first = [entry for entry, _ in read_shard(shards[0], Remarks())]
        return first, len(first) * len(shards)
    entries = read_captioned_images(stage.sources.path(str(stage.settings.captions)), stage.encoding)
    return entries, len(entries)


def _bank_cost(stage: FileBankStage, entries: list[CaptionedImage], count: int) -> Cost:
    if stage.imported:
        return Cost(0, stage.sources.path(stage.imported).stat().st_size)
    backbone = load_backbone(stage.backbone, stage.size)
    few = max(1, backbone.batch_size // backbone.window // 4)
    pictures = np.zeros((few * backbone.window, backbone.side, backbone.side, 3), np.uint8)
    is_text = not (stage.settings.shards or stage.settings.images)
    for _ in ("to warm up", "to be timed"):
        started = monotonic()
        vectors = backbone.embed_texts(["a caption"] * few) if is_text else backbone.embed(pictures)
    text = fmean(len("".join(entry.captions)) for entry in entries) if entries else 0
    return Cost(count * (monotonic() - started) / few, count * (2 * vectors.shape[1] + text))
