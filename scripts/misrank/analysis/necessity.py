"""How much the model needs a circuit, beside random circuits of its size."""

import numpy as np

from misrank.analysis.cells import Row
from misrank.analysis.estimates import Units
from misrank.core.tolerance import Floats
from misrank.scoring.scores import Controls


def necessity(intact: Floats, controls: Controls, units: Units, confidence: float) -> Row:
    """`intact` is the full circuit's agreement on each test prompt."""
    lost = units.mean(intact - controls.complement)
    low, high = np.clip(lost.interval(confidence, least=units.unseen(confidence)), -1, 1)
    return {
        "necessity": float(lost.value),
        "necessity_low": low,
        "necessity_high": high,
        "random_q": controls.random.mean(),
        "random_necessity": (intact - controls.random_complement).mean(),
    }
