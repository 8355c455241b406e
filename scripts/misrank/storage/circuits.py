"""The workflow's circuit files: readable JSON, with each circuit's origin."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from misrank.core.circuit import Circuit
from misrank.core.formats import Format
from misrank.core.graph import Graph
from misrank.core.inventory import Entry

FORMAT = Format("circuits", 1)
_BUILDERS = {"edge": Circuit.from_edges, "head": Circuit.from_heads}


def write_entries(path: Path, graph: Graph, entries: Sequence[Entry]) -> None:
    circuits = [
        {"method": entry.method, "identity": entry.circuit.identity, "origin": entry.origin}
        | {"level": entry.circuit.level, "components": entry.circuit.components}
        | ({"scores": entry.scores} if entry.scores else {})
        for entry in entries
    ]
    FORMAT.write_json(path, {"graph": asdict(graph), "circuits": circuits})


def read_entries(paths: Iterable[Path]) -> list[Entry]:
    entries = []
    for path in paths:
        contents = FORMAT.read_json(path)
        graph = Graph(**contents["graph"])
        for stored in contents["circuits"]:
            circuit = _BUILDERS[stored["level"]](graph, stored["components"])
            scores = stored.get("scores", {})
            entries.append(Entry(stored["method"], circuit, stored["origin"], scores))
    return entries
