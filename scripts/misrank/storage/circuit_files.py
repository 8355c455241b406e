"""Circuits as text, and as the JSON and .pt files of EAP-IG and MIB."""

import json
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from misrank.core.circuit import Circuit, Level, top_components
from misrank.core.errors import MisrankError
from misrank.core.graph import Graph
from misrank.core.inventory import Entry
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


def _level_of_lines(lines: list[tuple[int, str]]) -> Level:
    return "head" if lines and not re.search(r"->|→|^\{", lines[0][1]) else "edge"


def read_circuit(
    path: Path, architecture: Architecture, size: int | None = None, signed: bool = False
) -> Circuit:
    """With `size`, a file that has scores gives its top edges. A list of names stays as it is."""
    return read_entry(path, architecture, "user", "", size, signed).circuit


def read_entry(
    path: Path, architecture: Architecture, method: str, name: str, size: int | None, signed: bool
) -> Entry:
    """Its origin has `scored_edges`, the largest `size` that the file allows, if it allows any."""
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
        return Entry(method, _read_names(path, text, architecture.graph), {"name": name})
    circuit = _choose(path, architecture.graph, scores, kept, size, signed)
    can_rank = _has_scores(scores) and not np.isnan(scores).any()
    return Entry(
        method, circuit, {"name": name, "scored_edges": can_rank * int(np.isfinite(scores).sum())}
    )


def _has_scores(scores: np.ndarray) -> bool:
    return bool(np.nan_to_num(scores, nan=1, posinf=0).any())


def _choose(
    path: Path, graph: Graph, scores: np.ndarray, kept: np.ndarray, size: int | None, signed: bool
) -> Circuit:
    has_scores = _has_scores(scores)
    if not has_scores and not kept.any():
        raise MisrankError(
            f"{path} has no edge score and no edge in its graph: it has node scores only. "
            "Score its edges, or list its heads in a text file."
        )
    if size is None or not has_scores:
        if not kept.any():
            raise MisrankError(
                f"{path} has scores, but no edge is in its graph. Give `--size K` to take the top "
                "K."
            )
        return Circuit(graph, "edge", kept)
    if np.isnan(scores).any():
        edge = graph.edge_names(graph.is_edge)[np.isnan(scores).argmax()]
        raise MisrankError(
            f"{path} has NaN scores ({np.isnan(scores).sum():,}, as for {edge}), so its edges "
            "can't be ranked. Score them again, or leave out `--size`."
        )
    if size > (count := int((~np.isinf(scores)).sum())):
        raise MisrankError(
            f"{path} scores {count:,} edges, which is fewer than {size:,}. Lower `--size`."
        )
    # Edges without a score rank last.
    priority = np.where(np.isinf(scores), np.finfo(float).min, scores if signed else np.abs(scores))
    return top_components(graph, "edge", priority, size)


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
    ours = _config(a)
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


def _config(a: Architecture) -> dict[str, Any]:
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


def write_text(path: Path, circuit: Circuit) -> None:
    size = f"{len(circuit)} {circuit.level}s"
    header = f"# {circuit.identity}: {size} of a model with {circuit.graph}"
    path.write_text("\n".join([header, *circuit.components]) + "\n")


def write_json(path: Path, circuit: Circuit, architecture: Architecture) -> None:
    """As EAP-IG reads it. An edge's score is 1 if it is kept, and otherwise 0."""
    graph, mask = circuit.graph, circuit.mask
    nodes = {"input": True} | {
        node.name: bool(mask[node.source].any() or mask[:, node.receivers].any())
        for node in graph.nodes
    }
    edges = zip(graph.edge_names(graph.is_edge), mask[graph.is_edge].tolist(), strict=True)
    contents = {
        "cfg": _config(architecture),
        "nodes": {name: {"in_graph": used} for name, used in (nodes | {"logits": True}).items()},
        "edges": {name: {"score": float(kept), "in_graph": kept} for name, kept in edges},
    }
    path.write_text(json.dumps(contents) + "\n")
