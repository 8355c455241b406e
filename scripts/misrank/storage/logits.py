"""A shard's file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from misrank.core.formats import Format
from misrank.scoring.shard import Shard
from misrank.storage import hdf5

FORMAT = Format("logits", 1)
_LAST_AXIS = {"option_logits": "option", "logits": "vocab"}


class _NewShard(Shard):
    def write(self, *run: Any) -> None:
        super().write(*run)
        self._arrays.check()

    def _reserve(self, key: str, shape: Sequence[int], dtype: np.dtype) -> None:
        last = _LAST_AXIS.get(key.rpartition("/")[2], "")
        hdf5.reserve(self._arrays, key, shape, dtype, f"circuit draw prompt scored_position {last}")


@contextmanager
def create_shard(path: Path, circuits: Sequence[str]) -> Iterator[Shard]:
    with hdf5.create(path, FORMAT) as file:
        hdf5.put_texts(file, "circuits", circuits, "circuit")
        yield _NewShard(circuits, file)


def read_shards(paths: Iterable[Path]) -> Iterator[Shard]:
    """Each is open until the next is asked for."""
    for path in paths:
        with hdf5.read(path, FORMAT) as file:
            yield Shard(hdf5.texts(file, "circuits"), file)
