"""Is a circuit enough, is it needed, does it carry over, and is it stable?"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.cells import Row
from misrank.analysis.checklist.estimates import (
    gap,
    gap_between,
    mean_interval,
    measured,
    status_of,
)
from misrank.analysis.checklist.verdict import CarriesOver, Enough, Gap, Needed, Stable
from misrank.analysis.decisions import unit_means
from misrank.core.circuit import Circuit, pruned
from misrank.examination.results import (
    CIRCUIT,
    CORE,
    EMPTY,
    FULL,
    Behaviour,
    Elsewhere,
    Runs,
    core_of,
    of_one_level,
)
from misrank.tasks.frozen import Choice


class Levels(NamedTuple):
    """That a circuit must reach, to be enough."""

    q: float  # times the full graph's
    kl: float


def enough(behaviour: Behaviour, levels: Levels, confidence: float) -> Enough:
    runs, rivals = behaviour.validation.then(behaviour.test), behaviour.against_random
    own = measured(runs, CIRCUIT, confidence)
    wanted_q = levels.q * runs.by_unit(FULL)["agreement"].mean()

    def merit(name: str) -> tuple[float, float]:
        by_unit = rivals.by_unit(name)
        return round(by_unit["agreement"].mean(), 12), by_unit["kl"].mean()

    randoms = [merit(name) for name in rivals.names if name not in (EMPTY, CIRCUIT)]
    return Enough(
        status=status_of(
            yes=own.q.low >= wanted_q and own.kl_recovered.low >= levels.kl,
            no=own.q.high < wanted_q or own.kl_recovered.high < levels.kl,
        ),
        measured=own,
        q_level=levels.q,
        kl_level=levels.kl,
        rank=1 + sum(random >= merit(CIRCUIT) for random in randoms),
        randoms=len(randoms),
        best_random_q=float(max(randoms)[0]),
    )


def needed(behaviour: Behaviour, criteria: DecisionCriteria) -> Needed:
    """It must be missed more than random circuits are."""
    units, full = behaviour.test.units, behaviour.test.by_prompt(FULL)["agreement"]
    lost, control = (
        unit_means((full - without)[None], units)[0]
        for without in (behaviour.complement, behaviour.random_complement)
    )
    necessity, beyond_control = (
        mean_interval(values, criteria.confidence) for values in (lost, lost - control)
    )
    return Needed(
        status=status_of(
            yes=min(necessity.low, beyond_control.low) > 0, no=necessity.high < criteria.margin
        ),
        necessity=necessity,
        control=float(control.mean()),
        beyond_control=beyond_control,
    )


def carries_over(
    here: Runs,
    choice: Choice,
    elsewhere: Elsewhere,
    place: int,
    file: str,
    criteria: DecisionCriteria,
) -> CarriesOver:
    there, share = elsewhere.runs, "agreement" if elsewhere.choice == choice else "top_token"
    change = gap_between(there, here, (str(place), CIRCUIT), share, criteria.confidence)
    return CarriesOver(
        status=status_of(
            yes=all(each.low >= -criteria.margin for each in change),
            no=any(each.high < -criteria.margin for each in change),
        ),
        file=file,
        prompts=len(there.units),
        measured=measured(there, str(place), criteria.confidence),
        gap=change,
        by_top_token=share == "top_token",
    )


def overlap_rows(circuits: Mapping[str, Circuit]) -> Iterator[Row]:
    """Chance keeps as many edges from each source, or as many heads and MLPs."""
    alike = dict(zip(circuits, of_one_level(list(circuits.values())), strict=True))
    for (first, a), (second, b) in combinations(alike.items(), 2):
        kinds = a.level.kinds(a.graph)
        of_a, of_b, of_all = (np.bincount(kinds, kept) for kept in (a.kept, b.kept, None))
        shared, larger = int((a.kept & b.kept).sum()), max(len(a), len(b), 1)
        yield {
            "first": first,
            "second": second,
            "first_size": len(a),
            "second_size": len(b),
            "shared": shared,
            "overlap": shared / larger,
            "chance_overlap": float((of_a * of_b / of_all.clip(1)).sum()) / larger,
        }


def stable(
    name: str, circuits: Mapping[str, Circuit], runs: Runs, criteria: DecisionCriteria
) -> Stable:
    """It is, if what all the circuits share does as well. `runs` has it and that core."""
    rows = [row for row in overlap_rows(circuits) if name in (row["first"], row["second"])]
    core = core_of(list(circuits.values()))
    loss: Gap = gap(runs, CIRCUIT, CORE, criteria.confidence)
    is_shared = len(pruned(core)) > 0 and all(r["overlap"] > r["chance_overlap"] for r in rows)
    return Stable(
        status=status_of(
            yes=all(row["overlap"] == 1 for row in rows)
            or (is_shared and all(each.high <= criteria.margin for each in loss)),
            no=not len(pruned(core)) or any(each.low > criteria.margin for each in loss),
        ),
        circuits=len(circuits),
        level=str(core.level),
        overlap=float(np.mean([row["overlap"] for row in rows])),
        by_chance=float(np.mean([row["chance_overlap"] for row in rows])),
        core=len(core),
        measured=measured(runs, CORE, criteria.confidence),
        loss=loss,
    )
