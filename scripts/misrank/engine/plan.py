"""Turn circuits into a short list of steps, before any tensor is touched.

A receiver's input is its base's residual stream plus the sum, over kept edges, of the source's live
output minus its output in that base. The base is the replacement, or the intact run where the
receiver is restored. So the work follows the circuit and not the graph.

Equal steps are stored once. That one rule makes receivers with the same parents share an input and
a norm, and makes circuits share whatever they compute alike. A step's result depends on nothing but
the step, so a circuit gets the same bits whichever circuits it is planned with.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from enum import Enum

import numpy as np

from misrank.core.graph import INPUT, Graph, Mask


class Base(Enum):
    REPLACEMENT = 0
    INTACT = 1


@dataclass(frozen=True, slots=True)
class Step:
    inputs: tuple[int, ...]  # earlier steps
    narrow: bool  # only the scored positions are needed


@dataclass(frozen=True, slots=True)
class Embed(Step):
    """The source `input`."""


@dataclass(frozen=True, slots=True)
class Cached(Step):
    """A source's value in a base: z for a head, else its output."""

    source: int
    base: Base


@dataclass(frozen=True, slots=True)
class Delta(Step):
    """The output that belongs to a source's value, minus its output in a base."""

    source: int
    base: Base


@dataclass(frozen=True, slots=True)
class Stream(Step):
    """A receiver's input: a base's stream plus deltas."""

    point: int
    base: Base


@dataclass(frozen=True, slots=True)
class Normed(Step):
    """A stream after a layer's attention norm."""

    layer: int


@dataclass(frozen=True, slots=True)
class Project(Step):
    """One head's queries (0), keys (1) or values (2)."""

    layer: int
    head: int
    part: int


@dataclass(frozen=True, slots=True)
class Attend(Step):
    """z, from queries, keys and values."""


@dataclass(frozen=True, slots=True)
class RunMlp(Step):
    layer: int


class _Wiring:
    """What each receiver of one circuit must add up, and which sources need not run."""

    def __init__(self, plan: "Plan", mask: Mask) -> None:
        graph = plan.graph
        complete = (mask == graph.is_edge).all(axis=0)  # [receiver]: nothing is replaced
        restored = plan.restored & ~complete
        # [base][source]: whether the source's live value is its value in that base.
        is_donor, is_intact = np.zeros((2, len(graph.sources)), dtype=bool)
        is_intact[INPUT] = plan.own_signals
        reads_intact, reads_donor = restored | complete, ~restored & plan.resample

        def only(receivers: slice, allowed: Mask, unchanged: Mask) -> Mask:
            """[receiver]: it is allowed, and each of its kept parents is unchanged."""
            return allowed[receivers] & ~mask[~unchanged, receivers].any(axis=0)

        for stage in graph.stages:
            parts = 1 if stage.is_mlp else 3
            for allowed, unchanged in ((reads_intact, is_intact), (reads_donor, is_donor)):
                unchanged[stage.sources] = (
                    only(stage.receivers, allowed, unchanged).reshape(parts, -1).all(0)
                )

        self.cached = dict.fromkeys(np.flatnonzero(is_donor).tolist(), Base.REPLACEMENT)
        if (
            plan.intact_at_hand or restored.any()
        ):  # otherwise an intact run costs more than it saves
            self.cached |= dict.fromkeys(np.flatnonzero(is_intact).tolist(), Base.INTACT)
        restored[-1:] |= only(slice(-1, None), reads_intact, is_intact)
        self.bases = [Base.INTACT if flag else Base.REPLACEMENT for flag in restored]
        # A source that equals its value in the base adds nothing.
        self.adds = mask & ~np.where(restored, is_intact[:, None], is_donor[:, None])

        # Back from `logits`: the sources that matter, and those that matter at every position.
        self.needed, self.wide = self.adds[:, -1].copy(), np.zeros_like(is_donor)
        for node in reversed(graph.nodes):
            if self.needed[node.source] and node.source not in self.cached:
                for part, receiver in enumerate(node.receivers):
                    self.needed |= self.adds[:, receiver]
                    if part > 0 or self.wide[node.source]:  # keys and values are read everywhere
                        self.wide |= self.adds[:, receiver]


