"""Progress goes to stderr, so that stdout holds results alone. A notebook paints stderr red, so there it does not."""

import io
import os
import sys
from collections.abc import Iterable
from typing import TextIO

from tqdm import tqdm

FOR_THE_REPORT = "VCAP_FOR_THE_REPORT"  # set in the notebooks that `vcap run` executes
_speaker = ""


def speak_for(name: str) -> None:
    """In one of several processes on a terminal: each line starts with `name`, and no bar is drawn."""
    global _speaker
    _speaker = f"[{name}] "


def _stream() -> TextIO:
    if not type(sys.stderr).__module__.startswith("ipykernel."):
        return sys.stderr
    # Nobody watches the report's notebooks as they run, and their readers have no use for old progress.
    return io.StringIO() if os.environ.get(FOR_THE_REPORT) else sys.stdout


def say(message: str) -> None:
    tqdm.write(_speaker + message, file=sys.stderr if message.startswith("warning:") else _stream())


def progress_bar(done: int, total: int, shown: bool) -> tqdm:
    """For work that says how far it is in its own words."""
    interval = 0.2 if sys.stderr.isatty() else 5
    layout = "{desc} |{bar:10}| {elapsed} gone, {remaining} left"
    timing = {"delay": min(2, 2 * interval), "mininterval": interval, "miniters": 0, "smoothing": 0}
    hidden = bool(_speaker) or not shown
    return tqdm(initial=done, total=total, disable=hidden, leave=False, bar_format=layout, file=_stream(), **timing)


def progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    # A log file or a notebook gets a line now and then; short work shows no bar at all.
    interval = 0.2 if sys.stderr.isatty() else 15
    timing = {"delay": interval * 2, "mininterval": interval, "maxinterval": 60}
    return tqdm(items, desc=label, total=total, disable=bool(_speaker), leave=False, file=_stream(), **timing)


def duration(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"
