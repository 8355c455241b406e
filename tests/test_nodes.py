"""Circuits of heads and MLPs: their files, MIB's graphs of them, and every question on them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dense
import misrank
from misrank import Circuit, Context, MisrankError
from misrank.core.circuit import as_edges
from misrank.core.levels import HEAD, LEVELS, NODE
from misrank.core.scored import ScoredGraph
from misrank.inputs.circuit_files import level_of, read_circuit, read_graph
from misrank.inputs.graph_files import eap_config
from misrank.scoring.controls import random_circuits, without
from misrank.scoring.sweep import cuts
from misrank.storage.circuit_export import write_json, write_text
from misrank.tasks.registry import SHAPES
from project import SHAPE, Project
from small import make_model, make_tokens
from test_find import task

HERE, GPT2 = Path(__file__).parent, SHAPES["gpt2"]
THREE = Circuit.from_names(GPT2.graph, "node", ["a0.h1", "m0", "a1.h2"])


@pytest.mark.parametrize(
    "text",
    [
        (HERE / "cases/heads_and_mlps.json").read_text(),
        "L0H1\nMLP 0\n1.2\n",
        "input\na0.h1\nmlp.0\na1.h2\nlogits\n",
        "a0.h1, m0, a1.h2",
        '{"heads": [[0, 1], [1, 2]], "mlps": [0]}',
        "node,type\na0.h1,head\nm0,mlp\na1.h2,head\n",
        '{"a0.h1": 0.5, "m0": -2, "a1.h2": 0.1}',
    ],
)
def test_a_list_that_names_an_mlp_is_of_nodes(tmp_path, text):
    (path := tmp_path / "circuit.txt").write_text(text)
    assert read_circuit(path, GPT2) == THREE and len(THREE) == 3 and level_of(path) == NODE


def test_nodes_run_as_their_closure_and_share_no_identity():
    model, rng = make_model(), np.random.default_rng(0)
    tokens, donors, graph = make_tokens(rng), make_tokens(rng), model.graph
    circuit = Circuit.from_names(graph, "node", ["a0.h1", "m1"])
    edges = [e for e in graph.edge_names(graph.is_edge) if e.startswith(("input", "a0.h1", "m1"))]
    expected = dense.run(model, tokens, edges, "resample", donors)[:, -1:]
    assert torch.allclose(Context.resample(model, tokens, donors).run(circuit), expected)
    for names in ([], ["a0.h1"]):
        levels = [level for level in LEVELS if level != "edge" or not names]
        assert len({Circuit.from_names(graph, x, names).identity for x in levels}) == len(levels)
    assert without(circuit) == ~circuit
    for random in random_circuits(circuit):
        assert sorted(name[0] for name in random.components) == ["a", "m"]


@pytest.mark.parametrize("level", [HEAD, NODE])
def test_what_we_write_states_its_level_and_comes_back(tmp_path, level):
    scores = np.random.default_rng(0).normal(size=level.n_components(GPT2.graph))
    scored = ScoredGraph(GPT2.graph, level, scores)
    circuit = Circuit.from_names(GPT2.graph, level, ["a0.h1", "a5.h5"])  # with no MLP
    write_text(text := tmp_path / "circuit.txt", circuit)
    write_json(graph := tmp_path / "circuit.json", circuit, scored, GPT2)
    assert f"# level: {level}" in text.read_text().splitlines()
    assert read_circuit(text, GPT2) == read_circuit(graph, GPT2) == circuit
    assert read_circuit(graph, GPT2, size=5) == scored.top(5, "magnitude")
    assert np.array_equal(read_graph(graph, GPT2)[0].scores, scores)
    nodes = json.loads(graph.read_text())["nodes"]
    assert (nodes["m0"]["in_graph"], nodes["a0.h2"]["in_graph"]) == (level == HEAD, False)


def test_a_graph_after_choosing_its_top_nodes(tmp_path):
    graph, edges = GPT2.graph, as_edges(THREE)
    scores = dict(zip(graph.sources, np.linspace(1, 2, 157).tolist(), strict=True))
    kept = {"input", *THREE.components}
    contents = {
        "cfg": eap_config(GPT2),
        "nodes": {
            name: {"score": score, "in_graph": name in kept} for name, score in scores.items()
        },
        "edges": {name: {"score": 0, "in_graph": True} for name in edges.components},
    }
    (tmp_path / "a.json").write_text(json.dumps(contents))
    checkpoint = {
        "cfg": eap_config(GPT2),
        "src_nodes": list(graph.sources),
        "edges_scores": torch.zeros(graph.is_edge.shape),
        "edges_in_graph": torch.from_numpy(edges.mask),
        "nodes_scores": torch.tensor(list(scores.values())),
        "nodes_in_graph": torch.tensor([name in kept for name in scores]),
    }
    torch.save(checkpoint, tmp_path / "a.pt")
    for path in (tmp_path / "a.json", tmp_path / "a.pt"):
        assert read_circuit(path, GPT2) == THREE and level_of(path) == NODE
        assert read_circuit(path, GPT2, size=2).components == ("a11.h11", "m11")
    del contents["edges"]["input->m0"]
    (tmp_path / "a.json").write_text(json.dumps(contents))
    with pytest.raises(MisrankError, match="no set of whole nodes"):
        read_circuit(tmp_path / "a.json", GPT2)


def test_mib_ranks_the_input_and_keeps_what_has_no_score(tmp_path):
    scores = {"input": 2, "a0.h0": 3, "a0.h1": -4, "m0": 1}
    nodes = {name: {"score": score, "in_graph": False} for name, score in scores.items()}
    (path := tmp_path / "a.json").write_text(json.dumps({"nodes": nodes, "edges": {}}))
    found = {
        (point.ranking, point.size): set(circuit.components)
        for point, circuit in cuts(read_graph(path, SHAPE)[0], [0.5, 0.75])
    }
    unscored = {"a1.h0", "a1.h1", "m1"}
    assert found == {
        ("magnitude", 2): set(),
        ("magnitude", 3): {"a0.h0", "a0.h1", *unscored},
        ("signed", 2): {"a0.h0", *unscored},
        ("signed", 3): {"a0.h0", "m0", *unscored},
    }


def test_node_curves_are_those_of_mibs_evaluator(gpt2):
    oracle = json.loads((HERE / "oracle/node_curves.json").read_text())
    graph = {"mib": HERE / "oracle/node_graph.json"}
    result = misrank.curve(gpt2, pd.DataFrame(oracle["prompts"]), graph, progress=False)
    for ranking, expected in oracle["curves"].items():
        points, areas = (
            table.query(f"ranking == '{ranking}' and metric == 'ld'")
            for table in (result.curves, result.areas)
        )
        assert list(points["faithfulness"]) == pytest.approx(expected["faithfulness"], abs=1e-3)
        wanted = [expected["area"], expected["area_from_one"]]
        assert areas[["cpr", "cmd"]].iloc[0].tolist() == pytest.approx(wanted, abs=1e-3)
    assert set(result.curves["level"]) == {"node"} and result.recommended.level == NODE


def test_every_question_and_method_takes_nodes(tmp_path):
    model, rows = misrank.load_model(Project(tmp_path).create().folder / "best"), task(60)
    found = misrank.find(model, rows, size=3, level="node", progress=False)
    assert (found.circuit.level, len(found.circuit)) == (NODE, 3) and "has 3 nodes" in str(found)
    assert list(found.scores.index) == list(SHAPE.graph.sources[1:])
    methods = ["eap", "eap_ig", "acdc", "edge_sp"]
    traced = misrank.curve(model, rows[:24], methods=methods, level="node", progress=False)
    assert traced.curves.groupby(["name", "level"])["size"].max().to_dict() == {
        (method, "node"): 6 for method in methods
    }
    heads = Circuit.from_heads(model.graph, ["a0.h0"])
    result = misrank.compare(model, rows, {"found": found.circuit, "heads": heads}, progress=False)
    assert set(result.ranking["level"]) == {"node", "head"} and "keeps every MLP" in str(result)
    (axes,) = misrank.draw({"found": found.circuit, "heads": heads}).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["0", "1", "MLP"]

    by_edge, by_node = (misrank.eap(model, rows, level=level) for level in ("edge", "node"))
    sums = by_edge.groupby(lambda edge: edge.partition("->")[0]).sum()
    assert by_node.to_numpy() == pytest.approx(sums[by_node.index].to_numpy())


@pytest.mark.parametrize(
    "text",
    [
        '{"name movers": [[1, 2]], "induction": ["a0.h1"], "mlps": [0]}',
        '{"heads": {"0": [1], "1": [2]}, "mlps": [0]}',
        "layer,0,1,2,mlp\n0,0,1,0,1\n1,0,0,1,0\n",
        ",h0,h1,h2,MLP\nL0,0,1,0,1\nL1,0,0,1,0\n",
        "a0.h1  # level: node\nm0\na1.h2\n",
    ],
)
def test_other_layouts_of_heads_and_mlps(tmp_path, text):
    (path := tmp_path / "nodes.txt").write_text(text)
    circuit = read_circuit(path, replace(SHAPES["gpt2"], n_layers=2, n_heads=3))
    assert (circuit.level, set(circuit.components)) == ("node", {"a0.h1", "m0", "a1.h2"})
    assert level_of(path) == "node"
