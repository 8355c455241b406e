"""A circuit of edges, from `input` at the bottom to `logits` at the top."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from misrank.core.graph import Graph, Mask
from misrank.core.tolerance import Floats
from misrank.core.wording import counted
from misrank.report.drawing.choice import Edge, Side, chosen
from misrank.report.drawing.layout import Layout, lay_out, owners
from misrank.report.style import KEY, QUERY, VALUE, owner_colours

_PITCH, _WIDTH, _HEIGHT = 0.8, 0.66, 0.3  # of nodes, in inches
_PARTS = {"q": (QUERY, -0.2), "k": (KEY, 0.0), "v": (VALUE, 0.2), "": ("0.45", 0.0)}
Legend = dict[str, Artist]


def draw_edges(axes: Axes, sides: Sequence[Side], most: int) -> tuple[Legend, str]:
    """Gives the legend, and what to say about all that is not shown."""
    graph, shown = sides[0].circuit.graph, chosen(sides, most)
    edges = [(source, receiver) for source, receiver in np.argwhere(shown).tolist()]
    layout, masks = lay_out(graph, edges), [side.circuit.mask for side in sides]
    strength, live = np.max([s.strength for s in sides], 0), np.any([s.live for s in sides], 0)
    # A circuit without scores has edges of one width.
    plain = np.any([m * (not s.strength.any()) for s, m in zip(sides, masks, strict=True)], 0)
    widths = np.where(plain & (strength == 0), 1.2, 0.3 + 4.5 * np.sqrt(strength))
    node_of, by_owner = owners(graph), owner_colours(side.name for side in sides)
    lanes = _lanes(layout, edges, node_of, widths)
    for edge in sorted(edges, key=lambda edge: -widths[edge]):
        part = graph.receivers[edge[1]].partition("<")[2][:1]
        owner = sum(2**index * mask[edge] for index, mask in enumerate(masks)) - 1
        colour = by_owner[owner] if len(sides) == 2 else _PARTS[part][0]
        route = _route(layout, edge[0], node_of[edge[1]], lanes[edge], _PARTS[part][1])
        style = {"ec": colour, "lw": widths[edge], "ls": "-" if live[edge] else ":"}
        axes.add_patch(PathPatch(route, fill=False, **style))
    for node, column in layout.column.items():
        _node(axes, graph, node, _PITCH * column, layout.height[node])
    columns, heights = layout.column.values(), layout.height.values()
    axes.set_xlim(_PITCH * (min(columns) - 0.6), _PITCH * (max(columns) + 0.6))
    axes.set_ylim(min(heights) - _HEIGHT, max(heights) + _HEIGHT)

    legend: Legend = {}
    if len(sides) == 1:
        names = "into queries", "into keys", "into values", "into an MLP or the logits"
        colours = (colour for colour, _ in _PARTS.values())
        legend = {n: Line2D([], [], color=c, lw=2) for n, c in zip(names, colours, strict=True)}
    if (shown & ~live).any():
        legend["on no path"] = Line2D([], [], color="0.45", lw=2, ls=":")
    return legend, _account(sides, shown, live, len(layout.column))


def _lanes(
    layout: Layout, edges: Sequence[Edge], node_of: Mapping[int, int], widths: Floats
) -> dict[Edge, float]:
    """A source's edges run side by side, and the first to turn off are outermost."""

    def place(edge: Edge) -> tuple[int, float, int]:
        node = node_of[edge[1]]
        turn = int(np.sign(layout.column[node] - layout.column[edge[0]]))
        return turn, -turn * layout.height[node], edge[1]

    lanes: dict[Edge, float] = {}
    for _, group in groupby(edges, lambda edge: edge[0]):
        own = sorted(group, key=place)
        room = np.array([(widths[edge] + 1.6) / 72 for edge in own])
        room *= min(1, 0.9 * _WIDTH / room.sum())
        lanes |= dict(zip(own, room.cumsum() - room / 2 - room.sum() / 2, strict=True))
    return lanes


def _route(layout: Layout, source: int, node: int, lane: float, port: float) -> Path:
    """Straight up the source's column, and then across to the receiver."""
    x, to = _PITCH * layout.column[source] + lane, _PITCH * layout.column[node] + port
    end = layout.height[node] - _HEIGHT / 2
    bend, middle = end - layout.room[node], end - layout.room[node] / 2
    points = [(x, layout.height[source]), (x, bend), (x, middle), (to, middle), (to, end)]
    return Path(points, [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3])


def _node(axes: Axes, graph: Graph, node: int, x: float, y: float) -> None:
    name = [*graph.sources, "logits"][node]
    is_head = name.startswith("a")
    corner, shape = (x - _WIDTH / 2, y - _HEIGHT / 2), "round,pad=0,rounding_size=0.06"
    fill = "white" if is_head else "0.9"
    axes.add_patch(FancyBboxPatch(corner, _WIDTH, _HEIGHT, shape, fc=fill, lw=0.8, zorder=3))
    axes.text(x, y + 0.045 * is_head, name, ha="center", va="center", size=9)
    for part in "qkv" * is_head:
        axes.text(x + _PARTS[part][1], y - 0.09, part, ha="center", va="center", size=6.5)


def _account(sides: Sequence[Side], shown: Mask, live: Mask, nodes: int) -> str:
    graph, union = sides[0].circuit.graph, np.any([side.circuit.mask for side in sides], axis=0)
    scored = [side for side in sides if side.strength.any()]
    widths = "Width follows the square root of a score's magnitude." if scored else ""
    if lent := [side.name for side in scored if side.is_lent]:
        widths += f" {' and '.join(lent)} had no scores, so these are from a short run of EAP-IG."
    if not (left := union & ~shown).any():
        return f"Every edge is shown. {widths}"
    owner = owners(graph)
    used = {0, len(graph.sources), *np.flatnonzero(union.any(1)).tolist()}
    used |= {owner[receiver] for receiver in np.flatnonzero(union.any(0)).tolist()}
    rule = "the strongest" if scored else "for lack of scores, those of the least connected nodes"
    shares = " and ".join(f"{s.strength[left].sum() / s.strength.sum():.0%}" for s in scored)
    return (
        f"Shown are {shown.sum():,} of {union.sum():,} edges: {rule}, each with a path from input "
        f"to logits. Left out are {counted(len(used) - nodes, 'node')} and {left.sum():,} edges"
        + (f", which hold {shares} of the summed magnitudes" if scored else "")
        + (f"; {dead:,} of them lie on no path" if (dead := (left & ~live).sum()) else "")
        + f". {widths}"
    )
