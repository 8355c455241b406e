"""Each prompt's scores on one split of redrawn prompts, under several readings of a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from misrank.core.formats import Format
from misrank.core.tolerance import Floats
from misrank.storage import hdf5

FORMAT = Format("readings", 1)


class Readings(NamedTuple):
    circuits: list[str]  # identities, sorted
    values: Mapping[str, Floats]  # by reading: [circuit, prompt]


def write_readings(path: Path, readings: Readings) -> None:
    with hdf5.create(path, FORMAT) as file:
        hdf5.put_texts(file, "circuits", readings.circuits, "circuit")
        for name, values in readings.values.items():
            hdf5.put(file, f"scores/{name}", values, "circuit prompt")


def read_readings(path: Path) -> Readings:
    with hdf5.read(path, FORMAT) as file:
        values = {name: own[...] for name, own in file["scores"].items()}
        return Readings(hdf5.texts(file, "circuits"), values)
