"""A user's circuit, from any file that can hold one."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from misrank.core.circuit import Circuit, Level
from misrank.core.errors import MisrankError
from misrank.core.graph import Graph
from misrank.core.inventory import Entry
from misrank.core.pruning import pruned
from misrank.core.scored import Ranking, ScoredGraph
from misrank.models.architecture import Architecture
from misrank.storage.circuit_names import Name, from_names, level_of_names, listed_names
from misrank.storage.graph_files import read_checkpoint, read_json
from misrank.storage.home import workflow_folder
from misrank.tasks.files.text import parse_json, read_text
from misrank.tasks.registry import SHAPES, TASKS, suite_tasks

_CHECKPOINTS = (".pt", ".pth")


def is_shipped(name: object) -> bool:
    """Whether this names a built-in task's reference. A file of that name comes first."""
    return name in suite_tasks("human") and not Path(str(name)).is_file()


def locate(name: str | PathLike[str]) -> Path:
    return _references() / f"{name}.txt" if is_shipped(name) else Path(name).expanduser()


def _references() -> Path:
    return workflow_folder() / "resources/references"


def level_of(path: Path) -> Level:
    """Whether a file holds edges or heads, which needs no model."""
    return level_of_names(names) if isinstance(names := _open(path), list) else "edge"


def listed_edges(path: Path) -> int:
    """How many a plain list has, which needs no model either."""
    names = _open(path)
    return len(names) if isinstance(names, list) and level_of_names(names) == "edge" else 0


def _open(path: Path) -> list[Name] | dict[str, Any] | None:
    """The names that it lists, or a graph's JSON. A checkpoint is opened only when it is read."""
    if path.suffix.lower() in _CHECKPOINTS:
        return None
    if re.search(r'"(nodes|edges)"\s*:\s*\{', text := read_text(path)):
        contents = parse_json(str(path), text)
        if isinstance(contents, dict) and {"nodes", "edges"} & contents.keys():
            return contents
    return listed_names(path, text)


class Choice(NamedTuple):
    """How a circuit is taken from a file. A list of names has no `size` but its own."""

    size: int | None = None
    signed: bool = False
    prune: bool = False


def read_circuit(
    path: Path, architecture: Architecture, size: int | None = None, signed: bool = False
) -> Circuit:
    return read_entry(path, architecture, "user", "", Choice(size, signed)).circuit


def read_entry(
    path: Path, architecture: Architecture, method: str, name: str, choice: Choice
) -> Entry:
    """Its origin has `scored_edges`, the largest `size` that the file allows, if it allows any."""
    circuit, scores = _read(path, architecture)
    entry = Entry(method, circuit, {"name": name})
    if scores is not None:
        count = int((~np.isinf(scores)).sum())
        origin = {"name": name, "scored_edges": 0 if np.isnan(scores).any() else count}
        if choice.size is None and not len(circuit):
            raise MisrankError(
                f"{path} has scores, but no edge is in its graph. Give `--size K` to take the top "
                "K."
            )
        if choice.size is not None:
            ranked = _ranked(path, circuit.graph, scores, ", or leave out `--size`")
            if choice.size > count:
                raise MisrankError(
                    f"{path} scores {count:,} edges, which is fewer than {choice.size:,}. Lower "
                    "`--size`."
                )
            ranking: Ranking = "signed" if choice.signed else "magnitude"
            circuit = ranked.top(choice.size, ranking)
            if tied := ranked.tied(choice.size, ranking):
                nonzero = np.count_nonzero(np.nan_to_num(ranked.scores))
                origin["warning"] = (
                    f"In {name or path.name}, {tied:,} of the top {choice.size:,} edges were "
                    f"chosen by a tie, in the order of their names. {nonzero:,} of its edges have "
                    "a score other than 0."
                )
        entry = Entry(method, circuit, origin, _scored(circuit.graph, scores).of(circuit))
    return with_pruning(entry) if choice.prune else entry


def with_pruning(entry: Entry) -> Entry:
    if not len(live := pruned(entry.circuit)):
        raise MisrankError(
            f"{entry.origin['name']} has no path from `input` to `logits`, so pruning would leave "
            "nothing. Take a larger circuit, or don't prune."
        )
    return replace(entry, circuit=live, origin=entry.origin | {"size_before_pruning": entry.size})


def read_graph(path: Path, architecture: Architecture) -> ScoredGraph | Circuit:
    """For a curve. Scores that only say which edges are kept make a plain list."""
    circuit, scores = _read(path, architecture)
    if scores is None or (np.where(np.isinf(scores), 0, scores) == circuit.kept).all():
        return circuit
    return _ranked(path, circuit.graph, scores)


def _read(path: Path, architecture: Architecture) -> tuple[Circuit, np.ndarray | None]:
    """What a file keeps, and any scores by edge. An edge that has none gets an infinite one."""
    if (
        path.parent == _references()
        and path.stem in TASKS
        and (own := SHAPES[TASKS[path.stem].model]).graph != architecture.graph
    ):
        raise MisrankError(
            f"The reference {path.stem} belongs to {TASKS[path.stem].model}, which has "
            f"{own.graph}, but this model has {architecture.graph}. Give a file of your own."
        )
    if isinstance(contents := _open(path), list):
        return from_names(path, contents, architecture.graph), None
    if contents is None:
        scores, kept = read_checkpoint(path, architecture)
    else:
        scores, kept = read_json(path, contents, architecture)
    has_scores = np.nan_to_num(scores, nan=1, posinf=0).any()
    if not has_scores and not kept.any():
        raise MisrankError(
            f"{path} has no edge score and no edge in its graph: it has node scores only. "
            "Score its edges, or list its heads in a text file."
        )
    return Circuit(architecture.graph, "edge", kept), scores if has_scores else None


def _scored(graph: Graph, scores: np.ndarray) -> ScoredGraph:
    return ScoredGraph(graph, "edge", np.where(np.isinf(scores), np.nan, scores))


def _ranked(path: Path, graph: Graph, scores: np.ndarray, way_out: str = "") -> ScoredGraph:
    if np.isnan(scores).any():
        edge = graph.edge_names(graph.is_edge)[np.isnan(scores).argmax()]
        raise MisrankError(
            f"{path} has NaN scores ({np.isnan(scores).sum():,}, as for {edge}), so its edges "
            f"can't be ranked. Score them again{way_out}."
        )
    return _scored(graph, scores)
