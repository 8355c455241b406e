"""A picture with its title, legend and caption."""

from collections.abc import Sequence
from dataclasses import replace
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from misrank.core.pruning import as_edges
from misrank.core.wording import counted
from misrank.report.drawing.choice import MOST_EDGES, Side
from misrank.report.drawing.edges import Legend, draw_edges
from misrank.report.drawing.heads import draw_heads
from misrank.report.style import owner_colours


def circuit_figure(sides: Sequence[Side], most: int = MOST_EDGES) -> Figure:
    """Of one circuit, or of the difference between two. Beside edges, heads count by theirs."""
    figure, legend = Figure(), Legend()
    axes = figure.add_axes((0, 0, 1, 1), frame_on=False)
    sizes = (counted(len(side.circuit), side.circuit.level) for side in sides)
    title = ", against ".join(f"{s.name}, {size}" for s, size in zip(sides, sizes, strict=True))
    if all(side.circuit.level == "head" for side in sides):
        caption = draw_heads(axes, sides)
    else:
        axes.set_axis_off()
        sides = [replace(side, circuit=as_edges(side.circuit)) for side in sides]
        legend, caption = draw_edges(axes, sides, most)
    if len(sides) == 2:
        a, b = (side.circuit.kept for side in sides)
        names = [*(f"only in {side.name}" for side in sides), "in both"]
        for name, own, colour in zip(
            names, (a & ~b, b & ~a, a & b), owner_colours(side.name for side in sides), strict=True
        ):
            legend[f"{name} ({own.sum():,})"] = Patch(color=colour)

    # One unit of the axes is an inch, and the text goes above and below them.
    width, height = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    figure.set_size_inches(width, height)
    letters = max(70, int(13 * width))
    below = -(0.55 if axes.axison else 0.05) / height
    figure.text(0.5, below, fill(caption, letters), ha="center", va="top", size=9, color="0.25")
    if legend:
        look = {"bbox_to_anchor": (0.5, 1), "ncols": len(legend), "frameon": False, "fontsize": 9}
        figure.legend(legend.values(), list(legend), loc="lower center", **look)
    above = 1 + (0.1 + 0.3 * bool(legend)) / height
    figure.text(0.5, above, fill(title, letters * 3 // 4), ha="center", va="bottom", size=12)
    return figure
