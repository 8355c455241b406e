"""Circuits together with where they came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from misrank.core.circuit import Circuit, Level, component_names
from misrank.core.graph import Graph

ANCHORS = ("empty", "full", "random")  # scored beside the reference, and never paired


@dataclass(frozen=True)
class Entry:
    method: str  # `reference`, an anchor, or the pool that it belongs to
    circuit: Circuit
    origin: dict[str, Any] = field(
        default_factory=dict
    )  # its `seed`; an edit's `swaps`; a search's cost


def anchors(graph: Graph, level: Level) -> list[Entry]:
    """The circuits that keep none and all of a kind of component."""
    none = np.zeros(len(component_names(graph, level)), dtype=bool)
    return [
        Entry("empty", Circuit(graph, level, none)),
        Entry("full", Circuit(graph, level, ~none)),
    ]


def with_anchors(reference: Circuit) -> list[Entry]:
    return [Entry("reference", reference), *anchors(reference.graph, reference.level)]


def reference_of(entries: Iterable[Entry]) -> Circuit | None:
    return next((entry.circuit for entry in entries if entry.method == "reference"), None)
