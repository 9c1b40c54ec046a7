"""A run's pages of videos, one for each split that was scored."""

from collections.abc import Sequence

from vcap_lib.report.videos import write_videos_page
from vcap_lib.study.study import Row, Study
from vcap_lib.study.unit import Unit

_SPLITS = {"test": "test", "val": "validation"}


def write_pages(study: Study, unit: Unit, rows: Sequence[Row]) -> dict[str, str]:
    """Returns each page's name, by the word for its split. They open on `unit` against its baseline."""
    pages = {}
    for split, word in _SPLITS.items():
        shown: dict[str, Row] = {}
        for row in sorted(rows, key=lambda row: _rank(row, unit)):
            if row.split == split:
                shown.setdefault(row.name, row)
        # A variant may have data of its own. Where two have the same id, the first one's video is shown.
        units = [row.unit for row in reversed(shown.values()) if isinstance(row.unit, Unit)]
        videos = {video.id: (video, each.file(video)) for each in units for video in each.videos(split)}
        if not videos:
            continue
        pages[word] = f"videos_{split}.html"
        seeds = sorted({row.unit.seed for row in shown.values() if isinstance(row.unit, Unit)})
        note = f"Captions and scores are of one run of each system: seed {' or '.join(map(str, seeds))}."
        write_videos_page(
            study.out / pages[word],
            [video for video, _ in videos.values()],
            {name: (row.unit.predictions(split, row.selector), row.result) for name, row in shown.items()},
            {name: file for name, (_, file) in videos.items() if file},
            title=f"{study.name}: {word} videos",
            note=". ".join(filter(None, [study.settings.notice, note])),
            folder_fps=next(iter(unit.settings.streams.values())).folder_fps,
        )
    return pages


def _rank(row: Row, unit: Unit) -> tuple[int, ...]:
    other_selector, seed = row.name != row.unit.variant, row.unit.seed
    return row.name != unit.variant, row.name != unit.settings.baseline, other_selector, seed != unit.seed, seed
