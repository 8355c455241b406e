"""Random circuits that could work: every edge lies on a path from `input` to `logits`."""

import numpy as np
from numpy.random import Generator

from misrank.core.circuit import Circuit
from misrank.core.graph import INPUT, Graph, Mask
from misrank.core.levels import EDGE

_MOST_PATHS = 15  # times the sources. By then nearly every node is on one
_TRIES = 20  # a small union can leave room for one edge, where no single edge fits


def random_like(circuit: Circuit, rng: Generator) -> Circuit:
    """Of the same size and level. Every head and MLP of a set of nodes is on a path anyway."""
    graph = circuit.graph
    if circuit.level.of_nodes:
        return Circuit(graph, circuit.level, rng.permutation(circuit.kept))
    for _ in range(_TRIES):
        if np.count_nonzero(mask := _union(graph, len(circuit), rng)) == len(circuit):
            break
    return Circuit(graph, EDGE, mask[graph.is_edge])


def _union(graph: Graph, size: int, rng: Generator) -> Mask:
    mask = np.zeros_like(graph.is_edge)
    for _ in range(_MOST_PATHS * len(graph.sources)):
        if (room := size - np.count_nonzero(mask)) == 0:
            break
        if np.count_nonzero(~mask[path := _path(graph, rng)]) <= room:
            mask[path] = True
    # An edge between two nodes that are on paths is on one too.
    free = np.flatnonzero(among(graph, np.asarray(mask.any(1))) & ~mask)
    mask.flat[rng.permutation(free)[: size - np.count_nonzero(mask)]] = True
    return mask


def among(graph: Graph, is_member: Mask) -> Mask:
    """[source] -> [source, receiver]: all edges between those nodes, `input` and `logits`."""
    writes, reads = is_member.copy(), np.ones(len(graph.receivers), bool)
    writes[INPUT] = True
    for node in graph.nodes:
        reads[list(node.receivers)] = is_member[node.source]
    return np.asarray(graph.is_edge & writes[:, None] & reads)


def _path(graph: Graph, rng: Generator) -> tuple[list[int], list[int]]:
    """Its sources and receivers. From `logits`, each step goes to any earlier source."""
    sources, receivers = list[int](), [len(graph.receivers) - 1]
    while True:
        sources.append(int(rng.integers(np.count_nonzero(graph.is_edge[:, receivers[-1]]))))
        if sources[-1] == INPUT:
            return sources, receivers
        receivers.append(int(rng.choice(graph.nodes[sources[-1] - 1].receivers)))
