"""Is a circuit complete? How it and the model differ once the same nodes are knocked out."""

from collections.abc import Iterator

import numpy as np

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.cells import Row
from misrank.analysis.checklist.estimates import gap, status_of
from misrank.analysis.checklist.verdict import Complete, Gap
from misrank.core.circuit import Circuit
from misrank.examination.results import (
    NOTHING,
    TOGETHER,
    KnockOuts,
    Runs,
    in_circuit,
    in_model,
    is_the_model,
    knocked_sets,
)


def complete(circuit: Circuit, knocked: KnockOuts, criteria: DecisionCriteria) -> Complete:
    """The worst set was chosen on the validation prompts, so its test needs no correction."""
    confidence, margin = criteria
    test, worst = knocked.test, knocked.worst
    lead = gap(test, in_model(worst), in_circuit(worst), confidence)
    is_whole = is_the_model(circuit)
    tried = knocked_sets(knocked.tried)
    was_confirmed = len(knocked_sets(test)) == len(tried)
    leads = {
        tuple(nodes): gap(test, in_model(nodes), in_circuit(nodes), confidence)
        for nodes in knocked_sets(test)
    }
    doubtful = [
        nodes
        for nodes, both in leads.items()
        if not all(-margin <= each.low <= each.high <= margin for each in both)
    ]
    doubt = max(doubtful, key=lambda nodes: abs(leads[nodes].q.value), default=())
    return Complete(
        status=status_of(
            yes=is_whole or (was_confirmed and not doubtful),
            no=lead.q.low > margin or lead.q.high < -margin,
        ),
        is_the_model=is_whole,
        sets=len(tried) - 1,
        worst=worst,
        model_q=_q(test, in_model(worst)),
        circuit_q=_q(test, in_circuit(worst)),
        gap=lead,
        unharmed_gap=_q(test, in_model([])) - _q(test, in_circuit([])),
        doubt=(list(doubt), leads[doubt].q) if doubt and list(doubt) != worst else None,
        missing=knocked.named,
        closed=_closed(test, worst, TOGETHER, confidence) if knocked.named else None,
    )


def completeness_rows(knocked: KnockOuts, confidence: float) -> Iterator[Row]:
    """Those of the test prompts come first, and then the largest gaps."""
    for split, runs in (("test", knocked.test), ("validation", knocked.tried)):
        rows = []
        for nodes in knocked_sets(runs):
            lead = gap(runs, in_model(nodes), in_circuit(nodes), confidence)
            row = {
                "nodes": " ".join(nodes) or NOTHING,
                "circuit_q": _q(runs, in_circuit(nodes)),
                "model_q": _q(runs, in_model(nodes)),
                **lead.q.columns("gap"),
                **lead.kl.columns("kl_gap"),
                "split": split,
                "prompts": len(runs.units),
            }
            rows.append(row)
        yield from sorted(rows, key=lambda row: -abs(row["gap"]))


def missing_rows(knocked: KnockOuts, confidence: float) -> Iterator[Row]:
    def row(runs: Runs, run: str, component: str, split: str) -> Row:
        kind = "edge" if "->" in run else "node"
        return {
            "nodes": " ".join(knocked.worst) or NOTHING,
            "component": component,
            "kind": "together" if run == TOGETHER else kind,
            **_closed(runs, knocked.worst, run, confidence).columns("closed"),
            "split": split,
            "prompts": len(runs.units),
        }

    if knocked.named:
        yield row(knocked.test, TOGETHER, " ".join(knocked.named), "test")
    runs = knocked.tried + knocked.added
    rows = [row(runs, name, name, "validation") for name in knocked.added.names[1:]]
    yield from sorted(rows, key=lambda row: -np.nansum([row["q_closed"], row["kl_closed"]]))


def _q(runs: Runs, name: str) -> float:
    return float(runs.by_unit(name)["agreement"].mean())


def _closed(runs: Runs, worst: list[str], name: str, confidence: float) -> Gap:
    """How far an addition moves the circuit towards the model, which can also be the worse."""
    if runs.lead(in_model(worst), in_circuit(worst)) < 0:
        return gap(runs, in_circuit(worst), name, confidence)
    return gap(runs, name, in_circuit(worst), confidence)
