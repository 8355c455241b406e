"""What a search minimises: a value for each prompt, averaged over its scored positions."""

import math

import torch
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.padding import PAD, length_runs
from misrank.discovery.problem import Loss
from misrank.engine.context import Context
from misrank.models.model import Model
from misrank.tasks.frozen import Split

_KEEP_LOGITS = 2**26  # of the intact model; those of further prompts are computed again each time


def objective(name: str, model: Model, split: Split, positions: list[int]) -> Loss:
    if name == "kl":
        return kl_from_intact(model, torch.from_numpy(split.tokens), positions)
    options, positive = (
        torch.from_numpy(x).to(model.device) for x in (split.options, split.positive)
    )

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        right = positive[rows]  # [prompt, position, option]
        chosen = (logits if name == "ld" else logits.log_softmax(-1)).gather(
            -1, options[rows].clamp(min=0)
        )
        of_right, of_wrong = (
            chosen.masked_fill(mask, -math.inf) for mask in (~right, right | (options[rows] == PAD))
        )
        if name == "ld":
            values = of_wrong.amax(-1) - of_right.amax(-1)
        elif name == "pd":
            values = of_wrong.exp().sum(-1) - of_right.exp().sum(-1)
        else:  # cross-entropy against P
            values = -of_right.logsumexp(-1)
        return values.mean(-1)

    return loss


def kl_from_intact(model: Model, tokens: Tensor, positions: list[int]) -> Loss:
    full = Circuit.from_nodes(model.graph, model.graph.sources)
    size = len(positions) * model.architecture.d_vocab_out

    def intact(padded: Tensor) -> Tensor:
        contexts = (
            Context.zero(model, padded[rows, :n]) for rows, n in length_runs(padded.numpy())
        )
        return torch.cat([context.run(full, positions) for context in contexts]).log_softmax(-1)

    kept = intact(tokens[: max(1, _KEEP_LOGITS // size)])

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        log_p = kept[rows] if rows[-1] < len(kept) else intact(tokens[rows])
        return (log_p.exp() * (log_p - logits.log_softmax(-1))).sum(-1).mean(-1)

    return loss
