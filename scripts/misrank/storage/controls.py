"""A user's circuit's controls."""

from collections.abc import Iterable
from pathlib import Path

from misrank.core.formats import Format
from misrank.scoring.scores import Controls
from misrank.storage import hdf5

FORMAT = Format("controls", 1)
_AXES = dict.fromkeys(Controls._fields, "prompt")


def write_controls(path: Path, circuit: str, controls: Controls) -> None:
    with hdf5.create(path, FORMAT) as file:
        file.attrs["circuit"] = circuit
        hdf5.put_fields(file, controls, _AXES)


def read_controls(paths: Iterable[Path]) -> dict[str, Controls]:
    """By the identity of the circuit that they are for."""
    found = {}
    for path in paths:
        with hdf5.read(path, FORMAT) as file:
            found[file.attrs["circuit"]] = Controls(**hdf5.fields(file, _AXES))
    return found
