"""`vcap score` and `vcap compare`."""

import glob
import json
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vcap_lib.base.errors import InputError
from vcap_lib.base.outputs import OutputFolder, write_csv
from vcap_lib.base.progress import say

if TYPE_CHECKING:
    from vcap_lib.data.columns import Columns
    from vcap_lib.data.model import Video
    from vcap_lib.data.predictions import Predictions
    from vcap_lib.evaluation import Result
    from vcap_lib.evaluation.comparison import Comparison

PredictionFile = Annotated[Path, typer.Argument(help="Captions with ids, as JSON or a table, or one a line.")]
Seeds = Annotated[str, typer.Argument(help="A file of captions; for several seeds 'a0.json,a1.json' or 'a*.json'.")]
References = Annotated[list[Path], typer.Option(help="An annotation file. Repeat it for a second annotator.")]
Protocol = Annotated[Literal["sentence", "paragraph", "dense"], typer.Option(help="How texts are paired.")]
Split = Annotated[str | None, typer.Option(help="Score this split of the references.")]
Ids = Annotated[Path | None, typer.Option(help="Score the videos listed in this file, one id a line.")]
Encoding = Annotated[str | None, typer.Option(help="Of files that are not Unicode, such as cp1252.")]
ColumnKeys = Annotated[
    str | None, typer.Option("--columns", help="Name the keys of an unknown layout: video=doc.id,caption=answer")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Metrics = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Add a metric: SBERT, or file.py:Name.")]


def score(
    predictions: PredictionFile,
    references: References,
    protocol: Protocol,
    split: Split = None,
    ids: Ids = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    column_keys: ColumnKeys = None,
    metric: Metrics = None,
    per_video: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each video's scores as CSV.")] = None,
) -> None:
    """Score predictions, with 95% intervals."""
    from vcap_lib.data.columns import Columns
    from vcap_lib.evaluation import read_references

    _require_writable(per_video, [predictions, *references, ids])
    columns = Columns(column_keys)
    truth = read_references(references, split, ids, encoding, columns)
    _, (result,) = _score_files([predictions], truth, protocol, encoding, columns, metric or [])
    if per_video:
        with _writing(per_video):
            write_csv(per_video, result.per_video().round(4))
    report = result.as_json()
    if as_json:
        print(json.dumps(report, indent=1))
        return
    width = _width(result)
    print(f"{'':<{width}}{'score':>8}   95% interval")
    for name, value in result.scores.items():
        interval = " to ".join(_number(name, end) for end in report["intervals"].get(name, []))
        print(f"{name:<{width}}{_number(name, value):>8}   {interval}".rstrip())
    print(f"\n{_coverage(result)}\n{result.signature}")


def compare(
    a: Seeds,
    b: Seeds,
    references: References,
    protocol: Protocol,
    split: Split = None,
    ids: Ids = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    column_keys: ColumnKeys = None,
    metric: Metrics = None,
    latex: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table as LaTeX.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page of all videos.")] = None,
    videos: Annotated[Path | None, typer.Option(metavar="DIR", help="The videos or frames, for --html.")] = None,
) -> None:
    """Give B minus A on the same videos, with paired 95% intervals and p-values."""
    from vcap_lib.data.columns import Columns
    from vcap_lib.evaluation import read_references
    from vcap_lib.evaluation.comparison import Comparison

    first, second = _files(a), _files(b)
    if videos and not html:
        raise InputError("--videos is for the page of videos. Add --html FILE")
    for output in (latex, html):
        _require_writable(output, [*first, *second, *references, ids])
    columns = Columns(column_keys)
    truth = read_references(references, split, ids, encoding, columns)
    video_files = {}
    if videos:
        from vcap_lib.report.media import find_files

        video_files = find_files((video.id for video in truth), videos)
    said, results = _score_files([*first, *second], truth, protocol, encoding, columns, metric or [])
    comparison = Comparison(results[: len(first)], results[len(first) :])
    if latex:
        with _writing(latex):
            _write_latex(latex, comparison, first, second, protocol)
    if html:
        from vcap_lib.report.videos import write_comparison_page

        sides = list(zip([*first, *second], said, results, strict=True))
        with _writing(html):
            write_comparison_page(html, truth, sides[: len(first)], sides[len(first) :], video_files)
    if as_json:
        print(json.dumps(comparison.as_json(), indent=1))
        return
    _print_comparison(comparison)
    for side, file, result in zip("A" * len(first) + "B" * len(second), [*first, *second], results, strict=True):
        print(f"{side}: {file}: {_coverage(result)}")
    print(results[0].signature)


def _print_comparison(comparison: "Comparison") -> None:
    from vcap_lib.evaluation.comparison import format_p, mean_scores

    width = _width(comparison.first[0])
    means = [mean_scores(comparison.first), mean_scores(comparison.second)]
    header = f"{'':<{width}}{'A':>8}{'B':>8}{'B - A':>9}   {'95% interval':<20}"
    if comparison.tested:
        header += f"{'p':>8}{'Holm':>8}{'detectable':>13}"
    print(header.rstrip())
    for name, gap in comparison.gains.items():
        scores = "".join(f"{_number(name, each[name]):>8}" for each in means)
        interval = f"{_number(name, gap.low)} to {_number(name, gap.high)}"
        line = f"{name:<{width}}{scores}{_number(name, gap.value):>9}   {interval:<20}"
        if gap.detectable is not None:
            star = "*" if gap.beyond_chance else ""
            line += f"{format_p(comparison.uncorrected[name].p):>8}{format_p(gap.p):>8}{star:>2}"
            line += f"{_number(name, gap.detectable):>11}"
        print(line.rstrip())
    print("", *comparison.notes(), sep="\n")


def _write_latex(path: Path, comparison: "Comparison", first: list[Path], second: list[Path], protocol: str) -> None:
    from vcap_lib.base.files import write_text
    from vcap_lib.figures.tables import comparison_table

    a, b = (", ".join(file.stem for file in files) for files in (first, second))
    videos = comparison.first[0].coverage["reference_videos"]
    table = comparison_table(comparison, (a, b), f"Two systems on {videos:,} videos, by the {protocol} protocol.")
    write_text(path, replace(table, label=path.stem).latex())


def _files(side: str) -> list[Path]:
    """A name that exists is a file, whatever signs it holds."""
    if Path(side).exists():
        return [Path(side)]
    if "," in side:
        return [file for part in side.split(",") if part for file in _files(part)] or [Path(side)]
    return list(map(Path, sorted(glob.glob(str(Path(side).expanduser()))) or [side]))  # noqa: PTH207 (may be absolute)


def _require_writable(output: Path | None, inputs: list[Path | None]) -> None:
    if output and output.is_dir():
        raise InputError(f"{output}: is a folder. Name a file to write")
    if output and output.resolve() in [file.resolve() for file in inputs if file]:
        raise InputError(f"{output}: is one of the inputs. Name another file to write")
    if output and OutputFolder(output.parent).foreign([output.name]):
        raise InputError(f"{output}: vcap did not write this file, or it was edited since. Delete it, or name another")


def _writing(output: Path) -> AbstractContextManager[None]:
    return OutputFolder(output.parent).writing([output.name])


def _score_files(
    files: list[Path],
    videos: "list[Video]",
    protocol: str,
    encoding: str | None,
    columns: "Columns",
    metrics: list[str],
) -> "tuple[list[Predictions], list[Result]]":
    from vcap_lib import evaluation
    from vcap_lib.data import read_predictions
    from vcap_lib.evaluation.java import shared_meteor
    from vcap_lib.evaluation.scoring import beyond_the_standard, find_metric

    added = [find_metric(name) for name in beyond_the_standard(metrics)]
    results = []
    with shared_meteor():
        systems = [read_predictions(file, videos, encoding, columns=columns) for file in files]
        columns.require_found()
        for file, predictions in zip(files, systems, strict=True):
            try:
                results.append(evaluation.score(predictions, videos, protocol, metrics=added))
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            for warning in results[-1].warnings:
                say(f"warning: {file}: {warning}")
    return systems, results


def _width(result: "Result") -> int:
    return max(map(len, result.scores)) + 1


def _number(metric: str, value: float) -> str:
    if metric == "Vocabulary":
        return f"{value:z.0f}"
    if metric.startswith(("Div", "RE-")):
        return f"{value:z.4f}"
    return f"{value:z.2f}"


def _coverage(result: "Result") -> str:
    return (
        "{videos_with_prediction:,} of {reference_videos:,} reference videos have a prediction; "
        "{predictions_without_reference:,} predicted videos have no reference"
    ).format(**result.coverage)
