"""A run in which each edge mixes its live signal with the donor's, and the gates' gradient.

Autograd sees one stage at a time. Between stages the sums over edges are done here, on two buffers,
since autograd would copy every earlier source for each stage.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from misrank.core.graph import Stage
from misrank.engine.activations import Activations, cached_rows
from misrank.engine.buffers import empty
from misrank.engine.forward import attend_all
from misrank.engine.layers import network_of
from misrank.engine.linear import full_precision
from misrank.engine.products import edge_products
from misrank.engine.rows import Span, spans
from misrank.models.model import Model


@torch.no_grad()
@full_precision()
def gated_run(
    model: Model,
    tokens: Tensor,
    donors: Tensor,
    cache: Activations,
    scored: Sequence[int],
    gates: Tensor,
    loss: Callable[[Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """The loss of one batch, and its gradient with respect to `gates`.

    `cache` is the donors' intact run. `gates` is [source, receiver], and zero off the edges.
    `loss` takes [prompt, scored position, vocab] logits, and gives their total.
    """
    graph, network = model.graph, network_of(model)
    rows, last = spans([tokens, donors], scored, model.architecture.causal, model.device)
    x = network.embed(tokens.to(model.device)[rows.prompt_of, rows.position_of], rows.position_of)
    deltas = empty(x, len(graph.sources), *x.shape)  # [source, row, d]: live minus donor
    deltas[0] = x - cached_rows(cache.stream, 0, rows)

    def inputs(point: int, receivers: slice, earlier: int) -> Tensor:
        base = cached_rows(cache.stream, point, rows).view(1, -1)
        shares = gates[:earlier, receivers].T
        mixed = empty(x, len(shares), x.numel())
        torch.addmm(base, shares, deltas[:earlier].flatten(1), out=mixed)
        return mixed.view(-1, *x.shape).requires_grad_()

    tape = []
    for stage in graph.stages:
        read = inputs(stage.point, stage.receivers, stage.sources.start)
        with torch.enable_grad():
            value = _value(model, stage, read, rows)
        deltas[stage.sources] = _delta(model, stage, value, cache, rows)
        tape.append((stage, read, value))
    read = inputs(graph.n_points - 1, slice(-1, None), len(deltas))
    with torch.enable_grad():
        total = loss(network.logits(last.spread(read[0, -len(last) :])))

    gradients = empty(x, len(graph.receivers), *x.shape)  # [receiver, row, d]
    gradients[-1:] = torch.autograd.grad(total, read)[0]
    while tape:
        stage, read, value = tape.pop()
        later = slice(stage.receivers.stop, None)
        at_output = (gates[stage.sources, later] @ gradients[later].flatten(1)).view(-1, *x.shape)
        attention = network.attention[stage.layer]
        at_value = at_output[0] if stage.is_mlp else attention.z_gradient(at_output)
        gradients[stage.receivers] = torch.autograd.grad(value, read, at_value)[0]
    return total.detach(), edge_products(graph, deltas, gradients)


def _value(model: Model, stage: Stage, read: Tensor, rows: Span) -> Tensor:
    """From the receivers' inputs, [receiver, row, d], to the MLP's output or the heads' z."""
    network = network_of(model)
    if stage.is_mlp:
        return network.mlps[stage.layer](read[0])
    attention = network.attention[stage.layer]
    return attend_all(network, attention.each_qkv(attention.norm(read)), rows)


def _delta(model: Model, stage: Stage, value: Tensor, cache: Activations, rows: Span) -> Tensor:
    if stage.is_mlp:
        return value - cached_rows(cache.mlp, stage.layer, rows)
    heads = model.graph.n_heads
    donor = cache.z[
        rows.prompt_of, stage.layer * heads : (stage.layer + 1) * heads, rows.position_of
    ]
    return network_of(model).attention[stage.layer].each_out(value - donor)
