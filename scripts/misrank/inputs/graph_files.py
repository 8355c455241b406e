"""The JSON and .pt graphs of EAP-IG and MIB."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.levels import EDGE
from misrank.core.wording import joined, quoted
from misrank.inputs.circuit_lists import LEFT_OUT, words_of
from misrank.inputs.listing import Contents
from misrank.inputs.node_graphs import GraphNodes, nodes_of_checkpoint, nodes_of_json
from misrank.inputs.text import MAX_CIRCUIT_BYTES, check_file, check_size
from misrank.models.architecture import Architecture

_OF_AN_MLP = re.compile(r"^m\d+->|->m\d+$")  # EAP-IG lists these even if the model has no MLPs
_AT_A_POSITION = re.compile(r"(?:[@_:]|pos)\d+(?:->|$)")
_JSON_KEYS = {"cfg", "nodes", "edges", "seen", "level"}
_EDGE_KEYS = {"score", "in_graph"}
_CHECKPOINT_KEYS = {"cfg", "src_nodes", "dst_nodes", "edges", "edges_scores", "edges_in_graph"}
_CHECKPOINT_KEYS |= {"nodes_in_graph", "nodes_scores", "neurons_in_graph", "neurons_scores"}


def _check_shape(path: Path, config: object, a: Architecture) -> None:
    ours = eap_config(a)
    stated = config.items() if isinstance(config, Mapping) else ()
    theirs = ours | {key: value for key, value in stated if key in ours and value is not None}
    if theirs != ours:
        raise MisrankError(
            f"{path} is for a model with {_described(theirs)}, but this one has "
            f"{_described(ours)}. Check `--model`."
        )


def _described(shape: Mapping[str, Any]) -> str:
    text = "{n_layers} layers of {n_heads} heads, width {d_model}".format(**shape)
    return f"{text}, parallel blocks" if shape["parallel_attn_mlp"] else text


def _check_whole_nodes(path: Path, nodes: Iterable[list[Any]]) -> None:
    if any(any(neurons) and not all(neurons) for neurons in nodes):
        raise MisrankError(
            f"{path} keeps only some `neurons` of a node, and misrank scores whole nodes. Give a "
            "graph of edges or nodes."
        )


def eap_config(a: Architecture) -> dict[str, Any]:
    layers = {"n_layers": a.n_layers, "n_heads": a.n_heads}
    return layers | {"parallel_attn_mlp": a.parallel, "d_model": a.d_model}


def _has_positions(path: Path) -> MisrankError:
    return MisrankError(
        f"{path} has its edges by position, and misrank keeps an edge at every position or at "
        "none. Sum each edge's scores over the positions, and save that graph."
    )


def _contents(
    path: Path, kept: Circuit, scores: np.ndarray, nodes: GraphNodes, unknown: Iterable[object]
) -> Contents:
    """A score is infinite where an edge has none. `unknown` has the keys that were not read."""
    keys = sorted(map(str, unknown))
    if left_out := [key for key in keys if LEFT_OUT.search(words_of(key))]:
        raise MisrankError(
            f"{path} has {quoted(left_out[0])}, which is no part of EAP-IG's format and may change "
            "the circuit. Mark the circuit by `in_graph` alone, and remove that key."
        )
    notes = [f"In {path.name}, these are not used: {joined(keys)}."] if keys else []
    if nodes.level.of_nodes:
        return nodes.contents(path, kept, notes)
    has_scores = bool(np.nan_to_num(scores, nan=1, posinf=0).any())
    if not has_scores and not len(kept):
        if keys:
            cause = f"it has {joined(keys, 4)}, which EAP-IG's format lacks. Use its keys."
        else:
            cause = "the graph is empty. Save it after its edges have been scored."
        raise MisrankError(f"{path} has no edge score and no edge in its graph: {cause}")
    return Contents(kept, scores if has_scores else None, notes)


def read_json(path: Path, contents: dict[str, Any], architecture: Architecture) -> Contents:
    graph, nodes = architecture.graph, contents.get("nodes")
    _check_shape(path, contents.get("cfg"), architecture)
    every = nodes.values() if isinstance(nodes, dict) else ()
    nodes = [node for node in every if isinstance(node, dict)]
    _check_whole_nodes(path, (n["neurons"] for n in nodes if isinstance(n.get("neurons"), list)))
    unknown = set(contents) - _JSON_KEYS
    scores, kept = np.full(graph.is_edge.shape, np.inf), np.zeros_like(graph.is_edge)
    edges = contents.get("edges") or {}
    if not isinstance(edges, dict):
        raise MisrankError(
            f"{path}: `edges` must map each edge's name to its `score` and `in_graph`."
        )
    for name, edge in edges.items():
        try:
            if not graph.has_mlps and _OF_AN_MLP.search(name) and not edge.get("score"):
                continue
            score, in_graph = edge.get("score", np.inf), edge.get("in_graph", False)
            index = graph.edge_index(name)
            unknown |= edge.keys() - _EDGE_KEYS
            if in_graph not in (True, False):
                raise TypeError
            score = np.nan if score is None else float(score)
            scores[index] = np.nan if math.isinf(score) and "score" in edge else score
            kept[index] = in_graph
        except MisrankError as error:
            if _AT_A_POSITION.search(name):
                raise _has_positions(path) from None
            raise MisrankError(f"{path}: {error}") from None
        except (AttributeError, OverflowError, TypeError, ValueError):
            if isinstance(edge, dict) and any(isinstance(edge.get(k), list) for k in _EDGE_KEYS):
                raise _has_positions(path) from None
            raise MisrankError(
                f"{path}, edge {quoted(name)}: `score` must be a number and `in_graph` true or "
                "false."
            ) from None
    if any(re.match("pos", key) for key in unknown):
        raise _has_positions(path)
    circuit = Circuit(graph, EDGE, kept[graph.is_edge])
    return _contents(path, circuit, scores[graph.is_edge], nodes_of_json(path, contents), unknown)


def open_checkpoint(path: Path) -> Any:
    """A graph's dict of tensors, or else what the file holds, with each tensor as a list."""
    import torch  # only this format needs it

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, torch.Tensor) and value.numel() > 10**6:
            return f"a tensor of {list(value.shape)}"
        return value.tolist() if isinstance(value, torch.Tensor) else value

    check_file(path)
    check_size(path, path.stat().st_size, MAX_CIRCUIT_BYTES)
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
        return contents if is_checkpoint(contents) else plain(contents)
    except Exception:  # a damaged file can raise nearly anything
        raise MisrankError(
            f"{path} is damaged, or it holds more than tensors and plain lists, which is never "
            "run. Save a graph with `graph.to_pt`, or a tensor of layers by heads."
        ) from None


