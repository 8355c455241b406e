"""EAP-IG's pruning: keep only the edges that lie on a path from `input` to `logits`."""

from misrank.core.circuit import Circuit


def pruned(circuit: Circuit) -> Circuit:
    """Under resampling it runs as the circuit does. A kept head is always on a path."""
    if circuit.level == "head":
        return circuit
    graph, mask = circuit.graph, circuit.mask
    for node in graph.nodes:
        mask[node.source] &= mask[:, node.receivers].any()
    # A node that goes now has no children left, so no other one loses an input.
    for node in reversed(graph.nodes):
        mask[:, node.receivers] &= mask[node.source].any()
    return Circuit(graph, "edge", mask[graph.is_edge])


def as_edges(circuit: Circuit) -> Circuit:
    """Heads become the live edges that they run."""
    if circuit.level == "edge":
        return circuit
    return pruned(Circuit(circuit.graph, "edge", circuit.mask[circuit.graph.is_edge]))
