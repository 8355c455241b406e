"""The JSON and .pt graphs of EAP-IG and MIB."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from misrank.core.errors import MisrankError
from misrank.core.wording import quoted
from misrank.models.architecture import Architecture
from misrank.tasks.files.text import check_file

_OF_AN_MLP = re.compile(r"^m\d+->|->m\d+$")  # EAP-IG lists these even if the model has no MLPs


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


def _check_whole_nodes(path: Path, nodes: Iterable[list[Any]]) -> None:
    if any(any(neurons) and not all(neurons) for neurons in nodes):
        raise MisrankError(
            f"{path} keeps only some `neurons` of a node, and misrank scores whole nodes. Give a "
            "graph of edges or heads."
        )


def eap_config(a: Architecture) -> dict[str, Any]:
    layers = {"n_layers": a.n_layers, "n_heads": a.n_heads}
    return layers | {"parallel_attn_mlp": a.parallel, "d_model": a.d_model}


def read_json(
    path: Path, contents: dict[str, Any], architecture: Architecture
) -> tuple[np.ndarray, np.ndarray]:
    """By edge: its score, which is infinite if it has none, and whether it is in the graph."""
    graph, nodes = architecture.graph, contents.get("nodes")
    _check_shape(path, contents.get("cfg"), architecture)
    own = nodes.values() if isinstance(nodes, dict) else ()
    lists = (node.get("neurons") for node in own if isinstance(node, dict))
    _check_whole_nodes(path, (neurons for neurons in lists if isinstance(neurons, list)))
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
                f"{path}, edge {quoted(name)}: `score` must be a number and `in_graph` true or "
                "false."
            ) from None
    return scores[graph.is_edge], kept[graph.is_edge]


def read_checkpoint(path: Path, architecture: Architecture) -> tuple[np.ndarray, np.ndarray]:
    import torch  # only this format needs it

    check_file(path)
    graph = architecture.graph
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
        config, neurons = contents.get("cfg"), contents.get("neurons_in_graph")
        keys = "edges_scores" if "edges_scores" in contents else "edges", "edges_in_graph"
        scores, kept = (contents[key].detach().double().numpy() for key in keys)
        neurons = [] if neurons is None else torch.atleast_2d(neurons).tolist()
    except Exception:  # a damaged file can raise nearly anything
        raise MisrankError(
            f"{path} is not an EAP-IG graph with `edges_scores` and `edges_in_graph`, or it holds "
            "more than tensors, which is never run. Save it with `graph.to_pt`."
        ) from None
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
    return np.where(np.isinf(scores), np.nan, scores)[graph.is_edge], kept[graph.is_edge] != 0
