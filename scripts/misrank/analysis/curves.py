"""Faithfulness and Q against size, from each prompt's scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from misrank.analysis.areas import AREAS, Area, areas, trapezoids
from misrank.analysis.betting import Standard
from misrank.analysis.cells import Row
from misrank.analysis.estimates import Estimate, Units
from misrank.core.interventions import Intervention
from misrank.core.tolerance import Floats, Tolerance
from misrank.scoring.sweep import Point, Sweep

Sweeps = Mapping[str, Mapping[Intervention, Sequence[Sweep]]]  # by name; a method has one a seed


class Tracing(NamedTuple):
    shares: list[float]
    q_level: float
    standard: Standard
    tolerance: Tolerance
    from_file: bool


@dataclass(frozen=True)
class Curve:
    """Of one ranking, intervention and metric. Arrays end in the prompts."""

    labels: dict[str, str]
    level: str
    points: list[Point]
    values: Floats  # [point, prompt]
    empty: Floats
    intact: Floats
    agreement: Floats  # [point, prompt], under resampling
    units: Units
    tracing: Tracing

    @property
    def is_whole(self) -> bool:
        return [point.share for point in self.points] == self.tracing.shares

    @cached_property
    def faithfulness(self) -> Estimate | None:
        """None unless the intact model clearly beats the empty circuit."""
        gap = self.units.mean(self.intact - self.empty)
        tie = self.tracing.tolerance.margin(self.intact.mean(), self.empty.mean())
        if not gap.interval(self.tracing.standard.confidence)[0] > tie:
            return None
        return self.units.mean(self.values - self.empty) / gap

    @cached_property
    def areas(self) -> dict[str, Area]:
        if self.faithfulness and self.is_whole:
            return areas(self.faithfulness, self.tracing.shares)
        return {}

    @property
    def mean_q(self) -> Floats:
        """[prompt]: over log p, so that small circuits count as much as large ones."""
        return trapezoids(self.tracing.shares, log=True) @ self.agreement

    def point_rows(self) -> Iterator[Row]:
        confidence, q = self.tracing.standard.confidence, self.units.mean(self.agreement)
        # Even where all prompts agree, other ones may not.
        unseen = self.units.unseen(confidence) * np.array([p.share < 1 for p in self.points])
        columns = {"faithfulness": np.full((3, len(self.points)), np.nan)}
        if f := self.faithfulness:
            is_bounded = self.labels["metric"] == "agreement"
            least = is_bounded * unseen / (self.intact - self.empty).mean()
            columns["faithfulness"] = np.array([f.value, *f.interval(confidence, least)])
        columns["q"] = np.array([q.value, *q.interval(confidence, unseen).clip(0, 1)])
        for index, point in enumerate(self.points):
            yield {
                **self.labels,
                **{key: getattr(point, key) for key in ("share", "size", "live_size")},
                **{k: v for name, own in columns.items() for k, v in _ends(name, *own[:, index])},
                "score": self.values[index].mean(),
                "empty_score": self.empty.mean(),
                "intact_score": self.intact.mean(),
                "tied": point.tied,
                "level": self.level,
                "prompts": len(self.empty),
            }

    def area_row(self) -> Row:
        row: Row = dict(self.labels)
        for name in AREAS:
            if area := self.areas.get(name):
                low, high = area.interval(self.tracing.standard.confidence)
                floor = 0 if area.better < 0 else -np.inf
                row.update(_ends(name, float(area.estimate.value), max(floor, low), high))
            else:
                row.update(_ends(name, np.nan, np.nan, np.nan))
        q = zip(self.points, self.agreement.mean(-1).round(12), strict=True)
        return row | {
            "mean_q": self.mean_q.mean() if self.is_whole else np.nan,
            "size_for_q": next((p.size for p, own in q if own >= self.tracing.q_level), pd.NA),
            "q_level": self.tracing.q_level,
        }


def curves_of(sweeps: Sweeps, units: Units, tracing: Tracing) -> Iterator[Curve]:
    for name, by_intervention in sweeps.items():
        means = {intervention: _averaged(own) for intervention, own in by_intervention.items()}
        base = means["resample"]
        agreement = base.values[base.metrics.index("agreement")]
        for ranking in dict.fromkeys(point.ranking for point in base.points):
            at = [index for index, point in enumerate(base.points) if point.ranking == ranking]
            points = [base.points[index] for index in at]
            for intervention, own in means.items():
                for m, metric in enumerate(own.metrics):
                    labels = {"name": name, "ranking": ranking}
                    labels |= {"intervention": intervention, "metric": metric}
                    arrays = own.values[m, at], own.empty[m], own.intact[m], agreement[at]
                    yield Curve(labels, base.level, points, *arrays, units, tracing)


def _averaged(seeds: Sequence[Sweep]) -> Sweep:
    """Over a method's seeds, at the sizes that all of them reached."""
    places = [{point[:3]: index for index, point in enumerate(own.points)} for own in seeds]
    common = [key for key in places[0] if all(key in own for own in places)]
    both = [(own, [at[key] for key in common]) for own, at in zip(seeds, places, strict=True)]
    counts = np.mean([[own.points[index][3:] for index in at] for own, at in both], axis=0)
    points = [Point(*key, *map(round, own)) for key, own in zip(common, counts, strict=True)]
    values = np.mean([own.values[:, at] for own, at in both], axis=0)
    return replace(seeds[0], points=points, values=values)


def _ends(name: str, *values: float) -> Iterator[tuple[str, float]]:
    return zip((name, f"{name}_low", f"{name}_high"), values, strict=True)
