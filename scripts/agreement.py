"""Rebuild the table in docs/scoring.md of how far each metric agrees with people's ratings.

The data folder holds activitynet/val_1.json and val_2.json, and in judgements/ the files MSVD-Eval.json,
flickr8k/ExpertAnnotations.txt, flickr8k/Flickr8k.token.txt, factvc/activitynet.json and, for facts.py,
hat-trainval.json.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from vcap_lib.base.files import read_json, read_text, write_text
from vcap_lib.evaluation import score_captions
from vcap_lib.evaluation.facts import Facts, questions
from vcap_lib.evaluation.items import Item
from vcap_lib.evaluation.java import shared_meteor
from vcap_lib.evaluation.metrics import ACCURACY
from vcap_lib.evaluation.statistics import added_names

PAGE = Path(__file__).resolve().parents[1] / "docs" / "scoring.md"


@dataclass(frozen=True)
class Rated:
    caption: str
    references: list[str]
    ratings: list[float]  # each is a row of the correlation
    video: str = ""
    sentences: Sequence[Sequence[str]] = ()  # of a paragraph: its own, and then each reference's
    wrong: Sequence[bool] = ()  # for each of its own, whether people marked a word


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
        true = [[text.strip() for text in each[video]["sentences"]] for each in annotations if video in each]
        for said in systems.values():
            own = [re.sub(r"[\[\]]", "", text) for text in said["sentences"]]
            wrong = ["[" in text for text in said["sentences"]]
            yield Rated(" ".join(own), list(map(" ".join, true)), [said["paragraph_score"]], video, [own, *true], wrong)


def fact_precision(captions: Iterable[Sequence[str]], references: Iterable[Sequence[Sequence[str]]]) -> np.ndarray:
    """Each caption's Fact-P, without the time that Fact-R takes. Every text is given as its sentences."""
    texts = [tuple(map(tuple, [own, *true])) for own, true in zip(captions, references, strict=True)]
    asked = [questions(Item("", "", (), sentences=each))["caption"] for each in texts]
    support = Facts().support(chain(*asked))
    return np.array([fmean([support[each] for each in own] or [0.0]) for own in asked])


def agreement(rated: Sequence[Rated], protocol: str, variant: str, metrics: Sequence[str]) -> pd.Series:
    """Kendall's tau times 100, for each metric."""
    captions = {str(at): each.caption for at, each in enumerate(rated)}
    references = {str(at): each.references for at, each in enumerate(rated)}
    others = [name for name in metrics if name != "Fact-P"]
    result = score_captions(captions, references, protocol=protocol, metrics=others)
    scores = result.per_video().set_index("video").loc[list(captions), [*ACCURACY, *added_names(result.statistics)]]
    if "Fact-P" in metrics:
        texts = [each.sentences or [[text] for text in (each.caption, *each.references)] for each in rated]
        scores["Fact-P"] = fact_precision([each[0] for each in texts], [each[1:] for each in texts])
    rows = [str(at) for at, each in enumerate(rated) for _ in each.ratings]
    ratings = [rating for each in rated for rating in each.ratings]
    return scores.loc[rows].apply(lambda column: 100 * kendalltau(column, ratings, variant=variant).statistic)


def table(data: Path, metrics: Sequence[str]) -> dict[str, str]:
    """Each metric's row, in Markdown."""
    with shared_meteor():
        columns = {
            "Flickr8k-Expert": agreement(list(flickr8k(data)), "sentence", "c", metrics),
            "MSVD-Eval": agreement(list(msvd_eval(data)), "sentence", "b", metrics),
            "FactVC": agreement(list(factvc(data)), "paragraph", "b", metrics),
        }
    rows = {name: [f"{tau:.1f}" for tau in row] for name, row in pd.DataFrame(columns).iterrows()}
    return {name: f"| {' | '.join([name, *cells])} |" for name, cells in {"Metric": list(columns), **rows}.items()}


def with_rows(page: str, rows: Mapping[str, str]) -> str:
    """The page with these rows in its table of agreement. Others stay, such as that from grounded.py."""
    before, marker, rest = page.partition("<!-- agreement -->")
    inside, end, after = rest.partition("<!-- end -->")
    inside = re.sub(r"(?m)^\| (\S+) \|.*", lambda row: rows.get(row[1], row[0]), inside)
    return before + marker + inside + end + after


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds judgements/ and activitynet/")
    parser.add_argument("--metric", action="append", default=[], help="in place of SBERT and Fact-P; only prints")
    arguments = parser.parse_args()
    made = table(arguments.data, arguments.metric or ["SBERT", "Fact-P"])
    print(*made.values(), sep="\n")
    if not arguments.metric:
        write_text(PAGE, with_rows(read_text(PAGE), made))
