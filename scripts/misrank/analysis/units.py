"""Means over prompts, and how they would vary if their independent units were drawn again.

Each estimate carries every unit's first-order part in its error. Sums and differences of estimates
are therefore paired, as in a bootstrap that resamples the same units for all, but need no draws.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from misrank.core.tolerance import Floats


@dataclass(frozen=True)
class Estimate:
    value: Floats  # [...]
    parts: Floats  # [..., unit]

    def __getitem__(self, index: object) -> "Estimate":
        return Estimate(self.value[index], self.parts[index])  # type: ignore[call-overload]

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.parts - other.parts)

    def minus_independent(self, other: "Estimate") -> "Estimate":
        """One of other units."""
        return Estimate(self.value - other.value, np.concatenate([self.parts, -other.parts], -1))

    def __truediv__(self, other: "Estimate") -> "Estimate":
        """By a single number."""
        ratio = self.value / other.value
        return Estimate(ratio, (self.parts - ratio[..., None] * other.parts) / other.value)

    def weighted(self, weights: Floats) -> "Estimate":
        """The sum over the first axis."""
        return Estimate(weights @ self.value, weights @ self.parts)

    @property
    def error(self) -> Floats:
        count = self.parts.shape[-1]
        return np.sqrt((self.parts**2).sum(-1) * (count / (count - 1) if count > 1 else np.nan))

    def interval(self, confidence: float, least: Floats | float = 0) -> Floats:
        """[low or high, ...]: Student's, and at least `least` either way."""
        half = stdtrit(self.parts.shape[-1] - 1, (1 + confidence) / 2) * self.error
        return self.value + np.multiply.outer([-1, 1], np.maximum(half, least))


class Units:
    def __init__(self, unit: NDArray[np.int64]) -> None:
        self.of_prompt, self.sizes = unit, np.bincount(unit)

    def mean(self, values: Floats) -> Estimate:
        """Over the last axis, which is the prompts."""
        mean = values.mean(-1)
        parts = np.zeros((len(self.sizes), *values.shape[:-1]))
        np.add.at(parts, self.of_prompt, np.moveaxis(values - mean[..., None], -1, 0))
        return Estimate(mean, np.moveaxis(parts, 0, -1) / values.shape[-1])

    def unseen(self, confidence: float) -> float:
        """The share of units that may be unlike all those in the sample."""
        return 1 - ((1 - confidence) / 2) ** (1 / len(self.sizes))
