"""A shard: what is kept of the intervened logits of some circuits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from misrank.core.formats import Format
from misrank.storage import hdf5

FORMAT = Format("logits", 1)
INTACT = "intact"  # stored like an intervention with one circuit and one draw
_LAST_AXIS = {"option_logits": "option", "logits": "vocab"}

Arrays = Mapping[str, np.ndarray]


class Shard:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self.circuits = hdf5.texts(file, "circuits")

    def read(self, group: str, name: str, circuit: int) -> np.ndarray:
        """[draw, prompt, scored position, ...] in float64."""
        return self._file[f"{group}/{name}"][circuit].astype(np.float64)


class NewShard:
    def __init__(self, file: hdf5.NewFile) -> None:
        self._file = file

    def write(
        self, group: str, shape: Sequence[int], at: tuple[int, int, slice], run: Arrays
    ) -> None:
        """Store a run in `split/intervention`, at one (circuit, draw, prompts) of `shape`."""
        for name, array in run.items():
            if (key := f"{group}/{name}") not in self._file:
                axes = f"circuit draw prompt scored_position {_LAST_AXIS.get(name, '')}"
                hdf5.reserve(self._file, key, (*shape, *array.shape[1:]), array.dtype, axes)
            if array.size:  # a task without answers has no options
                self._file[key][at] = array
        self._file.check()


@contextmanager
def create_shard(path: Path, circuits: Sequence[str]) -> Iterator[NewShard]:
    with hdf5.create(path, FORMAT) as file:
        hdf5.put_texts(file, "circuits", circuits, "circuit")
        yield NewShard(file)


@contextmanager
def open_shard(path: Path) -> Iterator[Shard]:
    with hdf5.read(path, FORMAT) as file:
        yield Shard(file)
