"""Rebuild the table in docs/scoring.md of how far each metric agrees with people's ratings."""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pandas as pd
from scipy.stats import kendalltau

from vcap_lib.base.files import read_json, read_text, write_text
from vcap_lib.evaluation import score_captions
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.evaluation.metrics import ACCURACY
from vcap_lib.evaluation.statistics import added_names

PAGE = Path(__file__).resolve().parents[1] / "docs" / "scoring.md"


@dataclass(frozen=True)
class Rated:
    caption: str
    references: list[str]
    ratings: list[float]  # each is a row of the correlation


def flickr8k(data: Path) -> Iterator[Rated]:
    folder, own = data / "judgements/flickr8k", defaultdict(list)
    captions = dict(line.split("\t") for line in read_text(folder / "Flickr8k.token.txt").splitlines())
    for name, text in captions.items():
        own[name.partition("#")[0]].append(text)
    for image, name, *ratings in map(str.split, read_text(folder / "ExpertAnnotations.txt").splitlines()):
        if captions[name] not in own[image]:
            yield Rated(captions[name], own[image], list(map(float, ratings)))


def msvd_eval(data: Path) -> Iterator[Rated]:
    for clip in read_json(data / "judgements/MSVD-Eval.json").values():
        yield Rated(clip["candidate"], clip["ref"], [fmean(rater[-1] for rater in clip["human_score"])])


def factvc(data: Path) -> Iterator[Rated]:
    annotations = [read_json(data / f"activitynet/val_{number}.json") for number in (1, 2)]
    for video, systems in read_json(data / "judgements/factvc/activitynet.json").items():
        references = [" ".join(each[video]["sentences"]) for each in annotations if video in each]
        for said in systems.values():
            yield Rated(re.sub(r"[\[\]]", "", " ".join(said["sentences"])), references, [said["paragraph_score"]])


def agreement(rated: Sequence[Rated], protocol: str, variant: str, metrics: Sequence[str]) -> pd.Series:
    """Kendall's tau times 100, for each metric."""
    captions = {str(at): each.caption for at, each in enumerate(rated)}
    references = {str(at): each.references for at, each in enumerate(rated)}
    result = score_captions(captions, references, protocol=protocol, metrics=metrics)
    scores = result.per_video().set_index("video")[[*ACCURACY, *added_names(result.statistics)]]
    rows = [str(at) for at, each in enumerate(rated) for _ in each.ratings]
    ratings = [rating for each in rated for rating in each.ratings]
    return scores.loc[rows].apply(lambda column: 100 * kendalltau(column, ratings, variant=variant).statistic)


def table(data: Path, metrics: Sequence[str]) -> str:
    with shared_meteor():
        columns = {
            "Flickr8k-Expert": agreement(list(flickr8k(data)), "sentence", "c", metrics),
            "MSVD-Eval": agreement(list(msvd_eval(data)), "sentence", "b", metrics),
            "FactVC": agreement(list(factvc(data)), "paragraph", "b", metrics),
        }
    rows = [[name, *(f"{tau:.1f}" for tau in row)] for name, row in pd.DataFrame(columns).iterrows()]
    return "".join(f"| {' | '.join(row)} |\n" for row in [["Metric", *columns], ["---", *["--:"] * 3], *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds judgements/ and activitynet/")
    parser.add_argument("--metric", action="append", default=[], help="add this in place of SBERT, and only print")
    arguments = parser.parse_args()
    print(text := table(arguments.data, arguments.metric or ["SBERT"]), end="")
    if not arguments.metric:
        place = re.compile(r"(?<=<!-- agreement -->\n).*?(?=<!-- end -->)", re.DOTALL)
        write_text(PAGE, place.sub(text, read_text(PAGE)))
