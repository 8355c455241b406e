"""Pictures of one circuit, or of how two differ."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, groupby, zip_longest
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Rectangle
from matplotlib.path import Path

from misrank.core.circuit import Circuit, as_edges, as_nodes, pruned
from misrank.core.graph import INPUT, Graph, Mask
from misrank.core.levels import NODE, Nodes
from misrank.core.tolerance import Floats
from misrank.core.wording import counted
from misrank.report.style import KEY, QUERY, VALUE, owner_colours

MOST_EDGES = 60  # in a picture
Edge = tuple[int, int]  # source and receiver


@dataclass(frozen=True)
class Side:
    name: str
    circuit: Circuit
    scores: Mapping[str, float] = field(default_factory=dict)  # by component
    has_our_scores: bool = False  # from a short run of EAP-IG, since it came with none

    @cached_property
    def live(self) -> Mask:
        return pruned(self.circuit).mask

    @cached_property
    def strength(self) -> Floats:
        """[source, receiver]: each kept edge's magnitude, as a share of the largest."""
        graph, mask = self.circuit.graph, self.circuit.mask
        values = np.zeros(mask.shape)
        values[mask] = [abs(self.scores.get(name, 0)) for name in graph.edge_names(mask)]
        return values / (values.max() or 1)

    @cached_property
    def priority(self) -> Floats:
        """Without scores, an edge says the more, the fewer others its two ends have."""
        mask = self.circuit.mask
        rarity = mask / np.outer(mask.sum(1), mask.sum(0)).clip(1)
        return self.strength if self.strength.any() else rarity

    def best(self, among: Mask) -> list[Edge]:
        """The live ones first."""
        order = np.lexsort((-self.priority[among], ~self.live[among]))
        return [(source, receiver) for source, receiver in np.argwhere(among)[order].tolist()]

    def path(self, edge: Edge, shown: Mask) -> Iterator[Edge]:
        """The edge, and the strongest that join it to `input` and `logits` or to what is shown."""
        yield edge
        if not self.live[edge]:
            return
        graph = self.circuit.graph
        priority = np.where(self.live, self.priority, -1)
        owner = {receiver: node.source for node in graph.nodes for receiver in node.receivers}
        source, receiver = edge
        joined = shown & self.live
        while source != INPUT:
            receivers = graph.nodes[source - 1].receivers
            if joined[:, receivers].any():
                break
            source, part = divmod(int(priority[:, receivers].argmax()), len(receivers))
            yield source, receivers[part]
        while receiver in owner and not joined[owner[receiver]].any():
            source = owner[receiver]
            receiver = int(priority[source].argmax())
            yield source, receiver


def chosen(sides: Sequence[Side], most: int) -> Mask:
    """Of two circuits, they come in turn from each one's own edges and from those in both."""
    masks = [side.circuit.mask for side in sides]
    if (union := np.any(masks, axis=0)).sum() <= most:
        return union
    both = np.all(masks, axis=0)
    groups = [(side, mask & ~both) for side, mask in zip(sides, masks, strict=True)]
    groups.append((sides[0], both))
    queues = [[(side, edge) for edge in side.best(among)] for side, among in groups]
    shown = np.zeros_like(union)
    for side, edge in filter(None, chain(*zip_longest(*queues))):
        more = shown.copy()
        more[tuple(zip(*side.path(edge, shown), strict=True))] = True
        if more.sum() > most and shown.any():
            break
        shown = more
    return shown


class Layout(NamedTuple):
    """By node: a source's index, or the next one for `logits`. Heights are in inches."""

    column: dict[int, int]
    height: dict[int, float]
    room: dict[int, float]  # below it, in which its edges bend


def owners(graph: Graph) -> dict[int, int]:
    """Each receiver's node."""
    of_nodes = {receiver: node.source for node in graph.nodes for receiver in node.receivers}
    return of_nodes | {len(graph.receivers) - 1: len(graph.sources)}


