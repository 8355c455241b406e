"""Write circuits as text, and as the JSON that EAP-IG and MIB read."""

import json
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.graph import INPUT
from misrank.core.scored import ScoredGraph
from misrank.inputs.graph_files import eap_config
from misrank.models.architecture import Architecture


def write_text(path: Path, circuit: Circuit) -> None:
    size = f"{len(circuit)} {circuit.level}s"
    header = f"# {circuit.identity}: {size} of a model with {circuit.graph}"
    hashes = textwrap.wrap(" ".join(sorted(circuit.seen)), 90)
    lines = [header, f"# level: {circuit.level}", *circuit.components]
    if hashes:
        lines.append(
            "# Hashes of the prompts that it was found or chosen on. misrank keeps them out."
        )
        lines += [f"# seen: {line}" for line in hashes]
    path.write_text("\n".join(lines) + "\n")


def write_json(
    path: Path, circuit: Circuit, scored: ScoredGraph, architecture: Architecture
) -> None:
    """Where nodes have the scores, an edge's is 1 if it is kept and otherwise 0."""
    graph, mask = circuit.graph, circuit.mask
    is_used = np.asarray(mask.any(1))  # [source]
    if not circuit.level.of_nodes:
        is_used[1:] |= [mask[:, node.receivers].any() for node in graph.nodes]
    is_used[INPUT] = True
    used = zip(graph.sources, is_used.tolist(), strict=True)
    nodes: dict[str, Any] = {name: {"in_graph": in_graph} for name, in_graph in used}
    kept, scores = mask[graph.is_edge], scored.scores
    if scored.level.of_nodes:
        for name, score in zip(scored.level.names(graph), scores.tolist(), strict=True):
            nodes[name]["score"] = score
        scores = kept.astype(float)
    edges = zip(graph.edge_names(graph.is_edge), scores.tolist(), kept.tolist(), strict=True)
    contents = {
        "cfg": eap_config(architecture),
        "level": circuit.level,
        "nodes": nodes | {"logits": {"in_graph": True}},
        "edges": {name: {"score": score, "in_graph": is_kept} for name, score, is_kept in edges},
        "seen": " ".join(sorted(circuit.seen | scored.seen)),
    }
    path.write_text(json.dumps(contents) + "\n")
