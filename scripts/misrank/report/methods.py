"""The discovery methods side by side: how often their circuits misrank, and how good they are."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from misrank.analysis.pairs import ACROSS
from misrank.core.wording import counted
from misrank.report.labels import METHOD_TITLES, PAIR_TYPES, task_label
from misrank.report.style import INTERVENTION_STYLES, METHOD_STYLES, rate_bars, tidy


def method_figure(
    misranking: pd.DataFrame, discovery: pd.DataFrame, metric: str, titles: Mapping[str, str]
) -> Figure:
    """A row a suite: its pooled R–C and C–C rates, and each task's Q."""
    suites = list(discovery.groupby(["suite", "weights"], sort=False))
    figure = Figure(figsize=(14, 1.3 + 3.2 * len(suites)), layout="constrained")
    grid = figure.subplots(len(suites), 3, squeeze=False, width_ratios=[1, 1.2, 1.4])
    pooled = misranking[(misranking["task"] == "all") & (misranking["metric"] == metric)]
    for axes, ((suite, weights), found) in zip(grid, suites, strict=True):
        label = task_label(f"{suite} suite", str(weights))
        methods = [*found["method"], ACROSS]
        cells = pooled[(pooled["suite"] == suite) & pooled["method"].isin(methods)]
        for column, (pair_type, pair_label) in enumerate(PAIR_TYPES.items()):
            _rates(axes[column], cells[cells["pair_type"] == pair_type])
            axes[column].set_title(f"{label}, {pair_label}", fontsize=11)
        axes[0].set_ylabel("misranked pairs (%)")
        _quality(axes[2], found, titles)
        axes[2].set_title(f"{label}, mean Q", fontsize=11)
    figure.suptitle(f"How often faithfulness ({metric}) misranks discovered circuits", fontsize=13)
    legend = {
        name: handle
        for axes in (*grid[:, 0], *grid[:, 2])
        for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    order = [*INTERVENTION_STYLES, "noise rate", "reference", "random", *METHOD_TITLES.values()]
    names = sorted(legend, key=order.index)
    handles = [legend[name] for name in names]
    figure.legend(handles, names, loc="outside lower center", ncols=10, frameon=False)
    return figure


def _rates(axes: Axes, cells: pd.DataFrame) -> None:
    own = {name: cells[cells["intervention"] == name] for name in INTERVENTION_STYLES}
    rate_bars(
        axes, [(own[name], colour, name) for name, (colour, _) in INTERVENTION_STYLES.items()]
    )
    rows = own["resample"]
    counts = zip(rows["method"], rows["pairs"], strict=True)
    ticks = [METHOD_TITLES[method] + "\n" + counted(count, "pair") for method, count in counts]
    axes.set_xticks(range(len(rows)), ticks)
    axes.set(xlim=(-0.7, len(rows) - 0.3), ylim=(-2, 102))
    tidy(axes, grid="y")


def _quality(axes: Axes, found: pd.DataFrame, titles: Mapping[str, str]) -> None:
    tasks = found.drop_duplicates("task").reset_index()
    place = dict(zip(tasks["task"], tasks.index, strict=True))
    for column, style, name in (("reference_q", "-", "reference"), ("random_q", ":", "random")):
        ends = tasks.index - 0.4, tasks.index + 0.4
        axes.hlines(100 * tasks[column], *ends, colors="black", linestyles=style, label=name)  # type: ignore[arg-type]
    for offset, method in enumerate(found["method"].unique()):
        rows, (colour, marker) = found[found["method"] == method], METHOD_STYLES[method]
        x = rows["task"].map(place) + 0.18 * (offset - (found["method"].nunique() - 1) / 2)
        axes.plot(x, 100 * rows["mean_q"], marker, color=colour, ms=5, label=METHOD_TITLES[method])
    names = [titles[task].replace("Case ", "Case\n") for task in tasks["task"]]
    axes.set_xticks(tasks.index, names)
    axes.set(xlim=(-0.7, len(tasks) - 0.3), ylim=(-2, 104), ylabel="held-out quality Q (%)")
    tidy(axes, grid="y")
