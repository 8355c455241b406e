"""The repair rate beside both controls, at each level."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from misrank.core.edits import band_label
from misrank.core.wording import counted
from misrank.report.labels import SUITE_TITLES, task_label
from misrank.report.style import DARK, GREY, LIGHT, add_legend, message_figure, new_figure, tidy

_CONDITIONS = {
    "restore": (DARK, "misrankings repaired by the prompt's own signals"),
    "wrong_prompt": (GREY, "control: misrankings repaired by another prompt's signals"),
    "correct_pair": (LIGHT, "control: correct rankings reversed by the same search"),
}


def restoration_figure(summary: pd.DataFrame) -> Figure:
    if summary.empty:
        return message_figure("No misranking qualified for restoration.")
    whole = summary[(summary["intervention"] == "all") & (summary["pair_type"] == "all")]
    suites = list(whole.groupby(["suite", "weights"], sort=False))
    figure = new_figure(1.3 + 1.5 * len(suites), "Does restoration repair more than its controls?")
    grid = figure.subplots(len(suites), squeeze=False)[:, 0]
    for axes, ((suite, weights), own) in zip(grid, suites, strict=True):
        for place, (condition, (colour, _)) in enumerate(_CONDITIONS.items()):
            rows = own[own["condition"] == condition]
            x = np.arange(len(rows)) + 0.26 * (place - 1)
            axes.bar(x, 100 * rows["rate"], 0.24, color=colour)
            axes.vlines(x, 100 * rows["rate_low"], 100 * rows["rate_high"], "black", lw=0.8)
        levels = ["any" if x == "any" else band_label(float(x)) for x in rows["level"]]
        axes.set_xticks(range(len(levels)), levels)
        axes.set(xlabel="share of the receivers restored", ylabel="flipped (%)", ylim=(0, 102))
        name = task_label(SUITE_TITLES[str(suite)], str(weights))
        tidy(axes, "y", f"{name}, {counted(own['cases'].max(), 'pair')}")
    add_legend(figure, {label: Patch(fc=colour) for colour, label in _CONDITIONS.values()})
    return figure