def is_checkpoint(contents: object) -> bool:
    return isinstance(contents, dict) and bool({"edges_in_graph", "edges_scores"} & contents.keys())


def read_checkpoint(path: Path, contents: dict[str, Any], architecture: Architecture) -> Contents:
    graph = architecture.graph
    try:
        config, neurons = contents.get("cfg"), contents.get("neurons_in_graph")
        keys = "edges_scores" if "edges_scores" in contents else "edges", "edges_in_graph"
        scores, kept = (contents[key].detach().double().numpy() for key in keys)
        neurons = [] if neurons is None else np.atleast_2d(neurons.numpy()).tolist()
    except (AttributeError, KeyError, RuntimeError, TypeError):
        raise MisrankError(
            f"{path} is not an EAP-IG graph with the tensors `edges_scores` and `edges_in_graph`. "
            "Save it with `graph.to_pt`."
        ) from None
    if scores.ndim > 2 or kept.ndim > 2:
        raise _has_positions(path)
    _check_shape(path, config, architecture)
    _check_whole_nodes(path, neurons)
    with_mlps = replace(graph, has_mlps=True)
    if not graph.has_mlps and scores.shape == kept.shape == with_mlps.is_edge.shape:
        ours = np.ix_(
            np.isin(with_mlps.sources, graph.sources), np.isin(with_mlps.receivers, graph.receivers)
        )
        if np.count_nonzero(scores[ours] * graph.is_edge) == np.count_nonzero(
            scores * with_mlps.is_edge
        ):
            scores, kept = scores[ours], kept[ours]
    if not scores.shape == kept.shape == graph.is_edge.shape:
        raise MisrankError(
            f"{path} has {list(scores.shape)} sources and receivers, but this model has "
            f"{list(graph.is_edge.shape)}. Check `--model`."
        )
    circuit = Circuit(graph, EDGE, kept[graph.is_edge] != 0)
    scores = np.where(np.isinf(scores), np.nan, scores)[graph.is_edge]
    return _contents(
        path, circuit, scores, nodes_of_checkpoint(contents), contents.keys() - _CHECKPOINT_KEYS
    )
