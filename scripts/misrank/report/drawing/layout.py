"""Where nodes go. Each keeps its column up to its last reader, so no edge crosses a node."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from misrank.core.graph import INPUT, Graph
from misrank.report.drawing.choice import Edge


class Layout(NamedTuple):
    """By node: a source's index, or the next one for `logits`. Heights are in inches."""

    column: dict[int, int]
    height: dict[int, float]
    room: dict[int, float]  # below it, in which its edges bend


def owners(graph: Graph) -> dict[int, int]:
    """Each receiver's node."""
    found = {receiver: node.source for node in graph.nodes for receiver in node.receivers}
    return found | {len(graph.receivers) - 1: len(graph.sources)}


def lay_out(graph: Graph, edges: Sequence[Edge]) -> Layout:
    logits, owner = len(graph.sources), owners(graph)
    point = {node.source: node.point for node in graph.nodes} | {INPUT: -1, logits: graph.n_points}
    parents, last = defaultdict[int, list[int]](list), dict[int, int]()
    for source, receiver in edges:
        parents[owner[receiver]].append(source)
        last[source] = max(last.get(source, 0), point[owner[receiver]])
    nodes = sorted({INPUT, logits, *parents, *last})
    found, height, taken_until = Layout({}, {}, {}), 0.0, dict[int, int]()
    for row in sorted({point[node] for node in nodes}):
        own = [node for node in nodes if point[node] == row]
        room = min(0.9, 0.22 + 0.045 * sum(len(parents[node]) for node in own))
        height += 0.3 + room
        for node in sorted(own, key=lambda node: -len(parents[node])):
            wanted = np.mean([found.column[parent] for parent in parents[node]] or [0])
            free = (c for c in range(-len(nodes), len(nodes)) if taken_until.get(c, row) <= row)
            column = min(free, key=lambda c: abs(c - wanted) + 0.3 * abs(c))
            taken_until[column] = last.get(node, row + 1)
            found.column[node], found.height[node], found.room[node] = column, height, room
    return found
