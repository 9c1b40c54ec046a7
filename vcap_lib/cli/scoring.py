"""`vcap score` and `vcap compare`."""

import glob
import json
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vcap_lib.base.errors import InputError
from vcap_lib.base.outputs import OutputFolder, write_csv
from vcap_lib.base.progress import say

if TYPE_CHECKING:
    from vcap_lib.data.model import Video
    from vcap_lib.data.predictions import Predictions
    from vcap_lib.evaluation import Result
    from vcap_lib.evaluation.comparison import Comparison
    from vcap_lib.features.spans import SpanReader

PredictionFile = Annotated[Path, typer.Argument(help="Captions with ids, as JSON or a table, or one a line.")]
Seeds = Annotated[str, typer.Argument(help="A file of captions; for several seeds 'a0.json,a1.json' or 'a*.json'.")]
References = Annotated[list[Path] | None, typer.Option(help="An annotation file. Repeat it for a second annotator.")]
Protocol = Annotated[
    Literal["sentence", "paragraph", "dense"] | None, typer.Option(help="How texts are paired. --references needs it.")
]
Split = Annotated[str | None, typer.Option(help="Score this split of the references.")]
Ids = Annotated[Path | None, typer.Option(help="Score the videos listed in this file, one id a line.")]
Encoding = Annotated[str | None, typer.Option(help="Of files that are not Unicode, such as cp1252.")]
ColumnKeys = Annotated[
    str | None, typer.Option("--columns", help="Name the keys of an unknown layout: video=doc.id,caption=answer")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Metrics = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Add a metric: facts, Grounded, SBERT, or file.py:Name.")
]
HeadlineName = Annotated[str | None, typer.Option(metavar="NAME", help="The score that comes first and decides.")]
Videos = Annotated[Path | None, typer.Option(metavar="DIR", help="The videos or frames, for Grounded or --html.")]
Page = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page of all videos.")]


@dataclass(frozen=True)
class _Options:
    """What both commands are told about how to score."""

    references: list[Path]
    protocol: str | None
    split: str | None
    ids: Path | None
    encoding: str | None
    column_keys: str | None
    metrics: list[str]
    headline: str | None
    videos: Path | None
    writes_page: bool


@dataclass
class _Scored:
    """`predictions` and `results` have an entry for each file of captions. `files` are the videos', by their ids."""

    videos: "list[Video]"
    predictions: "list[Predictions]"
    files: dict[str, Path]
    results: "list[Result]"


def score(
    predictions: PredictionFile,
    references: References = None,
    protocol: Protocol = None,
    split: Split = None,
    ids: Ids = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    column_keys: ColumnKeys = None,
    metric: Metrics = None,
    headline: HeadlineName = None,
    videos: Videos = None,
    per_video: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each video's scores as CSV.")] = None,
    html: Page = None,
) -> None:
    """Score predictions, with 95% intervals."""
    from vcap_lib.evaluation.headline import Headline

    for output in (per_video, html):
        _require_writable(output, [predictions, *(references or []), ids])
    options = _Options(
        references or [], protocol, split, ids, encoding, column_keys, metric or [], headline, videos, bool(html)
    )
    scored = _score_files([predictions], options)
    (result,) = scored.results
    main = Headline.of({predictions.name: [result]}, headline)
    if main.note():
        say(f"warning: {main.note()}")
    if per_video:
        with _writing(per_video):
            write_csv(per_video, result.per_video().round(4))
    report = result.as_json()
    intervals = {name: " to ".join(_number(name, end) for end in ends) for name, ends in report["intervals"].items()}
    if html:
        from vcap_lib.report.videos import write_videos_page

        value = _number(main.metric, result.scores[main.metric])
        note = f"{main.metric} {value} (95% interval: {intervals[main.metric]}). {_coverage(result)}. {main.note()}"
        systems = {predictions.stem: (scored.predictions[0], result)}
        with _writing(html):
            write_videos_page(
                html, scored.videos, systems, scored.files, title=predictions.stem, note=note, headline=main.metric
            )
    if as_json:
        print(json.dumps(report, indent=1))
        return
    width = _width(result)
    print(f"{'':<{width}}{'score':>8}   95% interval")
    first = [main.metric] if headline or not references else []
    for name in dict.fromkeys([*first, *result.scores]):
        print(f"{name:<{width}}{_number(name, result.scores[name]):>8}   {intervals.get(name, '')}".rstrip())
    print(f"\n{_coverage(result)}\n{result.signature}")


def compare(
    a: Seeds,
    b: Seeds,
    references: References = None,
    protocol: Protocol = None,
    split: Split = None,
    ids: Ids = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    column_keys: ColumnKeys = None,
    metric: Metrics = None,
    headline: HeadlineName = None,
    videos: Videos = None,
    latex: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table as LaTeX.")] = None,
    html: Page = None,
) -> None:
    """Give B minus A on the same videos, with paired 95% intervals and p-values."""
    from vcap_lib.evaluation.comparison import Comparison

    first, second = _files(a), _files(b)
    for output in (latex, html):
        _require_writable(output, [*first, *second, *(references or []), ids])
    options = _Options(
        references or [], protocol, split, ids, encoding, column_keys, metric or [], headline, videos, bool(html)
    )
    scored = _score_files([*first, *second], options)
    results = scored.results
    comparison = Comparison(results[: len(first)], results[len(first) :], headline)
    if latex:
        with _writing(latex):
            _write_latex(latex, comparison, first, second, protocol if references else None)
    if html:
        from vcap_lib.report.videos import write_comparison_page

        sides = list(zip([*first, *second], scored.predictions, results, strict=True))
        main = comparison.headline.metric
        with _writing(html):
            write_comparison_page(html, scored.videos, sides[: len(first)], sides[len(first) :], scored.files, main)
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


