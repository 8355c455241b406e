"""The four methods, against an oracle, finite differences and naive loops on the dense executor."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import dense
import misrank
from misrank import Circuit, Context, MisrankError
from misrank.core.graph import Graph
from misrank.core.levels import EDGE, HEAD, NODE
from misrank.discovery import acdc, eap, edge_sp, objectives
from misrank.discovery.objectives import kl_from_intact, objective
from misrank.discovery.problem import Problem
from misrank.discovery.record import Record, extract
from misrank.engine import trials
from misrank.engine.attribution import attribute
from misrank.engine.gated import GatedNetwork
from misrank.engine.gated_nodes import GatedNodes
from misrank.engine.suffixes import suffixes
from misrank.engine.transformer import Mlp
from misrank.scoring.metrics import METRICS
from misrank.scoring.outputs import Outputs
from misrank.tasks.frozen import Split
from small import DEVICES, FAMILIES, SMALL, make_circuit, make_model, make_tokens

ACDC = {"threshold": 0.004, "max_steps": None, "max_seconds": None}
EDGE_SP = {"learning_rate": 0.05, "sparsity": 1.0, "max_steps": 6, "max_seconds": None}


def prompts(seed=0):
    rng = np.random.default_rng(seed)
    return make_tokens(rng), make_tokens(rng)


def some_loss(logits, rows):
    """Not linear, and different for each prompt and position."""
    weights = torch.arange(1, logits.shape[1] + 1, device=logits.device)
    return (logits.log_softmax(-1)[torch.arange(len(rows)), :, rows] * weights).sum(-1)


def problem_for(model, level=EDGE, batch_size=None, seed=0):
    tokens, donors = prompts(seed)
    loss = kl_from_intact(model, tokens, [4])
    return Problem(model, tokens, donors, [4], loss, level, batch_size)


def test_attribution_matches_the_oracle(gpt2):
    oracle = json.loads((Path(__file__).parent / "oracle" / "attribution.json").read_text())
    tokens, donors, right, wrong = (
        torch.tensor(oracle[key]) for key in ("tokens", "donors", "correct_ids", "wrong_ids")
    )

    def logit_diff(logits, rows):
        each = torch.arange(len(rows))
        return logits[each, 0, wrong[rows]] - logits[each, 0, right[rows]]

    losses = {"logit_diff": logit_diff, "kl": kl_from_intact(gpt2, tokens, [-1])}
    for run in oracle["runs"]:
        steps = {"steps": run["steps"]} if run["steps"] else {}
        method, loss = getattr(misrank, run["method"]), losses[run["objective"]]
        scores = method(gpt2, tokens, donors, loss, positions=[-1], **steps)
        assert len(scores) == 32_491
        assert scores[list(run["top_scores"])].to_dict() == pytest.approx(
            run["top_scores"], abs=1e-3
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_eap_agrees_with_finite_differences(family, device):
    model, (tokens, donors), positions = make_model(family), prompts(1), [3, 1]
    placed = model.to(torch.float64, device)
    scores = misrank.eap(placed, tokens, donors, some_loss, positions, batch_size=2)
    replacement = dense.forward(model, donors)[1]

    def mean_loss(edge, share):
        gates = dict.fromkeys(scores.index, True) | {edge: 1 - share}
        logits = dense.forward(model, tokens, gates, replacement)[0]
        return some_loss(logits[:, positions], torch.arange(5)).mean().item()

    for edge in scores.sample(20, random_state=0).index:
        slope = (mean_loss(edge, 1e-5) - mean_loss(edge, -1e-5)) / 2e-5
        assert scores[edge] == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_eap_ig_on_the_edges_from_input_is_a_riemann_sum(family):
    model, (tokens, donors) = make_model(family), prompts(2)
    scores = misrank.eap_ig(model, tokens, donors, some_loss, steps=4)
    towards_donor = model.weights["embed"][donors] - model.weights["embed"][tokens]
    slopes = []
    for k in range(4):
        share = torch.tensor(1 - k / 4, dtype=torch.float64, requires_grad=True)
        logits = dense.forward(model, tokens, shift=share * towards_donor)[0]
        slopes += torch.autograd.grad(some_loss(logits[:, -1:], torch.arange(5)).mean(), share)
    assert scores.filter(like="input->").sum() == pytest.approx(np.mean(slopes), abs=1e-10)


@pytest.mark.parametrize("family", ["gemma2", "gemma3"])
def test_eap_ig_takes_a_heads_gradient_before_the_norm_after_it(family):
    model, (tokens, donors) = make_model(family), prompts(2)
    scores = misrank.eap_ig(model, tokens, donors, some_loss, steps=3)
    own, other = (dense.forward(model, ids)[1] for ids in (tokens, donors))
    changes = [other[source] - own[source] for source, _ in (e.split("->") for e in scores.index)]
    shares = torch.zeros(len(scores), dtype=torch.float64, requires_grad=True)
    for k in range(3):
        nudges = {e: s * x for e, s, x in zip(scores.index, shares, changes, strict=True)}
        shift = (1 - k / 3) * (other["input"] - own["input"])
        logits = dense.forward(model, tokens, shift=shift, nudges=nudges)[0]
        (some_loss(logits[:, -1:], torch.arange(5)).mean() / 3).backward()
    np.testing.assert_allclose(scores, shares.grad, atol=1e-10)


@pytest.mark.parametrize("onednn", ["0", "1"])
def test_edge_scores_depend_on_neither_the_batch_size_nor_the_product(onednn, monkeypatch):
    expected = misrank.eap_ig(make_model(), *prompts(), some_loss, steps=3)
    monkeypatch.setenv("MISRANK_ONEDNN", onednn)
    for dtype, tolerance in ((torch.float64, 1e-12), (torch.float32, 1e-5)):
        model = make_model(dtype=dtype)
        for size in (1, 3):
            with torch.inference_mode():  # as in many notebooks
                scores = misrank.eap_ig(model, *prompts(), some_loss, steps=3, batch_size=size)
            assert (scores - expected).abs().max() < tolerance


def test_a_heads_attribution_is_the_sum_of_its_edges():
    problem = replace(problem_for(make_model(), HEAD), loss=some_loss)
    by_edge = misrank.eap(problem.model, problem.tokens, problem.donors, some_loss)
    expected = [by_edge.filter(like=f"{head.name}->").sum() for head in SMALL.graph.heads]
    assert eap.search(problem, None).values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda logits, rows: logits.sum(), r"each of the batch's 5 prompts, not a single"),
        (lambda logits, rows: logits.detach()[:, 0, 0], "no gradient"),
        (lambda logits, rows: logits[:, 0, 0] / 0, "not finite"),
    ],
)
def test_a_bad_loss_is_refused(loss, message):
    with pytest.raises(MisrankError, match=message):
        misrank.eap(make_model(), *prompts(), loss)


def naive_acdc(problem, threshold):
    """Straight from the description, on names, with a whole dense run for every trial."""
    model, graph = problem.model, problem.model.graph
    replacement = dense.forward(model, problem.donors)[1]
    kept = problem.level.names(graph)
    order = ["logits"]
    for layer in reversed(range(graph.n_layers)):
        order += [f"m{layer}"] * graph.has_mlps
        order += [f"a{layer}.h{h}<{x}>" for x in "vkq" for h in reversed(range(graph.n_heads))]
    visits = [f"{s}->{r}" for r in order for s in graph.sources[::-1]]

    def loss(components):
        if problem.level == "head":
            components = graph.edge_names(Circuit.from_heads(graph, components).mask)
        logits = dense.forward(model, problem.tokens, set(components), replacement)[0]
        return problem.loss(logits[:, problem.positions], torch.arange(5)).mean()

    def reaches_logits(receiver):
        node = receiver.partition("<")[0]
        onward = (edge.partition("->")[2] for edge in kept if edge.startswith(f"{node}->"))
        return node == "logits" or any(map(reaches_logits, onward))

    deleted, tests, current = [], 0, loss(kept)
    while kept:
        for name in [v for v in visits if v in kept] if problem.level == "edge" else kept[::-1]:
            without = [other for other in kept if other != name]
            if problem.level == "head" or reaches_logits(name.partition("->")[2]):
                tests += 1
                if (trial := loss(without)) - current >= threshold:
                    continue
                current = trial
            kept = without
            deleted.append(name)
        threshold *= 2
    return deleted, tests


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("level", [EDGE, HEAD])
@pytest.mark.parametrize("family", FAMILIES)
def test_acdc_makes_the_deletions_of_a_naive_loop(family, level, device):
    model = make_model(family)
    record = acdc.search(
        problem_for(model.to(torch.float64, device), level, 2, seed=3), None, **ACDC
    )
    deleted, tests = naive_acdc(problem_for(model, level, seed=3), ACDC["threshold"])
    names = level.names(model.graph)
    assert [names[index] for index in record.values] == deleted
    assert (record.steps, record.stopped_by) == (tests, "finished")
    assert tests > len(names) or level == "edge"  # so there was more than one pass
    assert set(extract(record, model.graph, level, 4).components) == set(deleted[-4:])


def test_acdc_is_the_same_when_memory_allows_no_cache(monkeypatch):
    expected = acdc.search(problem_for(make_model(), batch_size=3), None, **ACDC)
    monkeypatch.setattr(trials, "KEEP_BYTES", 0)
    monkeypatch.setattr(objectives, "_KEEP_LOGITS", 0)
    record = acdc.search(problem_for(make_model(), batch_size=3), None, **ACDC)
    assert record.values.tolist() == expected.values.tolist()


@pytest.mark.parametrize("family", ["gpt2", "gemma3"])
def test_acdc_is_the_same_when_all_sums_are_products_as_on_a_gpu(family, monkeypatch):
    expected = acdc.search(problem_for(make_model(family)), None, **ACDC)
    monkeypatch.setattr("misrank.engine.execute.is_sparse", lambda term: False)
    record = acdc.search(problem_for(make_model(family)), None, **ACDC)
    assert record.values.tolist() == expected.values.tolist()


def test_a_trial_runs_only_what_is_downstream(monkeypatch):
    model, ran, run = make_model(), [], Mlp.__call__
    graph, current = model.graph, trials.Trials(model, problem_for(model).batches(False))
    names = EDGE.names(graph)

    def attempt(*removed):
        current.changes_nothing(Circuit.from_edges(graph, set(names) - set(removed)).mask)
        list(current.logits())

    attempt("input->m0")
    current.accept()
    monkeypatch.setattr(Mlp, "__call__", lambda self, x: ran.append(self) or run(self, x))
    attempt("input->m0", "a0.h0->m2")
    assert len(ran) == 1
    attempt("input->m0", "a0.h0->m2", "m1->logits")
    assert len(ran) == 1
    attempt("input->m0", "a0.h1->m1")  # and the trial before is undone
    assert len(ran) == 3


@pytest.mark.parametrize(("search", "own"), [(acdc.search, ACDC), (edge_sp.search, EDGE_SP)])
def test_a_budget_ends_a_search_and_is_named(search, own):
    problem, rng = problem_for(make_model()), np.random.default_rng(0)
    record = search(problem, rng, **own | {"max_steps": 3})
    assert (record.steps, record.stopped_by) == (3, "max_steps")
    record = search(problem, rng, **own | {"max_seconds": 1e-9})
    assert (record.steps, record.stopped_by) == (0, "max_seconds")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_gates_at_0_and_1_give_the_engines_logits(family, device):
    model, rng = make_model(family).to(torch.float64, device), np.random.default_rng(4)
    tokens, donors = prompts(4)
    for circuit in [make_circuit(rng, model.graph) for _ in range(6)]:
        gates = circuit.level.on_edges(model.graph, circuit.kept.astype(float))
        network = GatedNetwork(model, gates > 0)
        logits = network.logits(suffixes(model, tokens, donors, [1, 3]), gates)
        torch.testing.assert_close(
            logits, Context.resample(model, tokens, donors).run(circuit, [1, 3])
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_gate_on_a_node_acts_as_that_gate_on_each_of_its_edges(family, device):
    model, rng = make_model(family).to(torch.float64, device), np.random.default_rng(5)
    graph, parts = model.graph, suffixes(model, *prompts(5), [1, 3])
    layers = NODE.groups(graph)
    for is_candidate in (layers >= 0, layers != 1):
        gates = NODE.on_edges(graph, rng.random(len(layers)) * is_candidate)
        nodes, edges = (kind(model, gates > 0) for kind in (GatedNodes, GatedNetwork))
        torch.testing.assert_close(nodes.logits(parts, gates), edges.logits(parts, gates))
        found, expected = (
            NODE.sum_edges(
                graph, each.gradient(parts, gates, lambda x: x.sin().sum())[1].cpu().numpy()
            )
            for each in (nodes, edges)
        )
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("level", [EDGE, HEAD])
@pytest.mark.parametrize("family", FAMILIES)
def test_edge_sp_takes_the_steps_of_plain_autograd(family, level):
    problem = problem_for(make_model(family), level, batch_size=2, seed=5)
    model, graph, rng = problem.model, problem.model.graph, np.random.default_rng(6)
    names, edges = level.names(graph), EDGE.names(graph)
    # A layer for a head; for an edge, its receiver without the head's number.
    groups = np.array([name[:2] if level == "head" else group_of(name) for name in names])
    replacement = dense.forward(model, problem.donors)[1]
    theta = torch.full([len(names)], math.log(5), dtype=torch.float64, requires_grad=True)
    optimiser, history = torch.optim.Adam([theta], 0.05), []
    for _ in range(6):
        u = torch.tensor(rng.random(len(names))).clamp(1e-4, 1 - 1e-4)
        z = (torch.sigmoid((u.log() - (1 - u).log() + theta) * 1.5) * 1.2 - 0.1).clamp(0, 1)
        by_name = dict(zip(names, z, strict=True))
        gates = {
            e: by_name.get(e if level == "edge" else e.partition("->")[0], True) for e in edges
        }
        logits = dense.forward(model, problem.tokens, gates, replacement)[0]
        is_open = torch.sigmoid(theta - 2 / 3 * math.log(0.1 / 1.1))
        penalty = torch.stack([is_open[groups == group].mean() for group in set(groups)]).mean()
        total = problem.loss(logits[:, [4]], torch.arange(5)).mean() + penalty
        history.append((total.item(), theta.tolist()))
        optimiser.zero_grad()
        total.backward()
        optimiser.step()
    record = edge_sp.search(problem, np.random.default_rng(6), **EDGE_SP)
    assert record.values == pytest.approx(min(history)[1], abs=1e-4)


def group_of(edge):
    receiver = edge.partition("->")[2]
    return receiver[:2] + receiver[-2]


@pytest.mark.parametrize(
    ("search", "settings"), [(eap.search, {}), (acdc.search, ACDC), (edge_sp.search, EDGE_SP)]
)
def test_a_search_on_mixed_lengths_sees_no_padding(search, settings):
    # In a causal model, real tokens after the scored one change nothing either.
    model, (tokens, donors) = make_model(), prompts(8)
    last = torch.tensor([2, 2, 3, 4, 4])
    padded = [ids.masked_fill(torch.arange(5) > last[:, None], -1) for ids in (tokens, donors)]
    mixed = Problem(model, *padded, [-1], some_loss)

    def at_last(logits, rows):
        return some_loss(logits[torch.arange(len(rows)), last[rows]][:, None], rows)

    whole = Problem(model, tokens, donors, list(range(5)), at_last)
    found, expected = (
        search(p, np.random.default_rng(0), **settings).values for p in (mixed, whole)
    )
    assert found == pytest.approx(expected, abs=1e-5)


def test_gradient_passes_make_no_tensor_on_the_wrong_device():
    model, (tokens, donors) = make_model("llama").to(torch.float32, "meta"), prompts()
    gates, parts = model.graph.is_edge.astype(float), suffixes(model, tokens, donors, [4])
    for kind in (GatedNetwork, GatedNodes):
        assert kind(model, gates > 0).gradient(parts, gates, torch.sum)[1].is_meta
    assert attribute(model, tokens, donors, [4], torch.sum, [0.0, 0.5]).is_meta


def test_the_objectives_are_the_negated_metrics():
    rng, model = np.random.default_rng(7), make_model()
    options = np.tile(np.arange(2, 6), (5, 2, 1))
    positive = np.arange(4) <= rng.integers(3, size=(5, 2, 1))
    split = Split(make_tokens(rng).numpy(), None, np.zeros(5), options, positive)
    logits, rows = torch.from_numpy(rng.normal(size=(5, 2, 9))), torch.tensor([3, 4])
    outputs = Outputs(
        logits[..., 2:6].numpy(),
        logits.logsumexp(-1).numpy(),
        None,
        None,
        None,
        None,
        options,
        positive,
        False,
    )
    expected = {name: -METRICS[name](outputs) for name in ("ld", "pd")}
    expected["cross_entropy"] = -np.log((logits.softmax(-1)[..., 2:6].numpy() * positive).sum(-1))
    for name, values in expected.items():
        loss = objective(name, model, split, [3, 4])
        assert loss(logits[rows], rows).numpy() == pytest.approx(values.mean(-1)[3:])


def test_extraction_by_hand():
    graph = Graph(1, 12)

    def heads(kind, values, size):
        return extract(Record(kind, np.array(values), 0, 0, ""), graph, HEAD, size).components

    scores = [0, -9, 1, 0, 0, 0, 0, 0, 0, 0, 1, 2]
    assert heads("attribution", scores, 3) == ("a0.h1", "a0.h10", "a0.h11")  # h10 sorts before h2
    assert heads("gates", scores, 3) == ("a0.h10", "a0.h11", "a0.h2")
    assert heads("deletions", range(11, 0, -1), 2) == ("a0.h0", "a0.h1")
    assert len(heads("deletions", [5, 7], 2)) == 10  # the search was cut short
    for kind, values, size, message in [
        ("gates", [np.nan] * 12, 3, "finite score"),
        ("gates", [1] * 11, 3, "each of 12"),
        ("deletions", [1, 1], 3, "twice"),
        ("deletions", [12], 3, "lacks"),
        ("gates", scores, 13, "only 12"),
    ]:
        with pytest.raises(MisrankError, match=message):
            heads(kind, values, size)
