"""Which edges of a large circuit a picture shows: the strongest, each with a whole path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, zip_longest

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.graph import INPUT, Mask
from misrank.core.pruning import pruned
from misrank.core.tolerance import Floats

MOST_EDGES = 60  # in a picture
Edge = tuple[int, int]  # source and receiver


@dataclass(frozen=True)
class Side:
    name: str
    circuit: Circuit
    scores: Mapping[str, float] = field(default_factory=dict)  # by component
    is_lent: bool = False  # whether they are ours, for lack of its own

    @cached_property
    def live(self) -> Mask:
        return pruned(self.circuit).mask

    @cached_property
    def strength(self) -> Floats:
        """[source, receiver]: each kept edge's magnitude, as a share of the largest."""
        graph, mask = self.circuit.graph, self.circuit.mask
        values = np.zeros(mask.shape)
        values[mask] = [abs(self.scores.get(name, 0)) for name in graph.edge_names(mask)]
        return values / (values.max() or 1)

    @cached_property
    def priority(self) -> Floats:
        """Without scores, an edge says the more, the fewer others its two ends have."""
        mask = self.circuit.mask
        rarity = mask / np.outer(mask.sum(1), mask.sum(0)).clip(1)
        return self.strength if self.strength.any() else rarity

    def best(self, among: Mask) -> list[Edge]:
        """The live ones first."""
        order = np.lexsort((-self.priority[among], ~self.live[among]))
        return [(source, receiver) for source, receiver in np.argwhere(among)[order].tolist()]

    def path(self, edge: Edge, shown: Mask) -> Iterator[Edge]:
        """The edge, and the strongest that join it to `input` and `logits` or to what is shown."""
        yield edge
        if not self.live[edge]:
            return
        graph, priority = self.circuit.graph, np.where(self.live, self.priority, -1)
        owner = {receiver: node.source for node in graph.nodes for receiver in node.receivers}
        (source, receiver), joined = edge, shown & self.live
        while source != INPUT:
            if joined[:, receivers := graph.nodes[source - 1].receivers].any():
                break
            source, part = divmod(int(priority[:, receivers].argmax()), len(receivers))
            yield source, receivers[part]
        while receiver in owner and not joined[source := owner[receiver]].any():
            yield source, (receiver := int(priority[source].argmax()))


def chosen(sides: Sequence[Side], most: int) -> Mask:
    """Of two circuits, they come in turn from each one's own edges and from those in both."""
    masks = [side.circuit.mask for side in sides]
    if (union := np.any(masks, axis=0)).sum() <= most:
        return union
    both = np.all(masks, axis=0)
    groups = [*((side, mask & ~both) for side, mask in zip(sides, masks, strict=True))]
    queues = [[(side, e) for e in side.best(own)] for side, own in [*groups, (sides[0], both)]]
    shown = np.zeros_like(union)
    for side, edge in filter(None, chain(*zip_longest(*queues))):
        more = shown.copy()
        more[tuple(zip(*side.path(edge, shown), strict=True))] = True
        if more.sum() > most and shown.any():
            break
        shown = more
    return shown
