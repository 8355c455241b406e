"""Our misranking rates beside the paper's."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from misrank.paper.figures import FIGURES, Estimate
from misrank.report.style import BLUE, NOISE, RED, message_figure, tidy

_STATUSES = {
    "agrees": (BLUE, "o", "ours: agrees"),
    "differs": (RED, "D", "ours: differs"),
    "stand-in": ("0.55", "s", "ours, on a stand-in"),
}


def replication_figure(replication: pd.DataFrame) -> Figure:
    is_rate = [figure.measure == "rate" for figure in FIGURES]
    rates = replication[is_rate].dropna(subset="ours")
    if rates.empty:
        return message_figure("This study has none of the paper's rates.")
    titles = {False: "Published models", True: "InterpBench stand-ins"}
    panels = {titles[bool(key)]: rows for key, rows in rates.groupby(rates["status"] == "stand-in")}
    figure = Figure(figsize=(9.5, 1.6 + 0.25 * len(rates)), layout="constrained")
    heights = [len(rows) + 0.5 for rows in panels.values()]
    grid = figure.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    for axes, (title, rows) in zip(grid, panels.items(), strict=True):
        y = np.arange(len(rows))
        for status, (colour, marker, _) in _STATUSES.items():
            own = rows[chosen := (rows["status"] == status).to_numpy()]
            for at, values in zip(y[chosen], own[list(Estimate._fields)].to_numpy(), strict=True):
                axes.plot(values[1:], [at, at], color=colour, lw=2.6, solid_capstyle="butt")
                axes.plot(np.clip(Estimate(*values).widened, 0, 100), [at, at], color=colour, lw=1)
            axes.plot(own["ours"], y[chosen], marker, color=colour, ms=6)
        axes.plot(rows["paper"], y, "x", color="black", ms=7, mew=1.6)
        axes.barh(y, rows["noise_rate"], 0.8, color=NOISE)
        axes.set_yticks(y, rows["figure"].str.replace(": misranked (%)", ""))
        axes.set(ylim=(len(rows) - 0.3, -0.7), xlim=(-2, 102))
        axes.set_title(title, fontsize=11, loc="left")
        tidy(axes)
    grid[-1].set_xlabel("pairs misranked (%); thick: our interval, thin: widened by √2")
    handles = [Line2D([], [], color="black", marker="x", mew=1.6, ls="", label="the paper")] + [
        Line2D([], [], color=colour, marker=marker, label=label)
        for status, (colour, marker, label) in _STATUSES.items()
        if (rates["status"] == status).any()
    ]
    noise = Patch(color=NOISE, label="our noise rate")
    figure.legend(handles=[*handles, noise], loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle("How often faithfulness prefers the worse of two equal-size circuits", size=13)
    return figure
