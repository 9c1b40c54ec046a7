"""Training curves. A history has a row for each epoch, as `Unit.history` gives it."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vcap_lib.figures.style import new_figure


def loss_figure(captioner: pd.DataFrame, discriminators: Mapping[str, pd.DataFrame], title: str = "") -> Figure:
    """The captioner's cross-entropy and, beside it, the training loss of each discriminator."""
    count = (not captioner.empty) + bool(discriminators)
    figure = new_figure(2.5, 6.5 if count == 2 else 3.6)
    panels = figure.subplots(1, max(count, 1), squeeze=False)[0]
    if not captioner.empty:  # a function is not trained
        curves = {"training": captioner.get("cross-entropy"), "validation": captioner["validation cross-entropy"]}
        unit = "cross-entropy a word"
        if "reward" in captioner:
            curves, unit = {"training": captioner["reward"]}, "mean reward of a sample"
        drawn = {name: curve for name, curve in curves.items() if curve is not None}
        _draw(panels[0], drawn, "Generator" if discriminators else "Captioner", unit)
    if discriminators:
        losses = {kind: history["loss"] for kind, history in discriminators.items()}
        _draw(panels[-1], losses, "Discriminators", "training loss an event")
        # These curves fill the panel, so the legend gets room of its own above them.
        low, high = panels[-1].get_ylim()
        panels[-1].set_ylim(low, high + 0.25 * (high - low))
        panels[-1].legend(loc="upper right", ncols=2, columnspacing=1)
    figure.suptitle(title, weight="bold")
    return figure


def cross_entropy_figure(histories: Mapping[str, pd.DataFrame]) -> Figure:
    """Plain cross-entropy on one scale, whichever loss each model was trained on."""
    figure = new_figure()
    training, validation = figure.subplots(1, 2, sharey=True)
    _draw(
        training, {name: each["cross-entropy"] for name, each in histories.items()}, "Training", "cross-entropy a word"
    )
    _draw(validation, {name: each["validation cross-entropy"] for name, each in histories.items()}, "Validation", "")
    return figure


def _draw(axes: Axes, curves: Mapping[str, pd.Series], title: str, unit: str) -> None:
    for (name, curve), marker in zip(curves.items(), "os^Dv<>" * len(curves), strict=False):
        points = curve.dropna()
        axes.plot(points, label=name, marker=marker, markersize=3, markevery=max(1, len(points) // 12))
    axes.set(title=title, xlabel="epoch", ylabel=unit)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.legend()
