"""Misranking by edit band."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from misrank.report.labels import PAIR_TYPES, task_label
from misrank.report.style import INTERVENTION_STYLES, NOISE, message_figure, tidy

_MOST_COLUMNS = 5


def band_figure(table: pd.DataFrame, metric: str, titles: Mapping[str, str]) -> Figure:
    """A column a task, with its R–C pairs above its C–C pairs."""
    table = table[(table["metric"] == metric) & (table["task"] != "all")]
    if table.empty:
        return message_figure(f"No task with edits has the metric {metric}, which needs answers.")
    tasks = list(table["task"].unique())
    blocks = -(-len(tasks) // _MOST_COLUMNS)
    columns = -(-len(tasks) // blocks)
    figure = Figure(figsize=(max(7, 3.5 * columns), 0.9 + 5.2 * blocks), layout="constrained")
    grid = figure.subplots(2 * blocks, columns, squeeze=False, sharey=True)
    for index, task in enumerate(tasks):
        block, column = divmod(index, columns)
        for row, (pair_type, pair_label) in enumerate(PAIR_TYPES.items()):
            cells = table[(table["task"] == task) & (table["pair_type"] == pair_type)]
            axes = grid[2 * block + row, column]
            _panel(axes, cells)
            label = task_label(titles[task], cells["weights"].iloc[0])
            axes.set_title(f"{label}, {pair_label}", fontsize=11)
            if column == 0:
                axes.set_ylabel("misranked pairs (%)")
    for axes in grid.flat:
        axes.set_visible(axes.has_data())
    figure.suptitle(f"How often faithfulness ({metric}) prefers the worse circuit", fontsize=13)
    note = (
        "Edit band, and its number of pairs. Lines are bootstrap intervals over prompts only.\n"
        "The noise rate is what chance would give if faithfulness and quality truly agreed."
    )
    figure.supxlabel(note, fontsize=10)
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside right center", frameon=False)
    return figure


def _panel(axes: Axes, cells: pd.DataFrame) -> None:
    for offset, (intervention, (colour, marker)) in enumerate(INTERVENTION_STYLES.items()):
        rows = cells[cells["intervention"] == intervention]
        x = np.arange(len(rows)) + 0.22 * (offset - 1)
        label = "" if offset else "noise rate"
        axes.bar(x, 100 * rows["noise_rate"], 0.19, color=NOISE, label=label)
        axes.vlines(x, 100 * rows["rate_low"], 100 * rows["rate_high"], colour, alpha=0.35)
        axes.plot(x, 100 * rows["rate"], color=colour, marker=marker, ms=4.5, label=intervention)
    ticks = [f"{band}\n{pairs}" for band, pairs in zip(rows["band"], rows["pairs"], strict=True)]
    axes.set_xticks(range(len(rows)), ticks)
    axes.set(xlim=(-0.5, len(rows) - 0.5), ylim=(-4, 104))
    tidy(axes)
