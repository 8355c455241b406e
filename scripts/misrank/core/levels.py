"""What a circuit is made of. A new level is a subclass of `Level`, and a line in `LEVELS`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from misrank.core.errors import MisrankError
from misrank.core.graph import INPUT, Graph, Mask, Node


class Level(str, ABC):
    """It is also its own name, such as `edge`, which is how files and tables hold it."""

    of_nodes: bool  # whether a component is a node with all its outgoing edges, or else one edge

    @abstractmethod
    def names(self, graph: Graph) -> list[str]:
        """All its components, in the order that every mask and score vector follows."""

    @abstractmethod
    def n_components(self, graph: Graph) -> int:
        """How many components there are."""

    @abstractmethod
    def place_of(self, graph: Graph, name: str) -> int:
        """The place of a component, in any spelling."""

    @abstractmethod
    def on_edges(self, graph: Graph, values: np.ndarray) -> np.ndarray:
        """[component] -> [source, receiver], for masks and gates. What always runs gets 1."""

    @abstractmethod
    def sum_edges(self, graph: Graph, by_edge: np.ndarray) -> np.ndarray:
        """[source, receiver] -> [component], for scores and gradients."""

    @abstractmethod
    def groups(self, graph: Graph) -> np.ndarray:
        """[component]: its group, counted from 0, such as a layer's inputs to Q."""

    @abstractmethod
    def kinds(self, graph: Graph) -> np.ndarray:
        """[component]: a label. A circuit's random control has as many of each as it has."""

    def always_kept(self, graph: Graph) -> Mask:
        """[component]: those that stay when a circuit is taken out of the model."""
        return np.zeros(self.n_components(graph), dtype=bool)

    @abstractmethod
    def live(self, graph: Graph, kept: Mask) -> Mask:
        """[component]: those of the kept ones that lie on a path from `input` to `logits`."""

    def identifying(self, names: Sequence[str]) -> Sequence[str]:
        """What a circuit's identity is the hash of. No two levels may give the same."""
        return [f"level: {self}", *names]


class Edges(Level):
    of_nodes = False

    def names(self, graph: Graph) -> list[str]:
        return graph.edge_names(graph.is_edge)

    def n_components(self, graph: Graph) -> int:
        return int(graph.is_edge.sum())

    def place_of(self, graph: Graph, name: str) -> int:
        return int(graph.edge_places[graph.edge_index(name)])

    def on_edges(self, graph: Graph, values: np.ndarray) -> np.ndarray:
        spread = np.zeros(graph.is_edge.shape, values.dtype)
        spread[graph.is_edge] = values
        return spread

    def sum_edges(self, graph: Graph, by_edge: np.ndarray) -> np.ndarray:
        return by_edge[graph.is_edge]

    def groups(self, graph: Graph) -> np.ndarray:
        by_receiver = np.unique(graph.receiver_groups, return_inverse=True)[1]
        return np.broadcast_to(by_receiver, graph.is_edge.shape)[graph.is_edge]

    def kinds(self, graph: Graph) -> np.ndarray:
        return np.nonzero(graph.is_edge)[0]  # its source

    def always_kept(self, graph: Graph) -> Mask:
        # Otherwise any circuit that holds `input->m0` would seem necessary.
        return np.asarray(self.kinds(graph) == INPUT)

    def live(self, graph: Graph, kept: Mask) -> Mask:
        mask = self.on_edges(graph, kept)
        for node in graph.nodes:
            mask[node.source] &= mask[:, node.receivers].any()
        # A node that goes now has no children left, so no other one loses an input.
        for node in reversed(graph.nodes):
            mask[:, node.receivers] &= mask[node.source].any()
        return mask[graph.is_edge]

    def identifying(self, names: Sequence[str]) -> Sequence[str]:
        return names  # only edges have arrows


class Nodes(Level):
    """A set of heads and MLPs runs as all outgoing edges of those, and of `input`."""

    of_nodes = True

    def members(self, graph: Graph) -> Sequence[Node]:
        return graph.nodes

    def names(self, graph: Graph) -> list[str]:
        return [node.name for node in self.members(graph)]

    def n_components(self, graph: Graph) -> int:
        return len(self.members(graph))

    def place_of(self, graph: Graph, name: str) -> int:
        return graph.node_index(name)

    def on_edges(self, graph: Graph, values: np.ndarray) -> np.ndarray:
        by_source = np.ones(len(graph.sources), values.dtype)
        by_source[[node.source for node in self.members(graph)]] = values
        return by_source[:, None] * graph.is_edge

    def sum_edges(self, graph: Graph, by_edge: np.ndarray) -> np.ndarray:
        return (by_edge * graph.is_edge).sum(1)[[node.source for node in self.members(graph)]]

    def groups(self, graph: Graph) -> np.ndarray:
        return np.array([node.layer for node in self.members(graph)])

    def kinds(self, graph: Graph) -> np.ndarray:
        return np.array([len(node.receivers) for node in self.members(graph)])  # a head or an MLP

    def live(self, graph: Graph, kept: Mask) -> Mask:
        return kept  # each reads `input`, and writes to `logits`


class Heads(Nodes):
    """A set of heads runs with every MLP."""

    def members(self, graph: Graph) -> Sequence[Node]:
        return graph.heads

    def place_of(self, graph: Graph, name: str) -> int:
        return graph.head_index(name)

    def identifying(self, names: Sequence[str]) -> Sequence[str]:
        return names or super().identifying(names)


EDGE, HEAD, NODE = Edges("edge"), Heads("head"), Nodes("node")
LEVELS: dict[str, Level] = {level: level for level in (EDGE, HEAD, NODE)}


def level_named(name: object) -> Level:
    if not isinstance(name, str) or name not in LEVELS:
        raise MisrankError(f"A level is one of {', '.join(LEVELS)}, and not {name!r}.")
    return LEVELS[name]
