"""Progress goes to stderr, so that stdout holds results alone."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(done: int, total: int, shown: bool) -> tqdm:
    """For work that says how far it is in its own words."""
    interval = 0.2 if sys.stderr.isatty() else 5
    layout = "{desc} |{bar:10}| {elapsed} gone, {remaining} left"
    timing = {"delay": min(2, 2 * interval), "mininterval": interval, "miniters": 0, "smoothing": 0}
    return tqdm(initial=done, total=total, disable=not shown, leave=False, bar_format=layout, **timing)


def progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    # A log file or a notebook gets a line now and then; short work shows no bar at all.
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, desc=label, total=total, leave=False, delay=interval * 2, mininterval=interval, maxinterval=60)