def _write_latex(
    path: Path, comparison: "Comparison", first: list[Path], second: list[Path], protocol: str | None
) -> None:
    from vcap_lib.base.files import write_text
    from vcap_lib.figures.tables import comparison_table

    a, b = (", ".join(file.stem for file in files) for files in (first, second))
    videos = comparison.first[0].coverage["reference_videos"]
    how = f"by the {protocol} protocol" if protocol else "without references"
    table = comparison_table(comparison, (a, b), f"Two systems on {videos:,} videos, {how}.")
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


def _score_files(files: list[Path], options: _Options) -> _Scored:
    from vcap_lib import evaluation
    from vcap_lib.evaluation.headline import with_headline
    from vcap_lib.evaluation.java import shared_meteor
    from vcap_lib.evaluation.protocols import looks_at_videos
    from vcap_lib.evaluation.scoring import beyond_the_standard, find_metric, require_no_references

    names = with_headline(options.metrics, options.headline)
    if not options.references:
        require_no_references(names)
    elif not options.protocol:
        raise InputError("--references needs --protocol: sentence, paragraph or dense")
    added = [find_metric(name) for name in beyond_the_standard(names)]
    looking = [metric.name for metric in added if looks_at_videos(metric)]
    if looking and not options.videos:
        raise InputError(f"{looking[0]} looks at the videos. Give their folder, with --videos DIR")
    if options.videos and not (looking or options.writes_page):
        raise InputError("--videos is for the page of videos, or a metric that looks at them. Add --html FILE or one")

    with shared_meteor():
        videos, systems = _read(files, options)
        scored = _Scored(videos, systems, {}, [])
        if options.videos:
            from vcap_lib.report.media import find_files

            scored.files = find_files((video.id for video in videos), options.videos)
        reader = _reader(scored.files) if looking else None
        truth = videos if options.references else None
        for file, predictions in zip(files, systems, strict=True):
            try:
                result = evaluation.score(predictions, truth, options.protocol or "", metrics=added, videos=reader)
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            for warning in result.warnings:
                say(f"warning: {file}: {warning}")
            scored.results.append(result)
    return scored


def _reader(files: dict[str, Path]) -> "SpanReader":
    """It keeps the frames' vectors in the user's cache, so that a second system or a second try embeds none again."""
    from vcap_lib.base import user_cache
    from vcap_lib.features.spans import SpanReader

    store = None
    with suppress(OSError):
        store = user_cache.folder() / "frames"
    return SpanReader(files, store=store)


def _read(files: list[Path], options: _Options) -> "tuple[list[Video], list[Predictions]]":
    """The videos to score, and each file's captions. Without references, those are the videos that any file has."""
    from vcap_lib.data import Event, Video, read_predictions
    from vcap_lib.data.annotations import read_ids, read_references
    from vcap_lib.data.columns import Columns
    from vcap_lib.data.predictions import with_ids_of

    columns = Columns(options.column_keys)
    if options.references:
        videos = read_references(options.references, options.split, options.ids, options.encoding, columns)
        systems = [read_predictions(file, videos, options.encoding, columns=columns) for file in files]
        columns.require_found()
        return videos, systems
    if options.split:
        raise InputError("--split chooses among the references. Without them, list the videos with --ids")
    listed = read_ids(options.ids, options.encoding) if options.ids else []
    systems = [read_predictions(file, listed, options.encoding, columns=columns) for file in files]
    columns.require_found()
    ids = dict.fromkeys(listed)
    for predictions in () if listed else systems:
        ids |= dict.fromkeys(with_ids_of(predictions, ids))
    matched = [with_ids_of(predictions, ids) for predictions in systems]
    videos = [Video(name, (Event(()),)) for name in ids]
    return videos, [{name: predictions.get(name, []) for name in ids} for predictions in matched]


def _width(result: "Result") -> int:
    return max(map(len, result.scores)) + 1


def _number(metric: str, value: float) -> str:
    if metric == "Vocabulary":
        return f"{value:z.0f}"
    if metric.startswith(("Div", "RE-")):
        return f"{value:z.4f}"
    return f"{value:z.2f}"


def _coverage(result: "Result") -> str:
    if "CIDEr-D" not in result.scores:  # there are no references
        return "{videos_with_prediction:,} of {reference_videos:,} videos have a prediction".format(**result.coverage)
    return (
        "{videos_with_prediction:,} of {reference_videos:,} reference videos have a prediction; "
        "{predictions_without_reference:,} predicted videos have no reference"
    ).format(**result.coverage)
