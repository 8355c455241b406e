"""The repair rate beside both controls, at each level."""

import pandas as pd
from matplotlib.figure import Figure

from misrank.core.edits import band_label
from misrank.core.wording import counted
from misrank.report.labels import task_label
from misrank.report.style import BLUE, ORANGE, PURPLE, message_figure, rate_bars, tidy

_CONDITIONS = {
    "restore": (BLUE, "misrankings repaired by the prompt's own signals"),
    "wrong_prompt": (ORANGE, "control: repaired by another prompt's"),
    "correct_pair": (PURPLE, "control: correct rankings reversed"),
}


def restoration_figure(summary: pd.DataFrame) -> Figure:
    if summary.empty:
        return message_figure("No misranking qualified for restoration.")
    whole = summary[(summary["intervention"] == "all") & (summary["pair_type"] == "all")]
    suites = list(whole.groupby(["suite", "weights"], sort=False))
    figure = Figure(figsize=(max(10, 5.2 * len(suites)), 4.6), layout="constrained")
    (grid,) = figure.subplots(1, len(suites), squeeze=False, sharey=True)
    for axes, ((suite, weights), own) in zip(grid, suites, strict=True):
        series = [(own[own["condition"] == name], *style) for name, style in _CONDITIONS.items()]
        rate_bars(axes, series)
        rows = series[-1][0]
        levels = ["any level" if x == "any" else band_label(float(x)) for x in rows["level"]]
        axes.set_xticks(range(len(levels)), levels)
        name = task_label("all suites" if suite == "all" else f"{suite} suite", str(weights))
        axes.set_title(f"{name}, {counted(own['cases'].max(), 'case')}", fontsize=11)
        axes.set(xlabel="share of the groups restored", ylim=(-2, 102))
        tidy(axes, grid="y")
    grid[0].set_ylabel("rankings flipped on both splits (%)")
    figure.suptitle("Does restoring context repair misrankings more often than chance?", size=13)
    handles = grid[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    return figure
