"""Circuits on one split, or on a sample of it, for as many rounds as a question takes."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch

from misrank.core.circuit import Circuit
from misrank.core.graph import Graph, Mask
from misrank.core.inventory import anchors
from misrank.core.levels import EDGE
from misrank.discovery.gate_gradients import GateGradients
from misrank.discovery.problem import Loss, Problem
from misrank.engine.activations import batches
from misrank.examination.results import EMPTY, Runs
from misrank.scoring.in_memory import Scorer, measure
from misrank.scoring.outputs import MEASURES

Report = Callable[[float], None]  # is told the share of the work that is done


def of_edges(graph: Graph, mask: Mask) -> Circuit:
    return Circuit(graph, EDGE, mask[graph.is_edge])


def between(report: Report, start: float, end: float) -> Report:
    return lambda share: report(start + share * (end - start))


class Runner:
    """With `most`, it takes up to so many of the split's prompts, each with its first donor."""

    def __init__(self, scorer: Scorer, name: str, most: int | None = None) -> None:
        self.scorer, self.split = scorer, scorer.prompts.splits[name]
        self.units = self.split.units(scorer.prompts.donors)
        if most is not None:
            rows = self.split.spread_rows(most)
            self.split = self.split.part(rows, 0)
            self.units = np.unique(self.units[rows], return_inverse=True)[1]
        # Small batches, since a worker runs beside others and holds the activations too.
        count, length = self.split.tokens.shape
        *_, largest = batches(scorer.model, count, length, scorer.batch_size, cost=3)
        batch_size = largest.stop - largest.start
        self.cached = replace(scorer, batch_size=batch_size).cached(self.split)

    def run(self, circuits: Mapping[str, Circuit], report: Report = lambda share: None) -> Runs:
        values = measure(
            list(circuits.values()),
            self.cached,
            self.scorer.prompts,
            metrics=MEASURES.values(),
            report=report,
        )
        return Runs(list(circuits), values, self.units)

    def run_with_empty(
        self, circuits: Mapping[str, Circuit], report: Report = lambda share: None
    ) -> Runs:
        """The empty circuit gives the KL divergence its scale."""
        return self.run(
            {EMPTY: anchors(self.scorer.model.graph, EDGE)[0].circuit, **circuits}, report
        )

    def gradients(self, loss: Loss) -> GateGradients:
        """With respect to a gate on each edge."""
        problem = Problem(
            model=self.scorer.model,
            tokens=torch.from_numpy(self.split.tokens),
            donors=torch.from_numpy(self.split.sequences[self.split.donors[0]]),
            positions=self.scorer.prompts.positions,
            loss=loss,
            batch_size=self.scorer.batch_size,
        )
        return GateGradients(problem)
