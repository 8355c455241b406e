"""Measures and gaps from `Runs`, with intervals over their units."""

import numpy as np

from misrank.analysis.checklist.verdict import Gap, Status
from misrank.analysis.measures import Interval, Measurement, measurement
from misrank.analysis.units import Estimate, Units
from misrank.core.seeding import stream
from misrank.core.tolerance import Floats
from misrank.examination.results import EMPTY, Runs

_DRAWS = 4000
_AT_ONCE = 250


def measured(runs: Runs, name: str, confidence: float) -> Measurement:
    return measurement(runs.by_unit(name), runs.by_unit(EMPTY)["kl"], confidence)


def interval(estimate: Estimate, confidence: float, least: float = 0) -> Interval:
    low, high = estimate.interval(confidence, least)
    return Interval(float(estimate.value) + 0.0, float(low), float(high))  # never −0


def mean_interval(by_unit: Floats, confidence: float, most: float = 1) -> Interval:
    """Where all units agree, others may not, so its width is never zero."""
    units = Units(np.arange(len(by_unit)))
    value, low, high = interval(units.mean(by_unit), confidence, units.unseen(confidence))
    if np.isnan(value):
        return Interval(value, value, value)
    return Interval(value, float(np.fmax(low, -most)), float(np.fmin(high, most)))


def gap(runs: Runs, first: str, second: str, confidence: float) -> Gap:
    """How far the first is ahead."""
    q, kl = runs.gaps(first, second)
    return Gap(mean_interval(q, confidence), mean_interval(kl, confidence, most=np.inf))


def gap_between(
    first: Runs, second: Runs, names: tuple[str, str], share: str, confidence: float
) -> Gap:
    """The same on prompts that share no unit. `share` names the measure that stands for Q."""
    estimates, least = [], 0.0
    for runs, name in zip((first, second), names, strict=True):
        own, empty = runs.by_unit(name), runs.by_unit(EMPTY)["kl"]
        units = Units(np.arange(len(empty)))
        scale = units.mean(empty if np.isfinite(runs.empty_kl) else empty * np.nan)
        estimates.append((units.mean(own[share]), units.mean(empty - own["kl"]) / scale))
        least = max(least, units.unseen(confidence))
    q, kl = (
        interval(a.minus_independent(b), confidence, least) for a, b in zip(*estimates, strict=True)
    )
    return Gap(q, kl)


def upper_bound(losses: Floats, confidence: float) -> float:
    """Of the mean, by Gaffke's (2005) method, which is Clopper and Pearson's for zeros and ones.

    It draws weights for the units and for one more, whose loss is 1 or the largest that was seen.
    So it allows for a rare, large loss, which a normal interval would miss.
    """
    if np.isnan(losses).any():
        return np.nan
    values, counts = np.unique([*losses, max(1, losses.max())], return_counts=True)
    rng = stream(0, "upper bound")
    means = [rng.dirichlet(counts, _AT_ONCE) @ values for _ in range(_DRAWS // _AT_ONCE)]
    return float(np.quantile(means, confidence))


def status_of(yes: bool, no: bool) -> Status:
    return "yes" if yes else "no" if no else "unclear"
