"""The figures of every report, with the chapters or without."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure

from vcap_lib.base.code import checksum, library_code
from vcap_lib.base.errors import InputError
from vcap_lib.base.files import stamps, write_text
from vcap_lib.base.versions import versions
from vcap_lib.cache.stage import upstream
from vcap_lib.cache.store import MANIFEST
from vcap_lib.figures import (
    attention_figure,
    cross_entropy_figure,
    interval_figure,
    loss_figure,
    paragraph_figure,
    retrieval_figure,
    timeline_figure,
)
from vcap_lib.figures.style import save_figure
from vcap_lib.report.leaderboard import BELOW_CONSTANT
from vcap_lib.report.rows import Row
from vcap_lib.study.results import boards
from vcap_lib.study.unit import Unit

if TYPE_CHECKING:
    from vcap_lib.study.study import Study

_EXAMPLES = 3
_RECORD = ".vcap-figures"


def draw_figures(study: "Study", units: Sequence[Unit], rows: Sequence[Row]) -> None:
    """`units` are the variants, each with one seed. Nothing is drawn if the figures are those that it would draw."""
    record = study.out / _RECORD
    sources = _sources(study, units, rows)

    def state() -> str:
        return checksum(repr([sources, stamps(study.out / "figures")]).encode())

    if not record.is_file() or record.read_text("utf-8", errors="replace") != state():
        _draw(study, units, rows)
        write_text(record, state())


def _sources(study: "Study", units: Sequence[Unit], rows: Sequence[Row]) -> list[object]:
    """All that the figures are made from."""
    shown = [*units, *(row.unit for row in rows if not row.is_outside)]
    stages = upstream([stage for unit in shown for stage in unit._pipeline.targets()])
    files = [unit.file(video) for unit in units for video in unit.videos(_shown_split(unit))[:_EXAMPLES]]
    return [
        library_code(frozenset([__name__, Unit.__module__])),
        versions(),
        study.name,
        repr(study.settings),
        [(unit.variant, unit.seed) for unit in units],
        [(row.name, row.seed, row.split, row.baseline, row.result.statistics.to_json()) for row in rows],
        sorted(stamps(stage.folder / MANIFEST) for stage in stages),
        [stamps(file) for file in files if file],
    ]


def _draw(study: "Study", units: Sequence[Unit], rows: Sequence[Row]) -> None:
    finding = [unit for unit in units if unit._pipeline.proposals]
    examples = [*_examples([unit for unit in units if unit not in finding]), *_timelines(finding)]
    insides = [each for unit in units for each in _insides(unit)]
    for name, figure in [*_intervals(study, rows), *_losses(rows), *examples, *insides]:
        save_figure(figure, study.out / "figures" / name, study.settings.notice)


def _intervals(study: "Study", rows: Sequence[Row]) -> Iterator[tuple[str, Figure]]:
    for board in [*boards(study, rows, "val"), *boards(study, rows, "test")]:
        estimates = {board.label(name): each for name, each in board.estimates().items()}
        figure = interval_figure(estimates, f"{board.metric} on {board.title}")
        if board.marked:
            figure.axes[0].set_title(BELOW_CONSTANT, loc="left", size=7)
        yield f"intervals_{board.split}{board.suffix}", figure


def _losses(rows: Sequence[Row]) -> Iterator[tuple[str, Figure]]:
    """A plot for each group of models whose cross-entropy is over the same words of the same videos."""
    trained: dict[str, Row] = {}  # variants may share a model
    for row in rows:
        if row.is_outside:
            continue
        pipeline = row.unit._pipeline
        if "loss" in pipeline.model.needs and pipeline.captioner.is_finished():
            trained.setdefault(pipeline.captioner.key, row)
    groups: dict[tuple[object, ...], dict[str, list[pd.DataFrame]]] = defaultdict(lambda: defaultdict(list))
    for row in trained.values():
        history = row.unit.history()
        if "cross-entropy" in history:  # training on a reward has none
            videos = frozenset(video.id for video in row.unit.videos("val"))
            groups[row.unit._pipeline.vocabulary.key, videos][row.variant].append(history)
    for number, histories in enumerate(groups.values(), 1):
        yield f"losses_{number}", cross_entropy_figure(histories)


def _shown_split(unit: Unit) -> str:
    """Validation, where the study has it."""
    return unit.settings.data.held_out[0]


def _examples(units: Sequence[Unit]) -> Iterator[tuple[str, Figure]]:
    written = {unit.variant: unit.predictions(_shown_split(unit)) for unit in units}
    for number, video in enumerate(units[0].videos(_shown_split(units[0]))[:_EXAMPLES] if units else (), 1):
        captions = {name: [event.sentences[0] for event in each.get(video.id, [])] for name, each in written.items()}
        captions["true"] = [event.sentences[0] for event in video.events]
        frames = [next(iter(pictures), None) for pictures in units[0].pictures(video)]
        titles = [f"{video.id}, event 1", *(f"event {at + 1}" for at in range(1, len(frames)))]
        yield f"paragraph_{units[0].variant}_{number}", paragraph_figure(frames, captions, titles)


def _timelines(units: Sequence[Unit]) -> Iterator[tuple[str, Figure]]:
    written = {unit.variant: unit.predictions(_shown_split(unit)) for unit in units}
    for number, video in enumerate(units[0].videos(_shown_split(units[0]))[:_EXAMPLES] if units else (), 1):
        events = {"true": video.events, **{name: each.get(video.id, []) for name, each in written.items()}}
        yield (
            f"timeline_{units[0].variant}_{number}",
            timeline_figure(events, units[0].timeline(video).duration, video.id),
        )


def _insides(unit: Unit) -> Iterator[tuple[str, Figure]]:
    histories = {kind: unit.history(kind) for kind in unit.discriminators()}
    if histories or len(unit.history()):
        yield f"loss_{unit.variant}", loss_figure(unit.history(), histories, unit.variant)
    if "phrases" not in unit._pipeline.model.needs:
        return
    video = unit.videos("val")[0]
    if unit._pipeline.borrow_from == "banks":
        found = [(unit.bank_picture(entry), entry.captions[0], cosine) for entry, cosine in unit.neighbours(video)[:4]]
        query = next(iter(unit.pictures(video)[0]), None)
        yield f"retrieval_{unit.variant}", retrieval_figure(query, video.events[0].sentences[0], found)
    with suppress(InputError):  # it reads phrases in another way
        maps = unit.attention(
            video, [event.sentences[0] for event in unit.predictions(_shown_split(unit)).get(video.id, [])]
        )
        yield f"attention_{unit.variant}_1", attention_figure(maps)
