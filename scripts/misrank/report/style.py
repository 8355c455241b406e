"""The look that the figures share."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import BinaryIO, Literal

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from misrank.core.interventions import INTERVENTIONS
from misrank.report.labels import METHOD_TITLES

matplotlib.rcParams["text.parse_math"] = False  # a $ in a task's name stays text

# Okabe and Ito's colours, which stay apart under colour blindness, each with a marker of its own.
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7"
SKY, NOISE = "#56B4E9", "0.82"
_INTERVENTIONS = [(BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), (PURPLE, "v"), (RED, "D")]
_POOLS = [("0.45", "o"), (BLUE, "s"), (SKY, "D"), (GREEN, "^"), (PURPLE, "v"), ("#5B2C83", "P")]
INTERVENTION_STYLES = dict(zip(INTERVENTIONS, cycle(_INTERVENTIONS)))
METHOD_STYLES = dict(zip(METHOD_TITLES, cycle(_POOLS)))
OWNER_COLOURS = [BLUE, RED, "0.6"]  # only in the first circuit, only in the second, and in both
CURVE_STYLES = [(BLUE, "o"), (RED, "s"), (GREEN, "^"), (ORANGE, "X"), (PURPLE, "v"), ("0.2", "P")]


def message_figure(text: str) -> Figure:
    """In place of a figure with nothing to show."""
    figure = Figure(figsize=(7, 1))
    figure.text(0.5, 0.5, text, ha="center", size=13)
    return figure


def rate_bars(axes: Axes, series: Sequence[tuple[pd.DataFrame, str, str]]) -> None:
    """Side by side, for each rows, colour and label: `rate` in per cent, with its interval.

    A `noise_rate` is hatched over its bar.
    """
    width = 0.78 / len(series)
    for index, (rows, colour, label) in enumerate(series):
        x = np.arange(len(rows)) + width * (index - (len(series) - 1) / 2)
        axes.bar(x, 100 * rows["rate"], width - 0.02, color=colour, edgecolor=colour, label=label)
        axes.vlines(x, 100 * rows["rate_low"], 100 * rows["rate_high"], "0.2", lw=1)
        if "noise_rate" in rows:
            hatching = {"fill": False, "hatch": "/////", "ec": "0.25", "lw": 0.5}
            axes.bar(x, 100 * rows["noise_rate"], width - 0.02, label="noise rate", **hatching)  # type: ignore[arg-type]


def tidy(axes: Axes, grid: Literal["both", "y"] = "both") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color="0.92")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=9)


def save(figure: Figure, path: Path | BinaryIO) -> None:
    figure.savefig(path, dpi=130, bbox_inches="tight", pad_inches=0.15)
