"""Knock the same nodes out of a circuit and of the model, after Wang et al. (2022).

Where the model copes and the circuit does not, the model has something that the circuit lacks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from misrank.core.circuit import Circuit, pruned
from misrank.core.graph import Mask, Node
from misrank.core.levels import EDGE
from misrank.engine.activations import batches
from misrank.engine.patching import Patching
from misrank.engine.readout import Reader
from misrank.examination.random_paths import among
from misrank.examination.results import (
    TOGETHER,
    KnockOuts,
    Runs,
    in_circuit,
    in_model,
    is_the_model,
    knocked_sets,
    nodes_of,
)
from misrank.examination.runner import Report, Runner, between, of_edges
from misrank.scoring.in_memory import Scorer
from misrank.scoring.outputs import MEASURES, Outputs, by_prompt

PROMPTS = 32  # on which the worst set is looked for
MOST_KNOCKED = 5
CANDIDATES = 8  # nodes that may join the set. As many outside nodes and edges are tried
MOST_NAMED = 3  # of those nodes, and of those edges
_LEAST_GAIN = 0.01  # in Q and KL recovered together, for a further node or edge to count
_GRADIENTS = 8  # batches, with the outside edges ever more open
NodeSet = Sequence[Node]


def knock_out(scorer: Scorer, circuit: Circuit, report: Report) -> KnockOuts:
    probe = KnockedOut(Runner(scorer, "validation", PROMPTS), circuit, keep=True)
    nodes = nodes_of(circuit)
    singles = [[node] for node in nodes]
    tried = probe.runner.run_with_empty({}) + probe.run([[], *singles], between(report, 0, 0.4))
    candidates = sorted(nodes, key=lambda node: -_gap(tried, [node]))[:CANDIDATES]
    grown, worst = candidates[:1], list[Node]()
    while grown:
        if _gap(tried, grown) > _gap(tried, worst) + _LEAST_GAIN:
            worst = grown
        larger = [[*grown, node] for node in candidates if node not in grown]
        if not larger or len(grown) == MOST_KNOCKED:
            break
        tried += probe.run(larger)
        grown = max(larger, key=partial(_gap, tried))
        report(0.4 + 0.4 * len(grown) / MOST_KNOCKED)

    mask, outside = probe.mask(worst), list[str]()
    if _gap(tried, worst) > _LEAST_GAIN:
        outside = _likeliest_missing(probe, worst)
    additions = {name: _with(circuit, mask, worst, [name]) for name in outside}
    added = probe.runner.run_with_empty(additions)
    named = _closing_most(tried + added, worst, outside)
    del probe  # it holds activations

    runner = _on_test(scorer)
    test = runner.run_with_empty({TOGETHER: _with(circuit, mask, worst, named)} if named else {})
    test += KnockedOut(runner, circuit, keep=False).run([[], worst] if worst else [[]])
    return KnockOuts(tried, _names(worst), test, added, named)


def confirm(
    scorer: Scorer, circuit: Circuit, knocked: KnockOuts, margin: float, confidence: float
) -> KnockOuts:
    """The few validation prompts can hide the worst set, so a pass takes every set on the test."""
    test = knocked.test
    tested = knocked_sets(test)
    gaps = [gap.mean() for nodes in tested for gap in test.gaps(in_model(nodes), in_circuit(nodes))]
    has_enough_units = (1 - margin) ** (test.units.max() + 1) <= (1 - confidence) / 2
    if is_the_model(circuit) or not (has_enough_units and np.all(np.abs(gaps) <= margin)):
        return knocked
    nodes = {node.name: node for node in circuit.graph.nodes}
    others = [
        [nodes[n] for n in names] for names in knocked_sets(knocked.tried) if names not in tested
    ]
    if not others:
        return knocked
    more = KnockedOut(_on_test(scorer), circuit, keep=False).run(others)
    return replace(knocked, test=test + more)


def _on_test(scorer: Scorer) -> Runner:
    """All the test prompts, each with only its first donor, as the model's patched runs have."""
    return Runner(scorer, "test", most=len(scorer.prompts.splits["test"]))


