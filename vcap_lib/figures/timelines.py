"""A video's true and proposed events against time."""

from collections.abc import Mapping, Sequence
from itertools import cycle

from matplotlib.figure import Figure

from vcap_lib.data.model import Event
from vcap_lib.features.events import lanes
from vcap_lib.figures.style import COLOURS, new_figure, wrapped

_INCHES = 5.4  # of the time axis
_MOST_EVENTS = 30


def timeline_figure(events: Mapping[str, Sequence[Event]], duration: float, title: str = "") -> Figure:
    """A band for each name, with a bar for each of its first 30 events. Events that overlap stand below each other."""
    bands = {name: sorted(each, key=lambda event: event.span(duration))[:_MOST_EVENTS] for name, each in events.items()}
    places = {name: lanes(event.span(duration) for event in each) for name, each in bands.items()}
    heights = {name: max(each, default=0) + 1 for name, each in places.items()}
    has_text = any(event.sentences for each in bands.values() for event in each)
    figure = new_figure(0.6 + (0.58 if has_text else 0.25) * sum(heights.values()))
    axes, top, middles = figure.subplots(), 0.0, []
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
