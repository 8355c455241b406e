"""What a search leaves behind, from which a circuit of any size can be taken."""

from dataclasses import dataclass

import numpy as np

from misrank.core.circuit import Circuit, Level, component_names, top_components
from misrank.core.errors import MisrankError
from misrank.core.graph import Graph


@dataclass(frozen=True)
class Record:
    # `attribution`: a signed score for each component, ranked by its magnitude.
    # `gates`: a score for each component, ranked by its value.
    # `deletions`: the indices of components, in the order in which they left the full graph.
    kind: str
    values: np.ndarray
    steps: int
    seconds: float
    stopped_by: str  # `finished`, `max_steps` or `max_seconds`


def extract(record: Record, graph: Graph, level: Level, size: int) -> Circuit:
    """The circuit of this size, or the nearest that a trajectory which was cut short reached."""
    names = component_names(graph, level)
    if size > len(names):
        raise MisrankError(
            f"A circuit of {size} {level}s was asked for, but the model has only {len(names)}. "
            "Lower `discovery.size`."
        )
    values = record.values
    if record.kind == "deletions":
        if len(set(values.tolist()) & set(range(len(names)))) != len(values):
            raise MisrankError("A search deleted a component twice, or one that the model lacks.")
        kept = np.ones(len(names), dtype=bool)
        kept[values[: len(names) - size]] = False
        return Circuit(graph, level, kept)
    if values.shape != (len(names),) or not np.isfinite(values).all():
        raise MisrankError(
            f"A search did not give a finite score to each of {len(names)} {level}s."
        )
    priority = np.abs(values) if record.kind == "attribution" else values
    return top_components(graph, level, priority, size)
