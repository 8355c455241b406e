"""A GPU waits for Python between operations, so a run must be few, and read nothing back."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from misrank import Circuit, Context
from misrank.core.edits import edit
from misrank.core.interventions import INTERVENTIONS
from misrank.core.levels import EDGE
from misrank.engine import activations, execute
from misrank.engine.activations import intact_run, mean_activations, zero_activations
from misrank.engine.attribution import attribute
from misrank.engine.batching import donor_batches
from misrank.engine.gated import GatedNetwork
from misrank.engine.patching import Patching
from misrank.engine.suffixes import suffixes
from misrank.engine.trials import Trials
from misrank.inputs.circuit_files import read_circuit
from misrank.models.random import random_model
from misrank.tasks.registry import SHAPES
from workspace import ROOT

MOST = 800
# GPT-2's graph. The widths change no count, but for the one that `large` stands in for.
SHAPE = replace(
    SHAPES["gpt2"], d_model=8, d_head=2, d_mlp=8, d_vocab=9, d_vocab_out=9, activation="gelu_tanh"
)
GRAPH = SHAPE.graph
IOI = read_circuit(ROOT / "resources/references/ioi.txt", SHAPE)
TOKENS, DONORS = torch.randint(9, (2, 4, 5), generator=torch.Generator().manual_seed(0))


class Counted(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += not (func.is_view or func is torch.ops.aten._unsafe_view.default)
        return func(*args, **kwargs or {})


def operations(work):
    with Counted() as mode:
        work()
    return mode.count


@pytest.fixture(params=["cpu", "meta"])
def model(request, monkeypatch):
    """The CPU takes the pieces of a full batch. On `meta`, uploads count, and a read-back fails."""
    monkeypatch.setattr(execute, "FRESH_PAGES", 4 * 8 * 20 * 9)
    return random_model(SHAPE, 0).to(torch.float32, request.param)


def circuits():
    rng = np.random.default_rng(0)
    yield from (IOI, edit(IOI, 190, 0), edit(IOI, 700, 0))
    yield Circuit.from_heads(GRAPH, [head.name for head in GRAPH.heads[::3]])
    for share in (0.003, 0.01, 0.03, 0.1, 0.5, 0.999):
        yield Circuit(GRAPH, EDGE, rng.random(len(IOI.kept)) < share)
    # The worst that we know: every layer has heads that no prompt reaches, beside many inputs.
    mask = GRAPH.is_edge & (rng.random(GRAPH.is_edge.shape) < 0.5)
    mask[:, [r for head in GRAPH.heads[::6] for r in head.receivers]] = False
    yield Circuit(GRAPH, EDGE, mask[GRAPH.is_edge])


@pytest.mark.parametrize("intervention", INTERVENTIONS)
def test_a_circuit_takes_few_operations_however_many_edges_it_has(model, intervention):
    replacement = {
        "resample": activations.resampled(model, TOKENS, DONORS, [slice(0, 4)]),
        "mean": activations.constant(mean_activations(model, DONORS)),
        "zero": activations.constant(zero_activations(model, 5)),
    }[intervention]
    run = intact_run(model, TOKENS)
    context = Context(model, TOKENS, replacement, activations.Signals(lambda *_: run, TOKENS))
    counts = [operations(partial(context.run, circuit)) for circuit in circuits()]
    restored = partial(context.run, restore=GRAPH.receivers[::3])
    counts += [operations(partial(restored, circuit)) for circuit in circuits()]
    assert 100 < max(counts) <= MOST


def test_a_trial_takes_few_operations(model):
    trials, counts = Trials(model, donor_batches(model, TOKENS, DONORS, [-1], None)), []
    for mask in (GRAPH.is_edge, ~IOI.mask & GRAPH.is_edge):  # these make both caches
        trials.changes_nothing(mask)
        list(trials.logits())
    for circuit in circuits():
        for reached in (0, 40, 200, 400):
            mask = np.where(np.arange(len(GRAPH.receivers)) > reached, circuit.mask, GRAPH.is_edge)
            for _ in range(2):  # from afar, and then from the trial before
                mask[np.flatnonzero(mask[:, reached])[:1], reached] = False
                trials.changes_nothing(mask)
                counts.append(operations(lambda: list(trials.logits())))
    assert 100 < max(counts) <= MOST


def test_a_training_step_takes_few_operations_however_many_candidates_it_has(model):
    prompts = suffixes(model, TOKENS, DONORS, [4])
    counts = []
    for circuit in circuits():
        network = GatedNetwork(model, circuit.mask)
        step = partial(network.gradient, prompts, circuit.mask / 2, lambda logits: logits.sum())
        counts.append(operations(step))
    assert 100 < max(counts) <= 2 * MOST


def test_no_gradient_is_summed_in_an_order_that_a_gpu_would_vary():
    """CUDA's index_add is atomic, so where rows meet, its rounding differs from run to run."""

    class Watched(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.__name__.startswith("index_add"):
                total, axis, index, _ = args
                rows_meet.append(len(index) > total.shape[axis])
            return func(*args, **kwargs or {})

    model, rows_meet = random_model(SHAPE, 0).to(torch.float32, "meta"), []
    tokens, donors = TOKENS.repeat(2, 1), DONORS.repeat(2, 1)
    with Watched():
        attribute(model, tokens, donors, [4], torch.sum, [0.5, 1])
        Patching(model, tokens, donors, [-1]).estimates(torch.sum)
    assert rows_meet and not any(rows_meet)