class KnockedOut:
    """With `keep`, the model's intact runs are held from one call to the next."""

    def __init__(self, runner: Runner, circuit: Circuit, keep: bool) -> None:
        self.runner, self.circuit = runner, pruned(circuit)
        self._kept = list(self._batches()) if keep else None

    def mask(self, nodes: NodeSet) -> Mask:
        mask = self.circuit.mask
        mask[[node.source for node in nodes]] = False
        return mask

    def run(self, sets: Sequence[NodeSet], report: Report = lambda share: None) -> Runs:
        graph, names = self.circuit.graph, [in_model(_names(nodes)) for nodes in sets]
        circuits = {in_circuit(_names(nodes)): of_edges(graph, self.mask(nodes)) for nodes in sets}
        runs = self.runner.run(circuits, between(report, 0, 0.3))
        if is_the_model(self.circuit):
            return runs + Runs(names, runs.values, runs.units)
        parts = []
        for rows, patching in self._kept or self._batches():
            parts.append(self._measures(rows, patching, sets))
            report(0.3 + 0.7 * rows.stop / len(self.runner.split))
        return runs + Runs(names, np.concatenate(parts, axis=-1), runs.units)

    def model_logits(self, nodes: NodeSet) -> Tensor:
        return torch.cat([patching.logits(nodes) for _, patching in self._kept or self._batches()])

    def _batches(self) -> Iterator[tuple[slice, Patching]]:
        scorer, split = self.runner.scorer, self.runner.split
        tokens, donors = map(torch.from_numpy, (split.tokens, split.sequences[split.donors[0]]))
        for rows in batches(scorer.model, len(tokens), tokens.shape[1], scorer.batch_size, cost=2):
            yield rows, Patching(scorer.model, tokens[rows], donors[rows], scorer.prompts.positions)

    def _measures(self, rows: slice, patching: Patching, sets: Sequence[NodeSet]) -> np.ndarray:
        """[measure, set, prompt]"""
        split, intact = self.runner.split, patching.logits()
        reader = Reader(intact, torch.from_numpy(split.options[rows]))

        def read(logits: Tensor) -> dict[str, np.ndarray]:
            tensors = reader(logits)._asdict().items()
            return {name: tensor.double().cpu().numpy()[None] for name, tensor in tensors}

        of_intact, values = read(intact), []
        for nodes in sets:
            outputs = Outputs(
                **read(patching.logits(nodes)),
                intact_option_logits=of_intact["option_logits"],
                intact_top_token=of_intact["top_token"],
                options=split.options[rows],
                positive=split.positive[rows],
                semantic_agreement=self.runner.scorer.prompts.semantic_agreement,
                callers_metric=None,
            )
            values.append([by_prompt(metric, outputs) for metric in MEASURES.values()])
        return np.array(values).swapaxes(0, 1)


def _names(nodes: NodeSet) -> list[str]:
    return [node.name for node in nodes]


def _gap(runs: Runs, nodes: NodeSet) -> float:
    return abs(runs.lead(in_model(_names(nodes)), in_circuit(_names(nodes))))


def _likeliest_missing(probe: KnockedOut, knocked: NodeSet) -> list[str]:
    """Outside nodes and edges, by gradients integrated from the circuit to the model."""
    circuit, graph = probe.circuit, probe.circuit.graph
    log_p = probe.model_logits(knocked).log_softmax(-1)

    def kl(logits: Tensor, rows: Tensor) -> Tensor:
        return (log_p[rows].exp() * (log_p[rows] - logits.log_softmax(-1))).sum(-1).mean(-1)

    mask, is_inside = probe.mask(knocked), np.asarray(circuit.mask.any(1))  # [source]
    outside = graph.is_edge & ~mask
    outside[[node.source for node in knocked]] = False
    gradients, gain = probe.runner.gradients(kl), np.zeros(mask.shape)
    count = min(_GRADIENTS, len(log_p))
    for step in range(count):
        gates = (mask + outside * (step + 0.5) / count)[graph.is_edge]
        gain -= EDGE.on_edges(graph, gradients(gates, range(step, len(log_p), count))[1]) * outside
    by_node = {n.name: gain[n.source].sum() for n in graph.nodes if not is_inside[n.source]}
    inner = among(graph, is_inside) & outside & (not circuit.level.of_nodes)
    by_edge = dict(zip(graph.edge_names(inner), gain[inner], strict=True))
    return [
        name
        for gains in (by_node, by_edge)
        for name in sorted(gains, key=lambda name: -gains[name])[:CANDIDATES]
    ]


def _with(circuit: Circuit, mask: Mask, knocked: NodeSet, components: list[str]) -> Circuit:
    """A node comes with all its edges from and to the circuit's other nodes."""
    graph, mask = circuit.graph, mask.copy()
    is_inside = np.asarray(pruned(circuit).mask.any(1))
    is_added = np.isin(graph.sources, components)
    mask |= among(graph, is_inside | is_added) & ~among(graph, is_inside)
    for edge in (name for name in components if "->" in name):
        mask[graph.edge_index(edge)] = True
    mask[[node.source for node in knocked]] = False
    return of_edges(graph, mask)


def _closing_most(runs: Runs, knocked: NodeSet, outside: list[str]) -> list[str]:
    model = in_model(_names(knocked))
    closed = {name: _gap(runs, knocked) - abs(runs.lead(model, name)) for name in outside}
    helpful = sorted((n for n in outside if closed[n] > _LEAST_GAIN), key=lambda n: -closed[n])
    nodes, edges = ([name for name in helpful if ("->" in name) == kind] for kind in (False, True))
    return nodes[:MOST_NAMED] + edges[:MOST_NAMED]
