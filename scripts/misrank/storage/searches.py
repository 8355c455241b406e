"""A block of seeds' searches: each one's whole score vector or deletion trajectory."""

from collections.abc import Mapping
from pathlib import Path

from misrank.core.circuit import Level, component_names
from misrank.core.formats import Format, UnreadableFileError
from misrank.core.graph import Graph
from misrank.discovery.record import Record
from misrank.storage import hdf5

FORMAT = Format("searches", 1)


def write_searches(path: Path, graph: Graph, level: Level, records: Mapping[int, Record]) -> None:
    with hdf5.create(path, FORMAT) as file:
        hdf5.put_texts(file, "components", component_names(graph, level), "component")
        seeds = file.create_group("seeds", track_order=True)
        for seed, record in records.items():
            axis = "deletion" if record.kind == "deletions" else "component"
            hdf5.put(seeds, str(seed), record.values, axis)
            seeds[str(seed)].attrs.update({k: v for k, v in vars(record).items() if k != "values"})


def read_searches(path: Path, graph: Graph, level: Level) -> dict[int, Record]:
    with hdf5.read(path, FORMAT) as file:
        if hdf5.texts(file, "components") != component_names(graph, level):
            raise UnreadableFileError(path, f"is not about the {level}s of the task's reference")
        return {
            int(seed): Record(
                values.attrs["kind"],
                values[...],
                int(values.attrs["steps"]),
                float(values.attrs["seconds"]),
                values.attrs["stopped_by"],
            )
            for seed, values in file["seeds"].items()
        }