def lay_out(graph: Graph, edges: Sequence[Edge]) -> Layout:
    logits, owner = len(graph.sources), owners(graph)
    point = {node.source: node.point for node in graph.nodes} | {INPUT: -1, logits: graph.n_points}
    parents: dict[int, list[int]] = defaultdict(list)
    last: dict[int, int] = {}
    for source, receiver in edges:
        parents[owner[receiver]].append(source)
        last[source] = max(last.get(source, 0), point[owner[receiver]])
    nodes = sorted({INPUT, logits, *parents, *last})
    layout = Layout({}, {}, {})
    height = 0.0
    taken_until: dict[int, int] = {}
    for row in sorted({point[node] for node in nodes}):
        in_row = [node for node in nodes if point[node] == row]
        room = min(0.9, 0.22 + 0.045 * sum(len(parents[node]) for node in in_row))
        height += 0.3 + room
        for node in sorted(in_row, key=lambda node: -len(parents[node])):
            wanted = np.mean([layout.column[parent] for parent in parents[node]] or [0])
            free = (c for c in range(-len(nodes), len(nodes)) if taken_until.get(c, row) <= row)
            column = min(free, key=lambda c: abs(c - wanted) + 0.3 * abs(c))
            taken_until[column] = last.get(node, row + 1)
            layout.column[node], layout.height[node], layout.room[node] = column, height, room
    return layout


_PITCH, _WIDTH, _HEIGHT = 0.8, 0.66, 0.3  # of nodes, in inches
_PARTS = {"q": (QUERY, -0.2), "k": (KEY, 0.0), "v": (VALUE, 0.2), "": ("0.45", 0.0)}
Legend = dict[str, Artist]


def draw_edges(axes: Axes, sides: Sequence[Side], most: int) -> tuple[Legend, str]:
    """Gives the legend, and what to say about all that is not shown."""
    graph = sides[0].circuit.graph
    shown = chosen(sides, most)
    edges = [(source, receiver) for source, receiver in np.argwhere(shown).tolist()]
    layout = lay_out(graph, edges)
    masks = [side.circuit.mask for side in sides]
    strength = np.max([side.strength for side in sides], 0)
    live = np.any([side.live for side in sides], 0)
    # A circuit without scores has edges of one width.
    plain = np.any([side.circuit.mask for side in sides if not side.strength.any()], 0)
    widths = np.where(plain & (strength == 0), 1.2, 0.3 + 4.5 * np.sqrt(strength))
    node_of = owners(graph)
    by_owner = owner_colours(side.name for side in sides)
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
        legend["on no path from input to logits"] = Line2D([], [], color="0.45", lw=2, ls=":")
    return legend, _caption(sides, shown, live, len(layout.column))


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
        ordered = sorted(group, key=place)
        room = np.array([(widths[edge] + 1.6) / 72 for edge in ordered])
        room *= min(1, 0.9 * _WIDTH / room.sum())
        lanes |= dict(zip(ordered, room.cumsum() - room / 2 - room.sum() / 2, strict=True))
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
    corner = x - _WIDTH / 2, y - _HEIGHT / 2
    shape = "round,pad=0,rounding_size=0.06"
    fill = "white" if is_head else "0.9"
    axes.add_patch(FancyBboxPatch(corner, _WIDTH, _HEIGHT, shape, fc=fill, lw=0.8, zorder=3))
    axes.text(x, y + 0.045 if is_head else y, name, ha="center", va="center", size=9)
    for part in "qkv" if is_head else ():
        axes.text(x + _PARTS[part][1], y - 0.09, part, ha="center", va="center", size=6.5)


def _caption(sides: Sequence[Side], shown: Mask, live: Mask, nodes: int) -> str:
    graph = sides[0].circuit.graph
    union = np.any([side.circuit.mask for side in sides], axis=0)
    scored = [side for side in sides if side.strength.any()]
    widths = "Width follows the square root of a score's magnitude." if scored else ""
    if scored_by_us := [side.name for side in scored if side.has_our_scores]:
        widths += (
            f" {' and '.join(scored_by_us)} had no scores, so these are from a short run of EAP-IG."
        )
    if not (left := union & ~shown).any():
        return f"Every edge is shown. {widths}"
    owner = owners(graph)
    used = {0, len(graph.sources), *np.flatnonzero(union.any(1)).tolist()}
    used |= {owner[receiver] for receiver in np.flatnonzero(union.any(0)).tolist()}
    rule = "the strongest" if scored else "for lack of scores, those of the least connected nodes"
    if len(sides) == 2:
        rule += ", in turn from each colour"
    if (shown & live).any():
        which = "the solid ones" if (shown & ~live).any() else "them"
        rule += f", and others that join {which} to input and logits"
    rest = f"{counted(len(used) - nodes, 'node')} and {counted(left.sum(), 'edge')}"
    if scored:
        shares = " and ".join(f"{s.strength[left].sum() / s.strength.sum():.0%}" for s in scored)
        rest += f", which hold {shares} of the summed magnitudes"
    if dead := (left & ~live).sum():
        rest += f"; {dead:,} of them lie on no path"
    return (
        f"Shown are {shown.sum():,} of {union.sum():,} edges: {rule}. Left out are {rest}. {widths}"
    )


