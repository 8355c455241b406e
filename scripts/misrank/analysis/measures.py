"""The three measures of a user's circuit, with intervals over independent units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from misrank.analysis.cells import Row
from misrank.analysis.units import Estimate, Units
from misrank.core.tolerance import Floats
from misrank.scoring.outputs import LEAST_KL


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def columns(self, name: str) -> Row:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    @classmethod
    def read(cls, row: Row, name: str) -> "Interval":
        return cls(*(float(row[name + end]) for end in ("", "_low", "_high")))


@dataclass(frozen=True)
class Measurement:
    q: Interval
    top_token: Interval
    kl_recovered: Interval

    @property
    def is_further_than_empty(self) -> bool:
        """From the model, by KL, and beyond noise."""
        return self.kl_recovered.high < 0

    def columns(self) -> Row:
        return {k: v for name, ends in vars(self).items() for k, v in ends.columns(name).items()}


def measurement(by_unit: Mapping[str, Floats], empty_kl: Floats, confidence: float) -> Measurement:
    """Each array is [unit]. Even where all units agree, others may not, so no width is zero."""
    units = Units(np.arange(len(empty_kl)))

    def interval(estimate: Estimate, lowest: float) -> Interval:
        low, high = estimate.interval(confidence, least=units.unseen(confidence))
        if np.isnan(value := float(estimate.value)):
            return Interval(value, value, value)
        # One unit has no spread, and then nothing is ruled out.
        return Interval(value, float(np.fmax(low, lowest)), float(np.fmin(high, 1)))

    recovered = Interval(np.nan, np.nan, np.nan)
    if abs(empty_kl.mean()) >= LEAST_KL:
        recovered = interval(units.mean(empty_kl - by_unit["kl"]) / units.mean(empty_kl), -np.inf)
    return Measurement(
        q=interval(units.mean(by_unit["agreement"]), 0),
        top_token=interval(units.mean(by_unit["top_token"]), 0),
        kl_recovered=recovered._replace(value=recovered.value + 0.0),  # never −0
    )
