"""Circuits together with where they came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from misrank.circuit import Circuit

ANCHORS = ("empty", "full", "random")  # scored beside the reference, and never paired


@dataclass(frozen=True)
class Entry:
    method: str  # `reference`, an anchor, or the pool that it belongs to
    circuit: Circuit
    origin: dict[str, Any] = field(
        default_factory=dict
    )  # its `seed`; an edit's `swaps`; a search's cost


def with_anchors(reference: Circuit) -> list[Entry]:
    """A reference, and the circuits that keep none and all of its kind of component."""
    graph, level, none = reference.graph, reference.level, np.zeros_like(reference.kept)
    return [
        Entry("reference", reference),
        Entry("empty", Circuit(graph, level, none)),
        Entry("full", Circuit(graph, level, ~none)),
    ]


def reference_of(entries: Iterable[Entry]) -> Circuit:
    return next(entry.circuit for entry in entries if entry.method == "reference")
