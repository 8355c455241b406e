"""A circuit: a set of edges, of heads, or of heads and MLPs."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np

from misrank.core.errors import MisrankError
from misrank.core.graph import INPUT, Graph, Mask, name_list
from misrank.core.levels import EDGE, HEAD, LEVELS, NODE, Level, level_named
from misrank.core.seen import Seen
from misrank.core.wording import counted, some_of


class Circuit:
    """An immutable set of components. Build one with `from_edges`, `from_heads` or `from_nodes`."""

    def __init__(
        self, graph: Graph, level: Level | str, kept: Mask, seen: Seen = frozenset()
    ) -> None:
        self.graph = graph
        self.level = LEVELS[level]
        self.kept = kept.copy()  # [component], over all that the level has
        self.kept.flags.writeable = False
        self.seen = seen  # no part of its identity

    @classmethod
    def from_names(cls, graph: Graph, level: Level | str, names: Iterable[str]) -> Self:
        """A circuit whose size counts these components.

        graph: the model's `graph`.
        level: "edge", "head" for heads that run with every MLP, or "node" for heads and MLPs.
        names: its components, such as `a9.h9` and `m0`.
        """
        level = level_named(level)
        _check_graph(graph)
        kept = np.zeros(level.n_components(graph), dtype=bool)
        kept[[level.place_of(graph, name) for name in name_list(names)]] = True
        return cls(graph, level, kept)

    @classmethod
    def from_edges(cls, graph: Graph, edges: Iterable[str]) -> Self:
        """Edges such as `input->m0`, `a0.h1->a3.h0<k>` and `m11->logits`.

        graph: the model's `graph`.
        edges: their names.
        """
        return cls.from_names(graph, EDGE, edges)

    @classmethod
    def from_heads(cls, graph: Graph, heads: Iterable[str]) -> Self:
        """Heads such as `a9.h9`. They run together with `input` and every MLP.

        graph: the model's `graph`.
        heads: their names.
        """
        return cls.from_names(graph, HEAD, heads)

    @classmethod
    def from_nodes(cls, graph: Graph, nodes: Iterable[str]) -> Self:
        """The closure: all outgoing edges of these heads and MLPs, and of `input`.

        graph: the model's `graph`.
        nodes: their names. For a circuit whose size counts them, see `from_names`.
        """
        _check_graph(graph)
        mask = np.zeros_like(graph.is_edge)
        mask[[INPUT, *map(graph.source_index, name_list(nodes))]] = True
        return cls(graph, EDGE, mask[graph.is_edge])

    def __invert__(self) -> Self:
        """The complement: every other edge, head or node."""
        return self.keeping(~self.kept)

    def keeping(self, kept: Mask) -> Self:
        """A circuit that is made from this one, and so has seen the same prompts."""
        return type(self)(self.graph, self.level, kept, self.seen)

    def having_seen(self, more: Seen) -> Self:
        return type(self)(self.graph, self.level, self.kept, self.seen | more)

    @property
    def mask(self) -> Mask:
        """[source, receiver]: the edges that stay live when the circuit runs."""
        return self.level.on_edges(self.graph, self.kept)

    @cached_property
    def components(self) -> tuple[str, ...]:
        """The names of its components, sorted."""
        if self.level.of_nodes:
            return tuple(sorted(np.array(self.level.names(self.graph))[self.kept].tolist()))
        return tuple(sorted(self.graph.edge_names(self.mask)))  # without naming all the others

    @cached_property
    def identity(self) -> str:
        """A hash of the component names. The letter keeps spreadsheets from reading a number."""
        text = "\n".join(self.level.identifying(self.components))
        return "c" + hashlib.sha256(text.encode()).hexdigest()[:15]

    def __len__(self) -> int:
        return int(self.kept.sum())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Circuit) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        names = f": {some_of(self.components, 4)}" if len(self) else ""
        return f"<Circuit {self.identity} of {counted(len(self), self.level)}{names}>"

    @property
    def _key(self) -> tuple[Graph, Level, bytes]:
        return self.graph, self.level, self.kept.tobytes()


def _check_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise MisrankError(f"Expected a graph, not a {type(graph).__name__}. Give `model.graph`.")


def pruned(circuit: Circuit) -> Circuit:
    """As EAP-IG prunes. Under resampling, it runs as the circuit does."""
    return circuit.keeping(circuit.level.live(circuit.graph, circuit.kept))


def as_edges(circuit: Circuit) -> Circuit:
    """Nodes become the live edges that they run."""
    if not circuit.level.of_nodes:
        return circuit
    return pruned(Circuit(circuit.graph, EDGE, circuit.mask[circuit.graph.is_edge], circuit.seen))


def as_nodes(circuit: Circuit) -> Circuit:
    """The heads and MLPs that have an edge out of them."""
    return Circuit(circuit.graph, NODE, circuit.mask[1:].sum(1) > 0, circuit.seen)
