"""A score against the values of the settings that were swept."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from vcap_lib.figures.style import COLOURS, GREY, PAGE_WIDTH, new_figure


def sweep_figure(values: pd.DataFrame, scores: pd.DataFrame, label: str, title: str) -> Figure:
    """Both have a row a combination: `values` a column a setting, and `scores` one a seed.

    Each panel varies one setting. Its line keeps the others at the best combination's values.
    """
    figure = new_figure(2.6, min(PAGE_WIDTH, 1.2 + 2.4 * values.shape[1]))
    means, texts = scores.mean(axis=1), values.astype(str)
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
