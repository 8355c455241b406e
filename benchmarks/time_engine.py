"""Time our engine; see compare.py."""

from collections import deque
from functools import partial

import numpy as np
import torch

import misrank
from misrank.discovery import edge_sp
from misrank.discovery.objectives import kl_from_intact
from misrank.discovery.problem import Problem
from misrank.engine.trials import Trials
from profiling import matrix_rate, profile, shard
from timing import result, serve, timed


def scoring(model, task: dict) -> dict:
    tokens, donors = torch.tensor(task["tokens"]), torch.tensor(task["donors"])
    context = misrank.Context.resample(model, tokens, donors)
    reference = misrank.Circuit.from_edges(model.graph, task["circuits"]["reference"])
    runs = {}
    for label, edges in task["circuits"].items():
        run = partial(context.run, misrank.Circuit.from_edges(model.graph, edges), [-1])
        log_probs = run()[:, 0].log_softmax(-1)[:, ::500].tolist()
        more = {"flops": profile(run)[0], "log_probs": log_probs}
        runs[label] = result(timed(run, repeats=2), "auto", **more)

    circuits, flops = shard(reference), []
    spent = timed(lambda: flops.append(profile(lambda: deque(context.run_many(circuits), 0))[0]))
    return runs | {"shard": result(spent / len(circuits), "auto", flops=flops[0] / len(circuits))}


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
        return timed(partial(edge_sp.search, problem, np.random.default_rng(0), **settings))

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
