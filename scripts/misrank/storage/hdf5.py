"""HDF5 files with a format version and named axes. One job writes a file, once."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from misrank.core.formats import Format, UnreadableFileError
from misrank.core.seen import Seen


class _Shielded(io.FileIO):
    """Keeps a failed write from HDF5, which would ignore it in some places and crash in others."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        with self._remembering():
            while rest:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._remembering():
            super().truncate(size)
        return size or 0

    def check(self) -> None:
        if self.failure:
            raise self.failure

    @contextmanager
    def _remembering(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error


class NewFile(h5py.File):  # type: ignore[misc]  # h5py has no types
    def __init__(self, stream: _Shielded) -> None:
        super().__init__(stream, "w", track_order=True)
        self.check = stream.check  # for a slow writer, which should not work on until the close


@contextmanager
def create(path: Path, format_: Format) -> Iterator[NewFile]:
    with _Shielded(path, "w+") as stream:
        try:
            with NewFile(stream) as file:
                file.attrs.update(format_.stamp)
                yield file
        finally:
            stream.check()


@contextmanager
def read(path: Path, format_: Format) -> Iterator[h5py.File]:
    # Through a stream, HDF5 takes no lock. Network file systems often refuse locks, and it would
    # not open a file that this process has open already with other flags.
    with path.open("rb", buffering=0) as stream:
        try:
            file = h5py.File(stream, "r")
        except OSError as error:
            raise UnreadableFileError(path) from error
        with file:
            format_.check(path, file.attrs)
            yield file


def reserve(
    group: h5py.Group, name: str, shape: Sequence[int], dtype: DTypeLike, axes: str
) -> h5py.Dataset:
    """An array to be filled. `axes` names its axes, separated by spaces."""
    dataset = group.create_dataset(name, shape, dtype)
    for dimension, label in zip(dataset.dims, axes.split(), strict=True):
        dimension.label = label
    return dataset


def put(group: h5py.Group, name: str, values: ArrayLike, axes: str) -> None:
    array = np.asarray(values)
    reserve(group, name, array.shape, array.dtype, axes)[...] = array


def put_texts(group: h5py.Group, name: str, texts: Sequence[str], axis: str) -> None:
    storable = np.array([text.replace("\0", "␀") for text in texts], object)  # NUL would end one
    reserve(group, name, (len(texts),), h5py.string_dtype(), axis)[...] = storable


def texts(group: h5py.Group, name: str) -> list[str]:
    return list(group[name].asstr()[...])


def put_fields(group: h5py.Group, record: object, axes: dict[str, str]) -> None:
    """Store the arrays of a record that `axes` names."""
    for name, labels in axes.items():
        put(group, name, getattr(record, name), labels)


def fields(group: h5py.Group, axes: dict[str, str]) -> dict[str, Any]:
    return {name: group[name][...] for name in axes}


def put_seen(group: h5py.Group, name: str, hashes: Seen) -> None:
    put_texts(group, name, sorted(hashes), "hash")


def seen(group: h5py.Group, name: str) -> Seen:
    """Files of earlier releases have none."""
    return frozenset(texts(group, name) if name in group else ())
