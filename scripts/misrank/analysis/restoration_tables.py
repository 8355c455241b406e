"""The restoration tables. docs/outputs.md describes their columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import binomtest

from misrank.analysis.cells import Row, ratio
from misrank.analysis.pairs import PAIR_TYPES
from misrank.core.interventions import INTERVENTIONS
from misrank.restoration.cases import CONDITIONS, Case, Pair

CASE_COLUMNS = "suite task better worse intervention condition deficit_pp attempts flipped"
_SUCCESSES = ["confirmed", "unconfirmed"]
ANY = "any"  # in place of a level


@dataclass(frozen=True)
class Searched:
    """One case under one condition."""

    labels: Row  # its suite, task and weights
    case: Case
    condition: str
    eligible_groups: int
    attempts: Sequence[Mapping[str, Any]]

    @property
    def pair(self) -> Pair:
        is_control = self.condition == "correct_pair"
        return self.case.control if is_control and self.case.control else self.case.pair

    @property
    def key(self) -> Row:
        own = self.labels | {"better": self.pair.better, "worse": self.pair.worse}
        return own | {"intervention": self.case.intervention, "condition": self.condition}

    def having(self, outcomes: Sequence[str], level: float | str) -> list[Mapping[str, Any]]:
        return [a for a in self.attempts if a["outcome"] in outcomes and level in (ANY, a["level"])]

    def confirmed(self, level: float | str = ANY) -> list[Mapping[str, Any]]:
        return self.having(["confirmed"], level)


def cases(searches: Sequence[Searched]) -> Iterator[Row]:
    for one in searches:
        confirmed = one.confirmed()
        smallest = confirmed[-1] if confirmed else {}
        yield one.key | {
            "deficit_pp": one.pair.deficit_pp,
            "attempts": len(one.attempts),
            "flipped": bool(confirmed),
            "case": one.case.name,
            "pair_type": one.pair.pair_type,
            "margin": one.pair.margin,
            "eligible_groups": one.eligible_groups,
            "level": smallest.get("level", ""),
            "groups": " ".join(smallest.get("groups", ())),
            "receivers": " ".join(smallest.get("receivers", ())),
            "edges": smallest.get("edges", ""),
        }


def attempts(searches: Sequence[Searched]) -> Iterator[Row]:
    for one in searches:
        for attempt in one.attempts:
            lists = {key: " ".join(attempt[key]) for key in ("groups", "receivers")}
            yield one.key | {"case": one.case.name, **attempt, **lists}


def summary(
    searches: Sequence[Searched], levels: Sequence[float], confidence: float
) -> Iterator[Row]:
    restored = {one.case.name: one for one in searches if one.condition == "restore"}
    for (labels, scope), condition, level in product(_scopes(searches), CONDITIONS, [ANY, *levels]):
        own = [one for one in scope if one.condition == condition]
        row = labels | {"condition": condition, "level": level}
        yield row | _counts(own, level, confidence) | _against(own, restored, level)


def _scopes(searches: Sequence[Searched]) -> Iterator[tuple[Row, list[Searched]]]:
    """Each suite, and all together if their weights are of one kind; whole, then in parts."""
    suites = dict.fromkeys((one.labels["suite"], one.labels["weights"]) for one in searches)
    kinds = {weights for _, weights in suites}
    for suite, weights in [*suites, *[("all", *kinds)] * (len(suites) > 1 and len(kinds) == 1)]:
        parts = [("all", "all"), *((i, "all") for i in INTERVENTIONS)]
        for intervention, pair_type in [*parts, *(("all", p) for p in PAIR_TYPES)]:
            scope = [
                one
                for one in searches
                if suite in ("all", one.labels["suite"])
                and intervention in ("all", one.case.intervention)
                and pair_type in ("all", one.case.pair.pair_type)
            ]
            labels = {"suite": suite, "weights": weights}
            yield labels | {"intervention": intervention, "pair_type": pair_type}, scope


def _counts(own: Sequence[Searched], level: Any, confidence: float) -> Row:
    flipped = [one for one in own if one.confirmed(level)]
    smallest = [one.confirmed(level)[-1] for one in flipped]
    has_logits = [["logits" in a["groups"] for a in one.confirmed(level)] for one in flipped]
    low, high = wilson(len(flipped), len(own), confidence)

    def signed_deficit(searches: Sequence[Searched]) -> float:
        """Q(not preferred) − Q(preferred) before the search. A flip negates it."""
        gaps = [s.pair.deficit_pp * (-1 if s.condition == "correct_pair" else 1) for s in searches]
        return ratio(sum(gaps), len(gaps))

    def median(values: Sequence[float]) -> float:
        return float(np.median(values)) if values else np.nan

    return {
        "cases": len(own),
        "flipped_on_validation": sum(bool(s.having(_SUCCESSES, level)) for s in own),
        "flipped": len(flipped),
        "rate": ratio(len(flipped), len(own)),
        "rate_low": low,
        "rate_high": high,
        "with_logits": sum(map(any, has_logits)),
        "only_with_logits": sum(map(all, has_logits)),
        "median_groups": median([len(attempt["groups"]) for attempt in smallest]),
        "median_edges": median([attempt["edges"] for attempt in smallest]),
        "median_margin": median([one.pair.margin for one in own]),
        "deficit_before_pp": signed_deficit(own),
        "flipped_deficit_before_pp": signed_deficit(flipped),
        "flipped_deficit_after_pp": -signed_deficit(flipped),
    }


def _against(own: Sequence[Searched], restored: Mapping[str, Searched], level: Any) -> Row:
    """A control beside the real restoration, case by case."""
    outcomes = [
        (bool(restored[one.case.name].confirmed(level)), bool(one.confirmed(level)))
        for one in own
        if one.condition != "restore"
    ]
    if not outcomes:
        return dict.fromkeys(("only_restore", "only_control", "p_value"), "")
    wins, losses = outcomes.count((True, False)), outcomes.count((False, True))
    return {"only_restore": wins, "only_control": losses, "p_value": sign_test(wins, losses)}


def wilson(successes: int, total: int, confidence: float) -> tuple[float, float]:
    """Wilson's interval for a share, which stays sensible at 0 and at 1."""
    if not total:
        return np.nan, np.nan
    low, high = binomtest(successes, total).proportion_ci(confidence, "wilson")
    return float(low), float(high)


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value that both are equally likely (McNemar's test)."""
    return float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
