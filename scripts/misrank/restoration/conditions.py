"""One case's search on a model, under the real restoration or one of its controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.seeding import stream
from misrank.core.tolerance import Tolerance
from misrank.restoration.cases import Case, Condition
from misrank.restoration.groups import Grouping, eligible_groups, excluded_edges, wrong_prompts
from misrank.restoration.search import search
from misrank.scoring.splits import CachedSplit


@dataclass(frozen=True)
class Protocol:
    seed: int
    levels: Sequence[float]
    attempts: int
    groups: Grouping
    tolerance: Tolerance


def restore(
    protocol: Protocol,
    splits: Mapping[str, CachedSplit],
    case: Case,
    condition: Condition,
    better: Circuit,
    worse: Circuit,
) -> dict[str, Any]:
    groups, edges = eligible_groups(better, worse, protocol.groups), excluded_edges(better, worse)
    # A repair makes the better circuit win. The control reverses a ranking that was right.
    order = slice(None, None, -1 if condition == "correct_pair" else 1)

    def receivers(subset: tuple[str, ...]) -> list[str]:
        return [receiver for group in subset for receiver in groups[group]]

    @cache  # small levels often draw a subset twice
    def score(subset: tuple[str, ...], name: str) -> tuple[float, float]:
        cached, lenders = splits[name], None
        if condition == "wrong_prompt":
            lenders = wrong_prompts(cached.split, stream(protocol.seed, case.name, name))
        kl = np.zeros(2)
        for rows in cached.blocks:
            contexts = cached.contexts(case.intervention, rows, lenders)
            for context in contexts:
                runs = context.run_many([better, worse], cached.positions, receivers(subset))
                for index, logits in enumerate(runs):
                    readout = cached.read_out(rows, logits, f"In the case {case.name}, a circuit")
                    kl[index] += float(readout.kl.mean(-1).sum()) / len(contexts)
        first, second = (0.0 - kl / len(cached.split))[order].tolist()
        return first, second

    budget = protocol.levels, protocol.attempts, protocol.seed
    rows = []
    for attempt in search(list(groups), score, protocol.tolerance, *budget, case.name):
        restored = receivers(attempt.groups)
        test = list(attempt.test or (None, None))
        scores = [*list(attempt.validation)[order], *test[order]]
        names = ("validation_better", "validation_worse", "test_better", "test_worse")
        rows.append(
            {
                "level": attempt.level,
                "attempt": attempt.attempt,
                "outcome": attempt.outcome,
                **dict(zip(names, scores, strict=True)),
                "edges": sum(edges[receiver] for receiver in restored),
                "groups": attempt.groups,
                "receivers": restored,
            }
        )
    return {"eligible_groups": len(groups), "attempts": rows}
