"""The look that the figures share. Each colour has one meaning in all of them."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any, BinaryIO, Literal

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text

from misrank.core.interventions import INTERVENTIONS
from misrank.report.labels import METHOD_TITLES

matplotlib.rcParams["text.parse_math"] = False  # a $ in a task's name stays text

WIDTH, TEXT = 5.5, 8  # a conference paper's column in inches, and its small print in points
EMPTY = "misrank: nothing to show"  # in such a figure's metadata

# From Okabe and Ito's and Paul Tol's palettes, which stay apart under colour blindness.
MISRANKED, DARK, GREY, LIGHT = "#D55E00", "0.2", "0.55", "0.82"
QUERY, KEY, VALUE = "#225522", "#EE99AA", "#DDCC77"  # where a drawing's edges go
HELPS, HURTS = "#56B4E9", "#EE8866"  # the answer, as a node does
_INTERVENTIONS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7"]
_POOLS = [(GREY, "o"), ("#332288", "s"), ("#AA4499", "D"), ("#999933", "^"), ("#882255", "v")]
_POOLS += [("#117733", "p")]
_USERS = [("#35978F", "o"), ("#8C510A", "X"), ("#CC6677", "P"), ("#88CCEE", "h"), (DARK, "<")]
INTERVENTION_COLOURS = dict(zip(INTERVENTIONS, cycle(_INTERVENTIONS)))
METHOD_STYLES = dict(zip(METHOD_TITLES, cycle(_POOLS)))


def styles_of(titles: Iterable[str]) -> list[tuple[str, str]]:
    """A colour and a marker for each: a method's own, or the next of those for users' circuits."""
    known = {METHOD_TITLES[key]: style for key, style in METHOD_STYLES.items()}
    spare = cycle(_USERS)
    return [known.get(title) or next(spare) for title in titles]


def owner_colours(titles: Iterable[str]) -> list[str]:
    """Of what is only in the first of two circuits, only in the second, and in both."""
    colours = [colour for colour, _ in styles_of(titles)]
    return [*colours, "0.6"] if len(colours) == 2 else ["0.35"]


def new_figure(height: float, title: str = "") -> Figure:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    if title:
        figure.suptitle(title, size=TEXT + 2, wrap=True)
    return figure


def message_figure(text: str) -> Figure:
    """In place of a figure with nothing to show. The report leaves it out."""
    figure = new_figure(0.6, text)
    figure.set_label(EMPTY)
    return figure


def add_legend(figure: Figure, entries: Mapping[str, Artist], most_columns: int = 4) -> None:
    columns = max(1, min(most_columns, 92 // (max(map(len, entries)) + 8)))
    look: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": TEXT}
    # A label that starts with an underscore would be left out.
    legend = figure.legend(
        entries.values(), ["."] * len(entries), loc="outside lower center", **look
    )
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)


def tidy(axes: Axes, grid: Literal["both", "x", "y"] = "both", title: str = "") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color="0.92")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=TEXT - 1, length=2, pad=2)
    axes.set_title(title, size=TEXT, y=1, pad=4)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set_fontsize(TEXT)
    axes.yaxis.get_offset_text().set_fontsize(TEXT - 1)


def _cover_every_letter(figure: Figure) -> None:
    """A user's names may need other fonts. A letter that no font here has is shown by its code."""
    for text in figure.findobj(Text):
        font_letters = _letters(findfont(text.get_fontproperties()))
        if not (missing := set(text.get_text()) - font_letters - {"\n"}):
            continue
        families = list(text.get_fontfamily())
        for font in sorted(fontManager.ttflist, key=lambda font: (font.name, font.fname)):
            is_plain = font.style == "normal" and font.weight == 400 and "Resort" not in font.name
            if missing and is_plain and missing & _letters(font.fname):
                families.append(font.name)
                missing -= _letters(font.fname)
        text.set_fontfamily(families)
        text.set_text(text.get_text().translate({ord(c): f"[{ord(c):X}]" for c in missing}))


@cache
def _letters(font: str) -> frozenset[str]:
    return frozenset(map(chr, get_font(font).get_charmap()))


def save(figure: Figure, *paths: Path | BinaryIO) -> None:
    """As PDF if a path says so, and otherwise as PNG. The same figure gives the same bytes."""
    _cover_every_letter(figure)
    crop = None if figure.get_layout_engine() else "tight"
    for path in sorted(paths, key=lambda file: str(file).endswith(".pdf")):  # the first lays it out
        is_pdf = isinstance(path, Path) and path.suffix == ".pdf"
        metadata = {"CreationDate": None} if is_pdf else {"Comment": figure.get_label()}
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse Type 3 fonts
            figure.savefig(path, dpi=150 if crop else 200, bbox_inches=crop, metadata=metadata)
        figure.set_layout_engine("none")  # once is enough
