"""Figures of one video: its frames and captions, what was retrieved, its events, and attention."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from vcap_lib.data.model import Event
from vcap_lib.features.events import lanes
from vcap_lib.figures.style import COLOURS, GREY, HEAT, PAGE_WIDTH, new_figure, wrapped

_LINE = 0.125  # inches
_MOST_COLUMNS = 5
_INCHES = 5.4  # of the time axis
_MOST_BARS = 30
_MOST_MAPS = 4


def paragraph_figure(
    pictures: Sequence[Image.Image | None], captions: Mapping[str, Sequence[str]], titles: Sequence[str] = ()
) -> Figure:
    """A column for each of the first five events or clips: its picture, and under it every system's sentence."""
    pictures = pictures[:_MOST_COLUMNS]
    label_width = 1.15
    column = (PAGE_WIDTH - label_width) / max(len(pictures), 2)
    texts = [
        [wrapped(name, label_width - 0.1), *(wrapped(text, column - 0.12) for text in sentences[: len(pictures)])]
        for name, sentences in captions.items()
    ]
    heights = [_picture_height(pictures, column), *(_text_height(row) for row in texts)]
    figure = new_figure(sum(heights) + 0.3, label_width + column * len(pictures))
    ratios = {"height_ratios": heights, "width_ratios": [label_width] + [column] * len(pictures)}
    grid = figure.subplots(len(heights), len(pictures) + 1, squeeze=False, gridspec_kw=ratios)
    for axes in grid.flat:
        axes.set_axis_off()
    for at, (axes, picture) in enumerate(zip(grid[0, 1:], pictures, strict=True)):
        _show(axes, picture, titles[at] if titles else "")
    for number, (cells, row) in enumerate(zip(grid[1:], texts, strict=True)):
        _write(cells[0], row[0], weight="bold", color=COLOURS[number % len(COLOURS)])
        for axes, text in zip(cells[1:], row[1:], strict=False):
            _write(axes, text)
    return figure


def retrieval_figure(
    query: Image.Image | None, sentence: str, found: Sequence[tuple[Image.Image | None, str, float]]
) -> Figure:
    """The query and its true sentence, then the four nearest entries as (picture, caption, cosine)."""
    columns = [(query, sentence, "query")]
    columns += [(picture, caption, f"cosine {cosine:.2f}") for picture, caption, cosine in found[: _MOST_COLUMNS - 1]]
    width = PAGE_WIDTH / _MOST_COLUMNS
    texts = [wrapped(caption, width - 0.1) for _, caption, _ in columns]
    heights = [_picture_height([picture for picture, _, _ in columns], width), _text_height(texts)]
    figure = new_figure(sum(heights) + 0.3, width * len(columns))
    grid = figure.subplots(2, len(columns), squeeze=False, height_ratios=heights)
    for at, ((picture, _, title), text) in enumerate(zip(columns, texts, strict=True)):
        _show(grid[0, at], picture, title)
        _write(grid[1, at], text, color="black" if at else COLOURS[0])
    return figure


def _picture_height(pictures: Sequence[Image.Image | None], width: float) -> float:
    return max((min(1.2, width * each.height / each.width) for each in pictures if each), default=0.2)


def _text_height(texts: Sequence[str]) -> float:
    return _LINE * max(text.count("\n") + 1 for text in texts) + 0.06


def _show(axes: Axes, picture: Image.Image | None, title: str) -> None:
    axes.set_axis_off()
    axes.set_anchor("W")
    axes.set_title(title, loc="left", size=7, color=GREY, parse_math=False)
    if picture:
        axes.imshow(picture)
    else:
        _write(axes, "(no picture)", color=GREY)


def _write(axes: Axes, text: str, color: str = "black", weight: str = "normal") -> None:
    axes.set_axis_off()
    written = axes.text(0, 1, text, va="top", size=7, color=color, weight=weight, transform=axes.transAxes)
    written.set(in_layout=False, parse_math=False)  # a caption may hold dollar signs


def timeline_figure(events: Mapping[str, Sequence[Event]], duration: float, title: str = "") -> Figure:
    """A band for each name, with a bar for each of its first 30 events. Events that overlap stand below each other."""
    bands = {name: sorted(each, key=lambda event: event.span(duration))[:_MOST_BARS] for name, each in events.items()}
    places = {name: lanes(event.span(duration) for event in each) for name, each in bands.items()}
    heights = {name: max(each, default=0) + 1 for name, each in places.items()}
    has_text = any(event.sentences for each in bands.values() for event in each)
    figure = new_figure(0.6 + (0.58 if has_text else 0.25) * sum(heights.values()))
    axes = figure.subplots()
    top = 0.0
    middles = []
    for (name, band), colour in zip(bands.items(), cycle(COLOURS)):
        for event, lane in zip(band, places[name], strict=True):
            start, end = event.span(duration)
            bar = axes.barh(top + lane, end - start, 0.88, start, color=(colour, 0.22), edgecolor=colour)[0]
            text = wrapped("".join(event.sentences[:1]), 0.92 * _INCHES * (end - start) / duration, 3)
            label = axes.text((start + end) / 2, top + lane, text, ha="center", va="center", size=7, parse_math=False)
            label.set(clip_on=True, in_layout=False)
            label.set_clip_path(bar)
        middles.append(top + (heights[name] - 1) / 2)
        top += heights[name] + 0.3
    axes.set(xlim=(0, duration), ylim=(top - 0.7, -0.6), xlabel="seconds")
    axes.set_yticks(middles, list(bands), parse_math=False)
    axes.set_title(title, loc="left", parse_math=False)
    return figure


def attention_figure(maps: Sequence[pd.DataFrame]) -> Figure:
    """A heat map for each of the first four events. Rows are phrases, "no bias" last; columns are the words."""
    maps = maps[:_MOST_MAPS]
    rows = [len(weights) for weights in maps]
    longest = max(weights.shape[1] for weights in maps)
    figure = new_figure(0.19 * sum(rows) + 0.72 * len(maps), min(6.5, 2.2 + 0.36 * longest))
    panels = figure.subplots(len(maps), squeeze=False, height_ratios=rows)[:, 0]
    for number, (axes, weights) in enumerate(zip(panels, maps, strict=True), 1):
        mesh = axes.pcolormesh(weights.to_numpy(), cmap=HEAT, vmin=0, vmax=1, edgecolors="white", linewidth=0.3)
        axes.set(xlim=(0, longest), ylim=(len(weights), 0))
        axes.set_xticks([at + 0.5 for at in range(weights.shape[1])], weights.columns, rotation=40, ha="right")
        axes.set_yticks([at + 0.5 for at in range(len(weights))], weights.index)
        axes.get_yticklabels()[-1].set_style("italic")
        axes.set_title(f"event {number}", loc="left", size=8)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.colorbar(mesh, ax=panels, label="attention weight", shrink=min(1, 10 / sum(rows)), aspect=20)
    return figure
