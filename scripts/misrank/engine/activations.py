"""The activations of an intact run, and the mean and zero that can stand in for them."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.engine.donors import AlignedDonors
from misrank.engine.linear import full_precision
from misrank.engine.rows import Span, spans
from misrank.engine.transformer import forward, network_of
from misrank.models.model import Model


def empty(like: Tensor, *shape: int) -> Tensor:
    """As `like.new_empty`. On the CPU the memory is NumPy's, which asks Linux for huge pages.

    torch's own comes in small ones, and faulting those in can take a fifth of a gradient pass.
    """
    if not like.is_cpu:
        return like.new_empty(shape)
    size = math.prod(shape) * like.itemsize
    memory = np.empty(size + 64, np.uint8)
    aligned = memory[-memory.ctypes.data % 64 :][:size]  # or the rounding could vary between runs
    return torch.from_numpy(aligned.view(str(like.dtype).removeprefix("torch.")).reshape(shape))


class Scratch:
    """Room that is used again and again. What was put under a name lasts until its next use."""

    def __init__(self, like: Tensor) -> None:
        self._like = like
        self._held: dict[str, Tensor] = {}

    def __call__(self, name: str, *shape: int) -> Tensor:
        size = math.prod(shape)
        if name not in self._held or self._held[name].numel() < size:
            self._held[name] = empty(self._like, size)
        return self._held[name][:size].view(shape)


class Activations(NamedTuple):
    """Every source's output and the stream that they sum to. One prompt may stand for all.

    A head's output is kept as z, which is d_model / d_head times smaller. The output of `input` is
    the stream's first point.
    """

    stream: Tensor  # [prompt, point, position, d_model]
    z: Tensor  # [prompt, head, position, d_head], heads numbered through all layers
    mlp: Tensor  # [prompt, layer, position, d_model]

    def to(self, model: Model) -> "Activations":
        return Activations(*(tensor.to(model.device, model.dtype) for tensor in self))

    def at(self, places: Tensor) -> "Activations":
        """Each prompt's at its own positions, [prompt, position]."""
        index = places.to(self.stream.device)[:, None, :, None]
        return Activations(*(x.gather(2, index.expand(*x.shape[:2], -1, x.shape[3])) for x in self))

    def heads(self, layer: int, n_heads: int, span: Span) -> Tensor:
        """A layer's z, [row, head, d_head]."""
        z = self.z[:, layer * n_heads : (layer + 1) * n_heads]
        prompts = span.prompt_of if len(z) > 1 else torch.zeros_like(span.prompt_of)
        return z[prompts, :, span.position_of]


def shapes(model: Model, length: int) -> list[tuple[int, int, int]]:
    """The shapes of one prompt's `stream`, `z` and `mlp`."""
    a = model.architecture
    return [
        (a.graph.n_points, length, a.d_model),
        (a.n_layers * a.n_heads, length, a.d_head),
        (a.n_layers if a.d_mlp else 0, length, a.d_model),
    ]


def cached_rows(cache: Tensor, index: int, span: Span, offsets: Tensor | None = None) -> Tensor:
    """A copy of a span's rows at one index of a [prompt or 1, index, position, width] cache.

    With `offsets` from that index, it is [offset, row, width].
    """
    n_prompts, count, length, width = cache.shape
    stride = count * length if n_prompts > 1 else 0
    cells = span.table(stride, lambda: span.position_of.add(span.prompt_of, alpha=stride))
    if offsets is not None:
        cells = cells.add(offsets[:, None], alpha=length)
    rows = cache.view(-1, width)[index * length :].index_select(0, cells.flatten())
    return rows.view(*cells.shape, width)


def room_to_keep(model: Model, on_cpu: int) -> int:
    """The bytes that may be held beside a batch. Those of a GPU grow as its batches do."""
    return max(on_cpu, 4 * _spare(model))


def _spare(model: Model) -> int:
    """A sixteenth of what a GPU has beside the weights. Other programs' use of it is left out, as
    is the CPU's memory, so that results don't depend on what else the machine is doing.
    """
    if model.device.type != "cuda":
        return 0
    weights = sum(weight.nbytes for weight in model.weights.values())
    return (torch.cuda.get_device_properties(model.device).total_memory - weights) // 16


