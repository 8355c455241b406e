"""A plain forward pass that can replace nodes' outputs, as InterpBench itself does.

It shares no code with the engine, so that it can check the closures. It covers what the benchmark's
models have: learned positions, and no norm.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from misrank.models.model import Model

# For each layer, z [prompt, head, position, d_head] and then the MLP's [prompt, 1, position, d].
Outputs = list[Tensor]
_ACTIVATIONS = {
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
}


def run_nodes(
    model: Model, tokens: Tensor, replaced: Tensor | None = None, others: Sequence[Tensor] = ()
) -> tuple[Tensor, Outputs]:
    """Logits at every position, and the nodes' outputs.

    Where `replaced` [prompt or 1, node] is true, the node gives its output in `others` instead.
    """
    a, w = model.architecture, model.weights
    length = tokens.shape[1]
    outputs: Outputs = []

    def output(live: Tensor) -> Tensor:
        if replaced is not None:
            first = sum(earlier.shape[1] for earlier in outputs)
            chosen = replaced[:, first : first + live.shape[1], None, None]
            live = torch.where(chosen, others[len(outputs)], live)
        outputs.append(live)
        return live

    x = functional.embedding(tokens, w["embed"]) + w["positions"][:length]
    for layer in range(a.n_layers):
        weight, bias = w[f"{layer}.qkv.weight"].flatten(0, 2), w[f"{layer}.qkv.bias"].flatten()
        qkv = functional.linear(x, weight, bias).unflatten(-1, (3, a.n_heads, a.d_head))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        scores = q @ k.mT / math.sqrt(a.d_head)
        if a.causal:
            scores = scores + scores.new_full((length, length), -math.inf).triu(1)
        z = output(scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        x = x + z @ w[f"{layer}.o.weight"].flatten(0, 1) + w[f"{layer}.o.bias"]
        hidden = x @ w[f"{layer}.mlp_in.weight"] + w[f"{layer}.mlp_in.bias"]
        out = _ACTIVATIONS[a.activation](hidden) @ w[f"{layer}.mlp_out.weight"]
        x = x + output((out + w[f"{layer}.mlp_out.bias"])[:, None])[:, 0]
    return functional.linear(x, w.get("unembed.weight", w["embed"]), w["unembed.bias"]), outputs


def outside(model: Model, native_nodes: Sequence[str]) -> Tensor:
    """[1, node]: the nodes that are not native."""
    flags = [node.name not in native_nodes for node in model.graph.nodes]
    return torch.tensor([flags], device=model.device)
