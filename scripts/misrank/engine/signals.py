"""Where a context gets the activations that it puts on edges, a batch at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from torch import Tensor

from misrank.engine.activations import Activations, intact_run
from misrank.models.model import Model

KEEP_BYTES = 2**30  # a larger intact run is repeated in each call instead of being kept


@dataclass(frozen=True)
class Signals:
    read: Callable[[int, int], Activations]  # for the prompts from one index up to another
    tokens: Tensor | None  # [prompt, position] of which they are the intact run, if they are one


def constant(activations: Activations) -> Signals:
    """The same activations for every prompt."""
    return Signals(lambda start, stop: activations, None)


def computed(model: Model, tokens: Tensor, ahead: Iterable[slice] = ()) -> Signals:
    """The intact run of these prompts, made when first needed, or now for the batches `ahead`."""

    def read(start: int, stop: int) -> Activations:
        return intact_run(model, tokens[start:stop])

    if tokens.numel() * model.architecture.cached_per_token * model.dtype.itemsize > KEEP_BYTES:
        return Signals(read, tokens)
    kept = cache(read)
    for batch in ahead:
        kept(batch.start, batch.stop)
    return Signals(kept, tokens)
