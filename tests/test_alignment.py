"""Donors of another length than their prompts, and answers that begin alike."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dense
import misrank
from misrank import Circuit, Context
from misrank.core.alignment import alignment
from misrank.core.circuit import pruned
from misrank.core.levels import EDGE
from misrank.core.padding import pad
from misrank.discovery.gate_gradients import GateGradients
from misrank.discovery.problem import Problem
from misrank.engine.batching import donor_batches
from misrank.engine.trials import Trials
from misrank.inputs.prompts import Reading, read_file
from misrank.models.tokens import read_tokenizer
from misrank.tasks.registry import SHAPES
from project import WORDS, Project
from small import FAMILIES, edges_of, make_circuit, make_model, make_tokens
from test_find import MODEL

CAUSAL = [name for name, shape in FAMILIES.items() if shape.causal]


@pytest.mark.parametrize(
    ("prompt", "donor", "places"),
    [
        ("abcd", "dcba", [0, 1, 2, 3]),  # equal lengths match one to one
        ("abXcd", "abPQRcd", [0, 1, 4, 5, 6]),  # last tokens meet
        ("abXYZcd", "abPQcd", [0, 1, 2, 3, 3, 4, 5]),
        ("abXYcd", "abcd", [0, 1, 1, 1, 2, 3]),  # nothing stands there
        ("XYab", "ab", [0, 0, 0, 1]),
        ("ab", "abcd", [0, 3]),  # the last position takes the last
        ("aXmnYZ.", "aPQRmnS.", [0, 3, 4, 5, 6, 6, 7]),  # a run of two
        ("aXmY.", "aPmQRS.", [0, 2, 4, 5, 6]),  # one equal token is no run
    ],
)
def test_alignments_that_were_worked_out_by_hand(prompt, donor, places):
    assert alignment(list(map(ord, prompt)), list(map(ord, donor))) == places


def test_any_alignment_is_that_of_a_plain_search():
    rng = np.random.default_rng(0)
    for _ in range(1000):
        prompt, donor = (rng.integers(3, size=rng.integers(1, 12)).tolist() for _ in range(2))
        places = alignment(prompt, donor)
        assert places == dense.aligned(prompt, donor) == sorted(places)


@pytest.mark.parametrize("family", CAUSAL)
@pytest.mark.parametrize("length", [3, 6])
def test_circuits_are_the_dense_executors(family, length):
    model, rng = make_model(family), np.random.default_rng(length)
    tokens, donors = make_tokens(rng, 8, 5), make_tokens(rng, 8, length)
    context, empty = Context.resample(model, tokens, donors), Circuit.from_edges(model.graph, [])
    for circuit, ids in ((empty, donors), (~empty, tokens)):
        assert torch.allclose(context.run(circuit), dense.forward(model, ids)[0][:, -1:], atol=1e-9)
    trials = Trials(model, donor_batches(model, tokens, donors, [-1], None))
    for circuit in (make_circuit(rng, model.graph) for _ in range(6)):
        expected = dense.run(model, tokens, edges_of(circuit), "resample", donors)
        assert torch.allclose(context.run(circuit, range(5)), expected, atol=1e-9)
        assert torch.allclose(context.run(pruned(circuit)), expected[:, -1:], atol=1e-9)
        trials.changes_nothing(circuit.mask)
        assert torch.allclose(next(trials.logits())[1], expected[:, -1:], atol=1e-9)


@pytest.mark.parametrize("family", CAUSAL)
def test_gradients_are_finite_differences(family):
    model, rng = make_model(family), np.random.default_rng(0)
    prompts, donors = (
        [[1, *rng.integers(4, size=length).tolist()] for length in lengths]
        for lengths in ([3, 3, 3, 4], [3, 5, 1, 2])
    )
    names, weights = EDGE.names(model.graph), torch.from_numpy(rng.normal(size=9))

    def loss(logits, rows):
        return logits[:, 0] @ weights

    def dense_loss(gates):
        total = 0
        for prompt, donor in zip(prompts, donors, strict=True):
            tokens = torch.tensor([prompt])
            other = dense.replacements(model, tokens, torch.tensor([donor]))
            edges = dict(zip(names, gates.tolist(), strict=True))
            total += float(dense.forward(model, tokens, edges, other)[0][0, -1] @ weights)
        return total / len(prompts)

    def slope(gates, direction):
        return (dense_loss(gates + 1e-5 * direction) - dense_loss(gates - 1e-5 * direction)) / 2e-5

    direction, gates = rng.normal(size=len(names)), rng.uniform(0.2, 0.8, len(names))
    scores = misrank.eap(model, prompts, donors, loss).to_numpy()
    assert -scores @ direction == pytest.approx(slope(np.ones(len(names)), direction), rel=1e-5)
    problem = Problem(model, *(torch.from_numpy(pad(x)) for x in (prompts, donors)), [-1], loss)
    value, gradient = GateGradients(problem)(gates, range(4))
    assert value == pytest.approx(dense_loss(gates))
    assert gradient @ direction == pytest.approx(slope(gates, direction), rel=1e-5)


def uneven(count):
    rng = np.random.default_rng(0)
    prompt, donor = (
        [" ".join(rng.choice(WORDS, rng.integers(3, 6))) for _ in range(count)] for _ in range(2)
    )
    return pd.DataFrame({"prompt": prompt, "donor": donor, "answer": "w10", "wrong_answer": "w11"})


def test_a_files_scores_are_the_dense_executors_and_every_search_runs(tmp_path):
    model, rows = misrank.load_model(Project(tmp_path).create().folder / "best"), uneven(48)
    circuit = Circuit.load(model, tmp_path / "circuits/a.txt")
    methods = ["eap", "eap_ig", "acdc", "anneal"]
    result = misrank.curve(model, rows, {"a": circuit}, methods=methods, progress=False)
    assert set(result.curves["name"]) == {"a", *methods}
    values = []
    for row in rows[(result.prompt_rows["split"] == "test").to_numpy()].itertuples():
        tokens, donors = (
            torch.tensor([[20, *map(WORDS.index, text.split())]])
            for text in (row.prompt, row.donor)
        )
        logits = dense.run(MODEL, tokens, edges_of(circuit), "resample", donors)[0, -1]
        values.append(float(logits[0] - logits[1]))
    (score,) = result.curves.query("name == 'a' and metric == 'ld'")["score"]
    assert len(values) > 30 and score == pytest.approx(np.mean(values), abs=1e-4)


def read(given, tokenizer):
    reading = Reading("auto", seed=0, discovery_share=0, donor_draws=3, purpose="curves")
    loaded = read_file(given, None, reading, read_tokenizer(tokenizer), SHAPES["gpt2"], ["word"])
    return pd.DataFrame(loaded.rows()), loaded.frozen.notes


def test_a_file_of_capitals_loses_no_row(gpt2_tokenizer):
    rows, notes = read(Path(__file__).parent / "cases/donors_of_other_lengths.csv", gpt2_tokenizer)
    assert list(rows["left_out"].unique()) == [""] and (rows["alignment"] != "").sum() == 7
    spain = rows.iloc[3]  # whose donor is the Philippines
    assert json.loads(spain["alignment"]) == [*range(11), 12, 13]
    assert json.loads(spain["aligned_donor"])[-3:] == [" of", " Philippines", " is"]
    assert any("were aligned" in note for note in notes)


def test_answers_that_begin_alike_are_scored_where_they_differ(gpt2_tokenizer):
    given = [("Pyongyang is in", "Skopje is in", " North Korea", " North Macedonia")]
    given += [(f"City {n} is in", f"Town {n} is in", " Peru", " North Korea") for n in range(9)]
    given += [("It is in the", "It was in the", " North", " North Korea")]
    frame = pd.DataFrame(given, columns=["prompt", "donor", "answer", "wrong_answer"])
    rows, notes = read(frame, gpt2_tokenizer)
    first, second = ([json.loads(rows[c][at]) for c in rows.columns[4:8]] for at in (0, 1))
    assert [ids[-1] for ids in first] == [" North", " North", " Korea", " Macedonia"]
    assert [ids[-1] for ids in second] == [" in", " in", " Peru", " North"]
    assert "both be scored by the token ' North'" in rows["left_out"][10]
    assert any("all begin alike" in note and "' Korea'" in note for note in notes)
