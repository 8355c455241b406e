"""A figure for a paper: a circuit's nodes by layer, above the tokens at which they matter most."""

from collections import Counter
from itertools import accumulate
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Patch

from misrank.analysis.cells import Row
from misrank.core.wording import counted
from misrank.report.node_map import NodeMap, PlacedNode
from misrank.report.style import HELPS, HURTS, TEXT, message_figure

MOST_NODES, MOST_EDGES = 40, 40
MOST_TOKENS = 24  # with more, those that no node points to are left out
_BOX, _SLOT = (0.56, 0.25), (0.6, 0.37)  # width and height, in inches
_NARROW = 0.19  # the column of a token that has no node
_GAP = 0.08  # between columns
Point = tuple[float, float]


def node_figure(node_map: NodeMap, title: str) -> Figure:
    if node_map.is_empty:
        return message_figure("The circuit has no head or MLP on a path to the logits.")
    order = node_map.parts["component"].tolist()  # from the most needed
    most_needed = sorted(node_map.nodes, key=lambda node: order.index(node.name))[:MOST_NODES]
    nodes = [node for node in node_map.nodes if node in most_needed]
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1), frame_on=False)
    places = _lay_out(axes, node_map, nodes)
    edges = [edge for edge in node_map.edges if {edge["source"], edge["target"]} <= places.keys()]
    _draw_edges(axes, edges[:MOST_EDGES], places)
    largest = max(abs(node.effect) for node in nodes) or 1
    for node in nodes:
        at = node.attends_to
        target = None if at is None else f"{node.attention:.0%} to {at}"
        _draw_node(axes, node, places[node.name], np.sqrt(abs(node.effect) / largest), target)

    width, height = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    figure.set_size_inches(width, height)  # so that one unit of the axes is an inch
    key = {f"without it, the {node_map.metric} falls": HELPS, "it rises": HURTS}
    figure.legend(
        [Patch(color=colour) for colour in key.values()],
        list(key),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
        fontsize=TEXT,
    )
    figure.text(0.5, 1 + 0.35 / height, title, ha="center", va="bottom", size=TEXT + 2)
    caption = _caption(len(nodes), len(node_map.nodes), edges)
    caption = fill(caption, max(70, int(18 * width)))
    figure.text(0.5, -0.85 / height, caption, ha="center", va="top", size=TEXT - 1, color="0.25")
    return figure


def _lay_out(axes: Axes, node_map: NodeMap, nodes: list[PlacedNode]) -> dict[str, Point]:
    """A column is as wide as its fullest layer."""
    crowds = Counter((node.position, node.layer) for node in nodes)
    positions = list(range(len(node_map.tokens)))
    if len(positions) > MOST_TOKENS:
        used = {place for node in nodes for place in (node.position, node.attends_to)}
        positions = [position for position in positions if position in used]
    fullest = [max((n for (at, _), n in crowds.items() if at == p), default=0) for p in positions]
    widths = [count * _SLOT[0] + _GAP if count else _NARROW for count in fullest]
    starts = [0.0, *accumulate(widths)]
    middle = {
        p: start + width / 2 for p, start, width in zip(positions, starts, widths, strict=False)
    }
    layers = sorted({node.layer for node in nodes})
    for start, width, count in zip(starts, widths, fullest, strict=False):
        if count:
            axes.axvspan(start + _GAP / 4, start + width - _GAP / 4, color="0.955", lw=0, zorder=0)

    axes.set(xlim=(0, starts[-1]), ylim=(-_SLOT[1] / 2, _SLOT[1] * (len(layers) - 0.5)))
    tokens = [node_map.tokens[position] for position in positions]
    labels = [
        f"{position} {token.text[:14]}" + (f"\n({token.holds})" if token.holds else "")
        for position, token in zip(positions, tokens, strict=True)
    ]
    slanted: dict[str, Any] = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(list(middle.values()), labels, size=TEXT - 1, **slanted)
    for label, token, count in zip(axes.get_xticklabels(), tokens, fullest, strict=True):
        label.set(style="italic" if token.varies else "normal", color="0" if count else "0.4")
    axes.set_yticks(_SLOT[1] * np.arange(len(layers)), list(map(str, layers)), size=TEXT - 1)
    axes.set_ylabel("layer", size=TEXT)
    axes.tick_params(length=0)

    places, taken = {}, Counter[tuple[int, int]]()
    for node in nodes:
        cell = node.position, node.layer
        x = middle[node.position] + _SLOT[0] * (taken[cell] - (crowds[cell] - 1) / 2)
        places[node.name] = x, _SLOT[1] * layers.index(node.layer)
        taken[cell] += 1
    return places


def _draw_edges(axes: Axes, edges: list[Row], places: dict[str, Point]) -> None:
    effects = np.nan_to_num([edge["kl_effect"] for edge in edges]).clip(0)
    for edge, share in zip(edges, np.sqrt(effects / (effects.max(initial=0) or 1)), strict=True):
        start, end = places[edge["source"]], places[edge["target"]]
        bend = "arc3,rad=0.12"
        look = {"color": "0.45", "alpha": 0.55, "lw": 0.3 + 2.2 * share, "zorder": 1}
        axes.add_patch(FancyArrowPatch(start, end, arrowstyle="-", connectionstyle=bend, **look))


def _draw_node(
    axes: Axes, node: PlacedNode, place: Point, strength: float, target: str | None
) -> None:
    (x, y), (width, height) = place, _BOX
    colour = 1 - strength * (1 - np.array(to_rgb(HELPS if node.effect >= 0 else HURTS)))
    shape = f"round,pad=0,rounding_size={0.07 if node.name.startswith('a') else 0.01}"
    corner = x - width / 2, y - height / 2
    axes.add_patch(FancyBboxPatch(corner, width, height, shape, fc=tuple(colour), lw=0.6, zorder=2))
    axes.text(x, y + (0.05 if target else 0), node.label, ha="center", va="center", size=TEXT - 1.5)
    if target:
        axes.text(x, y - 0.06, target, ha="center", va="center", size=TEXT - 2.5)


def _caption(nodes: int, all_nodes: int, edges: list[Row]) -> str:
    sentences = [
        "A node stands above the token at which replacing its output changes the model most. A "
        "darker node has a larger effect there, after later nodes have reacted. ▲ and ▼ mark nodes "
        "whose direct effect at the last token raises or lowers the answer's logit. “80% to 4” "
        "means that a head gives 80% of its attention to position 4, and less to any other but "
        "the start. Tokens in italics vary between prompts."
    ]
    if nodes < all_nodes:
        sentences.append(f"Shown are the {nodes} most needed of {all_nodes} nodes.")
    if edges:
        which = f"the {MOST_EDGES} most needed of " * (len(edges) > MOST_EDGES)
        sentences.append(
            f"Lines run upwards, and are {which}the {counted(len(edges), 'edge')} between these "
            "nodes. Edges from the input and to the logits are not drawn."
        )
    if any(edge["basis"] == "estimate" for edge in edges[:MOST_EDGES]):
        sentences.append("Some widths are estimates.")
    return " ".join(sentences)
