"""Time our engine; see compare.py."""

from functools import partial
from unittest.mock import patch

import torch

import misrank
from misrank.engine.linear import Linear
from timing import seconds, serve

BATCH_SIZES = (25, 50, 100)


def matrix_rate() -> float:
    """FLOP/s of one large product: a GPT-2 MLP's first layer on 2,048 rows."""
    linear, x = Linear(torch.randn(768, 3072)), torch.randn(2048, 768)
    return 2 * 2048 * 768 * 3072 / seconds(partial(linear, x), repeats=10)


def product_flops(work) -> int:
    """The FLOP in the weight products that `work` really does."""
    flops, multiply = [], Linear.__call__

    def counted(linear: Linear, x: torch.Tensor) -> torch.Tensor:
        flops.append(2 * len(x) * linear.weight.numel())
        return multiply(linear, x)

    with patch.object(Linear, "__call__", counted):
        work()
    return sum(flops)


def measure_task(model, task: dict) -> dict:
    tokens, donors = torch.tensor(task["tokens"]), torch.tensor(task["donors"])
    trials = {label: [] for label in task["circuits"]}
    for size in BATCH_SIZES:
        context = misrank.Context.resample(model, tokens, donors, batch_size=size)
        for label, edges in task["circuits"].items():
            run = partial(context.run, misrank.Circuit.from_edges(model.graph, edges), [-1])
            trial = {
                "flops": product_flops(run),
                "seconds": seconds(run, repeats=3),
                "batch_size": size,
                "log_probs": run()[:, 0].log_softmax(-1)[:, ::500].tolist(),
            }
            trials[label].append(trial)
    return {label: min(runs, key=lambda run: run["seconds"]) for label, runs in trials.items()}


def measure(workload: dict) -> dict:
    model = misrank.load_model("gpt2", device="cpu")
    results = {name: measure_task(model, task) for name, task in workload.items()}
    return results | {"matrix_rate": matrix_rate()}


if __name__ == "__main__":
    serve(measure)