def batches(
    model: Model, n_prompts: int, length: int, batch_size: int | None, cost: int = 1
) -> list[slice]:
    """Even batches of at most `batch_size` prompts, which by default is chosen to bound memory."""
    if batch_size is None:
        # A run holds at most a few d_model vectors for each source and token.
        vectors = cost * len(model.graph.sources) * model.architecture.d_model
        batch_size = max(1, max(_spare(model), 2**29) // (vectors * length * model.dtype.itemsize))
    if not isinstance(batch_size, int) or batch_size < 1:
        raise MisrankError(f"batch_size must be a positive integer or None, not {batch_size!r}.")
    count = -(-n_prompts // batch_size)
    return [slice(i * n_prompts // count, (i + 1) * n_prompts // count) for i in range(count)]


@torch.no_grad()
@full_precision()
def intact_run(model: Model, tokens: Tensor) -> Activations:
    """Run the whole model on one batch of [prompt, position] ids."""
    a, network = model.architecture, network_of(model)
    n_prompts, length = tokens.shape
    rows, _ = spans([tokens], range(length), a.causal, model.device)
    x = network.embed(rows.gather(tokens.to(model.device)), rows.position_of)  # [row, d]
    run = Activations(*(empty(x, n_prompts, *shape) for shape in shapes(model, length)))
    trace = forward(network, x, rows)
    z = [head for layer in trace.z for head in layer.unbind(1)]
    for cache, values in zip(run, (trace.stream, z, trace.mlp_out), strict=True):
        for index, value in enumerate(values):
            cache[:, index] = rows.spread(value)
    return run


def mean_activations(model: Model, bank: Tensor, batch_size: int | None = None) -> Activations:
    """The mean over a bank of prompts, for each position."""
    n_prompts, length = bank.shape
    sums = [
        torch.zeros(1, *shape, dtype=torch.float64, device=model.device)
        for shape in shapes(model, length)
    ]
    for batch in batches(model, n_prompts, length, batch_size):
        for total, tensor in zip(sums, intact_run(model, bank[batch]), strict=True):
            for prompt in tensor:
                total += prompt
    means = Activations(*(total / n_prompts for total in sums)).to(model)
    # The mean of a norm is not the norm of the heads' means.
    return _with_its_stream(model, means) if model.architecture.post_norm else means


def zero_activations(model: Model, length: int) -> Activations:
    """Every output is zero, so the stream holds only the b_O of earlier layers."""
    like = model.weights["embed"]
    zeros = Activations(*(like.new_zeros(1, *shape) for shape in shapes(model, length)))
    return _with_its_stream(model, zeros, are_zero=True)


@full_precision()
def _with_its_stream(model: Model, one: Activations, are_zero: bool = False) -> Activations:
    """Make a single prompt's stream the sum of its sources' outputs."""
    (stream,), (z,), (mlp,) = one
    x, z = stream[0], z.unflatten(0, (model.graph.n_layers, -1))
    for stage in model.graph.stages:
        attention = network_of(model).attention[stage.layer]
        if stage.is_mlp:
            x = x + mlp[stage.layer]
        elif are_zero:
            x = x + attention.post_norm(attention.out_bias)
        else:
            x = x + attention.post_norm(attention.summed(z[stage.layer].transpose(0, 1)))
        stream[stage.point + 1] = x
    return one


KEEP_BYTES = 2**30  # a larger intact run is repeated in each call instead of being kept


@dataclass(frozen=True)
class Signals:
    read: Callable[[int, int], Activations]  # for the prompts from one index up to another
    # [prompt, position] of which they are the intact run, if they are one, or donors' keys
    tokens: Tensor | None


def constant(activations: Activations) -> Signals:
    """The same activations for every prompt."""
    return Signals(lambda start, stop: activations, None)


def computed(model: Model, tokens: Tensor) -> Signals:
    """The intact run of these prompts, made when first needed."""
    return _kept(model, Signals(lambda start, stop: intact_run(model, tokens[start:stop]), tokens))


def resampled(model: Model, tokens: Tensor, donors: Tensor, ahead: Iterable[slice] = ()) -> Signals:
    """The same of their donors, at the prompts' positions. The batches `ahead` are run now."""
    aligned = AlignedDonors.of(tokens, donors)

    def read(start: int, stop: int) -> Activations:
        some = aligned[start:stop]
        run = intact_run(model, some.ids)
        return run if some.are_in_step else run.at(some.places)

    return _kept(model, Signals(read, aligned.keys), ahead)


def _kept(model: Model, signals: Signals, ahead: Iterable[slice] = ()) -> Signals:
    assert signals.tokens is not None
    numbers = signals.tokens.numel() * model.architecture.cached_per_token
    if numbers * model.dtype.itemsize > KEEP_BYTES:
        return signals
    kept = functools.cache(signals.read)
    for batch in ahead:
        kept(batch.start, batch.stop)
    return Signals(kept, signals.tokens)
