"""The caches of intact activations, and the mean bank, which has one sequence for each length."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from misrank.core.formats import Format
from misrank.scoring.caches import Cache, Runs
from misrank.storage import hdf5

FORMAT = Format("activations", 1)
_HOLD_BYTES = 2**26  # a smaller cache is read once: a call to HDF5 would cost more than its data
_AXES = {
    "stream": "sequence point position d_model",
    "z": "sequence head position d_head",
    "mlp": "sequence layer position d_model",
}


def write_activations(
    path: Path, runs: Runs, advance: Callable[[int], None] = lambda count: None
) -> None:
    totals, done = Counter(runs.lengths), Counter[int]()
    with hdf5.create(path, FORMAT) as file:
        hdf5.put(file, "lengths", runs.lengths, "sequence")
        for batch in runs.batches:
            count, _, length, _ = batch.stream.shape
            group, start = file.require_group(str(length)), done[length]
            for name, tensor in batch._asdict().items():
                array = tensor.cpu().numpy()
                if start == 0:
                    shape = (totals[length], *array.shape[1:])
                    hdf5.reserve(group, name, shape, array.dtype, _AXES[name])
                group[name][start : start + count] = array
            done[length] += count
            advance(count)


@contextmanager
def open_activations(path: Path) -> Iterator[Cache]:
    with hdf5.read(path, FORMAT) as file:
        lengths, arrays = file["lengths"][...].tolist(), {}
        is_small = file.id.get_filesize() <= _HOLD_BYTES
        for length in set(lengths):
            datasets = [file[f"{length}/{name}"] for name in _AXES]
            arrays[length] = [dataset[...] for dataset in datasets] if is_small else datasets
        yield Cache(lengths, arrays)
