"""What does each node do? The tables of positions and attention."""

from collections.abc import Iterator, Sequence

import numpy as np

from misrank.analysis.cells import Row
from misrank.analysis.checklist.estimates import interval
from misrank.analysis.checklist.verdict import NodeFacts
from misrank.analysis.measures import Interval
from misrank.analysis.units import Units
from misrank.core.graph import Node
from misrank.core.tolerance import Floats
from misrank.examination.results import START, TemplateTrace, Traces


def _intervals(by_prompt: Floats, trace: TemplateTrace, confidence: float) -> list[Interval]:
    """[position, prompt] -> [position]"""
    estimate = Units(np.unique(trace.units, return_inverse=True)[1]).mean(by_prompt)
    return list(map(Interval, estimate.value.tolist(), *estimate.interval(confidence).tolist()))


def _token(trace: TemplateTrace, position: int) -> Row:
    return {"position": position, "token": trace.tokens[position]}


def _about(trace: TemplateTrace, position: int) -> Row:
    varies, holds = bool(trace.varies[position]), trace.holds[position]
    return {"varies": varies, "holds": holds, "prompts": len(trace.units)}


def position_rows(nodes: Sequence[Node], traces: Traces, confidence: float) -> Iterator[Row]:
    for trace in traces.templates:
        for index, node in enumerate(nodes):
            for position, effect in enumerate(_intervals(trace.effects[index], trace, confidence)):
                if is_estimate := np.isnan(effect.value):
                    effect = effect._replace(value=trace.estimates[index, position])
                yield {
                    "node": node.name,
                    "template": trace.name,
                    **_token(trace, position),
                    **effect.columns("effect"),
                    "basis": "estimate" if is_estimate else "run",
                    "strongest": bool(position == trace.strongest[index]),
                    "effect_metric": traces.score,
                    **_about(trace, position),
                }


def attention_rows(nodes: Sequence[Node], traces: Traces, confidence: float) -> Iterator[Row]:
    for trace in traces.templates:
        for index, node in ((i, node) for i, node in enumerate(nodes) if node.head is not None):
            start = int(trace.strongest[index])
            shares = _intervals(trace.attention[index, : start + 1], trace, confidence)
            for position, share in enumerate(shares):
                yield {
                    "node": node.name,
                    "template": trace.name,
                    "from_position": start,
                    **_token(trace, position),
                    **Interval(*np.clip(share, 0, 1)).columns("attention"),
                    **_about(trace, position),
                }


def logit_effects(nodes: Sequence[Node], traces: Traces, confidence: float) -> dict[str, Interval]:
    """By node, over the prompts of all the templates that were traced."""
    units = np.unique(np.concatenate([t.units for t in traces.templates]), return_inverse=True)[1]
    estimate = Units(units).mean(np.concatenate([t.logit_effects for t in traces.templates], 1))
    return {node.name: interval(estimate[index], confidence) for index, node in enumerate(nodes)}


def facts(nodes: Sequence[Node], traces: Traces, name: str, value: Interval) -> NodeFacts:
    """On the largest template."""
    index, trace = [node.name for node in nodes].index(name), traces.templates[0]
    token = trace.tokens[trace.strongest[index]]
    if nodes[index].head is None:
        return NodeFacts(name, value, token)
    shares = trace.attention[index].mean(-1)
    target = np.where(np.equal(trace.holds, START), -1, shares).argmax()
    is_answer = trace.holds[target] == "answer"
    return NodeFacts(name, value, token, trace.tokens[target], is_answer, float(shares[target]))
