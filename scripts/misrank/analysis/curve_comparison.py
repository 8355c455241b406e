"""One task's curves: which is better, which one circuit to take, and the verdict on them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from misrank.analysis import marks
from misrank.analysis.cells import Row
from misrank.analysis.decisions import (
    Contest,
    Look,
    reversed_template,
    standing,
    template_looks,
    unit_means,
)
from misrank.analysis.measures import Interval, measurement
from misrank.analysis.scope import scope_of
from misrank.analysis.size_curves import (
    AREAS,
    CHOOSING,
    REPORTING,
    SizeCurve,
    Sweeps,
    Tracing,
    area_gaps,
    curves_of,
    measures_by_unit,
    trapezoids,
)
from misrank.analysis.units import Units
from misrank.analysis.verdict import CurveFacts, CurveVerdict, NoScale, Recommendation, Scope
from misrank.core.circuit import Circuit
from misrank.core.scored import Ranking
from misrank.core.seen import fingerprints
from misrank.scoring.sweep import LISTED, Point, Sweep
from misrank.tasks.frozen import FrozenPrompts
from misrank.tasks.templates import Templates, templates_of

_OVERSHOOT = 0.1  # of a CPR, above 1, from which it is called inflated


class _ChosenPoint(NamedTuple):
    recommendation: Recommendation
    point: Point


@dataclass(frozen=True)
class CurveComparison:
    sweeps: Sweeps
    titles: Mapping[str, str]  # by name
    prompts: FrozenPrompts  # from `for_curves`
    texts: Mapping[str, list[str]]  # of the prompts, by split
    tracing: Tracing

    @cached_property
    def tables(self) -> dict[str, list[Row]]:
        ranked = [curve for curve in self._curves if curve.labels["ranking"] != LISTED]
        tables: dict[str, list[Row]] = {
            "curves": [row for curve in self._curves for row in curve.point_rows()],
            "areas": [curve.area_row() for curve in ranked],
            "curve_decisions": [],
            "area_gaps": [],
            "recommendation": list(self._recommendation_rows()),
        }
        for rivals in self._rivals.values():
            for decision in self._decisions(rivals):
                first, second = rivals[decision["first"]], rivals[decision["second"]]
                tables["curve_decisions"].append(decision)
                tables["area_gaps"] += area_gaps(first, second, decision, math.comb(len(rivals), 2))
        return tables

    @cached_property
    def verdict(self) -> CurveVerdict:
        by_magnitude = (by_name for key, by_name in self._rivals.items() if key[0] == "magnitude")
        rivals = max(by_magnitude, key=len, default={})
        confidence = self._scope.confidence
        measured = {
            name: measurement(curve.over_sizes, curve.empty_kl, confidence)
            for name, (curve, *_) in rivals.items()
        }
        decisions = self.tables["curve_decisions"]
        decisions = [d for d in decisions if d["ranking"] == "magnitude" and d["first"] in rivals]
        names = dict.fromkeys(curve.labels["name"] for curve in self._curves)
        no_scale = (
            NoScale(c.labels["intervention"], c.labels["metric"], c.intact.mean(), c.empty.mean())
            for c in self._curves
            if not c.faithfulness
        )
        return CurveVerdict(
            scope=self._scope,
            standing=standing(measured, decisions),
            curves={name: self._facts(name) for name in names},
            titles=dict(self.titles),
            metric=self._metric,
            q_level=self.tracing.q_level,
            recommendation=self._choice.recommendation if self._choice else None,
            marks=marks.of_decisions(pd.DataFrame(self.tables["area_gaps"])),
            no_scale=list({fault[:2]: fault for fault in no_scale}.values()),
        )

    def recommended(self, bos: int | None) -> Circuit | None:
        """It has seen what its scores have, and the prompts that chose it."""
        if not self._choice:
            return None
        name, point = self._choice.recommendation.name, self._choice.point
        source = self.sweeps[name]["resample"][0].source
        if not isinstance(source, Circuit):
            ranking: Ranking = "signed" if point.ranking == "signed" else "magnitude"
            source = source.on_curve(point.size, ranking)
        chose = np.isin(self._units.of_prompt, np.arange(len(self._units.sizes))[CHOOSING])
        sequences, start = [], 0
        for split in self.prompts.scored:
            rows = np.flatnonzero(chose[start : start + len(split)])
            sequences += split.sequences[[*rows, *split.donors[:, rows].flat]].tolist()
            start += len(split)
        return source.having_seen(self.prompts.seen | fingerprints(sequences, bos))

    @cached_property
    def _units(self) -> Units:
        return Units(self.prompts.units())

    @cached_property
    def _curves(self) -> list[SizeCurve]:
        return list(curves_of(self.sweeps, self._units, self.tracing))

    @cached_property
    def _templates(self) -> Templates | None:
        return templates_of(self.prompts, self.texts) if self.tracing.from_file else None

    @property
    def _any_sweep(self) -> Sweep:
        return next(iter(self.sweeps.values()))["resample"][0]

    @cached_property
    def _scope(self) -> Scope:
        sweep = self._any_sweep
        ends = measures_by_unit(sweep, np.stack([sweep.empty, sweep.intact], 1), self._units)
        empty, full = ({name: values[end] for name, values in ends.items()} for end in (0, 1))
        if sweep.competence is not None:
            full["right"], full["top_right"] = unit_means(sweep.competence, self._units.of_prompt)
        return scope_of(
            self.prompts,
            self._templates,
            count=len(self._units.of_prompt),
            empty=empty,
            full=full,
            criteria=self.tracing.standard,
        )

    @property
    def _metric(self) -> str:
        """MIB's, where the prompts allow it."""
        if self.prompts.semantic_agreement:
            return "pd"
        return "ld" if "ld" in self._any_sweep.metrics else "kl"

    # Which curve is better

    @cached_property
    def _rivals(self) -> dict[tuple[str, str], dict[str, list[SizeCurve]]]:
        """The whole curves, by ranking and level, and then by name."""
        rivals: dict[tuple[str, str], dict[str, list[SizeCurve]]] = {}
        for curve in (curve for curve in self._curves if curve.is_whole):
            by_name = rivals.setdefault((curve.labels["ranking"], curve.level), {})
            by_name.setdefault(curve.labels["name"], []).append(curve)
        return rivals

    def _decisions(self, rivals: Mapping[str, list[SizeCurve]]) -> Iterator[Row]:
        curves = [of_rival[0] for of_rival in rivals.values()]
        criteria = self.tracing.standard
        members = {name: [place] for place, name in enumerate(rivals)}
        contest = Contest("methods", members, computation={**members})
        count = len(self._units.of_prompt)

        def look(measure: str) -> Look:
            return Look(np.array([c.over_sizes[measure] for c in curves]).clip(0, 1), count)

        by_top_token = dict(contest.decide([look("top_token")], criteria))
        by_template = {}
        if self._templates:
            by_prompt = np.array([self._mean_agreement(of_rival) for of_rival in rivals.values()])
            by_template = template_looks(by_prompt, self._units.of_prompt, self._templates)
        for pair, decision in contest.decide([look("agreement")], criteria):
            yield {
                "first": pair[0],
                "second": pair[1],
                "ranking": curves[0].labels["ranking"],
                **decision.row(),
                "prompts": count,
                "margin": criteria.margin,
                "donors": self.prompts.donors,
                "top_outcome": by_top_token[pair].outcome,
                **by_top_token[pair].gap.columns("top_gap"),
                "reversed_template": reversed_template(
                    contest, pair, decision, by_template, criteria
                ),
            }

    def _mean_agreement(self, curves: list[SizeCurve]) -> np.ndarray:
        """[prompt], over the sizes."""
        (curve,) = (c for c in curves if _is_under(c, "resample", "agreement"))
        return np.clip(trapezoids(self.tracing.shares, log=True) @ curve.values, 0, 1)

    # Which circuit to take

    @cached_property
    def _choice(self) -> _ChosenPoint | None:
        """The smallest that reaches the wanted Q, or else the best, short of the whole model.

        One that is further from the model than the empty circuit comes last.
        """
        first_seeds: Sweeps = {
            name: {"resample": by_intervention["resample"][:1]}
            for name, by_intervention in self.sweeps.items()
        }
        curves = curves_of(first_seeds, self._units, self.tracing)
        candidates = [
            (curve, index)
            for curve in curves
            for index, point in enumerate(curve.points)
            if curve.labels["metric"] == "agreement" and point.size and point.share < 1
        ]
        if not candidates or len(self._units.sizes) < 2:
            return None

        def rank(candidate: tuple[SizeCurve, int]) -> tuple[bool, float, float, float]:
            curve, index = candidate
            measured = curve.measured(index, CHOOSING)
            q, share = round(measured.q.value, 12), curve.points[index].share
            return measured.kl_recovered.value < 0, -min(q, self.tracing.q_level), share, -q

        curve, index = best = min(candidates, key=rank)
        recommendation = Recommendation(
            name=curve.labels["name"],
            ranking=curve.labels["ranking"],
            level=str(curve.level),
            size=curve.points[index].size,
            reached=-rank(best)[1] >= self.tracing.q_level,
            prompts=int(self._units.sizes[REPORTING].sum()),
            measured=curve.measured(index, REPORTING),
        )
        return _ChosenPoint(recommendation, curve.points[index])

    def _recommendation_rows(self) -> Iterator[Row]:
        if self._choice:
            chosen, point = self._choice
            yield {
                "name": chosen.name,
                "ranking": chosen.ranking,
                **{key: getattr(point, key) for key in ("share", "size", "live_size")},
                "level": chosen.level,
                "q_level": self.tracing.q_level,
                "reached": chosen.reached,
                **chosen.measured.columns(),
                "fresh_prompts": chosen.prompts,
                **self._scope.columns(),
            }

    def _facts(self, name: str) -> CurveFacts:
        by_ranking = {
            curve.labels["ranking"]: curve
            for curve in self._curves
            if curve.labels["name"] == name and _is_under(curve, "resample", self._metric)
        }
        curve = by_ranking.get("magnitude") or by_ranking[LISTED]
        signed = by_ranking.get("signed", curve)
        q = curve.by_unit["agreement"].mean(-1).tolist()
        rows = {
            ranking: ranked.area_row() for ranking, ranked in by_ranking.items() if ranked.areas
        }
        ties = (point for point in curve.points if point.tied > max(1, point.size / 10))
        return CurveFacts(
            level=str(curve.level),
            q_by_size=[
                (point.share, point.size, point.live_size, point_q)
                for point, point_q in zip(curve.points, q, strict=True)
            ],
            is_listed=LISTED in by_ranking,
            is_cut_short=LISTED not in by_ranking and not curve.is_whole,
            areas={a: Interval.read(rows[by], a) for a, by in AREAS.items() if by in rows},
            overshoot=_overshoot(signed),
            seems_negated=_highest_when_small(signed) < 0.1 < 0.5 < _highest_when_small(curve),
            first_tie=next(((point.size, point.tied) for point in ties), None),
        )


def _is_under(curve: SizeCurve, intervention: str, metric: str) -> bool:
    return (curve.labels["intervention"], curve.labels["metric"]) == (intervention, metric)


def _highest_when_small(curve: SizeCurve) -> float:
    small = [index for index, point in enumerate(curve.points) if point.share <= 0.2]
    return float(curve.faithfulness.value[small].max()) if curve.faithfulness and small else np.nan


def _overshoot(curve: SizeCurve) -> float:
    if not (curve.areas and (f := curve.faithfulness)):
        return np.nan
    low, _ = f.interval(curve.tracing.standard.confidence)
    above = trapezoids(curve.tracing.shares, log=False) @ np.maximum(low - 1, 0)
    is_inflated = above > _OVERSHOOT * abs(curve.areas["cpr"].estimate.value)
    return float(f.value.max()) if is_inflated else np.nan
