"""Prompts of mixed lengths share one array, padded on the right. A model never sees the padding."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

PAD = -1


def pad(rows: Sequence[Sequence[int]]) -> NDArray[np.int64]:
    padded = np.full((len(rows), max(map(len, rows), default=0)), PAD, dtype=np.int64)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded


def lengths(padded: NDArray[np.int64]) -> NDArray[np.int64]:
    return (padded != PAD).sum(-1)


def unpad(padded: NDArray[np.int64]) -> NDArray[np.int64]:
    """Rows of one length, without their padding."""
    return padded[:, : lengths(padded[0])]


def row_keys(padded: NDArray[np.int64]) -> list[bytes]:
    """Equal for rows with the same tokens, however much padding they have."""
    return [row[row != PAD].tobytes() for row in padded]


def length_runs(padded: NDArray[np.int64]) -> list[tuple[slice, int]]:
    """Each run of neighbouring rows of one length, with that length."""
    runs, start = [], 0
    for length, run in groupby(lengths(padded).tolist()):
        runs.append((slice(start, start := start + len(list(run))), length))
    return runs
