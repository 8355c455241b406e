"""The caches of intact activations, and the mean bank, which is such a cache with one sequence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from misrank.engine.activations import Activations
from misrank.formats import Format
from misrank.storage import hdf5

FORMAT = Format("activations", 1)
_HOLD_BYTES = 2**26  # a smaller cache is read once: a call to HDF5 would cost more than its data
_AXES = {
    "stream": "sequence point position d_model",
    "z": "sequence head position d_head",
    "mlp": "sequence layer position d_model",
}


def write_activations(path: Path, count: int, batches: Iterable[Activations]) -> None:
    """Store `count` sequences, which arrive a batch at a time."""
    with hdf5.create(path, FORMAT) as file:
        start = 0
        for batch in batches:
            for name, tensor in batch._asdict().items():
                array = tensor.cpu().numpy()
                if start == 0:
                    hdf5.reserve(file, name, (count, *array.shape[1:]), array.dtype, _AXES[name])
                file[name][start : start + len(array)] = array
            start += len(batch.stream)


@contextmanager
def open_activations(path: Path) -> Iterator[Callable[[Sequence[int]], Activations]]:
    """A function that reads the activations of some sequences, and only those."""
    with hdf5.read(path, FORMAT) as file:
        datasets = [file[name] for name in Activations._fields]

        is_small = sum(dataset.nbytes for dataset in datasets) <= _HOLD_BYTES
        held = [dataset[...] for dataset in datasets] if is_small else None

        def read(sequences: Sequence[int]) -> Activations:
            if held:
                return Activations(*(torch.from_numpy(array[sequences]) for array in held))
            arrays = [np.empty((len(sequences), *d.shape[1:]), d.dtype) for d in datasets]
            for dataset, array in zip(datasets, arrays, strict=True):
                if array.size:  # an attention-only model has no `mlp`
                    for row, sequence in enumerate(sequences):
                        dataset.read_direct(array[row], np.s_[sequence])
            return Activations(*map(torch.from_numpy, arrays))

        yield read
