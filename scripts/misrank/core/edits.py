"""Controlled edits: candidates that swap some of a reference's components for others."""

import math
from fractions import Fraction
from typing import Literal

import numpy as np

from misrank.core.circuit import Circuit

Band = Literal["one"] | float  # a single swap, or a share of the reference


def band_label(band: Band) -> str:
    return "one" if band == "one" else f"{100 * band:.10g}%"


def band_of(label: str) -> Band:
    return "one" if label == "one" else float(Fraction(label.removesuffix("%")) / 100)


def swap_count(band: Band, size: int) -> int:
    if band == "one":
        return 1
    # In floating point, a product that should be exactly x.5 can fall just below it.
    return max(1, math.floor(Fraction(str(band)) * size + Fraction(1, 2)))


def attainable(swaps: int, size: int, universe: int) -> bool:
    return swaps <= min(size, universe - size)


def edit(reference: Circuit, swaps: int, seed: int) -> Circuit:
    """Remove `swaps` kept components and add as many others, both uniformly."""
    rng = np.random.default_rng(seed)
    kept = reference.kept.copy()
    kept[rng.choice(np.flatnonzero(reference.kept), swaps, replace=False)] = False
    kept[rng.choice(np.flatnonzero(~reference.kept), swaps, replace=False)] = True
    return Circuit(reference.graph, reference.level, kept)
