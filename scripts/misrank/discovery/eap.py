"""Edge attribution patching (Syed et al., 2023)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.random import Generator

from misrank.discovery.problem import Budget, Problem, finite
from misrank.discovery.record import Record
from misrank.engine.attribution import attribute


def search(problem: Problem, rng: Generator) -> Record:
    return attribution(problem, fractions=[1.0])  # the gradient of the intact run


def attribution(problem: Problem, fractions: Sequence[float]) -> Record:
    budget = Budget()
    total = np.zeros(problem.model.graph.is_edge.shape)
    for batch in problem.batches(gradients=True):
        loss = partial(problem.total_loss, batch)
        scores = attribute(problem.model, batch.tokens, batch.donors, batch.scored, loss, fractions)
        total += finite(scores)
        problem.report(batch.rows.stop / len(problem.tokens))
    budget.steps = len(fractions)
    return budget.record("attribution", problem.by_component(total / len(problem.tokens)))
