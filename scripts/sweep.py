"""Run what docs/results/plan.yaml lists and scores.csv lacks. Stop it at any time; the next call goes on."""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from archive import FOLDER, KEYS, Archive

from vcap_lib.base.progress import say
from vcap_lib.evaluation import Result
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.study import Study, Unit
from vcap_lib.study.unit import System
from vcap_lib.text.vocabulary import split_words

SPLITS = ("val", "test")


@dataclass(frozen=True)
class Run:
    study: str
    variant: str
    seed: int
    also: list[str]
    keeps_captions: bool
    beside: str | None  # for outputs that were made elsewhere, the variant on whose test videos they are scored

    @property
    def splits(self) -> Sequence[str]:
        return ("test",) if self.beside else SPLITS

    @property
    def selectors(self) -> dict[str, str | None]:
        return {self.variant: None} | {f"{self.variant}+{name}": name for name in self.also}

    def __str__(self) -> str:
        return f"{self.study} {self.variant} seed {self.seed}"


def unfinished(archive: Archive, studies: Sequence[str] = (), variants: Sequence[str] = ()) -> Iterator[Run]:
    plan = archive.plan()
    finished = set(archive.scores()[KEYS].itertuples(index=False, name=None))
    for group in (group for group in plan["groups"] if not studies or group["study"] in studies):
        for seed in group.get("seeds", plan["seeds"]):
            for variant in (name for name in group["variants"] if not variants or name in variants):
                keeps_captions = seed in group.get("captions", [])
                run = Run(group["study"], variant, seed, group.get("also", []), keeps_captions, group.get("beside"))
                rows = {(Path(run.study).stem, name, seed, split) for name in run.selectors for split in run.splits}
                if not rows <= finished:
                    yield run


def with_seen_share(unit: Unit | System, trained: Unit, split: str, selector: str | None) -> Result:
    """`Seen` is the share of the sentences that are a training sentence, word for word."""
    events = (event for video in trained.videos("train") for event in video.events)
    taught = {tuple(split_words(text)) for event in events for text in event.sentences}
    said = (event.sentences[0] for events in unit.predictions(split, selector).values() for event in events)
    result = unit.result(split, selector)
    return replace(result, scores=result.scores | {"Seen": fmean(tuple(split_words(text)) in taught for text in said)})


def sweep(archive: Archive, data: Path | None, studies: Sequence[str] = (), variants: Sequence[str] = ()) -> None:
    waiting = list(unfinished(archive, studies, variants))
    with shared_meteor():
        for number, run in enumerate(waiting, 1):
            started, study = time.monotonic(), Study(run.study, data)
            trained = study.unit(run.beside or run.variant, run.seed)
            systems = {(each.variant, each.seed): each for each in study.systems(trained)}
            unit = systems[run.variant, run.seed] if run.beside else trained
            results = {
                (system, split): with_seen_share(unit, trained, split, selector)
                for system, selector in run.selectors.items()
                for split in run.splits
            }
            if run.keeps_captions:
                archive.keep_captions(study.name, run.variant, run.seed, unit.predictions("test"))
            if not run.beside:
                archive.add_curve(study.name, run.variant, run.seed, trained.history())
            archive.add(study.name, run.seed, results)
            say(f"finished {number} of {len(waiting)}: {run}, in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the data folder (default: $VCAP_DATA)")
    parser.add_argument("--results", type=Path, default=FOLDER, help="the folder of plan.yaml and scores.csv")
    parser.add_argument("--study", action="append", default=[], help="run only this study; may be repeated")
    parser.add_argument("--variant", action="append", default=[], help="run only this variant; may be repeated")
    parser.add_argument("--dry-run", action="store_true", help="list the runs that are left")
    arguments = parser.parse_args()
    if arguments.dry_run:
        print(*unfinished(Archive(arguments.results), arguments.study, arguments.variant), sep="\n")
    else:
        sweep(Archive(arguments.results), arguments.data, arguments.study, arguments.variant)
