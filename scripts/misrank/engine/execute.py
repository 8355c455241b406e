"""Carry out a plan on one batch of prompts."""

from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from misrank.core.graph import INPUT
from misrank.engine import plan as steps
from misrank.engine.activations import cached_rows
from misrank.engine.layers import network_of
from misrank.engine.linear import full_precision
from misrank.engine.plan import Base, Plan, Step
from misrank.engine.rows import Span, spans
from misrank.engine.signals import Signals
from misrank.models.model import Model


class Rows(NamedTuple):
    """A step's value, and the cells that it covers."""

    x: Tensor  # [row, width]
    span: Span


class Executor:
    def __init__(
        self,
        model: Model,
        tokens: Tensor,
        signals: Mapping[Base, Signals],
        batch: slice,
        scored: Sequence[int],
    ) -> None:
        self._graph = model.graph
        self._network = network_of(model)
        self._tokens = tokens[batch].to(model.device)
        self._bases = cache(lambda base: signals[base].read(batch.start, batch.stop))
        behind = [
            ids[batch] for ids in (tokens, *(s.tokens for s in signals.values())) if ids is not None
        ]
        # [constant][narrow]. A constant step is computed as if the batch had one prompt.
        self._spans = [
            spans(ids, scored, model.architecture.causal, model.device)
            for ids in (behind, [tokens[:1]])
        ]

    @torch.no_grad()
    @full_precision()
    def run(self, plan: Plan, values: dict[int, Rows], keep: Container[int] = ()) -> Tensor:
        """[circuit, prompt, scored position, d_model]: each circuit's input to `logits`.

        `values` holds the steps that are already known. Those in `keep` stay in it afterwards.
        """
        todo = plan.needed(plan.results, values)
        last_use = {source: index for step, index in todo.items() for source in step.inputs}
        for step, index in todo.items():
            span = self._spans[index in plan.constant][step.narrow]
            inputs = [values[source] for source in step.inputs]
            values[index] = Rows(self._compute(step, inputs, span), span)
            for source in step.inputs:
                if last_use[source] == index and source not in keep:
                    del values[source]
        states = (span.spread(x) for x, span in (values[index] for index in plan.results))
        return torch.stack([state.expand(len(self._tokens), -1, -1) for state in states])

    def _compute(self, step: Step, inputs: list[Rows], span: Span) -> Tensor:
        network = self._network
        match step:
            case steps.Embed():
                return network.embed(
                    self._tokens[span.prompt_of, span.position_of], span.position_of
                )
            case steps.Cached():
                return self._cached(step.source, step.base, span)
            case steps.Delta():
                cached = self._cached(step.source, step.base, span)
                delta = torch.sub(span.take(*inputs[0]), cached, out=cached)
                node = self._graph.nodes[step.source - 1]
                if step.source == INPUT or node.head is None:
                    return delta
                return network.attention[node.layer].head_out[node.head](delta)
            case steps.Stream():
                return self._stream(step, inputs, span)
            case steps.Normed():
                return network.attention[step.layer].norm(inputs[0].x)
            case steps.Project():
                return network.attention[step.layer].head_qkv[step.part][step.head](inputs[0].x)
            case steps.Attend():
                q, k, v = (rows.spread(x) for x, rows in inputs)
                return span.gather(network.attend(q, k, v, span.positions))
            case steps.RunMlp():
                return network.mlps[step.layer](inputs[0].x)
        raise TypeError(step)

    def _stream(self, step: steps.Stream, deltas: list[Rows], span: Span) -> Tensor:
        """Add the constant deltas first, while the sum is still one prompt's."""
        base = self._bases(step.base).stream
        first = self._spans[True][step.narrow] if len(base) == 1 else span
        total = cached_rows(base, step.point, first)
        for x, rows in deltas:
            if rows.n_prompts == 1:
                total += first.take(x, rows)
        total = span.take(total, first)
        for x, rows in deltas:
            if rows.n_prompts > 1:
                total += span.take(x, rows)
        return total

    def _cached(self, source: int, base: Base, span: Span) -> Tensor:
        activations = self._bases(base)
        if source == INPUT:
            return cached_rows(activations.stream, 0, span)
        node = self._graph.nodes[source - 1]
        if node.head is None:
            return cached_rows(activations.mlp, node.layer, span)
        return cached_rows(activations.z, node.layer * self._graph.n_heads + node.head, span)
