"""What is kept of each question's runs, with each array's axes. Nothing here needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from misrank.core.circuit import Circuit, as_edges, as_nodes, pruned
from misrank.core.graph import Mask, Node
from misrank.core.tolerance import Floats
from misrank.scoring.outputs import LEAST_KL, MEASURES

Ids = NDArray[np.int64]
# Names of runs. The others are named after the components that they leave out or add.
EMPTY, FULL, CIRCUIT, TRIMMED, CORE = "empty", "full", "circuit", "trimmed", "core"
NOTHING, TOGETHER = "nothing", "together"
START = "start"  # what a position holds, if that is the BOS


@dataclass(frozen=True)
class Runs:
    """Some circuits on the same prompts, under resampling."""

    names: Annotated[list[str], "run"]
    values: Annotated[Floats, "measure run prompt"]  # in the order of `MEASURES`
    units: Annotated[Ids, "prompt"]  # counted from 0

    def by_prompt(self, name: str) -> dict[str, Floats]:
        return dict(zip(MEASURES, self.values[:, self.names.index(name)], strict=True))

    def by_unit(self, name: str) -> dict[str, Floats]:
        sizes = np.bincount(self.units)
        return {k: np.bincount(self.units, v) / sizes for k, v in self.by_prompt(name).items()}

    def gaps(self, first: str, second: str) -> tuple[Floats, Floats]:
        """[unit]: how far the first is ahead in Q, and in KL recovered if that has a scale."""
        a, b = self.by_unit(first), self.by_unit(second)
        return a["agreement"] - b["agreement"], (a["kl"] - b["kl"]) / self.empty_kl

    def lead(self, first: str, second: str) -> float:
        """In Q and KL recovered together. Q alone moves in steps too coarse to steer by."""
        return float(np.nansum([gap.mean() for gap in self.gaps(first, second)]))

    @property
    def empty_kl(self) -> float:
        kl = -float(self.by_unit(EMPTY)["kl"].mean())
        return kl if kl >= LEAST_KL else np.nan

    def __add__(self, more: "Runs") -> "Runs":
        """More circuits on the same prompts."""
        values = np.concatenate([self.values, more.values], axis=1)
        return Runs(self.names + more.names, values, self.units)

    def then(self, later: "Runs") -> "Runs":
        """The same circuits on more prompts."""
        units = np.append(self.units, later.units + self.units.max() + 1)
        return Runs(self.names, np.concatenate([self.values, later.values], axis=2), units)


@dataclass(frozen=True)
class Behaviour:
    """Of the circuit as a whole."""

    validation: Runs  # the empty circuit, the full one and it
    test: Runs
    # Top tokens, with the donor and at the position where the KL divergence is largest.
    model_tokens: Annotated[list[str], "scored_prompt"]
    circuit_tokens: Annotated[list[str], "scored_prompt"]
    against_random: Runs  # the empty circuit, it, and random ones
    complement: Annotated[Floats, "test_prompt"]  # the model's agreement without it
    random_complement: Annotated[Floats, "test_prompt"]


@dataclass(frozen=True)
class LeftOut:
    """The circuit without one node or one edge."""

    runs: Runs
    # Of the rise in KL, for each live edge of a circuit of edges.
    estimates: Annotated[Floats, "edge"]


@dataclass(frozen=True)
class Trimming:
    kept: Annotated[Mask, "component"]
    validation: Runs  # the empty circuit, it, and what is left of it
    test: Runs


@dataclass(frozen=True)
class KnockOuts:
    """The same nodes out of the circuit and of the model. A run's name ends in which it is."""

    tried: Runs  # on validation prompts
    worst: Annotated[list[str], "node"]
    # Nothing, the worst set, and that with `named` added `TOGETHER`. Every set, if those may pass.
    test: Runs
    # On the prompts of `tried`: the empty circuit, and the worst set with each outside component.
    added: Runs
    named: Annotated[list[str], "component"]  # those that close the gap most


def knocked_sets(runs: Runs) -> list[list[str]]:
    ending = in_model([]).removeprefix(NOTHING)
    named = (name.removesuffix(ending) for name in runs.names if name.endswith(ending))
    return [[] if nodes == NOTHING else nodes.split() for nodes in named]


def in_circuit(nodes: list[str]) -> str:
    return f"{' '.join(nodes) or NOTHING}: circuit"


def in_model(nodes: list[str]) -> str:
    return f"{' '.join(nodes) or NOTHING}: model"


@dataclass(frozen=True)
class TemplateTrace:
    """What a circuit's nodes do in the intact model, on prompts whose positions correspond."""

    name: str
    tokens: Annotated[list[str], "position"]  # of one of the prompts
    varies: Annotated[Mask, "position"]  # between the prompts
    holds: Annotated[list[str], "position"]  # `answer`, `wrong answer`, `START` or nothing
    units: Annotated[Ids, "prompt"]  # among those of all scored prompts
    estimates: Annotated[Floats, "node position"]  # of the score that a patch loses
    effects: Annotated[Floats, "node position prompt"]  # that loss, or NaN where it was not run
    strongest: Annotated[Ids, "node"]  # the position at which it matters most
    attention: Annotated[Floats, "node position prompt"]  # from there; NaN for an MLP
    logit_effects: Annotated[Floats, "node prompt"]


@dataclass(frozen=True)
class Traces:
    score: str  # which the effects are in
    templates: list[TemplateTrace]
    untraced: int  # further templates


@dataclass(frozen=True)
class Elsewhere:
    """On another file of prompts."""

    runs: Runs  # the empty circuit, and each circuit by its place among the user's
    notes: Annotated[list[str], "note"]
    choice: str  # what Q counts there


# What is run for each circuit, by the name of its files' folder.
QUESTIONS: dict[str, type[Any]] = {
    "behaviour": Behaviour,
    "left_out": LeftOut,
    "trimming": Trimming,
    "knock_outs": KnockOuts,
    "traces": Traces,
}


def nodes_of(circuit: Circuit) -> list[Node]:
    """Its own heads and MLPs that lie on a path from `input` to `logits`, in the model's order."""
    names = set((circuit if circuit.level.of_nodes else as_nodes(pruned(circuit))).components)
    return [node for node in circuit.graph.nodes if node.name in names]


def is_the_model(circuit: Circuit) -> bool:
    return np.array_equal(circuit.mask, circuit.graph.is_edge)


def of_one_level(circuits: Sequence[Circuit]) -> list[Circuit]:
    """As they are, or else as nodes, or as edges if any is made of those."""
    if len({circuit.level for circuit in circuits}) == 1:
        return list(circuits)
    are_nodes = all(circuit.level.of_nodes for circuit in circuits)
    return list(map(as_nodes if are_nodes else as_edges, circuits))


def core_of(circuits: Sequence[Circuit]) -> Circuit:
    first, *others = of_one_level(circuits)
    return first.keeping(np.all([first.kept, *(other.kept for other in others)], axis=0))
