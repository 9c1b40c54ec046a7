"""The page of all videos: each with its references, and every system's caption and score."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vcap_lib.base.errors import InputError
from vcap_lib.base.files import write_text
from vcap_lib.data.model import Event, Video
from vcap_lib.data.predictions import Predictions, with_ids_of
from vcap_lib.evaluation.facts import Facts, unsupported
from vcap_lib.evaluation.facts_statements import as_sentence, statements
from vcap_lib.evaluation.headline import direction
from vcap_lib.evaluation.scoring import Result
from vcap_lib.report.media import screens
from vcap_lib.report.templates import filled

type Seed = tuple[Path, Predictions, Result]  # a file, what it holds and how it scored


def write_videos_page(
    page: Path,
    references: Sequence[Video],
    systems: Mapping[str, tuple[Predictions, Result]],
    files: Mapping[str, Path],
    *,
    title: str,
    note: str = "",
    about: Mapping[str, str] | None = None,
    report: str = "",
    folder_fps: float | None = None,
    headline: str = "CIDEr-D",
) -> None:
    """The page opens on the first system's worst videos, with its gain over the second.

    `about` holds a line on each system, and `report` is an address to link back to.
    """
    if page.is_dir():
        raise InputError(f"{page}: is a folder. Name the page, as in {page / 'videos.html'}")
    scores = [result.per_video().set_index("video") for _, result in systems.values()]
    metrics = list(dict.fromkeys(metric for table in scores for metric in table))
    figures = [dict(zip(table.index, table.reindex(columns=metrics).to_numpy(float), strict=True)) for table in scores]
    videos = [video for video in references if any(video.id in each for each in figures)]
    said = [with_ids_of(predictions, (video.id for video in references)) for predictions, _ in systems.values()]
    shown = screens(videos, files, page.parent, folder_fps)
    marks = [result.marks.get(Facts.name) for _, result in systems.values()]
    rows = [
        {
            "id": video.id,
            "screen": shown[video.id],
            "references": [_lines(events) for events in video.annotations],
            "captions": [_lines(each.get(video.id, []), 1) for each in said],
            "facts": [_facts(found, video.id, each) for found, each in zip(marks, said, strict=True)],
            "scores": [[_number(value) for value in each.get(video.id, [])] for each in figures],
        }
        for video in videos
    ]
    directions = {metric: direction(result, metric) for _, result in systems.values() for metric in result.scores}
    content = {
        "systems": list(systems),
        "about": [(about or {}).get(name, "") for name in systems],
        "metrics": metrics,
        "headline": headline,
        "directions": [directions[metric] for metric in metrics],
        "videos": rows,
    }
    template = Path(__file__).with_name("videos.html")
    write_text(page, filled(template, title=title, note=note, report=report, content=content))


def write_comparison_page(
    page: Path,
    references: Sequence[Video],
    a: Sequence[Seed],
    b: Sequence[Seed],
    files: Mapping[str, Path],
    headline: str = "CIDEr-D",
) -> None:
    """`vcap compare --html`. The page opens on B's gain over A, with the first file of each."""
    systems = {}
    about = {}
    for at in range(max(len(a), len(b))):
        for side, seeds in (("B", b), ("A", a)):
            if at < len(seeds):
                file, predictions, result = seeds[at]
                number = at + 1 if len(seeds) > 1 else ""
                name = f"{side}{number}: {file.stem}"
                systems[name] = predictions, result
                about[name] = str(file)
    write_videos_page(
        page, references, systems, files, title=f"{a[0][0].stem} and {b[0][0].stem}", about=about, headline=headline
    )


def _lines(events: Sequence[Event], most: int | None = None) -> list[list[object]]:
    """A sentence with its start and end, or alone where it is about the whole video."""
    return [
        [sentence, *map(_number, event.span(None))] if math.isfinite(event.end) else [sentence]
        for event in events
        for sentence in event.sentences[:most]
    ]


def _facts(marks: Mapping[str, list[Any]] | None, video: str, predictions: Predictions) -> dict[str, list[Any]] | None:
    """The `missed` statements, and each predicted sentence in `parts`, of which every second one is unsupported."""
    if marks is None:
        return None
    doubted = {as_sentence(each).lower() for each in unsupported(marks.get(video, []), "caption")}
    parts = []
    for event in predictions.get(video, []):
        rest = event.sentences[0]
        pieces = [""]
        for statement in statements(rest):
            before, _, rest = rest.partition(statement)
            pieces[-1] += before
            if as_sentence(statement).lower() in doubted:
                pieces += [statement, ""]
            else:
                pieces[-1] += statement
        pieces[-1] += rest
        parts.append(pieces)
    return {"parts": parts, "missed": unsupported(marks.get(video, []), "references")}


def _number(value: float) -> float | None:
    return round(float(value), 3) if math.isfinite(value) else None
