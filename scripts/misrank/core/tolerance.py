"""When two values tie."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Order = NDArray[np.int8]  # 1 if the first is larger, -1 if the second is, 0 for a tie


class Tolerance(NamedTuple):
    atol: float
    rtol: float

    def margin(self, a: Floats | float, b: Floats | float) -> Floats:
        return self.atol + self.rtol * np.maximum(np.abs(a), np.abs(b))

    def order(self, a: Floats, b: Floats) -> Order:
        difference, margin = a - b, self.margin(a, b)
        return (difference > margin).astype(np.int8) - (difference < -margin)


BFLOAT16 = Tolerance(0.02, 0.02)  # the least in that precision; benchmarks/precision.py says why


def at_least(gap_pp: Floats, threshold_pp: float) -> NDArray[np.bool_]:
    """A gap in Q of exactly 5 pp can come out as 4.999999999999993, and must still count."""
    return gap_pp >= threshold_pp - 1e-9
