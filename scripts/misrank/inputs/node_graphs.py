"""The graphs of EAP-IG and MIB in which nodes are scored or chosen, and not edges."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from misrank.core.circuit import Circuit, as_edges, as_nodes, pruned
from misrank.core.errors import MisrankError
from misrank.core.graph import Graph
from misrank.core.levels import EDGE, HEAD, LEVELS, NODE, Level
from misrank.inputs.listing import MLP, Contents

_ENDS = ("input", "logits")


@dataclass(frozen=True)
class GraphNodes:
    """What a graph file says of its nodes. It needs no model."""

    scores: Mapping[str, float]  # of those that have one
    kept: frozenset[str]
    edges_rank: bool  # whether the edges' scores say more than which are kept
    has_edges: bool  # that are kept
    stated_level: Level | None = None

    @property
    def level(self) -> Level:
        if self.stated_level:
            return self.stated_level
        if self.edges_rank:
            return EDGE
        if any(self.scores.values()):
            of_heads = not any(MLP.fullmatch(name) or name == "input" for name in self.scores)
            keeps_mlps = not self.kept - {*_ENDS} or any(map(MLP.fullmatch, self.kept))
            return HEAD if of_heads and keeps_mlps else NODE
        return NODE if not self.has_edges and self.kept - {*_ENDS} else EDGE

    def contents(self, path: Path, edges: Circuit, notes: list[str]) -> Contents:
        """`edges` has those that are in the graph."""
        graph, level = edges.graph, self.level
        try:
            scores = np.full(level.n_components(graph), np.inf)
            for name in _of_the_model(self.scores, graph):
                scores[level.place_of(graph, name)] = self.scores[name]
            nodes = as_nodes(edges) if len(edges) else self._marked(graph)
        except MisrankError as error:
            raise MisrankError(f"{path}: {error}") from None
        circuit = Circuit(graph, level, np.isin(level.names(graph), nodes.components))
        if len(nodes) and as_edges(circuit) != (pruned(edges) if len(edges) else as_edges(nodes)):
            raise MisrankError(
                f"{path} scores its {level}s, but what is in its graph is no set of whole "
                f"{level}s. Choose them with `apply_topn(level='node')`, or list them as text."
            )
        return Contents(
            circuit,
            scores if self.scores else None,
            notes,
            is_node_graph=True,
            input_score=self.scores.get("input", math.nan),
        )

    def _marked(self, graph: Graph) -> Circuit:
        names = _of_the_model(self.kept, graph)
        if names and "input" in self.scores and "input" not in self.kept:
            raise MisrankError("`input` is not in its graph, so the circuit is empty. Put it in.")
        return Circuit.from_names(graph, NODE, names)


def _of_the_model(names: Iterable[str], graph: Graph) -> list[str]:
    """EAP-IG lists MLPs even if the model has none."""
    return sorted(n for n in names if n not in _ENDS and (graph.has_mlps or not MLP.fullmatch(n)))


def nodes_of_json(path: Path, contents: Mapping[str, Any]) -> GraphNodes:
    nodes, edges = (_objects(contents.get(key)) for key in ("nodes", "edges"))
    try:
        given = {name: node.get("score") for name, node in nodes.items() if name != "logits"}
        scores = {name: float(score) for name, score in given.items() if score is not None}
    except (OverflowError, TypeError, ValueError):
        raise MisrankError(f"{path}: a node's `score` must be a number. Correct it.") from None
    return GraphNodes(
        scores={name: score for name, score in scores.items() if not math.isnan(score)},
        kept=frozenset(name for name, node in nodes.items() if node.get("in_graph")),
        edges_rank=any(e.get("score", 0) not in (0, e.get("in_graph")) for e in edges.values()),
        has_edges=any(edge.get("in_graph") for edge in edges.values()),
        stated_level=LEVELS.get(str(contents.get("level"))),
    )


def _objects(part: object) -> dict[str, dict[str, Any]]:
    """The edges' reader refuses whatever has another form."""
    items = part.items() if isinstance(part, dict) else ()
    return {name: value for name, value in items if isinstance(value, dict)}


def nodes_of_checkpoint(contents: Mapping[str, Any]) -> GraphNodes:
    try:
        kept_edges = contents["edges_in_graph"]
        # Their graphs always have MLPs, so the numbers of sources and receivers give the shape.
        sources, receivers = (count - 1 for count in kept_edges.shape)
        n_layers = (3 * sources - receivers) // 2
        names = Graph(n_layers, n_heads=sources // n_layers - 1).sources
        values, is_kept = (contents.get(f"nodes_{key}") for key in ("scores", "in_graph"))
        scores = {} if values is None else dict(zip(names, values.tolist(), strict=True))
        flags = [] if is_kept is None else zip(names, is_kept.tolist(), strict=True)
        edge_scores = contents["edges_scores" if "edges_scores" in contents else "edges"]
        return GraphNodes(
            scores={name: score for name, score in scores.items() if not math.isnan(score)},
            kept=frozenset(name for name, flag in flags if flag),
            edges_rank=bool(((edge_scores != 0) & (edge_scores != kept_edges)).any()),
            has_edges=bool(kept_edges.any()),
        )
    except (ArithmeticError, AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return GraphNodes({}, frozenset(), edges_rank=True, has_edges=True)  # its reader says why
