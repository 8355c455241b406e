"""All that is concluded from one task's curves. docs/outputs.md describes the columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from misrank.analysis.betting import Bet
from misrank.analysis.cells import Row
from misrank.analysis.contests import Decision
from misrank.analysis.curves import Curve, Sweeps, Tracing, curves_of
from misrank.analysis.estimates import Units
from misrank.analysis.evidence import unit_means
from misrank.analysis.misranked import correct, misranked
from misrank.scoring.sweep import LISTED
from misrank.tasks.frozen import FrozenPrompts

_ORDER = {"first": 1, "second": -1}


@dataclass(frozen=True)
class Traced:
    prompts: FrozenPrompts
    tracing: Tracing
    tables: dict[str, list[Row]]


def trace(sweeps: Sweeps, prompts: FrozenPrompts, tracing: Tracing) -> Traced:
    """`prompts` are those from `for_curves`."""
    curves = list(curves_of(sweeps, Units(prompts.units()), tracing))
    tables: dict[str, list[Row]] = {
        "curves": [row for curve in curves for row in curve.point_rows()],
        "areas": [curve.area_row() for curve in curves if curve.labels["ranking"] != LISTED],
        "curve_decisions": [],
        "area_gaps": [],
    }
    rivals: dict[tuple[str, str], dict[str, list[Curve]]] = {}
    for curve in (curve for curve in curves if curve.is_whole):
        own = rivals.setdefault((curve.labels["ranking"], curve.level), {})
        own.setdefault(curve.labels["name"], []).append(curve)
    for by_name in rivals.values():
        for first, second in combinations(by_name.values(), 2):
            decision = _decision(first[0], second[0], len(by_name)) | {"donors": prompts.donors}
            tables["curve_decisions"].append(decision)
            tables["area_gaps"] += _gaps(first, second, decision, math.comb(len(by_name), 2))
    return Traced(prompts, tracing, tables)


def _decision(a: Curve, b: Curve, contestants: int) -> Row:
    (differences,) = unit_means((a.mean_q - b.mean_q)[None], a.units.of_prompt)
    bet, prompts = Bet(differences.clip(-1, 1), a.tracing.standard, contestants), len(a.empty)
    return {
        "first": a.labels["name"],
        "second": b.labels["name"],
        "ranking": a.labels["ranking"],
        **Decision(bet, prompts, False).row(),
        "prompts": prompts,
        "margin": a.tracing.standard.margin,
    }


def _gaps(first: Sequence[Curve], second: Sequence[Curve], by_q: Row, pairs: int) -> Iterator[Row]:
    for a, b in zip(first, second, strict=True):
        confidence = 1 - (1 - a.tracing.standard.confidence) / pairs  # Bonferroni's
        for name, area in a.areas.items() if b.areas else ():
            gap, (low, high) = area.gap(b.areas[name], confidence)
            tie = a.tracing.tolerance.margin(area.estimate.value, b.areas[name].estimate.value)
            seen = area.better * np.sign(gap) * (abs(gap) > tie)
            real = area.better * (int(low > tie) - int(high < -tie))
            orders = _ORDER.get(by_q["outcome"], 0), real
            verdict = "agrees" if correct(*orders) else "undecided"
            yield {
                **{key: by_q[key] for key in ("first", "second", "ranking")},
                **{key: a.labels[key] for key in ("intervention", "metric")},
                "area": name,
                "outcome": ("undecided", "first", "second")[real],
                "gap": gap,
                "gap_low": low,
                "gap_high": high,
                "q_gap": by_q["gap"],
                "same_order": not misranked(np.sign(by_q["gap"]), seen),
                "verdict": "misranks" if misranked(*orders) else verdict,
            }
