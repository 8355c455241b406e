"""Is a circuit minimal? What each part is worth, and what trimming costs."""

from collections.abc import Iterator

import numpy as np

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.cells import Row
from misrank.analysis.checklist.estimates import gap, measured, status_of, upper_bound
from misrank.analysis.checklist.verdict import Gap, Minimal
from misrank.analysis.measures import Interval
from misrank.core.circuit import Circuit, pruned
from misrank.examination.results import CIRCUIT, TRIMMED, LeftOut, Trimming, nodes_of

_ZERO, _UNKNOWN = Interval(0.0, 0.0, 0.0), Interval(np.nan, np.nan, np.nan)


def minimal(
    circuit: Circuit, left_out: LeftOut, trimming: Trimming, criteria: DecisionCriteria
) -> Minimal:
    confidence, margin = criteria
    live, left = pruned(circuit), int(trimming.kept.sum())
    loss = gap(trimming.test, CIRCUIT, TRIMMED, confidence)
    largest = [0.0, 0.0]  # if only dead edges go, it runs as it did
    if left < len(live):
        largest = [upper_bound(each, confidence) for each in trimming.test.gaps(CIRCUIT, TRIMMED)]

    def is_needed(component: str) -> bool:
        if component not in left_out.runs.names:
            return False
        return any(each.low > margin for each in gap(left_out.runs, CIRCUIT, component, confidence))

    spare, is_confirmed = len(circuit) - left, all(each <= margin for each in largest)
    return Minimal(
        status=status_of(
            yes=left > 0 and not spare and all(map(is_needed, circuit.components)),
            no=len(live) < len(circuit) or (spare > 0 and is_confirmed),
        ),
        spare=spare,
        dead=len(circuit) - len(live),
        loss=loss,
        largest_q_loss=largest[0],
        largest_kl_loss=largest[1],
        test_units=int(trimming.test.units.max()) + 1,
        is_confirmed=is_confirmed,
        is_too_costly=any(each.low > margin for each in loss),
        measured=measured(trimming.test, TRIMMED, confidence),
    )


def part_rows(
    circuit: Circuit, left_out: LeftOut, trimming: Trimming, confidence: float
) -> Iterator[Row]:
    """Its nodes and then its edges, each from the most needed."""
    graph, runs, trimmed = circuit.graph, left_out.runs, circuit.keeping(trimming.kept)
    nodes, edges, estimates = list(circuit.components), list[str](), {}
    if not circuit.level.of_nodes:
        mask, edges = circuit.mask, graph.edge_names(circuit.mask)
        nodes = [n.name for n in graph.nodes if mask[n.source].any() or mask[:, n.receivers].any()]
        live_edges = graph.edge_names(pruned(circuit).mask)
        estimates = dict(zip(live_edges, left_out.estimates / runs.empty_kl, strict=True))
    stays, was_run = {*trimmed.components, *(n.name for n in nodes_of(trimmed))}, set(runs.names)

    def row(component: str, kind: str) -> Row:
        if component in was_run:
            basis, effect = "run", gap(runs, CIRCUIT, component, confidence)
        elif component in estimates:
            basis, effect = "estimate", Gap(_UNKNOWN, _UNKNOWN._replace(value=estimates[component]))
        else:
            basis, effect = "dead", Gap(_ZERO, _ZERO)
        return {
            "component": component,
            "kind": kind,
            **effect.columns("effect"),
            "spare": component not in stays,
            "basis": basis,
        }

    for kind, components in (("node", nodes), ("edge", edges)):
        rows = (row(component, kind) for component in components)
        yield from sorted(rows, key=lambda row: -np.nan_to_num(row["kl_effect"]))
