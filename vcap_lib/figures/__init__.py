"""Plots and tables, made from results and never from models. A plot is a matplotlib `Figure`."""

from vcap_lib.figures.examples import attention_figure, paragraph_figure, retrieval_figure, timeline_figure
from vcap_lib.figures.plots import cluster_map, cross_entropy_figure, grid_figure, interval_figure, loss_figure
from vcap_lib.figures.style import save_figure, use_style
from vcap_lib.figures.tables import Table, score_table

__all__ = [
    "Table",
    "attention_figure",
    "cluster_map",
    "cross_entropy_figure",
    "grid_figure",
    "interval_figure",
    "loss_figure",
    "paragraph_figure",
    "retrieval_figure",
    "save_figure",
    "score_table",
    "timeline_figure",
    "use_style",
]
