"""Users' circuit files, and those that we write."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from fuzzing import mutations
from misrank import MisrankError
from misrank.core.scored import ScoredGraph
from misrank.inputs.circuit_files import level_of, read_circuit, read_graph
from misrank.storage.circuit_export import write_json, write_text
from small import SMALL, make_circuit
from test_interpbench import Touch

CFG = {"n_layers": 3, "n_heads": 2, "parallel_attn_mlp": False, "d_model": 12}
SCORES = {
    "m0->logits": -3.0,
    "m1->m2": 1.0,
    "input->m0": 1.0,
    "a0.h1->a2.h0<k>": 2.0,
    "m2->logits": 0.5,
}


def graph_json(scores=SCORES, kept=("m2->logits",), **changes):
    edges = {name: {"score": score, "in_graph": name in kept} for name, score in scores.items()}
    return json.dumps(
        {"cfg": CFG, "nodes": {"m0": {"in_graph": True, "score": 1}}, "edges": edges} | changes
    )


@pytest.fixture
def read(tmp_path):
    def components(contents, name="c.txt", **options):
        if isinstance(contents, dict):
            torch.save(contents, tmp_path / name)
        else:
            (tmp_path / name).write_bytes(
                contents.encode() if isinstance(contents, str) else contents
            )
        return set(read_circuit(tmp_path / name, SMALL, **options).components)

    return components


def test_other_tools_spellings(read):
    assert read("A2.1->Resid End\nMLP 0->A1.0.K # why\nResid Start -> MLP 0\na0.h0->a1.h1<q>") == {
        "a2.h1->logits",
        "m0->a1.h0<k>",
        "input->m0",
        "a0.h0->a1.h1<q>",
    }
    assert read("2.1\nL0H1\na1.h0\nA0.0\n") == {"a2.h1", "a0.h1", "a1.h0", "a0.h0"}


def test_scores_give_exactly_k_edges(read):
    assert read(graph_json()) == {"m2->logits"}
    top = {"m0->logits", "a0.h1->a2.h0<k>"}  # the second leads nowhere, and counts all the same
    assert read(graph_json(), size=3) == top | {"input->m0"}  # which ties, and comes first by name
    assert read(graph_json(), size=4, signed=True) == set(SCORES) - {"m0->logits"}
    assert read("m0->logits", size=3) == {"m0->logits"}


def checkpoint():
    # Source row 1 + l(H+1) + h, with the MLP at h = H. Receiver column l(3H+1) + jH + h.
    scores, kept = torch.zeros(10, 22), torch.zeros(10, 22, dtype=torch.bool)
    scores[2, 16], scores[3, 21], scores[9, 0] = 2, -3, 99  # the last is no edge
    kept[0, 6] = kept[9, 0] = True
    return {"cfg": CFG, "edges_scores": scores, "edges_in_graph": kept}


def test_a_checkpoint(read, tmp_path):
    assert read(checkpoint(), "c.pt") == {"input->m0"}
    assert read(checkpoint(), "c.pt", size=2) == {"a0.h1->a2.h0<k>", "m0->logits"}
    with pytest.raises(MisrankError, match="never run"):
        read(checkpoint() | {"cfg": Touch(tmp_path / "called")}, "c.pt")
    assert not (tmp_path / "called").exists()
    with pytest.raises(MisrankError, match=r"has \[4, 8\] sources.*has \[10, 22\]"):
        read({"edges_scores": torch.ones(4, 8), "edges_in_graph": torch.ones(4, 8)}, "c.pt")


@pytest.mark.parametrize(
    ("contents", "size", "message"),
    [
        ("input->m0\nm0->logit", None, "line 2: .*Did you mean 'logits'"),
        ("0.1\n\n1.2", None, "line 3: 'a1.h2' is not a head .*3 layers of 2 heads.*Did you mean"),
        ("m1->m0", None, "line 1: .*must come after.*Did you mean 'm0->m1'"),
        ("# nothing", None, "names no component"),
        (
            graph_json(cfg=CFG | {"n_layers": 12}),
            None,
            "12 layers of 2 heads.*but this one has 3 layers",
        ),
        (graph_json(edges={}), 3, "scores 1 node, which is fewer than 3"),
        (graph_json(edges={}, nodes={}), 3, "the graph is empty"),
        (graph_json({"m0->m1": [0.5, 0.1]}), 1, "has its edges by position"),
        (graph_json({"m0_3->m1_3": 0.5}), 1, "has its edges by position"),
        (graph_json(dict.fromkeys(SCORES, 0)), 1, "is no set of whole nodes"),
        (graph_json(excluded=["m2->logits"]), None, "has 'excluded'"),
        (graph_json(SCORES | {"m1->m2": math.nan}), 2, r"NaN scores \(1, as for m1->m2\)"),
        (graph_json(dict.fromkeys(SCORES, math.nan)), 2, "NaN scores"),
        (graph_json(kept=()), None, "Give `--size K`"),
        (graph_json(), 6, "scores 5 edges, which is fewer than 6"),
        (graph_json({"m0->m1": "high"}), None, "'m0->m1': `score` must be a number"),
        ('{"a": 1}', None, "not an EAP-IG graph"),
    ],
)
def test_a_fault_is_named(read, contents, size, message):
    with pytest.raises(MisrankError, match=r"c\.txt.*" + message):
        read(contents, size=size)


def test_what_we_write_reads_back(tmp_path):
    rng, text, graph = np.random.default_rng(0), tmp_path / "c.txt", tmp_path / "c.json"
    for architecture in (SMALL, replace(SMALL, parallel=True), replace(SMALL, d_mlp=0)):
        for circuit in filter(len, (make_circuit(rng, architecture.graph) for _ in range(8))):
            write_text(text, circuit)
            scores = rng.normal(size=len(circuit.kept))
            write_json(
                graph, circuit, ScoredGraph(circuit.graph, circuit.level, scores), architecture
            )
            if circuit.level == "edge":
                assert (read_graph(graph, architecture)[0].scores == scores).all()
            else:
                nodes = json.loads(graph.read_text())["nodes"]
                assert [nodes[head.name]["score"] for head in circuit.graph.heads] == list(scores)
            assert read_circuit(text, architecture) == circuit and level_of(text) == circuit.level
            assert (read_circuit(graph, architecture).mask == circuit.mask).all()


@pytest.mark.parametrize("name", ["c.txt", "c.json", "c.pt"])
def test_damaged_files_give_clear_errors_only(read, tmp_path, name):
    torch.save(checkpoint(), tmp_path / "whole.pt")
    whole = {"c.txt": "\n".join(SCORES).encode(), "c.json": graph_json().encode()}
    refused = 0
    for contents in mutations(whole.get(name) or (tmp_path / "whole.pt").read_bytes(), 300):
        try:
            assert read(contents, name, size=2)
        except MisrankError as error:
            assert name in str(error)
            refused += 1
    assert refused > 100
