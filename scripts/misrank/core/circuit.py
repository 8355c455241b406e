"""A circuit: a set of edges, or a set of heads."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pkgutil import resolve_name
from typing import Any, Literal, Self

import numpy as np

from misrank.core.graph import INPUT, Graph, Mask, name_list

Level = Literal["edge", "head"]


class Circuit:
    """An immutable set of components. Build one with `from_edges`, `from_heads` or `from_nodes`."""

    def __init__(self, graph: Graph, level: Level, kept: Mask) -> None:
        self.graph = graph
        self.level = level
        self.kept = kept.copy()  # [component], over the whole universe
        self.kept.flags.writeable = False

    @classmethod
    def from_edges(cls, graph: Graph, edges: Iterable[str]) -> Self:
        """Edges such as `input->m0`, `a0.h1->a3.h0<k>` and `m11->logits`."""
        mask = np.zeros_like(graph.is_edge)
        for edge in name_list(edges):
            mask[graph.edge_index(edge)] = True
        return cls(graph, "edge", mask[graph.is_edge])

    @classmethod
    def from_heads(cls, graph: Graph, heads: Iterable[str]) -> Self:
        """Heads such as `a9.h9`. They run together with `input` and every MLP."""
        kept = np.zeros(len(graph.heads), dtype=bool)
        kept[[graph.head_index(head) for head in name_list(heads)]] = True
        return cls(graph, "head", kept)

    @classmethod
    def from_nodes(cls, graph: Graph, nodes: Iterable[str]) -> Self:
        """The closure: all outgoing edges of these heads and MLPs, and of `input`."""
        sources = [graph.source_index(node) for node in name_list(nodes)]
        return cls(graph, "edge", _closure(graph, sources)[graph.is_edge])

    @classmethod
    def load(
        cls, model: Any, path: str | PathLike[str], *, size: int | None = None, signed: bool = False
    ) -> "Circuit":
        """Any file that the command reads, or a shipped reference such as `ioi`.

        With `size`, a file with scores gives its top edges: by magnitude, or if `signed` by value.
        """
        # By name, since reading files is no business of this layer, nor of each step that uses it.
        return resolve_name("misrank.library.inputs:load_circuit")(model, path, size, signed)

    def __invert__(self) -> "Circuit":
        """The complement: every other edge, or every other head."""
        return Circuit(self.graph, self.level, ~self.kept)

    @property
    def mask(self) -> Mask:
        """[source, receiver]: the edges that stay live when the circuit runs."""
        return component_mask(self.graph, self.level, self.kept)

    @cached_property
    def components(self) -> tuple[str, ...]:
        """The names of its edges or heads, sorted."""
        if self.level == "head":
            return tuple(sorted(self.graph.heads[i].name for i in np.flatnonzero(self.kept)))
        return tuple(sorted(self.graph.edge_names(self.mask)))

    @cached_property
    def identity(self) -> str:
        """A hash of the component names. The letter keeps spreadsheets from reading a number."""
        return "c" + hashlib.sha256("\n".join(self.components).encode()).hexdigest()[:15]

    def __len__(self) -> int:
        return int(self.kept.sum())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Circuit) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"<Circuit {self.identity} of {len(self)} {self.level}s>"

    @property
    def _key(self) -> tuple[Graph, Level, bytes]:
        return self.graph, self.level, self.kept.tobytes()


def component_names(graph: Graph, level: Level) -> list[str]:
    """The universe, in the order that `kept` and every score vector follow."""
    return (
        [head.name for head in graph.heads] if level == "head" else graph.edge_names(graph.is_edge)
    )


def component_mask(graph: Graph, level: Level, kept: Mask) -> Mask:
    """[component] -> [source, receiver]"""
    if level == "head":
        heads = [graph.heads[index].source for index in np.flatnonzero(kept)]
        return _closure(graph, heads + [node.source for node in graph.nodes if node.head is None])
    mask = np.zeros_like(graph.is_edge)
    mask[graph.is_edge] = kept
    return mask


def _closure(graph: Graph, sources: list[int]) -> Mask:
    mask = np.zeros_like(graph.is_edge)
    mask[[INPUT, *sources]] = True
    return mask & graph.is_edge
