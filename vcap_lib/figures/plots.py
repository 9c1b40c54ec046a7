"""Plots of numbers: intervals, training curves, sweeps and word clusters."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from math import ceil

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from vcap_lib.evaluation.intervals import Estimate
from vcap_lib.figures.style import COLOURS, GREY, HEAT, PAGE_WIDTH, new_figure

_MOST_WORDS = 1000
_MARKERS = "os^Dv<>"
_LEGEND_COLUMNS = 3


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


def loss_figure(captioner: pd.DataFrame, discriminators: Mapping[str, pd.DataFrame], title: str = "") -> Figure:
    """The captioner's cross-entropy and, beside it, the training loss of each discriminator."""
    has_both = bool(discriminators) and not captioner.empty
    figure = new_figure(2.5, PAGE_WIDTH if has_both else 3.6)
    panels = figure.subplots(1, 2 if has_both else 1, squeeze=False)[0]
    if not captioner.empty:  # a function is not trained
        curves = {"training": captioner.get("cross-entropy"), "validation": captioner["validation cross-entropy"]}
        unit = "cross-entropy a word"
        if "reward" in captioner:
            curves = {"training": captioner["reward"]}
            unit = "mean reward of a sample"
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


def cross_entropy_figure(histories: Mapping[str, pd.DataFrame | Sequence[pd.DataFrame]]) -> Figure:
    """Plain cross-entropy on one scale, whichever loss each model was trained on. A list has a history a seed."""
    figure = new_figure(2.6 + 0.16 * ceil(len(histories) / _LEGEND_COLUMNS))
    training, validation = figure.subplots(1, 2, sharex=True, sharey=True)
    handles = []
    for (name, seeds), colour, marker in zip(histories.items(), cycle(COLOURS), cycle(_MARKERS)):
        for history in [seeds] if isinstance(seeds, pd.DataFrame) else seeds:
            for axes, column in ((training, "cross-entropy"), (validation, "validation cross-entropy")):
                points = history[column].dropna()
                every = max(1, len(points) // 12)
                axes.plot(points, "-", color=colour, marker=marker, markersize=3, markevery=every, linewidth=1)
        handles.append(Line2D([], [], color=colour, marker=marker, markersize=3, label=name))
    training.set(title="Training", xlabel="epoch", ylabel="cross-entropy a word")
    validation.set(title="Validation", xlabel="epoch")
    training.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    figure.legend(handles=handles, loc="outside upper center", ncols=_LEGEND_COLUMNS)
    return figure


def _draw(axes: Axes, curves: Mapping[str, pd.Series], title: str, unit: str) -> None:
    for (name, curve), marker in zip(curves.items(), cycle(_MARKERS)):
        points = curve.dropna()
        axes.plot(points, label=name, marker=marker, markersize=3, markevery=max(1, len(points) // 12))
    axes.set(title=title, xlabel="epoch", ylabel=unit)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.legend()


def sweep_figure(values: pd.DataFrame, scores: pd.DataFrame, label: str, title: str) -> Figure:
    """Both have a row a combination: `values` a column a setting, and `scores` one a seed.

    Each panel varies one setting. Its line keeps the others at the best combination's values.
    """
    figure = new_figure(2.6, min(PAGE_WIDTH, 1.2 + 2.4 * values.shape[1]))
    means = scores.mean(axis=1)
    texts = values.astype(str)
    best = means.idxmax()
    for axes, key in zip(figure.subplots(1, values.shape[1], sharey=True, squeeze=False)[0], values, strict=True):
        is_number = values[key].dtype.kind in "if"
        places = values[key] if is_number else pd.Series(texts[key].factorize()[0], values.index)
        rest = texts.drop(columns=key)
        line = places[(rest == rest.loc[best]).all(axis=1)].sort_values()
        axes.plot(places.drop(line.index), means.drop(line.index), "o", color=GREY, alpha=0.5, markersize=3)
        if scores.shape[1] > 1:
            axes.vlines(line, scores.min(axis=1)[line.index], scores.max(axis=1)[line.index], COLOURS[0], linewidth=0.8)
        axes.plot(line, means[line.index], "o-", color=COLOURS[0], markersize=4)
        axes.plot(places[best], means[best], "*", color=COLOURS[1], markersize=12)
        if is_number and places.min() > 0 and places.max() >= 8 * places.min():
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        ticks = dict(zip(places, texts[key], strict=True))
        axes.set_xticks(list(ticks), [text[-16:] for text in ticks.values()], parse_math=False)
        axes.set_xlabel(key, parse_math=False)
    figure.axes[0].set_ylabel(label + (", with the seeds' range" if scores.shape[1] > 1 else ""))
    figure.suptitle(title, size=8, parse_math=False)
    return figure


def cluster_map(clusters: pd.DataFrame) -> Figure:
    """The thousand commonest words by t-SNE. Each cluster is named by its most central word among them."""
    from sklearn.manifold import TSNE

    words = clusters.head(_MOST_WORDS).reset_index(drop=True)
    embedding = TSNE(perplexity=min(30, max(1, len(words) / 4)), metric="cosine", random_state=0)
    points = embedding.fit_transform(np.stack(words["vector"]))
    figure = new_figure(4.4)
    axes = figure.subplots()
    outline = [patheffects.withStroke(linewidth=2.5, foreground="white")]
    for number, (_, members) in enumerate(words.groupby("cluster")):
        colour = COLOURS[number % len(COLOURS)]
        marker = "os^DvPX"[number % 7]
        across, up = points[members.index].T
        axes.scatter(across, up, s=14, color=colour, marker=marker, linewidths=0, alpha=0.75)
        centre = members["cosine"].idxmax()
        axes.annotate(words["word"][centre], points[centre], (3, 3), textcoords="offset points", path_effects=outline)
    axes.set_axis_off()
    return figure


def grid_figure(grid: pd.DataFrame, label: str) -> Figure:
    """`grid` has a row for each lambda and a column for each C. A cell that has not been run is NaN."""
    import seaborn as sns

    figure = new_figure(2.4, 4.2)
    axes = figure.subplots()
    limits = {} if grid.notna().any(axis=None) else {"vmin": 0, "vmax": 1}
    sns.heatmap(grid, ax=axes, cmap=HEAT, annot=True, fmt=".1f", linewidths=1, cbar_kws={"label": label}, **limits)
    for row, column in np.argwhere(grid.isna()):
        axes.text(column + 0.5, row + 0.5, "not run", ha="center", va="center", color=GREY, size=7)
    axes.set(xlabel="clusters C", ylabel="λ")
    axes.tick_params(length=0, rotation=0)
    return figure
