"""The engine on real models, against auto-circuit's float64 outputs (see oracle/README.md)."""

import json
from pathlib import Path

import pytest
import torch

import misrank


def largest_error(model, name):
    oracle = json.loads((Path(__file__).parent / "oracle" / f"{name}.json").read_text())
    if oracle["fold_value_biases"]:
        model = model.with_folded_value_biases()
    tokens, donors, bank = (torch.tensor(oracle[key]) for key in ("tokens", "donors", "bank"))
    contexts = {
        "resample": misrank.Context.resample(model, tokens, donors),
        "mean": misrank.Context.mean(model, tokens, bank),
        "zero": misrank.Context.zero(model, tokens),
    }

    def log_probs(circuit, intervention, restored):
        logits = contexts[intervention].run(circuit, oracle["positions"], restore=restored)
        return logits.cpu().double().log_softmax(-1)

    watched = torch.tensor(oracle["watched_ids"])
    intact = log_probs(misrank.Circuit.from_nodes(model.graph, model.graph.sources), "zero", [])
    errors = [intact.gather(-1, watched) - torch.tensor(oracle["intact_log_probs"])]
    for run in oracle["runs"]:
        ((level, names),) = oracle["circuits"][run["circuit"]].items()
        build = misrank.Circuit.from_edges if level == "edges" else misrank.Circuit.from_heads
        ours = log_probs(build(model.graph, names), run["intervention"], run["restored"])
        errors.append(ours.gather(-1, watched) - torch.tensor(run["log_probs"]))
        errors.append((intact.exp() * (intact - ours)).sum(-1) - torch.tensor(run["kl"]))
    return torch.cat([error.flatten() for error in errors]).abs().max()


@pytest.mark.parametrize("name", ["ioi", "greater_than", "greater_than_folded", "acronym"])
def test_gpt2_matches_the_oracle(gpt2, name):
    assert largest_error(gpt2, name) < 1e-3


def test_pythia_matches_the_oracle_in_float64():
    model = misrank.load_model("EleutherAI/pythia-70m", dtype="float64")
    assert largest_error(model, "pythia") < 1e-3