@dataclass
class Plan:
    """The steps, in an order in which they can run, that give each circuit's input to `logits`."""

    graph: Graph
    restored: Mask  # [receiver]
    resample: bool  # whether the replacement is itself an intact run
    all_scored: bool  # then no step is narrower than another
    own_signals: bool = True  # whether the intact base is the prompt's own run, and not a control's
    intact_at_hand: bool = False  # whether reading it costs nothing

    def __post_init__(self) -> None:
        self.steps: dict[Step, int] = {}
        self.results: list[int] = []
        self.shared: set[int] = set()  # steps that stay in memory from one circuit to a later one
        self.constant: set[int] = set()  # steps that are the same for every prompt
        self._count = 0  # of all steps so far, so that no index is ever used twice

    def needed(self, results: Iterable[int], known: Container[int] = ()) -> dict[Step, int]:
        """The steps that lead to some results, short of those already known."""
        wanted = set(results)
        for step, index in reversed(self.steps.items()):
            if index in wanted and index not in known:
                wanted.update(step.inputs)
        return {step: i for step, i in self.steps.items() if i in wanted and i not in known}

    def keep_only(self, results: Iterable[int]) -> set[int]:
        """Forget all circuits, and all steps but those behind some results. Returns those left."""
        self.steps, self.results, self.shared = self.needed(results), [], set()
        return set(self.steps.values())

    def _is_constant(self, step: Step) -> bool:
        """Means and zeros belong to no prompt, nor does what is computed from them alone."""
        is_own = isinstance(step, Embed) or getattr(step, "base", None) is Base.INTACT
        return not (self.resample or is_own) and self.constant.issuperset(step.inputs)

    def add(self, mask: Mask) -> None:
        """Plan one more circuit, given its [source, receiver] mask."""
        graph = self.graph
        wiring = _Wiring(self, mask)
        first_new = self._count
        values: dict[int, int] = {}
        deltas: dict[tuple[int, Base], int] = {}

        def intern(step: Step) -> int:
            if step not in self.steps:
                self.steps[step] = self._count
                if self._is_constant(step):
                    self.constant.add(self._count)
                self._count += 1
                self.shared.update(index for index in step.inputs if index < first_new)
            return self.steps[step]

        def is_narrow(source: int) -> bool:
            return not (wiring.wide[source] or self.all_scored)

        def stream(receiver: int, point: int, narrow: bool) -> int:
            base = wiring.bases[receiver]
            parents = np.flatnonzero(wiring.adds[:, receiver]).tolist()
            for source in parents:
                if (source, base) not in deltas:
                    step = Delta((values[source],), is_narrow(source), source, base)
                    deltas[source, base] = intern(step)
            return intern(Stream(tuple(deltas[s, base] for s in parents), narrow, point, base))

        def value(source: int, narrow: bool) -> Step:
            if source == INPUT:
                return Embed((), narrow)
            if source in wiring.cached:
                return Cached((), narrow, source, wiring.cached[source])
            node = graph.nodes[source - 1]
            if node.head is None:
                return RunMlp((stream(node.receivers[0], node.point, narrow),), narrow, node.layer)
            qkv = []
            for part, receiver in enumerate(node.receivers):
                few = narrow and part == 0
                x = intern(Normed((stream(receiver, node.point, few),), few, node.layer))
                qkv.append(intern(Project((x,), few, node.layer, node.head, part)))
            return Attend(tuple(qkv), narrow)

        for source in np.flatnonzero(wiring.needed).tolist():
            values[source] = intern(value(source, is_narrow(source)))
        self.results.append(stream(-1, graph.n_points - 1, not self.all_scored))
