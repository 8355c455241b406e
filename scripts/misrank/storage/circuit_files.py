"""Read circuits as text, and as the JSON and .pt files of EAP-IG and MIB."""

import re
from collections.abc import Mapping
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
from misrank.core.scored import ScoredGraph
from misrank.models.architecture import Architecture
from misrank.storage.home import workflow_folder
from misrank.tasks.files.text import check_file, content_lines, parse_json, read_text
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
    if path.suffix.lower() in _CHECKPOINTS:
        return "edge"
    return _level_of_lines(content_lines(read_text(path)))


def listed_edges(path: Path) -> int:
    """How many a plain list has, which needs no model either."""
    if path.suffix.lower() in _CHECKPOINTS or (text := read_text(path)).lstrip().startswith("{"):
        return 0
    return len(lines := content_lines(text)) * (_level_of_lines(lines) == "edge")


def _level_of_lines(lines: list[tuple[int, str]]) -> Level:
    return "head" if lines and not re.search(r"->|→|^\{", lines[0][1]) else "edge"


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
            circuit = ranked.top(choice.size, "signed" if choice.signed else "magnitude")
        origin = {"name": name, "scored_edges": 0 if np.isnan(scores).any() else count}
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
    if path.suffix.lower() in _CHECKPOINTS:
        scores, kept = _read_checkpoint(path, architecture)
    elif (text := read_text(path)).lstrip().startswith("{") or path.suffix.lower() == ".json":
        scores, kept = _read_json(path, text, architecture)
    else:
        return _read_names(path, text, architecture.graph), None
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


def _read_names(path: Path, text: str, graph: Graph) -> Circuit:
    lines = content_lines(text)
    level = _level_of_lines(lines)
    if not lines:
        raise MisrankError(f"{path} names no component. Give one edge or one head a line.")
    names = []
    for number, line in lines:
        names.append(line.strip("\"',; \t"))
        try:
            graph.edge_index(names[-1]) if level == "edge" else graph.head_index(names[-1])
        except MisrankError as error:
            raise MisrankError(f"{path}, line {number}: {error}") from None
    return (Circuit.from_edges if level == "edge" else Circuit.from_heads)(graph, names)


def _check_shape(path: Path, config: object, a: Architecture) -> None:
    ours = eap_config(a)
    stated = config.items() if isinstance(config, Mapping) else ()
    theirs = ours | {key: value for key, value in stated if key in ours and value is not None}
    if theirs != ours:
        given, own = (
            "{n_layers} layers of {n_heads} heads, width {d_model}".format(**shape)
            + ", parallel blocks" * bool(shape["parallel_attn_mlp"])
            for shape in (theirs, ours)
        )
        raise MisrankError(
            f"{path} is for a model with {given}, but this one has {own}. Check `--model`."
        )


def eap_config(a: Architecture) -> dict[str, Any]:
    layers = {"n_layers": a.n_layers, "n_heads": a.n_heads}
    return layers | {"parallel_attn_mlp": a.parallel, "d_model": a.d_model}


def _read_json(path: Path, text: str, architecture: Architecture) -> tuple[np.ndarray, np.ndarray]:
    """By edge: its score, which is infinite if it has none, and whether it is in the graph."""
    contents, graph = parse_json(str(path), text), architecture.graph
    if not isinstance(contents, dict) or not ({"nodes", "edges"} & contents.keys()):
        raise MisrankError(
            f"{path} is not an EAP-IG graph: it has no `edges`. Save it with `graph.to_json`."
        )
    _check_shape(path, contents.get("cfg"), architecture)
    scores, kept = np.full(graph.is_edge.shape, np.inf), np.zeros_like(graph.is_edge)
    edges = contents.get("edges") or {}
    if not isinstance(edges, dict):
        raise MisrankError(
            f"{path}: `edges` must map each edge's name to its `score` and `in_graph`."
        )
    for name, edge in edges.items():
        try:
            index = graph.edge_index(name)
            score, in_graph = edge.get("score", np.inf), edge.get("in_graph", False)
            if in_graph not in (True, False):
                raise TypeError
            score = np.nan if score is None else float(score)
            scores[index] = np.nan if np.isinf(score) and "score" in edge else score
            kept[index] = in_graph
        except MisrankError as error:
            raise MisrankError(f"{path}: {error}") from None
        except (AttributeError, OverflowError, TypeError, ValueError):
            raise MisrankError(
                f"{path}, edge {name!r}: `score` must be a number and `in_graph` true or false."
            ) from None
    return scores[graph.is_edge], kept[graph.is_edge]


def _read_checkpoint(path: Path, architecture: Architecture) -> tuple[np.ndarray, np.ndarray]:
    import torch  # only this format needs it

    check_file(path)
    graph = architecture.graph
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
        config = contents.get("cfg")
        scores, kept = (
            contents[key].detach().double().numpy() for key in ("edges_scores", "edges_in_graph")
        )
    except Exception:  # a damaged file can raise nearly anything
        raise MisrankError(
            f"{path} is not an EAP-IG graph with `edges_scores` and `edges_in_graph`, or it holds "
            "more than tensors, which is never run. Save it with `graph.to_pt`."
        ) from None
    _check_shape(path, config, architecture)
    if not scores.shape == kept.shape == graph.is_edge.shape:
        raise MisrankError(
            f"{path} has {list(scores.shape)} sources and receivers, but this model has "
            f"{list(graph.is_edge.shape)}. Check `--model`."
        )
    return np.where(np.isinf(scores), np.nan, scores)[graph.is_edge], kept[graph.is_edge] != 0
