"""The sources, receivers and edges of a transformer, in the order and names of EAP-IG."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from misrank.core.errors import MisrankError, nearest
from misrank.core.wording import quoted

Mask = NDArray[np.bool_]
INPUT = 0  # the index of the source `input`
# Other tools' spellings, once a name is in lower case and without spaces.
_SPELLINGS = {
    r"residstart|(?:hook_)?(?:tok_)?embeds?|blocks\.0\.hook_resid_pre": "input",
    r"residend|resid_post": "logits",
    r"mlp[._]?(\d+)|blocks\.(\d+)\.hook_mlp_(?:in|out)": r"m\1\2",
    r"(?:(?:a|head\.|attn\.)?(\d+)\.h?|l(\d+)\.?h)(\d+)": r"a\1\2.h\3",
    r"(?:(?:a|head\.|attn\.)?(\d+)\.h?|l(\d+)\.?h)(\d+)[._<]([qkv])>?": r"a\1\2.h\3<\4>",
    r"blocks\.(\d+)\.attn\.hook_(?:result|z)\[(\d+)\]": r"a\1.h\2",
    r"blocks\.(\d+)\.hook_([qkv])_input\[(\d+)\]": r"a\1.h\3<\2>",
}


@dataclass(frozen=True)
class Node:
    """A head, or an MLP if `head` is None."""

    name: str
    layer: int
    head: int | None
    source: int
    receivers: tuple[int, ...]  # q, k and v, or the MLP's one
    point: int  # where in the residual stream it reads; `logits` reads at the last point


@dataclass(frozen=True)
class Stage:
    """A layer's heads, or its MLP: a block of sources, and of receivers (all q, then k, then v)."""

    layer: int
    is_mlp: bool
    point: int
    sources: slice
    receivers: slice


