"""The folder of a run's results, in which vcap changes only what vcap wrote."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from filelock import FileLock

from vcap_lib.base.outputs import OUTDATED, OutputFolder
from vcap_lib.base.progress import say
from vcap_lib.data.model import SPLITS

# What every run writes. The patterns cover the files whose names depend on the study.
_NAMES = (
    "scores.csv",
    "index.html",
    "versions.json",
    "videos_test.html",
    "videos_val.html",
    *(f"splits/{split}.txt" for split in SPLITS),
)
_PREDICTIONS = ("predictions/*.seed*.json",)
_SHOWN = ("tables/*.md", "tables/*.tex", "figures/*.png", "figures/*.pdf", "notebooks/[0-9][0-9]_*.html")
_MODELS = ("models/*.seed*/model.json", "models/*.seed*/weights.safetensors", "models/*.seed*/model-code/**/*.py")
_OF_OTHER_VIDEOS = tuple(
    name.format(f"{split}_{group}*")
    for name in ("videos_{}.html", "splits/{}.txt")
    for split in ("val", "test")
    for group in ("[0-9]", "sentence", "paragraph", "dense")
)
_PATTERNS = (*_PREDICTIONS, *_OF_OTHER_VIDEOS, *_SHOWN, *_MODELS)
# Each is recorded as soon as it has been executed, since it may be annotated while the next one runs.
_NOTEBOOKS = ("notebooks/[0-9][0-9]_*.ipynb",)


def require_own_folder(out: Path, notebooks: Iterable[str] = ()) -> None:
    """Raise an InputError if a run that executes these notebooks would replace a user's file. Nothing is changed."""
    folder = OutputFolder(out)
    if _is_unrecorded_run(folder):
        return
    record = folder.record()
    matching = folder.matching(_PATTERNS)
    if "scores.csv" in record:  # the folder is a run's, and what a user has added to it stays
        matching = [name for name in matching if name in record]
    folder.require_own([*_NAMES, *(f"notebooks/{name}.ipynb" for name in notebooks), *matching])


@contextmanager
def writing_results(out: Path, notebooks: Iterable[str] = ()) -> Iterator[None]:
    """Record what the block writes to `out`. Runs that share the folder take turns."""
    folder = OutputFolder(out)
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".vcap-run.lock"):
        require_own_folder(out, notebooks)  # a file may have been edited during training
        if _is_unrecorded_run(folder):
            folder.adopt(_files_of_unrecorded_run(folder))
        with folder.writing(_NAMES, _PATTERNS):
            yield


def set_outdated_aside(out: Path, scores: pd.DataFrame) -> None:
    """Once a score in the folder is not among `scores`, what earlier runs drew and wrote moves to `outdated/`."""
    with suppress(OSError, ValueError, KeyError):  # there is no earlier run, or its scores cannot be read
        now = pd.read_csv(io.StringIO(scores.to_csv(index=False)))
        before = pd.read_csv(out / "scores.csv")
        shared = [column for column in ("variant", "seed", "split", "BLEU-1", "CIDEr-D", "Length") if column in now]
        if set(before[shared].itertuples(index=False)) <= set(now[shared].itertuples(index=False)):
            return
    folder = OutputFolder(out)
    names = folder.matching([*_PREDICTIONS, *_OF_OTHER_VIDEOS, *_SHOWN, *_NOTEBOOKS])
    own = set(names).difference(folder.foreign(names))
    for name in own:
        folder.set_aside(name)
    if own:
        say(f"earlier results no longer belong to the study, so their files move to {out / OUTDATED}")


def _is_unrecorded_run(folder: OutputFolder) -> bool:
    """Whether the folder is a run's that has no record, as those of earlier releases."""
    scores = folder.path / "scores.csv"
    if scores.name in folder.record() or not scores.is_file():
        return False
    header, _, rows = scores.read_bytes().partition(b"\n")
    return header.startswith(b"study,variant,seed,split") and (not rows or (folder.path / "predictions").is_dir())


def _files_of_unrecorded_run(folder: OutputFolder) -> list[str]:
    """Its figures and tables are those that its report links to, or all if it stopped before the report."""
    shown = folder.matching([*_SHOWN, *_NOTEBOOKS])
    with suppress(FileNotFoundError):
        report = (folder.path / "index.html").read_text("utf-8", errors="replace")
        shown = [name for name in shown if f'"{quote(name.rpartition(".")[0])}.' in report]
    return [*folder.matching([*_NAMES, *_PREDICTIONS, *_MODELS]), *shown]
