"""further.h5: the prompts, donors and scores that only decisions need."""

from collections.abc import Callable, Sequence
from pathlib import Path

from misrank.analysis.evidence import Samples, Scored
from misrank.core.formats import Format
from misrank.storage import hdf5
from misrank.storage.prompts import get_split, put_split

FORMAT = Format("further", 1)


def write_further(
    path: Path, circuits: Sequence[str], samples: Samples, decode: Callable[[list[int]], str]
) -> None:
    with hdf5.create(path, FORMAT) as file:
        hdf5.put_texts(file, "circuits", circuits, "circuit")
        for kind, parts in samples.items():
            for name, (split, agreement) in parts.items():
                put_split(group := file.create_group(f"{kind}/{name}"), split, decode)
                hdf5.put(group, "agreement", agreement, "circuit prompt")


def read_further(path: Path) -> Samples:
    with hdf5.read(path, FORMAT) as file:
        return {
            kind: {
                name: Scored(get_split(own), own["agreement"][...]) for name, own in parts.items()
            }
            for kind, parts in file.items()
            if kind != "circuits"
        }
