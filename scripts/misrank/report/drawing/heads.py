"""A circuit of heads, as a grid with the first layer at the bottom."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from misrank.report.drawing.choice import Side
from misrank.report.style import owner_colours

_PITCH = 0.42  # inches


def draw_heads(axes: Axes, sides: Sequence[Side]) -> str:
    graph = sides[0].circuit.graph
    largest = [max(map(abs, side.scores.values()), default=0) for side in sides]
    by_owner = owner_colours(side.name for side in sides)
    for index, head in enumerate(graph.heads):
        x, y = _PITCH * (head.head or 0), _PITCH * head.layer
        owner = sum(2**place * side.circuit.kept[index] for place, side in enumerate(sides))
        own = zip(sides, largest, strict=True)
        shares = [abs(s.scores[head.name]) / top for s, top in own if top and head.name in s.scores]
        width = 0.9 * _PITCH * (0.3 + 0.7 * max(shares, default=1)) if owner else 0.9 * _PITCH
        colour = by_owner[owner - 1] if owner else "0.95"
        axes.add_patch(Rectangle((x - width / 2, y - width / 2), width, width, fc=colour))
        if owner and not shares:
            label = f"{head.layer}.{head.head}"
            axes.text(x, y, label, ha="center", va="center", size=7.5, color="white")
    axes.set(xlabel="head", ylabel="layer")
    for axis, count in ((axes.xaxis, graph.n_heads), (axes.yaxis, graph.n_layers)):
        axis.set_ticks([_PITCH * place for place in range(count)], list(map(str, range(count))))
    axes.set_xlim(-_PITCH / 2, _PITCH * (graph.n_heads - 0.5))
    axes.set_ylim(-_PITCH / 2, _PITCH * (graph.n_layers - 0.5))
    axes.tick_params(length=0)
    widths = " A square's width follows the magnitude of its score." * any(largest)
    return f"The input and every MLP are kept too.{widths}"
