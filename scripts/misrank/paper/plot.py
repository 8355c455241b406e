"""Our misranking rates beside the paper's."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from misrank.paper.figures import FIGURES, FigureEstimate
from misrank.report.style import DARK, GREY, LIGHT, add_legend, message_figure, new_figure, tidy

_STATUSES = {
    "agrees": (DARK, "o", "ours: agrees"),
    "inconclusive": (GREY, "o", "ours: inconclusive"),
    "differs": (DARK, "D", "ours: differs"),
    "stand-in": (GREY, "s", "ours, on a stand-in"),
}


def replication_figure(replication: pd.DataFrame) -> Figure:
    is_rate = [figure.measure == "rate" for figure in FIGURES]
    rates = replication[is_rate].dropna(subset="ours").astype({"paper": float})
    if rates.empty:
        return message_figure("This study has none of the paper's rates.")
    titles = {False: "Published models", True: "InterpBench stand-ins"}
    panels = {titles[bool(key)]: rows for key, rows in rates.groupby(rates["status"] == "stand-in")}
    figure = new_figure(1.5 + 0.16 * len(rates), "How often faithfulness prefers the worse circuit")
    heights = [len(rows) + 0.5 for rows in panels.values()]
    grid = figure.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    for axes, (title, rows) in zip(grid, panels.items(), strict=True):
        y = np.arange(len(rows))
        for status, (colour, marker, _) in _STATUSES.items():
            chosen = (rows["status"] == status).to_numpy()
            with_status = rows[chosen]
            for at, values in zip(
                y[chosen], with_status[list(FigureEstimate._fields)].to_numpy(), strict=True
            ):
                axes.plot(values[1:], [at, at], color=colour, lw=2, solid_capstyle="butt")
                axes.plot(
                    np.clip(FigureEstimate(*values).widened, 0, 100), [at, at], color=colour, lw=0.7
                )
            axes.plot(with_status["ours"], y[chosen], marker, color=colour, ms=4.5)
        axes.plot(rows["paper"], y, "x", color="black", ms=5, mew=1.2)
        axes.barh(y, rows["noise_rate"], 0.8, color=LIGHT)
        names = rows["figure"].str.replace(": misranked (%)", "")
        names = names.str.replace("; ours with.*", " ‡", regex=True)
        axes.set_yticks(y, names + np.where(rows["shaped_conventions"], " †", ""))
        axes.set(ylim=(len(rows) - 0.3, -0.7), xlim=(-2, 102))
        tidy(axes, title=title)
    key = "thick: our interval; thin: widened by √2\n† in view when we chose our conventions"
    key += "\n‡ ours lacks some of the paper's tasks or seeds"
    grid[-1].set_xlabel(f"pairs misranked (%)\n{key}")
    ours = {
        label: Line2D([], [], color=colour, marker=marker, ms=4.5)
        for status, (colour, marker, label) in _STATUSES.items()
        if (rates["status"] == status).any()
    }
    paper = Line2D([], [], color="black", marker="x", mew=1.2, ls="")
    add_legend(figure, {"the paper": paper, **ours, "our noise rate": Patch(color=LIGHT)})
    return figure
