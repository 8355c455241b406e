"""Check that a closure, run as edges, is its native nodes, run as nodes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.engine.context import Context
from misrank.models.model import Model
from misrank.tasks.interpbench.nodes import outside, run_nodes

LIMIT = 1e-10  # the paper's largest discrepancy is 2.56e-13


def validate_closure(
    model: Model, closure: Circuit, native_nodes: Sequence[str], tokens: Tensor, bank: Tensor
) -> dict[str, float]:
    """The largest gap in any logit, by intervention. Each prompt's donor is the one before it."""
    model = model.to(torch.float64, "cpu")
    donors = tokens.roll(1, dims=0)
    means = [out.mean(0, keepdim=True) for out in run_nodes(model, bank)[1]]
    runs = {
        "resample": (Context.resample(model, tokens, donors), run_nodes(model, donors)[1]),
        "mean": (Context.mean(model, tokens, bank), means),
        "zero": (Context.zero(model, tokens), [torch.zeros_like(out) for out in means]),
    }
    gaps = {}
    for intervention, (context, others) in runs.items():
        expected, _ = run_nodes(model, tokens, outside(model, native_nodes), others)
        gap = float((context.run(closure, range(tokens.shape[1])) - expected).abs().max())
        if not gap <= LIMIT:
            raise MisrankError(
                f"Under {intervention}, the closure's logits differ from its native nodes' by "
                f"{gap:.3g}, and at most {LIMIT} is allowed. It can't serve as a reference, so "
                "remove this case from `tasks`."
            )
        gaps[intervention] = gap
    return gaps
