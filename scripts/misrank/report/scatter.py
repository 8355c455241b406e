"""Faithfulness against quality, with a line through each misranked pair."""

from textwrap import wrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from misrank.report.labels import METHOD_TITLES, task_label
from misrank.report.style import METHOD_STYLES, ORANGE, RED, tidy

_LINES = {"C-C": (ORANGE, "misranked C–C pair"), "R-C": (RED, "misranked R–C pair")}


def scatter_figure(
    title: str,
    circuits: pd.DataFrame,
    scores: pd.DataFrame,
    misranked_pairs: pd.DataFrame,
    misranking: pd.DataFrame,
    regret: pd.DataFrame,
) -> Figure:
    """One task's tables in; a row a metric and a column an intervention out."""
    regret = regret.reindex(columns=["method", "intervention", "metric", "regret_pp"])  # if empty
    points = scores[scores["split"] == "validation"].merge(circuits[["circuit", "method", "q"]])
    interventions, metrics = points["intervention"].unique(), points["metric"].unique()
    figure = Figure(figsize=(10.5, 1.2 + 2.5 * len(metrics)), layout="constrained")
    grid = figure.subplots(len(metrics), len(interventions), squeeze=False, sharex=True)
    for (row, column), axes in np.ndenumerate(grid):
        metric, intervention = metrics[row], interventions[column]
        own, failures, cells, costs = (
            table[(table["metric"] == metric) & (table["intervention"] == intervention)]
            for table in (points, misranked_pairs, misranking, regret)
        )
        _panel(axes, own, failures)
        axes.set_title(f"{metric}, {intervention}: {_caption(cells, costs)}", fontsize=9, y=1)
        if column == 0:
            axes.set_ylabel(f"faithfulness F ({metric})")
        if row == len(metrics) - 1:
            axes.set_xlabel("held-out quality Q (%)")
    label = task_label(title, circuits["weights"].iloc[0])
    figure.suptitle(f"{label}: a line that falls to the right is a misranked pair", fontsize=13)
    handles, _ = grid[0, 0].get_legend_handles_labels()
    handles += [Line2D([], [], color=colour, label=name) for colour, name in _LINES.values()]
    figure.legend(handles=handles, loc="outside lower center", ncols=8, frameon=False)
    return figure


def _caption(cells: pd.DataFrame, regret: pd.DataFrame) -> str:
    cells = cells[cells["method"] != "all"]
    noise = (cells["noise_rate"] * cells["pairs"]).sum()
    costs = [
        f"{METHOD_TITLES[row['method']]}\xa0{row['regret_pp']:z.1f}"
        for row in regret.to_dict("records")
    ]
    counts = f"{cells['misranked'].sum()} misranked, noise {noise:.1f}"
    return "\n".join([counts, *wrap("regret in points: " + ", ".join(costs) if costs else "", 46)])


def _panel(axes: Axes, points: pd.DataFrame, failures: pd.DataFrame) -> None:
    for pair_type, (colour, _) in _LINES.items():
        pairs = failures[failures["pair_type"] == pair_type]
        ends = pairs[["q_worse", "f_worse", "q_better", "f_better"]].to_numpy(float)
        segments = ends.reshape(-1, 2, 2) * [100, 1]
        alpha = min(0.9, 4 / np.sqrt(len(pairs) + 1))  # so that a thousand lines don't hide all
        axes.add_collection(LineCollection(list(segments), colors=colour, alpha=alpha, lw=0.9))
    for method, (colour, marker) in METHOD_STYLES.items():
        if len(rows := points[points["method"] == method]):
            label = METHOD_TITLES[method]
            axes.plot(100 * rows["q"], rows["score"], marker, color=colour, ms=3.5, label=label)
    rows = points[points["method"] == "reference"]
    axes.plot(100 * rows["q"], rows["score"], "k*", ms=12, mec="white", label="reference")
    tidy(axes)
