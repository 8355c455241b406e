"""MIB's two areas under a curve of faithfulness, over the share p and over its logarithm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from misrank.analysis.estimates import Estimate
from misrank.core.tolerance import Floats

AREAS = ("cpr", "cmd", "cpr_log", "cmd_log")
_NEAR = 3  # standard errors, within which a point may truly lie on either side of 1


@dataclass(frozen=True)
class Area:
    estimate: Estimate
    better: int  # 1 if a larger one is better, and otherwise −1
    bias: float = 0  # the most that noise alone adds to it

    def interval(self, confidence: float) -> Floats:
        return self.estimate.interval(confidence) - [self.bias, 0]

    def gap(self, other: "Area", confidence: float) -> tuple[float, Floats]:
        paired = self.estimate - other.estimate
        return float(paired.value), paired.interval(confidence) + np.array([-self.bias, other.bias])


def trapezoids(shares: Sequence[float], log: bool) -> Floats:
    """Each point's weight. Over log p they add up to 1, so that the area is a mean."""
    x = np.log(shares) / np.log(shares[-1] / shares[0]) if log else np.array(shares)
    return np.trapezoid(np.eye(len(x)), x)


def areas(faithfulness: Estimate, shares: Sequence[float]) -> dict[str, Area]:
    distance, error = faithfulness.value - 1, faithfulness.error
    from_one = Estimate(
        np.abs(distance), np.where(distance < 0, -1, 1)[:, None] * faithfulness.parts
    )
    # Noise to either side of 1 counts as distance, and by most where the truth is 1.
    bias = np.sqrt(2 / np.pi) * error * (from_one.value < _NEAR * error)
    found = {}
    for suffix, log in (("", False), ("_log", True)):
        weights = trapezoids(shares, log)
        found[f"cpr{suffix}"] = Area(faithfulness.weighted(weights), 1)
        found[f"cmd{suffix}"] = Area(from_one.weighted(weights), -1, float(weights @ bias))
    return found
