"""Misranking rates as bars, for the figures of bands and of methods."""

from collections.abc import Iterator, Mapping
from textwrap import fill

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from misrank.report.labels import SUITE_TITLES, task_label
from misrank.report.style import DARK, INTERVENTION_COLOURS, TEXT

_PALE = 0.4


def key() -> dict[str, Artist]:
    return {
        "misranked": Patch(fc=DARK, alpha=_PALE),
        "of which beyond noise": Patch(fc=DARK),
        "expected by chance": Line2D([], [], color="black", marker="|", ms=9, mew=1.3, ls=""),
    }


def panels(table: pd.DataFrame, titles: Mapping[str, str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each task's rows with its label. InterpBench's cases are many and small, so they pool."""
    for (suite, weights), own in table[table["task"] != "all"].groupby(
        ["suite", "weights"], sort=False
    ):
        if suite == "interpbench" and own["task"].nunique() > 1:
            yield task_label(SUITE_TITLES[str(suite)], str(weights)), own
        else:
            for task, rows in own.groupby("task", sort=False):
                yield task_label(titles[str(task)], str(weights)), rows


def rate_bars(axes: Axes, cells: pd.DataFrame, by: str, order: list[str], under: str) -> None:
    """A bar for each value of the column `by`, over all its pairs under one intervention."""
    own = cells[cells["intervention"] == under]
    own = own.assign(noise=own["noise_rate"] * own["pairs"])
    counts = own.groupby(by)[["misranked", "supported", "noise", "pairs"]].sum().reindex(order)
    rates, y = 100 * counts.div(counts["pairs"], axis=0), range(len(order))
    axes.barh(y, rates["misranked"], 0.7, color=INTERVENTION_COLOURS[under], alpha=_PALE)  # type: ignore[index]
    axes.barh(y, rates["supported"], 0.7, color=INTERVENTION_COLOURS[under])  # type: ignore[index]
    axes.plot(rates["noise"], y, "k|", ms=9, mew=1.3, clip_on=False)
    axes.set(xlim=(0, 100), xticks=[0, 50, 100], ylim=(len(order) - 0.5, -0.5))


def name_row(axes: Axes, label: str) -> None:
    axes.set_ylabel(fill(label, 13), size=TEXT, weight="bold")


def pair_counts(cells: pd.DataFrame, by: str) -> pd.Series:
    return cells[cells["intervention"] == "resample"].groupby(by, sort=False)["pairs"].sum()
