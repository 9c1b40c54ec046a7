"""How far `Fact-P` finds what people marked as false, with a control for length and a test of swapped sentences."""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from agreement import fact_precision, factvc
from scipy.stats import kendalltau
from sklearn.metrics import average_precision_score, roc_auc_score

from vcap_lib.base.files import read_json

STYLES: dict[str, Callable[[Sequence[str]], str]] = {
    "prose": lambda sentences: " ".join(f"{each.capitalize()}." for each in sentences),
    "lower case": " . ".join,
    "list": lambda sentences: "\n".join(f"- {each}" for each in sentences),
    "one sentence": " and ".join,
}
SWAPPED_VIDEOS = 50


def scored(rows: Iterator[tuple[str, Sequence[str], Sequence[Sequence[str]], float]]) -> pd.DataFrame:
    """From each caption's video, sentences, references and rating. An even checksum puts a video in the design half."""
    table = pd.DataFrame(rows, columns=["video", "sentences", "references", "rating"])
    return table.assign(
        score=fact_precision(table["sentences"], table["references"]),
        words=[len(re.findall(r"\w+", " ".join(each))) for each in table["sentences"]],
        design=[crc32(name.encode()) % 2 == 0 for name in table["video"]],
    )


def figures(table: pd.DataFrame, agreement: Callable[[pd.Series, pd.Series], float]) -> dict[str, float]:
    """The last ranks each score only among the tenth of the captions that are nearest in length."""
    halves = {"design half": table[table["design"]], "other half": table[~table["design"]], "whole": table}
    found = {name: agreement(part["rating"], part["score"]) for name, part in halves.items()}
    found["shortness alone"] = agreement(table["rating"], -table["words"])
    lengths = pd.qcut(table["words"], 10, duplicates="drop")
    found["at equal length"] = agreement(table["rating"], table.groupby(lengths)["score"].rank(pct=True))
    return {name: 100 * value for name, value in found.items()}


def swaps(sentences: pd.DataFrame) -> pd.DataFrame:
    """How often Fact-P falls when the second of two true sentences is exchanged, on videos of the other half."""
    cases = []
    for _, video in sentences[~sentences["design"]].groupby("video"):
        true, false = (
            [text.rstrip(" .") for (text,) in video["sentences"][video["rating"] == mark]] for mark in (1, 0)
        )
        if len(true := list(dict.fromkeys(true))) > 1 and false:
            cases.append(
                {"references": video["references"].iloc[0], "kept": true[0], "true": true[-1], "false": false[-1]}
            )
    table = pd.DataFrame(cases[:SWAPPED_VIDEOS])
    table["stray"] = np.roll(table["true"], 1)
    falls = {}
    for name, style in STYLES.items():
        with_true, with_false, with_stray = (
            fact_precision(
                [[style(pair)] for pair in zip(table["kept"], table[kind], strict=True)], table["references"]
            )
            for kind in ("true", "false", "stray")
        )
        falls[name] = {
            "for one with a wrong word": np.mean(with_false < with_true),
            "for another video's": np.mean(with_stray < with_true),
        }
    return 100 * pd.DataFrame(falls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds judgements/ and activitynet/")
    data = parser.parse_args().data
    rated = list(factvc(data))
    paragraphs = scored((each.video, each.sentences[0], each.sentences[1:], each.ratings[0]) for each in rated)
    sentences = scored(
        (each.video, [text], each.sentences[1:], float(not wrong))
        for each in rated
        for text, wrong in zip(each.sentences[0], each.wrong, strict=True)
    )
    captions = scored(
        (
            each["image_path"],
            [each["caption"]],
            [[text] for text in each["references"]],
            1 - each["contains_hallucination"],
        )
        for each in read_json(data / "judgements/hat-trainval.json")
    )
    rows = {
        "FactVC, paragraphs, tau": figures(paragraphs, lambda rating, score: kendalltau(rating, score).statistic),
        "FactVC, sentences, AUC": figures(sentences, roc_auc_score),
        "HAT, average precision": figures(captions, lambda rating, score: average_precision_score(1 - rating, -score)),
    }
    print(pd.DataFrame(rows).T.round(1).to_string(), flush=True)
    print("\nFact-P falls, in percent of the swaps:", swaps(sentences).round().to_string(), sep="\n")


if __name__ == "__main__":
    main()