@dataclass(frozen=True)
class Graph:
    n_layers: int
    n_heads: int
    has_mlps: bool = True
    parallel: bool = False  # an MLP does not read its own layer's heads

    def __str__(self) -> str:
        kind = "" if self.has_mlps else ", attention only"
        kind += ", parallel blocks" if self.parallel else ""
        return f"{self.n_layers} layers of {self.n_heads} heads{kind}"

    @property
    def _points_per_layer(self) -> int:
        return 2 if self.has_mlps and not self.parallel else 1

    @property
    def n_points(self) -> int:
        """The number of distinct places at which the residual stream is read."""
        return self.n_layers * self._points_per_layer + 1

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every head and MLP, in the order in which they run. Node i is source i + 1."""
        nodes: list[Node] = []
        for layer in range(self.n_layers):
            first = layer * (3 * self.n_heads + self.has_mlps)
            point = layer * self._points_per_layer
            for head in range(self.n_heads):
                qkv = tuple(first + j * self.n_heads + head for j in range(3))
                nodes.append(Node(f"a{layer}.h{head}", layer, head, len(nodes) + 1, qkv, point))
            if self.has_mlps:
                receiver = first + 3 * self.n_heads
                point += self._points_per_layer - 1
                nodes.append(Node(f"m{layer}", layer, None, len(nodes) + 1, (receiver,), point))
        return tuple(nodes)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        stages = []
        for (layer, is_mlp), group in groupby(self.nodes, lambda n: (n.layer, n.head is None)):
            nodes = list(group)
            sources = slice(nodes[0].source, nodes[-1].source + 1)
            receivers = slice(nodes[0].receivers[0], nodes[-1].receivers[-1] + 1)
            stages.append(Stage(layer, is_mlp, nodes[0].point, sources, receivers))
        return tuple(stages)

    @cached_property
    def heads(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.head is not None)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return ("input", *(node.name for node in self.nodes))

    @cached_property
    def receivers(self) -> tuple[str, ...]:
        names = {
            receiver: node.name if node.head is None else f"{node.name}<{letter}>"
            for node in self.nodes
            for receiver, letter in zip(node.receivers, "qkv", strict=False)
        }
        return (*(names[index] for index in range(len(names))), "logits")

    @cached_property
    def receiver_groups(self) -> tuple[str, ...]:
        """[receiver]: its group, which is a layer's Q, K or V inputs, an MLP, or `logits`."""
        return tuple(re.sub(r"\.h\d+", "", name) for name in self.receivers)

    @cached_property
    def is_edge(self) -> Mask:
        """[source, receiver]: whether the receiver comes after the source."""
        reads = np.full(len(self.receivers), self.n_points - 1)
        for node in self.nodes:
            reads[list(node.receivers)] = node.point
        writes = np.array([-1, *(node.point for node in self.nodes)])
        is_edge = writes[:, None] < reads[None, :]
        is_edge.flags.writeable = False
        return is_edge

    @cached_property
    def edge_places(self) -> NDArray[np.int64]:
        """[source, receiver]: an edge's place among all edges, row by row."""
        return np.cumsum(self.is_edge).reshape(self.is_edge.shape) - 1

    def edge_names(self, mask: Mask) -> list[str]:
        """The names of the edges in a [source, receiver] mask, row by row."""
        return [f"{self.sources[s]}->{self.receivers[r]}" for s, r in np.argwhere(mask).tolist()]

    def source_index(self, name: str) -> int:
        return self._find("source", name, self._source_indices)

    def receiver_index(self, name: str) -> int:
        return self._find("receiver", name, self._receiver_indices)

    def head_index(self, name: str) -> int:
        return self._find("head", name, self._head_indices)

    def node_index(self, name: str) -> int:
        return self._find("head or MLP", name, self._node_indices)

    def edge_index(self, name: str) -> tuple[int, int]:
        source, arrow, receiver = str(name).replace("→", "->").partition("->")
        if not arrow:
            raise MisrankError(
                f"{quoted(name)} is not an edge. Write SOURCE->RECEIVER, as in m0->logits."
            )
        index = self.source_index(source.strip()), self.receiver_index(receiver.strip())
        if not self.is_edge[index]:
            earlier = self.receivers[index[1]].partition("<")[0]
            later = np.array(self.receivers)[self.is_edge[self.source_index(earlier)]]
            reversed_edges = (f"{earlier}->{name}" for name in later)
            hint = nearest(f"{earlier}->{self.sources[index[0]]}", reversed_edges)
            raise MisrankError(
                f"{quoted(name)} is not an edge: its receiver must come after its source.{hint}"
            )
        return index

    @cached_property
    def _source_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.sources)}

    @cached_property
    def _receiver_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.receivers)}

    @cached_property
    def _head_indices(self) -> dict[str, int]:
        return {node.name: index for index, node in enumerate(self.heads)}

    @cached_property
    def _node_indices(self) -> dict[str, int]:
        return {node.name: index for index, node in enumerate(self.nodes)}

    def _find(self, kind: str, name: str, indices: dict[str, int]) -> int:
        if not isinstance(name, str):  # as a number, 9.10 would be taken for 9.1
            raise MisrankError(
                f"A name must be text, and {quoted(name)} is not. Put it in quotes, as in 'a0.h1'."
            )
        if (ours := name if name in indices else respelt(name)) not in indices:
            hint = nearest(ours, indices) or f" Names look like {next(iter(indices))!r}."
            if kind.startswith("head") and "->" in ours:
                hint = " It is an edge, and a circuit can't mix edges with heads or MLPs."
            elif kind == "head or MLP" and not nearest(ours, indices):
                hint = " Names look like 'a0.h0' and 'm0', and count from 0."
            raise MisrankError(f"{quoted(ours)} is not a {kind} of this model ({self}).{hint}")
        return indices[ours]


def name_list(names: object) -> list[str]:
    """The names in an iterable. A lone string would otherwise be read letter by letter."""
    if isinstance(names, str) or not hasattr(names, "__iter__"):
        raise MisrankError(f"Expected a list of names, not {quoted(names)}. Put it in brackets.")
    return list(names)


@lru_cache(2**16)
def respelt(name: str) -> str:
    """In our spelling, if it has another tool's."""
    name = "".join(name.lower().split())
    for pattern, ours in _SPELLINGS.items():
        if match := re.fullmatch(pattern, name):
            return match.expand(ours)
    return name
