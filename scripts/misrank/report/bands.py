"""Misranking by edit band."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from misrank.core.interventions import INTERVENTIONS
from misrank.core.wording import counted
from misrank.report import rates
from misrank.report.style import TEXT, add_legend, message_figure, new_figure, tidy


def band_figure(table: pd.DataFrame, metric: str, titles: Mapping[str, str]) -> Figure:
    """A row a task, and a column an intervention."""
    if table.empty or (table := table[(table["metric"] == metric) & (table["pairs"] > 0)]).empty:
        return message_figure(f"No pair of edited circuits has the metric {metric}.")
    panels = list(rates.panels(table, titles))
    heights = [0.42 + 0.17 * cells["band"].nunique() for _, cells in panels]
    title = f"How often {metric} prefers the worse circuit, by how much was edited"
    figure = new_figure(1 + sum(heights), title)
    grid = figure.subplots(
        len(panels), len(INTERVENTIONS), squeeze=False, sharey="row", height_ratios=heights
    )
    for row, (label, cells) in zip(grid, panels, strict=True):
        pairs = rates.pair_counts(cells, "band")
        for axes, intervention in zip(row, INTERVENTIONS, strict=True):
            rates.rate_bars(axes, cells, "band", list(pairs.index), intervention)
            tidy(axes, "x", f"under {intervention}")
        ticks = [f"{band} ({counted(count, 'pair')})" for band, count in pairs.items()]
        row[0].set_yticks(range(len(pairs)), ticks)
        rates.name_row(row[0], label)
    grid[-1, len(INTERVENTIONS) // 2].set_xlabel("misranked pairs (%)", size=TEXT)
    add_legend(figure, rates.key())
    return figure
