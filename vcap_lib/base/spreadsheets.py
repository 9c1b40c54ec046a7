"""CSV files that a spreadsheet can open without running anything in them."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from vcap_lib.base.files import write_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# One YouTube id in 64 starts with a hyphen, and must still match its video. Without brackets, it can call nothing.
_YOUTUBE_ID = re.compile(r"-[\w.-]{10,}", re.ASCII)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that would be taken for a formula gets an apostrophe before it."""
    write_text(path, table.map(_as_text).rename(columns=_as_text).to_csv(index=False, lineterminator="\n"))


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _YOUTUBE_ID.fullmatch(cell) else cell
