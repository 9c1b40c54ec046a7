"""Draw the README's picture: the open film as `vcap caption` describes it, and the benchmark's scores."""

import argparse
from pathlib import Path

from archive import FOLDER, Archive
from comparisons import BENCHMARK
from matplotlib.figure import SubFigure

from vcap_lib.base.files import write_json
from vcap_lib.captioning import Model
from vcap_lib.data.predictions import as_submission, read_predictions
from vcap_lib.evaluation import estimate
from vcap_lib.features.frames import FrameReader
from vcap_lib.figures.style import COLOURS, GREY, new_figure, wrapped

CAPTIONS = FOLDER / "captions" / "tears-of-steel.json"
CREDIT = "Stills: Tears of Steel, (CC) Blender Foundation, mango.blender.org, CC BY 3.0"
ROWS = {
    "best+greedy": "An LSTM, greedy search",
    "faulkner-lstm-ve": "The best of three outside systems",
    "retrieval": "Retrieval alone, no training",
    "best": "The LSTM, judged by retrieval",
}
_COLUMNS = 3


def draw_film(panel: SubFigure, film: Path) -> None:
    if not CAPTIONS.exists():
        write_json(CAPTIONS, as_submission({film.stem: list(Model().caption(film).events)}))
    (events,), reel = read_predictions(CAPTIONS).values(), FrameReader(film, 1.0)
    grid = panel.subplots(-(-len(events) // _COLUMNS), _COLUMNS).flatten()
    for axes in grid:
        axes.set_axis_off()
    for axes, event in zip(grid, events, strict=False):
        axes.imshow(reel.at((event.start + event.end) / 2))
        axes.set_title(wrapped(f"{event.start:.0f}–{event.end:.0f} s  {event.sentences[0]}", 2.2), loc="left", size=7)
    panel.suptitle("vcap caption finds and describes a film's scenes, unedited", x=0.01, ha="left", weight="bold")
    panel.supxlabel(CREDIT, x=0.99, ha="right", size=6.5, color=GREY)


def draw_scores(panel: SubFigure, archive: Archive) -> None:
    axes = panel.subplots()
    for row, name in enumerate(ROWS):
        cider = estimate(list(archive.runs(BENCHMARK, name, "test").values()))["CIDEr-D"]
        axes.barh(row, cider.value, 0.65, color="#BBBBBB" if name.startswith("faulkner") else COLOURS[0])
        axes.hlines(row, cider.low, cider.high, "black", linewidth=1)
        axes.text(cider.high + 0.6, row, f"{cider.value:.1f}", va="center", size=7.5)
    axes.set_yticks(range(len(ROWS)), list(ROWS.values()))
    axes.set(xlim=(0, 65), xlabel="CIDEr-D with 95% interval, on 1,432 of MSR-VTT's 2,990 test clips")
    panel.suptitle("A study sets any captioner beside others, with intervals", x=0.01, ha="left", weight="bold")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "film", type=Path, help=f"70 s of Tears of Steel. It is captioned unless {CAPTIONS.name} exists"
    )
    figure = new_figure(4.9, 7.2)
    top, bottom = figure.subfigures(2, height_ratios=[2, 1], squeeze=False)[:, 0]
    draw_film(top, parser.parse_args().film)
    draw_scores(bottom, Archive(FOLDER))
    figure.savefig(FOLDER.parent / "overview.jpg", dpi=170, pil_kwargs={"quality": 90})
