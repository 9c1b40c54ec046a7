"""Event F1 of the proposers on charades-1k: cross-validated without the test videos, or the archived test results."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from archive import FOLDER, Archive
from sklearn.cluster import KMeans
from sklearn.model_selection import GroupKFold
from torch import nn

from vcap_lib.base.arrays import unit_length
from vcap_lib.captioning.proposers import PROPOSERS, ProposerData, within
from vcap_lib.data.model import Event
from vcap_lib.evaluation import difference, estimate
from vcap_lib.evaluation.protocols import event_detection
from vcap_lib.models.settings import TrainingSettings
from vcap_lib.study import Study
from vcap_lib.training.loop import Task, fit

STUDY, FOLDS, PLACES = "charades-1k", 5, 60
VARIANTS = ("dense-changes", "dense-equal", "dense-commonest", "dense", "dense-counted", "dense-annotated")
METRICS = ["F1", "METEOR", "CIDEr-D", "SODA_c"]


def fit_to_the_end(network: nn.Module, task: Task, settings: TrainingSettings) -> None:
    """The last epoch is kept, so that a held-out fold chooses nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        fit(network, task, settings.model_copy(update={"validate_every": settings.epochs}), 0, Path(scratch))


def cross_validate(data: Path | None, settings: Sequence[str]) -> pd.DataFrame:
    unit = Study(STUDY, data, settings=settings).unit("dense")
    videos = [*unit.videos("train"), *unit.videos("val")]
    timelines = list(map(unit.timeline, videos))
    annotated = [
        (timeline, within(timeline, ((event.start, event.end) for event in video.events)))
        for timeline, video in zip(timelines, videos, strict=True)
    ]
    scale = unit._pipeline.annotated.features["appearance"].scale
    # The files name no actors, so videos that look alike stay in one fold.
    looks = unit_length(np.stack([timeline.features()[1].mean(0) for timeline in timelines]))
    rows = []
    for kept, held in GroupKFold(FOLDS).split(looks, groups=KMeans(PLACES, random_state=0).fit_predict(looks)):
        train, val = ([annotated[at] for at in fold if annotated[at][1]] for fold in (kept, held))
        for name in PROPOSERS:
            proposer = getattr(unit.settings.proposers, name)
            propose = proposer.load(proposer.learn(ProposerData(train, val, scale, 0, fit_to_the_end)))
            for at in held:
                found = [Event((), *span) for span in within(timelines[at], propose(timelines[at]))]
                rows.append({"proposer": name, "Events": len(found)} | event_detection(found, videos[at]))
    return pd.DataFrame(rows).groupby("proposer").mean().eval("F1 = 2 * Precision * Recall / (Precision + Recall)")


def print_test_results(archive: Archive) -> None:
    runs = {name: list(archive.runs(STUDY, name, "test").values()) for name in VARIANTS}
    for name, own in runs.items():
        scores, events = estimate(own), np.mean([run["sentences"].mean() for run in own])
        print(f"{name}: events {events:.1f}", *(f"{metric} {scores[metric].value:.2f}" for metric in METRICS), sep=", ")
    for name in VARIANTS[:3]:
        gains = difference(runs[name], runs["dense"])
        cells = ("{0} {1.value:+.2f} ({1.low:+.2f}, {1.high:+.2f})".format(metric, gains[metric]) for metric in METRICS)
        print(f"dense minus {name}:", ", ".join(cells))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the data folder (default: $VCAP_DATA)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting")
    parser.add_argument("--test", action="store_true", help="print the test results in docs/results instead")
    arguments = parser.parse_args()
    if arguments.test:
        print_test_results(Archive(FOLDER))
    else:
        print(cross_validate(arguments.data, arguments.set).round(1).to_string())
