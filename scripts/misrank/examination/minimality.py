"""What a circuit loses without each of its parts, and which of them can go together."""

import math
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from misrank.core.circuit import Circuit, pruned
from misrank.core.seeding import stream
from misrank.core.tolerance import Floats
from misrank.discovery.objectives import kl_from_intact
from misrank.examination.results import CIRCUIT, TRIMMED, LeftOut, Runs, Trimming, nodes_of
from misrank.examination.runner import Report, Runner, between, of_edges
from misrank.scoring.in_memory import Scorer

PROMPTS = 100  # on which each part is left out
ESTIMATE_PROMPTS = 48
RUN_EDGES = 50
_PATIENCE = 8  # single components in a row that can't go, after which trimming ends


def leave_out(scorer: Scorer, circuit: Circuit, run_all: bool, report: Report) -> LeftOut:
    """Every node is run, and the edges whose estimates are largest."""
    live, graph = pruned(circuit), circuit.graph
    circuits = {CIRCUIT: live}
    for node in nodes_of(circuit):
        mask = live.mask
        mask[node.source] = False
        circuits[node.name] = of_edges(graph, mask)
    estimates = np.zeros(0)
    if len(live) and not circuit.level.of_nodes:
        estimates = _estimates(Runner(scorer, "validation", ESTIMATE_PROMPTS), live)
        names, places = graph.edge_names(live.mask), np.flatnonzero(live.kept)
        for edge in np.argsort(-np.abs(estimates), kind="stable")[: None if run_all else RUN_EDGES]:
            circuits[names[edge]] = _without(live, places[[edge]])
    runner = Runner(scorer, "validation", PROMPTS)
    return LeftOut(runner.run_with_empty(circuits, between(report, 0.2, 1)), estimates)


def _without(circuit: Circuit, places: np.ndarray) -> Circuit:
    kept = circuit.kept.copy()
    kept[places] = False
    return circuit.keeping(kept)


def _estimates(runner: Runner, live: Circuit) -> Floats:
    """[live edge]: the rise in KL if its gate shuts, to second order.

    A good circuit is near the KL's minimum, where the gradient alone says little.
    """
    scorer, prompts = runner.scorer, range(len(runner.split))
    tokens, gates = torch.from_numpy(runner.split.tokens), live.kept.astype(float)
    of_kl = runner.gradients(kl_from_intact(scorer.model, tokens, scorer.prompts.positions))
    _, slope = of_kl(gates, prompts, live.kept)
    of_noise = of_kl.of(partial(_along_noise, stream(0, "curvature")))
    curvature = sum(of_noise(gates, [prompt], live.kept)[1] ** 2 for prompt in prompts)
    return np.asarray(curvature / len(prompts) / 2 - slope)[live.kept]


def _along_noise(rng: Generator, logits: Tensor, rows: Tensor) -> Tensor:
    """The noise's covariance is the KL's curvature, so a squared gradient estimates that."""
    p = logits.detach().softmax(-1)
    noise = p.sqrt() * torch.from_numpy(rng.standard_normal(logits.shape)).to(logits)
    direction = noise - p * noise.sum(-1, keepdim=True)
    return (direction * logits).sum((1, 2)) / math.sqrt(logits.shape[1])


def trim(
    scorer: Scorer, circuit: Circuit, left_out: LeftOut, margin: float, report: Report
) -> Trimming:
    """Takes out ever more, from the least needed, while a run shows that it stays in the margin."""
    runner, current = Runner(scorer, "validation"), pruned(circuit)
    start = runner.run_with_empty({CIRCUIT: current})
    latest = Runs([TRIMMED], start.values[:, 1:], start.units)
    losses = _single_losses(current, left_out)
    queue = np.flatnonzero(current.kept)[losses.argsort(kind="stable")]
    step = max(1, int((np.sort(losses).clip(0).cumsum() <= margin).sum()))
    most_trials, has_failed, failures = 24 + math.isqrt(len(current)), False, 0
    for trial in range(most_trials):
        if not len(queue := queue[current.kept[queue]]) or failures == _PATIENCE:
            break
        step = min(step, len(queue))
        candidate = pruned(_without(current, queue[:step]))
        tried = runner.run({TRIMMED: candidate})
        if _loss(start + tried, TRIMMED) <= margin:
            current, latest = candidate, tried
            step, has_failed, failures = step if has_failed else 2 * step, False, 0
        elif step > 1:
            step, has_failed = step // 2, True
        else:
            queue, failures = queue[1:], failures + 1
        report(0.8 * trial / most_trials)
    del runner  # it holds activations
    test = Runner(scorer, "test").run_with_empty({CIRCUIT: pruned(circuit), TRIMMED: current})
    return Trimming(current.kept, start + latest, test)


def _single_losses(live: Circuit, left_out: LeftOut) -> Floats:
    """[live component]: as it was run, or else as it is estimated."""
    runs = left_out.runs
    if live.level.of_nodes:
        return np.array([_loss(runs, node.name) for node in nodes_of(live)])
    losses = left_out.estimates / np.nan_to_num(runs.empty_kl, nan=1)
    was_run = set(runs.names)
    for edge, name in enumerate(live.graph.edge_names(live.mask)):
        if name in was_run:
            losses[edge] = _loss(runs, name)
    return losses


def _loss(runs: Runs, name: str) -> float:
    """The larger of those in Q and in KL recovered."""
    return round(float(np.fmax(*(gap.mean() for gap in runs.gaps(CIRCUIT, name)))), 12)
