"""Edge attribution on one batch: each source's change times each receiver's gradient."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from misrank.core.graph import Graph
from misrank.engine.activations import empty
from misrank.engine.donors import AlignedDonors, Replacements
from misrank.engine.linear import full_precision
from misrank.engine.rows import spans
from misrank.engine.transformer import Trace, forward, network_of
from misrank.models.model import Model


@torch.inference_mode(False)
@torch.no_grad()
@full_precision()
def attribute(
    model: Model,
    tokens: Tensor,
    donors: Tensor,
    scored: Sequence[int],
    loss: Callable[[Tensor], Tensor],
    fractions: Sequence[float],
) -> Tensor:
    """[source, receiver]: the sum over prompts of ⟨out(donor) − out(prompt), ∂loss/∂input⟩.

    The gradient is averaged over runs whose embedding is each fraction of the way from the donor's
    to the prompt's. `loss` takes [prompt, scored position, vocab] logits, and gives their total.
    """
    graph, network = model.graph, network_of(model)
    aligned = AlignedDonors.of(tokens, donors)
    rows, last = spans([tokens, aligned.keys], scored, model.architecture.causal, model.device)
    ids = tokens.to(model.device)[rows.prompt_of, rows.position_of]
    prompt_embed = network.embed(ids, rows.position_of)
    replacements = aligned.replacements(model, rows)
    donor_embed = replacements.embedding
    gradients = empty(
        prompt_embed, len(graph.receivers), *prompt_embed.shape
    ).zero_()  # [receiver, row, d_model]
    changes = empty(prompt_embed, len(graph.sources), *prompt_embed.shape)  # [source, row, d_model]
    changes[0] = donor_embed - prompt_embed
    run = partial(forward, network, rows=rows, scored=len(last))
    prompt_trace = run(prompt_embed) if list(fractions) != [1] else None
    pending: dict[int, Tensor] = {}  # by layer: the heads' gradients, still in their own width
    scores = prompt_embed.new_zeros(graph.is_edge.shape)
    for index, fraction in enumerate(fractions, 1):
        with torch.enable_grad():
            trace = run(torch.lerp(donor_embed, prompt_embed, fraction).requires_grad_())
            total = loss(network.logits(last.spread(trace.stream[-1][-len(last) :])))
        _add_gradients(model, gradients, pending, trace, total)
        scores += 0 * total  # so that a loss that is not finite shows, without a look at it here
        # A norm after the heads has another slope in each run, so their gradients can't be pooled.
        if model.architecture.post_norm or index == len(fractions):
            for stage in (stage for stage in graph.stages if not stage.is_mlp):
                finish = network.attention[stage.layer].finish_input_gradients
                finish(gradients[stage.receivers], pending.pop(stage.layer))
            _fill_changes(model, changes, prompt_trace or trace, replacements, trace)
            scores += edge_products(graph, changes, gradients)
            if index < len(fractions):
                gradients.zero_()
    return scores / len(fractions)


def _fill_changes(
    model: Model, changes: Tensor, prompt: Trace, donor: Replacements, run: Trace
) -> None:
    """A head's change is taken through any norm after it, with that norm's slope in `run`."""
    for stage in model.graph.stages:
        layer, out = stage.layer, changes[stage.sources]
        if stage.is_mlp:
            skipped = out.shape[1] - len(prompt.mlp_out[layer])
            out[0, :skipped] = 0
            torch.sub(donor.mlp_out[layer][skipped:], prompt.mlp_out[layer], out=out[0, skipped:])
            continue
        attention = network_of(model).attention[layer]
        attention.each_out((donor.z[layer] - prompt.z[layer]).transpose(0, 1), out=out)
        if model.architecture.post_norm:
            out.copy_(attention.post_norm.jacobian(run.summed[layer], out))


def _add_gradients(
    model: Model, gradients: Tensor, pending: dict[int, Tensor], trace: Trace, total: Tensor
) -> None:
    """One backward pass gives the gradient at every receiver, before its norm."""
    blocks = model.graph.stages
    reads = [(trace.mlp_in if stage.is_mlp else trace.qkv)[stage.layer] for stage in blocks]
    *at_stages, at_logits = torch.autograd.grad(total, [*reads, trace.stream[-1]])
    gradients[-1, -len(at_logits) :] += at_logits
    for stage, read, gradient in zip(blocks, reads, at_stages, strict=True):
        if stage.is_mlp:
            gradients[stage.receivers, -len(gradient) :] += gradient
        else:
            attention = network_of(model).attention[stage.layer]
            x = trace.stream[stage.point]
            scaled = attention.start_input_gradients(gradients[stage.receivers], x, read, gradient)
            pending[stage.layer] = pending.get(stage.layer, 0) + scaled


def edge_products(graph: Graph, sources: Tensor, receivers: Tensor) -> Tensor:
    """[source, receiver]: the inner products of [source, row, d] and [receiver, row, d].

    There is one matrix product a layer. Cells that are no edge hold arbitrary finite values.
    """
    out = sources.new_zeros(len(sources), len(receivers))
    starts = [stage for stage in graph.stages if not stage.is_mlp]
    ends = [*(stage.receivers.start for stage in starts[1:]), len(receivers)]
    for stage, end in zip(starts, ends, strict=True):
        earlier, block = stage.sources.stop + graph.has_mlps, slice(stage.receivers.start, end)
        out[:earlier, block] = (receivers[block].flatten(1) @ sources[:earlier].flatten(1).T).T
    return out
