"""The caches of intact activations, and the mean bank, which has one sequence for each length."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import torch

from misrank.core.formats import Format
from misrank.engine.activations import Activations
from misrank.storage import hdf5

FORMAT = Format("activations", 1)
_HOLD_BYTES = 2**26  # a smaller cache is read once: a call to HDF5 would cost more than its data
_AXES = {
    "stream": "sequence point position d_model",
    "z": "sequence head position d_head",
    "mlp": "sequence layer position d_model",
}


def write_activations(path: Path, lengths: Sequence[int], batches: Iterable[Activations]) -> None:
    """Store sequences of these lengths. Those of one length arrive in order, a batch at a time."""
    totals, done = Counter(lengths), Counter[int]()
    with hdf5.create(path, FORMAT) as file:
        hdf5.put(file, "lengths", lengths, "sequence")
        for batch in batches:
            count, _, length, _ = batch.stream.shape
            group, start = file.require_group(str(length)), done[length]
            for name, tensor in batch._asdict().items():
                array = tensor.cpu().numpy()
                if start == 0:
                    hdf5.reserve(
                        group, name, (totals[length], *array.shape[1:]), array.dtype, _AXES[name]
                    )
                group[name][start : start + count] = array
            done[length] += count


class Cache:
    def __init__(self, file: h5py.File) -> None:
        self.lengths: np.ndarray = file["lengths"][...]
        self._row = np.empty_like(self.lengths)  # each sequence's place among those of its length
        self._arrays = {}
        is_small = file.id.get_filesize() <= _HOLD_BYTES
        for length in set(self.lengths.tolist()):
            self._row[self.lengths == length] = range((self.lengths == length).sum())
            datasets = [file[f"{length}/{name}"] for name in Activations._fields]
            self._arrays[length] = [dataset[...] for dataset in datasets] if is_small else datasets

    def read(self, sequences: Sequence[int]) -> Activations:
        """The activations of some sequences of one length."""
        rows, stored = self._row[sequences], self._arrays[self.lengths[sequences[0]]]
        return Activations(*(torch.from_numpy(_take(array, rows)) for array in stored))


def _take(stored: h5py.Dataset | np.ndarray, rows: np.ndarray) -> np.ndarray:
    if isinstance(stored, np.ndarray):
        return stored[rows]
    array = np.empty((len(rows), *stored.shape[1:]), stored.dtype)
    for index, row in enumerate(rows if array.size else ()):  # an attention-only model has no `mlp`
        stored.read_direct(array[index], np.s_[row])
    return array


@contextmanager
def open_activations(path: Path) -> Iterator[Cache]:
    with hdf5.read(path, FORMAT) as file:
        yield Cache(file)
