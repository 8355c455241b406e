"""A circuit file is read by a known form, or refused. All here are for 2 layers of 4 heads."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from misrank import Circuit, MisrankError
from misrank.core.levels import HEAD
from misrank.core.scored import ScoredGraph
from misrank.inputs.circuit_files import (
    CircuitChoice,
    level_of,
    read_circuit,
    read_entry,
    read_graph,
)
from misrank.storage.circuit_export import write_json
from small import SMALL

CASES, SHAPE = Path(__file__).parent / "cases", replace(SMALL, n_layers=2, n_heads=4)
HEADS = "a0.h1 a1.h2"
MASK = np.array([[0, 1, 0, 0], [0, 0, 1, 0]])
SCORES = pd.DataFrame([[0.1, -0.9, 0.2, 0.0], [0.3, 0.1, 0.8, 0.4]])
LONG = SCORES.stack().rename_axis(["layer", "head"]).rename("logit_diff").reset_index()


@pytest.fixture
def read(tmp_path):
    def read(contents, size=None):
        if isinstance(contents, str):
            (path := tmp_path / "c.txt").write_text(contents)
        else:
            torch.save(contents, path := tmp_path / "c.pt")
        circuit = read_circuit(path, SHAPE, size)
        assert circuit.level == level_of(path)
        return " ".join(circuit.components)

    return read


@pytest.mark.parametrize("name", ["edges_as_records.json", "embedding_and_residual_names.json"])
def test_other_tools_edges_are_their_clean_twin(name):
    assert read_circuit(CASES / name, SHAPE) == read_circuit(CASES / "three_edges_clean.txt", SHAPE)


def test_a_head_without_its_letter_gets_all_three_edges_and_a_note():
    entry = read_entry(CASES / "head_to_head_records.json", SHAPE, "user", "x", CircuitChoice())
    assert set(entry.circuit.components) == {f"a0.h{h}->a1.h2<{x}>" for h in (1, 3) for x in "qkv"}
    assert "read as all three" in entry.warning


@pytest.mark.parametrize(
    ("contents", "size", "expected"),
    [
        (json.dumps((MASK * 1.0).tolist()), None, HEADS),
        (json.dumps(MASK.astype(bool).tolist()), None, HEADS),
        ("0.0,1.0,0.0,0.0\n0.0,0.0,1.0,0.0", None, HEADS),
        ("0 1 0 0\n0 0 1 0", None, HEADS),
        (pd.DataFrame(MASK).to_csv(), None, HEADS),
        (pd.DataFrame(MASK > 0).to_csv(index=False), None, HEADS),
        (torch.tensor(MASK).bool(), None, HEADS),
        (torch.tensor([[0, 1], [1, 2]]), None, HEADS),
        (torch.tensor(SCORES.to_numpy()), 2, HEADS),
        (SCORES.to_csv(header=False), 2, HEADS),
        (SCORES.to_csv(sep=";", decimal=","), 2, HEADS),
        (SCORES.add_prefix("head_").rename_axis("layer").to_csv(), 2, HEADS),
        (SCORES.T.rename_axis("head").to_csv(), 2, HEADS),
        (LONG.to_csv(), 2, HEADS),
        (LONG.to_json(orient="records", lines=True), 2, HEADS),
        (LONG.to_json(), 2, HEADS),
        (LONG.assign(keep=MASK.flatten() > 0).to_csv(index=False), None, HEADS),
        ('"layer","head"\n"0","1"\n"1","2"', None, HEADS),
        ('Head;Layer;Role\n1;0;"mover, early"\n2;1;induction', None, HEADS),
        ("a0.h1,0.9\na0.h0,0.1\na1.h2,-0.5", 2, HEADS),
        ('{"a0.h1": 0.9, "a0.h0": 0.1, "1.2": 0.5}', 2, HEADS),
        ('{"a0.h1": true, "a0.h0": false, "a1.h2": true}', None, HEADS),
        ('{"heads": [[0, 1], [1, 2]]}', None, HEADS),
        ('{"layers": [0, 1], "heads": [1, 2]}', None, HEADS),
        ('{"a0.h1": 1, "a0.h0": 0, "a1.h2": 1}', None, HEADS),
        ('{"(0, 1)": 0.9, "(0, 0)": 0.1, "(1, 2)": 0.5}', 2, HEADS),
        ("a0.h1 0.9\na0.h0 0.1\na1.h2 -0.5", 2, HEADS),
        ("sep=;\nMy circuit\nLayer;Head\n0;1\n1;2", None, HEADS),
        (SCORES.to_json(), 2, HEADS),
        ('{"name movers": [[1, 2]], "others": [[0, 1]]}', None, HEADS),
        ('{"classes": {"a": [[1, 2]], "b": ["0.1"]}}', None, HEADS),
        ('{"layer_0": [1], "layer_1": [2]}', None, HEADS),
        ("src,dst,type\na0.h1,a1.h2,v\nm0,logits,", None, "a0.h1->a1.h2<v> m0->logits"),
        ("from,to,weight\ninput,m0,0.5\nm0,logits,2", 1, "m0->logits"),
        ('[["input", "m0", 0.5], ["m0", "logits", 2]]', 1, "m0->logits"),
        ('[["pos_embeds", "m1"], ["tok_embeds", "m0"]]', None, "input->m0"),
        ("blocks.0.hook_mlp_out -> blocks.1.hook_k_input[2]", None, "m0->a1.h2<k>"),
    ],
)
def test_a_known_form_is_read(read, contents, size, expected):
    assert read(contents, size) == expected


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ((CASES / "heads_with_a_version.json").read_text(), "key 'version' holds no list"),
        ((CASES / "one_circuit_a_threshold.json").read_text(), "several circuits or classes"),
        ('{"heads": [[0, 1]], "excluded": [[1, 2]]}', "'excluded', which seems"),
        ('{"movers": [[0, 1]], "not_in_circuit": [[1, 2]]}', "'not_in_circuit', which seems"),
        ('{"heads": [[0, 1]], "candidates": [[1, 2]]}', "several circuits or classes"),
        ('{"seed_0": ["0.1"], "seed_1": ["1.2"]}', "several circuits or classes"),
        ('{"movers": [[1, 2]], "early": [0, 1]}', "under 'early': 0 in it is no head"),
        ('{"with_backup": ["0.1", "1.2"], "no_backup": ["0.1"]}', "several circuits or classes"),
        ('{"previous": ["0.1"], "current": ["1.2"]}', "several circuits or classes"),
        ('[{"name": "a", "heads": ["0.1"]}, {"name": "b", "heads": ["1.2"]}]', "several circuits"),
        ("layer,head,type\n0,1,attn\n1,0,mlp", "has MLPs under `type`"),
        ('{"induction": ["0.1"], "ioi": ["1.2"]}', "several circuits or classes"),
        ('{"1": [[0, 1]], "2": [[0, 1], [1, 2]]}', "several circuits or classes"),
        ('{"0": [0, 1, 0, 0], "1": [0, 0, 1, 0]}', "several circuits or classes"),
        ('{"heads": [[0, 1]], "heads": [[1, 2]]}', "the key 'heads' twice"),
        ('[["0.1", "0.2", "0.3"], ["1.1"]]', "item 1: .* is no head or edge"),
        ('["a0.h1", "a1.h2"', "not valid JSON"),
        ("0.0\n1.0\n0.0\n0.0", "a row of 0.0 and 1.0"),
        ("0.0,1.0,0.0\n0.0,0.0,1.0", "2 rows of 3, but this model has 2 layers of 4 heads"),
        ("0,1,0.5\n1,2,0.3", "header such as `layer,head,score`"),
        ("0,1,0,0\n0,#N/A,1,0", "line 2: '#N/A' is no number"),
        (SCORES.to_csv(), "Give `--size K`"),
        (LONG.to_csv(), "Give `--size K`"),
        ("layer,head\n0,1\n#N/A,#N/A\n1,2", "line 3: '#N/A' and '#N/A' are no layer and head"),
        ("0,1\n1,#REF!\n1,2", "line 2: .*#REF!"),
        ("layer,head,score\n0,1,#DIV/0!", "line 2: '#DIV/0!' is not a score"),
        ("layer,head,seed\n0,1,0\n1,2,7", "`seed`, which may say"),
        ("layer,head,good\n0,1,TRUE\n1,2,FALSE", "`good`, which may say"),
        ("layer,head,status\n0,1,kept\n1,2,pruned", "`status`, which may say"),
        ('[{"from": "m0", "to": "m1", "pos": 3}]', "at every position"),
        ('[{"a": "0.1", "b": "1.2"}]', "Give each `from` and `to`"),
        ({"edges_scores": torch.ones(3, 11, 27), "edges_in_graph": torch.ones(11, 27)}, "position"),
    ],
)
def test_any_other_form_is_refused_with_its_cause(read, contents, message):
    with pytest.raises(MisrankError, match=r"c\.(txt|pt).*" + message) as caught:
        read(contents)
    assert len(str(caught.value)) < 400


def test_a_graph_of_node_scores_gives_its_top_nodes(tmp_path):
    heads = Circuit.from_heads(SHAPE.graph, HEADS.split())
    scores = ScoredGraph(SHAPE.graph, HEAD, SCORES.to_numpy().flatten())
    write_json(tmp_path / "c.json", heads, scores, SHAPE)
    kept = torch.from_numpy(heads.mask)
    saved = {"edges_scores": kept * 0.0, "edges_in_graph": kept, "nodes_scores": torch.arange(11.0)}
    torch.save(saved, tmp_path / "c.pt")
    for path in tmp_path.iterdir():
        assert (read_circuit(path, SHAPE).mask == heads.mask).all()
        top = read_circuit(path, SHAPE, size=5)
        assert (len(top), top.level) == (5, "head" if path.suffix == ".json" else "node")


def test_a_table_of_head_scores_gives_a_curve(tmp_path):
    SCORES.to_csv(tmp_path / "c.csv")
    scored, _ = read_graph(tmp_path / "c.csv", SHAPE)
    assert scored.top(1, "signed").components == ("a1.h2",)
