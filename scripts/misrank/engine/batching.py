"""Batches of one length, from prompts and donors of mixed lengths."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from misrank.core.padding import length_runs
from misrank.engine.activations import batches
from misrank.models.model import Model


@dataclass(frozen=True)
class Batch:
    rows: slice  # of all the prompts
    tokens: Tensor  # [prompt, position], without padding
    donors: Tensor  # [prompt, donor position], padded
    positions: list[int]  # counted from 0, in the order asked for

    @property
    def scored(self) -> list[int]:
        return sorted(set(self.positions))


def length_batches(
    model: Model, padded: np.ndarray, batch_size: int | None, cost: int = 1
) -> list[tuple[slice, int]]:
    """Each batch's rows, and their length."""
    return [
        (slice(run.start + part.start, run.start + part.stop), length)
        for run, length in length_runs(padded)
        for part in batches(model, run.stop - run.start, length, batch_size, cost)
    ]


def donor_batches(
    model: Model,
    tokens: Tensor,
    donors: Tensor,
    positions: Sequence[int],
    batch_size: int | None,
    cost: int = 1,
) -> list[Batch]:
    return [
        Batch(rows, tokens[rows, :length], donors[rows], [p % length for p in positions])
        for rows, length in length_batches(model, tokens.numpy(), batch_size, cost)
    ]
