"""The discovery methods side by side: how often their circuits misrank, and how good they are."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from misrank.core.interventions import INTERVENTIONS
from misrank.core.wording import counted
from misrank.report import rates
from misrank.report.labels import METHOD_TITLES
from misrank.report.style import METHOD_STYLES, TEXT, add_legend, new_figure, tidy

_ANCHORS = {"reference_q": ("--", "the reference's Q"), "random_q": (":", "a random circuit's Q")}


def method_figure(
    misranking: pd.DataFrame, discovery: pd.DataFrame, metric: str, titles: Mapping[str, str]
) -> Figure:
    """A row a task: each method's Q, and then its misranking under each intervention."""
    panels = list(rates.panels(discovery, titles))
    heights = [0.5 + 0.2 * found["method"].nunique() for _, found in panels]
    title = f"How good each method's circuits are, and how often {metric} misranks them"
    figure = new_figure(1.2 + sum(heights), title)
    grid = figure.subplots(
        len(panels), 1 + len(INTERVENTIONS), squeeze=False, sharey="row", height_ratios=heights
    )
    for row, (label, found) in zip(grid, panels, strict=True):
        cells = misranking[misranking["task"].isin(found["task"])]
        cells, methods = cells[cells["metric"] == metric], list(found["method"].unique())
        _quality(row[0], found, methods)
        for axes, intervention in zip(row[1:], INTERVENTIONS, strict=True):
            rates.rate_bars(axes, cells, "method", methods, intervention)
            tidy(axes, "x", f"under {intervention}")
        pairs = rates.pair_counts(cells, "method")
        ticks = [f"{METHOD_TITLES[m]} ({counted(pairs.get(m, 0), 'pair')})" for m in methods]
        row[0].set_yticks(range(len(methods)), ticks)
        rates.name_row(row[0], label)
    grid[-1, 0].set_xlabel("mean Q (%)", size=TEXT)
    grid[-1, 1 + len(INTERVENTIONS) // 2].set_xlabel("misranked pairs (%)", size=TEXT)
    lines = {
        name: Line2D([], [], color="black", lw=1, ls=style)
        for column, (style, name) in _ANCHORS.items()
        if discovery[column].notna().any()
    }
    add_legend(figure, {**lines, **rates.key()}, 3)
    return figure


def _quality(axes: Axes, found: pd.DataFrame, methods: list[str]) -> None:
    q = 100 * found.groupby("method")["mean_q"].mean().reindex(methods)
    for place, (colour, marker) in enumerate(map(METHOD_STYLES.__getitem__, methods)):
        axes.plot(q.iloc[place], place, marker, color=colour, ms=5, zorder=3)
    for column, (style, _) in _ANCHORS.items():
        if found[column].notna().any():
            axes.axvline(100 * found[column].mean(), color="black", lw=1, ls=style)
    axes.set(xlim=(0, 107), xticks=[0, 50, 100])
    tidy(axes, "x", "quality")
