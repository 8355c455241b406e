"""Time our engine; see compare.py."""

from functools import partial
from unittest.mock import patch

import numpy as np
import torch

import misrank
from misrank.discovery import edge_sp
from misrank.discovery.objectives import kl_from_intact
from misrank.discovery.problem import Problem
from misrank.engine.linear import Linear
from misrank.engine.trials import Trials
from timing import fastest, result, serve, timed

BATCH_SIZES = (50, 100)


def matrix_rate() -> float:
    """FLOP/s of one large product: a GPT-2 MLP's first layer on 2,048 rows."""
    linear, x = Linear(torch.randn(768, 3072)), torch.randn(2048, 768)
    return 2 * 2048 * 768 * 3072 / timed(partial(linear, x), repeats=10)[0]


def product_flops(work) -> int:
    """The FLOP in the weight products that `work` really does."""
    flops, multiply = [], Linear.__call__

    def counted(linear: Linear, x: torch.Tensor) -> torch.Tensor:
        flops.append(2 * len(x) * linear.weight.numel())
        return multiply(linear, x)

    with patch.object(Linear, "__call__", counted):
        work()
    return sum(flops)


def scoring(model, task: dict) -> dict:
    tokens, donors = torch.tensor(task["tokens"]), torch.tensor(task["donors"])
    runs = {label: [] for label in task["circuits"]}
    for size in BATCH_SIZES:
        context = misrank.Context.resample(model, tokens, donors, batch_size=size)
        for label, edges in task["circuits"].items():
            run = partial(context.run, misrank.Circuit.from_edges(model.graph, edges), [-1])
            log_probs = run()[:, 0].log_softmax(-1)[:, ::500].tolist()
            more = {"flops": product_flops(run), "log_probs": log_probs}
            runs[label].append(result(timed(run, repeats=3), size, **more))
    return {label: fastest(found) for label, found in runs.items()}


def acdc_trial(problem: Problem, task: dict) -> np.ndarray:
    """The mean over trials in a search that has kept just the reference's edges so far."""
    graph = problem.model.graph
    reference = misrank.Circuit.from_edges(graph, task["circuits"]["reference"]).mask
    trials = Trials(problem.model, problem.batches(gradients=False))

    def attempt(mask: np.ndarray) -> None:
        trials.changes_nothing(mask)
        sum(problem.total_loss(batch, logits) for batch, logits in trials.logits())

    times = []
    for edge in task["trials"]:
        source, receiver = graph.edge_index(edge)
        mask = np.where(np.arange(len(graph.receivers)) > receiver, reference, graph.is_edge)
        attempt(mask)
        trials.accept()
        mask[source, receiver] = False
        times.append(timed(partial(attempt, mask)))
    return np.mean(times, axis=0)


def discovery(model, task: dict) -> dict:
    tokens, donors, options = (torch.tensor(task[key]) for key in ("tokens", "donors", "options"))
    count, last = len(tokens), [tokens.shape[1] - 1]

    def loss(logits: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return logits[:, 0].gather(1, options[rows]).diff()[:, 0]

    eap = partial(misrank.eap, model, tokens, donors, loss)
    eap_ig = partial(misrank.eap_ig, model, tokens, donors, loss, steps=task["ig_steps"])
    problem = Problem(model, tokens, donors, last, kl_from_intact(model, tokens, last))

    def train(steps: int) -> np.ndarray:
        settings = {"learning_rate": 0.01, "sparsity": 1, "max_steps": steps, "max_seconds": None}
        return timed(partial(edge_sp.search, problem, settings, np.random.default_rng(0)))

    return {
        "EAP": result(timed(eap, repeats=2), count),
        "EAP-IG": result(timed(eap_ig), count),
        "ACDC trial": result(acdc_trial(problem, task), count),
        "Edge-SP update": result((train(3) - train(0)) / 3, count),
    }


def measure(workload: dict) -> dict:
    model = misrank.load_model("gpt2", device="cpu")
    results = {
        name: (discovery if name == "discovery" else scoring)(model, task)
        for name, task in workload.items()
    }
    return results | {"matrix_rate": matrix_rate()}


if __name__ == "__main__":
    serve(measure)
