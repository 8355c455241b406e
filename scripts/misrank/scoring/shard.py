"""A shard: what is kept of the intervened logits of some circuits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

INTACT = "intact"  # kept like an intervention with one circuit and one draw
CALLERS = "metric "  # before the name of a metric of the caller's own


class Shard:
    """`arrays` is a dict or an HDF5 file, with keys of the form `split/intervention/name`."""

    def __init__(self, circuits: Sequence[str], arrays: Any) -> None:
        self.circuits, self._arrays = circuits, arrays

    def read(self, group: str, name: str, circuit: int) -> np.ndarray:
        """[draw, prompt, scored position, ...] in float64."""
        return self._arrays[f"{group}/{name}"][circuit].astype(np.float64)

    def write(
        self,
        group: str,
        shape: Sequence[int],
        at: tuple[int, int, slice],
        run: Mapping[str, np.ndarray],
    ) -> None:
        """Keep a run in `split/intervention`, at one (circuit, draw, prompts) of `shape`."""
        for name, array in run.items():
            if (key := f"{group}/{name}") not in self._arrays:
                self._reserve(key, (*shape, *array.shape[1:]), array.dtype)
            if array.size:  # a task without answers has no options
                self._arrays[key][at] = array

    def _reserve(self, key: str, shape: Sequence[int], dtype: np.dtype) -> None:
        self._arrays[key] = np.empty(shape, dtype)
