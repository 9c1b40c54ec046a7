"""Event F1 on charades-1k: change points against equal cuts. Each is tuned on validation, then scored on test."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from vcap_lib.captioning.events import Span, find_events
from vcap_lib.data.model import Event, Video
from vcap_lib.evaluation.protocols import event_detection
from vcap_lib.features.store import import_features
from vcap_lib.study import Study

type Cutter = Callable[[Video], list[Span]]

RESAMPLES = 1000


def equal_parts(count: int, video: Video) -> list[Span]:
    return list(pairwise(np.linspace(0, video.duration or 0, count + 1).tolist()))


def equal_seconds(seconds: float, video: Video) -> list[Span]:
    return equal_parts(max(1, round((video.duration or 0) / seconds)), video)


def change_points(study: Study) -> Callable[[float, Video], list[Span]]:
    stream = study.settings.streams["appearance"]
    stored = import_features(study.data / str(stream.file))
    scale = study.unit("advinf")._pipeline.annotated.features["appearance"].scale

    def cut(penalty: float, video: Video) -> list[Span]:
        rows = stored(video.id)
        assert rows and video.duration and stream.seconds_per_row
        timed = replace(rows, times=np.arange(len(rows.vectors)) * stream.seconds_per_row)
        return find_events(timed, video.duration, scale, penalty)

    return cut


def measure(cut: Cutter, videos: Sequence[Video]) -> pd.DataFrame:
    """A row a video: precision, recall, and the number of events found."""
    found = [[Event((), *span) for span in cut(video)] for video in videos]
    return pd.DataFrame(event_detection(*pair) | {"Events": len(pair[0])} for pair in zip(found, videos, strict=True))


def f1(rows: pd.DataFrame) -> float:
    precision, recall = rows["Precision"].mean(), rows["Recall"].mean()
    return 2 * precision * recall / (precision + recall)


def main(data: Path | None, with_test: bool) -> None:
    study = Study("charades-1k", data)
    val, test = map(study.unit("advinf").videos, ("val", "test"))
    methods: dict[str, tuple[Callable, Sequence[float]]] = {
        "change points, penalty": (change_points(study), (0.25, 0.5, 1, 1.5, 2, 3, 4, 6)),
        "equal cuts, parts": (equal_parts, (1, 2, 3, 4, 5, 6)),
        "equal cuts, seconds": (equal_seconds, (5, 6, 7, 8, 10, 12, 15)),
    }
    tested = {}
    for name, (cut, values) in methods.items():
        scores = {value: f1(measure(partial(cut, value), val)) for value in values}
        print(f"{name}, validation F1:", ", ".join(f"{value:g}: {score:.1f}" for value, score in scores.items()))
        if with_test:
            best = max(scores, key=scores.__getitem__)
            tested[f"{name} {best:g}"] = measure(partial(cut, best), test)
    draws = np.random.default_rng(0).integers(len(test), size=(RESAMPLES, len(test)))
    for name, rows in tested.items():
        first = next(iter(tested.values()))
        low, high = np.quantile([f1(rows.iloc[draw]) - f1(first.iloc[draw]) for draw in draws], [0.025, 0.975])
        means = ", ".join(f"{column} {mean:.1f}" for column, mean in rows.mean().items())
        print(f"{name}, test: {means}, F1 {f1(rows):.1f}; minus change points ({low:+.1f}, {high:+.1f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the data folder (default: $VCAP_DATA)")
    parser.add_argument("--test", action="store_true", help="also score each method's best setting on test")
    arguments = parser.parse_args()
    main(arguments.data, arguments.test)
