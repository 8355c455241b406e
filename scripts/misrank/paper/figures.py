"""The figures that the paper states, and how ours are judged against them."""

import csv
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from misrank.analysis.bootstrap import interval
from misrank.core.tolerance import Floats


@dataclass(frozen=True)
class Figure:
    """A row of figures.csv. An empty field is no restriction."""

    figure: str
    paper: str
    measure: str
    suite: str
    task: str
    method: str  # or `discovery`, for all four
    pair_type: str
    intervention: str
    metric: str
    band: str
    level: str


_LINES = Path(__file__).with_suffix(".csv").read_text("utf-8").splitlines()
FIGURES = [Figure(**row) for row in csv.DictReader(x for x in _LINES if not x.startswith("#"))]


class Estimate(NamedTuple):
    ours: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def of(cls, sample: Floats, confidence: float) -> Self:
        """From the observed value and then its draws, in some of which it may be undefined."""
        if math.isnan(ours := float(sample[0])):
            return cls()
        low, high = interval(sample[~np.isnan(sample)], confidence).tolist()
        # Resampling adds ties in Q, which can put the whole interval to one side.
        return cls(ours, min(low, ours), max(high, ours))

    @property
    def widened(self) -> tuple[float, float]:
        """The paper's figure is one sample too, which doubles the variance of the difference."""
        low, high = (self.ours + math.sqrt(2) * (end - self.ours) for end in (self.low, self.high))
        return low, high

    def status(self, paper: float) -> str:
        low, high = self.widened
        return "agrees" if low - 1e-9 <= paper <= high + 1e-9 else "differs"
