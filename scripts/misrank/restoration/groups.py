"""The groups of receivers that a search can restore, and the control's other prompts."""

from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from misrank.core.circuit import Circuit
from misrank.tasks.frozen import Split

Grouping = Literal["layer", "receiver"]


def excluded_edges(a: Circuit, b: Circuit) -> dict[str, int]:
    """By receiver: how many edges into it at least one of two circuits excludes."""
    counts = (a.graph.is_edge & ~(a.mask & b.mask)).sum(axis=0)
    return dict(zip(a.graph.receivers, counts.tolist(), strict=True))


def eligible_groups(a: Circuit, b: Circuit, grouping: Grouping) -> dict[str, list[str]]:
    """Each group's receivers, in the model's order. Only those with an excluded edge count."""
    graph = a.graph
    labels = graph.receiver_groups if grouping == "layer" else graph.receivers
    groups: dict[str, list[str]] = {}
    for label, (receiver, count) in zip(labels, excluded_edges(a, b).items(), strict=True):
        if count:
            groups.setdefault(label, []).append(receiver)
    return groups


def wrong_prompts(split: Split, rng: Generator) -> NDArray[np.int64]:
    """[prompt]: for each, another of its stratum that is not one of its donors.

    A stratum of a user's file can be too small for that. A donor must then do.
    """
    chosen = []
    for prompt, stratum in enumerate(split.stratum):
        peers = np.flatnonzero(split.stratum == stratum)
        others = np.setdiff1d(peers, [prompt, *split.donors[:, prompt]])
        chosen.append(rng.choice(others if len(others) else split.donors[:, prompt]))
    return np.array(chosen)
