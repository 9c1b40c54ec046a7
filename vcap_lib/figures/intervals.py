"""Scores and differences with their intervals."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from vcap_lib.evaluation.intervals import Estimate
from vcap_lib.figures.style import COLOURS, GREY, new_figure


def interval_figure(estimates: Mapping[str, Estimate], label: str, differences: bool = False) -> Figure:
    """A row for each estimate. With `differences` it is a forest plot, whose filled dots are beyond chance."""
    figure = new_figure(0.75 + 0.21 * len(estimates))
    axes = figure.subplots()
    if differences:
        axes.axvline(0, color=GREY, linewidth=0.8)
    for row, each in enumerate(estimates.values()):
        face = "white" if differences and not each.beyond_chance else COLOURS[0]
        axes.hlines(row, each.low, each.high, COLOURS[0], linewidth=1.4)
        axes.plot(each.value, row, "o", color=COLOURS[0], markerfacecolor=face, markeredgecolor=COLOURS[0])
    axes.set_yticks(range(len(estimates)), list(estimates), parse_math=False)
    axes.set(ylim=(len(estimates) - 0.4, -0.6), xlabel=f"{label}, with 95% interval")
    axes.grid(axis="x", linewidth=0.4)
    return figure
