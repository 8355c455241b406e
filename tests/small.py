"""Small random models of every family, and random prompts and circuits for them."""

from dataclasses import replace

import torch

from misrank import Circuit, Context
from misrank.models.architecture import Architecture
from misrank.models.random import random_model

SMALL = Architecture(3, 2, d_model=12, d_head=4, d_mlp=20, d_vocab=7, d_vocab_out=9, n_ctx=6)
LLAMA = replace(SMALL, norm="rms", gated_mlp=True, activation="silu", rotary_dim=4)
GEMMA = replace(LLAMA, activation="gelu_tanh", post_norm=True, embed_scale=3.0, score_scale=0.4)
GEMMA = replace(GEMMA, window=2, windowed=(0, 2))
FAMILIES = {
    "gpt2": replace(SMALL, activation="gelu_tanh"),
    "pythia": replace(SMALL, parallel=True, rotary_dim=2),
    "llama": LLAMA,
    "qwen3": replace(LLAMA, qk_norm=True),
    "gemma2": replace(GEMMA, score_cap=1.5, logit_cap=2.0),
    "gemma3": replace(GEMMA, qk_norm=True, local_rotary_base=30.0),
    "interpbench": replace(SMALL, norm="none", causal=False, activation="relu"),
    "attention_only": replace(SMALL, d_mlp=0),
}
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def make_model(family="gpt2", seed=0, dtype=torch.float64):
    return random_model(FAMILIES[family], seed).to(dtype, "cpu")


def make_tokens(rng, count=5, length=5):
    """Few distinct ids, so that prompts often share a prefix, or are the same."""
    return torch.from_numpy(rng.integers(rng.choice([2, 7]), size=(count, length)))


def make_context(model, intervention, tokens, other, **options):
    if intervention == "zero":
        return Context.zero(model, tokens, **options)
    return getattr(Context, intervention)(model, tokens, other, **options)


def make_circuit(rng, graph):
    kind = rng.choice(["edges", "edges", "edges", "heads", "nodes"])
    share = rng.choice([0, 0.1, 0.3, 0.6, 0.95, 1], p=[0.05, 0.2, 0.3, 0.2, 0.2, 0.05])
    names = {
        "edges": graph.edge_names(graph.is_edge),
        "heads": [head.name for head in graph.heads],
        "nodes": graph.sources[1:],
    }[kind]
    return getattr(Circuit, f"from_{kind}")(graph, [n for n in names if rng.random() < share])


def edges_of(circuit):
    return circuit.graph.edge_names(circuit.mask)