_CELL = 0.52  # inches


def draw_nodes(axes: Axes, sides: Sequence[Side]) -> str:
    """The circuits are of one level. Any MLPs have a column after the heads."""
    graph, level = sides[0].circuit.graph, sides[0].circuit.level
    assert isinstance(level, Nodes)
    largest = [max(map(abs, side.scores.values()), default=0) for side in sides]
    by_owner = owner_colours(side.name for side in sides)
    columns = [str(head) for head in range(graph.n_heads)]
    if level == NODE and graph.has_mlps:
        columns.append("MLP")
    for index, node in enumerate(level.members(graph)):
        x, y = _CELL * (graph.n_heads if node.head is None else node.head), _CELL * node.layer
        owner = sum(2**place * side.circuit.kept[index] for place, side in enumerate(sides))
        shares = [
            abs(side.scores[node.name]) / top
            for side, top in zip(sides, largest, strict=True)
            if top and node.name in side.scores
        ]
        width = 0.9 * _CELL * (0.3 + 0.7 * max(shares, default=1)) if owner else 0.9 * _CELL
        colour = by_owner[owner - 1] if owner else "0.95"
        axes.add_patch(Rectangle((x - width / 2, y - width / 2), width, width, fc=colour))
        if owner and not shares:
            ink = "black" if owner == 3 else "white"  # what is in both is pale
            axes.text(x, y, node.name, ha="center", va="center", size=7.5, color=ink)
    axes.set(xlabel="head", ylabel="layer")
    for axis, labels in ((axes.xaxis, columns), (axes.yaxis, range(graph.n_layers))):
        axis.set_ticks([_CELL * place for place in range(len(labels))], list(map(str, labels)))
    axes.set_xlim(-_CELL / 2, _CELL * (len(columns) - 0.5))
    axes.set_ylim(-_CELL / 2, _CELL * (graph.n_layers - 0.5))
    axes.tick_params(length=0)
    widths = " A square's width follows the magnitude of its score." if any(largest) else ""
    return f"The input {'is' if level == NODE else 'and every MLP are'} kept too.{widths}"


def circuit_figure(sides: Sequence[Side], most: int = MOST_EDGES) -> Figure:
    """Of one circuit, or of the difference between two. Beside edges, nodes count by theirs."""
    figure, legend = Figure(), Legend()
    axes = figure.add_axes((0, 0, 1, 1), frame_on=False)
    sizes = (counted(len(side.circuit), side.circuit.level) for side in sides)
    titles = [f"{side.name}, {size}" for side, size in zip(sides, sizes, strict=True)]
    if all(side.circuit.level.of_nodes for side in sides):
        if len({side.circuit.level for side in sides}) > 1:
            sides = [replace(side, circuit=as_nodes(side.circuit)) for side in sides]
        caption = draw_nodes(axes, sides)
    else:
        axes.set_axis_off()
        sides = [replace(side, circuit=as_edges(side.circuit)) for side in sides]
        legend, caption = draw_edges(axes, sides, most)
    if len(sides) == 2:
        a, b = (side.circuit.kept for side in sides)
        names = [*(f"only in {side.name}" for side in sides), "in both"]
        for name, kept, colour in zip(
            names, (a & ~b, b & ~a, a & b), owner_colours(side.name for side in sides), strict=True
        ):
            legend[f"{name} ({kept.sum():,})"] = Patch(color=colour)

    # One unit of the axes is an inch, and the text goes above and below them.
    width, height = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    figure.set_size_inches(width, height)
    letters = max(70, int(13 * width))
    below = -(0.55 if axes.axison else 0.05) / height
    figure.text(0.5, below, fill(caption, letters), ha="center", va="top", size=9, color="0.25")
    if legend:
        look = {"bbox_to_anchor": (0.5, 1), "ncols": len(legend), "frameon": False, "fontsize": 9}
        figure.legend(legend.values(), list(legend), loc="lower center", **look)
    above = 1 + (0.4 if legend else 0.1) / height
    title = ",\nagainst ".join(fill(title, letters * 3 // 4) for title in titles)
    figure.text(0.5, above, title, ha="center", va="bottom", size=12)
    return figure
