"""`vcap run --dry-run`: the time and disk of extraction, from timing the backbones on a few pictures."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean, median
from time import monotonic

import numpy as np
from tqdm import tqdm

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import duration
from vcap_lib.cache.stage import Stage
from vcap_lib.data.banks import read_shard
from vcap_lib.data.model import Remarks
from vcap_lib.features.backbones import load_backbone
from vcap_lib.features.extraction import time_extraction
from vcap_lib.study.check import missing_inputs
from vcap_lib.study.run import Run
from vcap_lib.study.stages.banks import FileBankStage
from vcap_lib.study.stages.features import FeatureStage

_VIDEOS_TIMED = 5


def describe_estimate(run: Run, pending: Sequence[Stage]) -> Iterator[str]:
    """Lines for people to read."""
    if missing_inputs(run.study, run.units) or any(stage.name == "demo" for stage in pending):
        yield "Time and disk cannot be estimated before the data is there"
        return
    for stage in pending:
        if isinstance(stage, FeatureStage):
            seconds, size = _cost_of_features(stage)
        elif isinstance(stage, FileBankStage) and not stage.imported:
            seconds, size = _cost_of_bank(stage)
        else:
            continue
        yield f"{stage}: about {duration(seconds)} and {tqdm.format_sizeof(size, 'B')}"
    if any(stage.name in ("captioner", "predictions") for stage in pending):
        yield "Training and captioning are not estimated. Their progress bars give the time that is left"


def _cost_of_features(stage: FeatureStage) -> tuple[float, float]:
    """The seconds and bytes of the videos that are left."""
    left = stage.missing()
    timings = []
    for video in left[:: max(1, len(left) // _VIDEOS_TIMED)][:_VIDEOS_TIMED]:
        with suppress(InputError):
            timings.append(time_extraction(stage.clips[video], stage.backbone(), stage.stream))
    if not timings:
        if left:
            raise InputError(f"{stage}: none of the videos that were tried can be read. `vcap check` says why")
        return 0, 0
    rows = fmean(each.rows for each in timings)
    seconds = fmean(each.decoding for each in timings) + rows * median(each.seconds_a_row for each in timings)
    return len(left) * seconds, len(left) * rows * (4 * timings[0].width + 8)


def _cost_of_bank(stage: FileBankStage) -> tuple[float, float]:
    if stage.shards:
        entries = [entry for entry, _ in read_shard(stage.shards[0], Remarks())]
    else:
        entries = stage.read_entries(Remarks())
    count = len(entries) * max(1, len(stage.shards))

    backbone = load_backbone(stage.backbone, stage.size)
    few = max(1, backbone.batch_size // backbone.window // 4)
    pictures = np.zeros((few * backbone.window, backbone.side, backbone.side, 3), np.uint8)
    is_text = not (stage.bank.shards or stage.bank.images)
    for _ in ("to warm up", "to be timed"):
        started = monotonic()
        vectors = backbone.embed_texts(["a caption"] * few) if is_text else backbone.embed(pictures)
    text = fmean(len("".join(entry.captions)) for entry in entries) if entries else 0
    return count * (monotonic() - started) / few, count * (2 * vectors.shape[1] + text)
