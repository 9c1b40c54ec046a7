"""`vcap score` and `vcap compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import say

if TYPE_CHECKING:
    from vcap_lib.evaluation import Result

PredictionFile = Annotated[Path, typer.Argument(help="Captions with ids, as JSON or a table, or one a line.")]
References = Annotated[list[Path], typer.Option(help="An annotation file. Repeat it for a second annotator.")]
Protocol = Annotated[Literal["sentence", "paragraph", "dense"], typer.Option(help="How texts are paired.")]
Split = Annotated[str | None, typer.Option(help="Score this split of the references.")]
Ids = Annotated[Path | None, typer.Option(help="Score the videos listed in this file, one id a line.")]
Encoding = Annotated[str | None, typer.Option(help="Of files that are not Unicode, such as windows-1254.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def score(
    predictions: PredictionFile,
    references: References,
    protocol: Protocol,
    split: Split = None,
    ids: Ids = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
) -> None:
    """Score predictions, with 95% intervals."""
    (result,) = _score_files([predictions], references, protocol, split, ids, encoding)
    report = result.as_json()
    if as_json:
        print(json.dumps(report, indent=1))
        return
    print(f"{'':<11}{'score':>8}   95% interval")
    for name, value in result.scores.items():
        interval = " to ".join(_number(name, end) for end in report["intervals"].get(name, []))
        print(f"{name:<11}{_number(name, value):>8}   {interval}".rstrip())
    print(f"\n{_coverage(result)}\n{result.signature}")


def compare(
    a: PredictionFile,
    b: PredictionFile,
    references: References,
    protocol: Protocol,
    split: Split = None,
    ids: Ids = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
) -> None:
    """Give B minus A on the same videos, with paired 95% intervals."""
    from vcap_lib.evaluation import difference

    first, second = _score_files([a, b], references, protocol, split, ids, encoding)
    gaps = difference([first.statistics], [second.statistics])
    if as_json:
        report = {
            "a": first.as_json(),
            "b": second.as_json(),
            "differences": {name: gap.value for name, gap in gaps.items()},
            "intervals": {name: [gap.low, gap.high] for name, gap in gaps.items()},
            "signature": first.signature,
        }
        print(json.dumps(report, indent=1))
        return
    print(f"{'':<11}{'A':>8}{'B':>8}{'B - A':>9}   95% interval")
    for name, gap in gaps.items():
        scores = "".join(f"{_number(name, result.scores[name]):>8}" for result in (first, second))
        interval = f"{_number(name, gap.low)} to {_number(name, gap.high)}" + (" *" if gap.low * gap.high > 0 else "")
        print(f"{name:<11}{scores}{_number(name, gap.value):>9}   {interval}")
    print(f"\n* the interval excludes 0\nA: {a}: {_coverage(first)}\nB: {b}: {_coverage(second)}\n{first.signature}")


def _score_files(
    files: list[Path], references: list[Path], protocol: str, split: str | None, ids: Path | None, encoding: str | None
) -> "list[Result]":
    from vcap_lib import evaluation
    from vcap_lib.data import read_predictions
    from vcap_lib.evaluation.java import shared_meteor

    videos = evaluation.read_references(references, split, ids, encoding)
    systems = [read_predictions(file, [video.id for video in videos], encoding) for file in files]
    results = []
    with shared_meteor():
        for file, predictions in zip(files, systems, strict=True):
            try:
                results.append(evaluation.score(predictions, videos, protocol))
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            for warning in results[-1].warnings:
                say(f"warning: {file}: {warning}")
    return results


def _number(metric: str, value: float) -> str:
    return f"{value:.{0 if metric == 'Vocabulary' else 4 if metric.startswith(('Div', 'RE-')) else 2}f}"


def _coverage(result: "Result") -> str:
    return (
        "{videos_with_prediction:,} of {reference_videos:,} reference videos have a prediction; "
        "{predictions_without_reference:,} predicted videos have no reference"
    ).format(**result.coverage)
