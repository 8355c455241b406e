"""What every method is given."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from misrank.circuit import Level
from misrank.discovery.record import Record
from misrank.engine.activations import batches
from misrank.errors import MisrankError
from misrank.models.model import Model

# From one batch's [prompt, position, vocab] logits and its prompts' indices, a value for each.
Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Problem:
    model: Model
    tokens: Tensor  # [prompt, position]
    donors: Tensor
    positions: list[int]  # the scored ones, counted from 0
    loss: Loss
    level: Level = "edge"
    batch_size: int | None = None
    report: Callable[[float], None] = lambda share: None  # is told the share of the work done

    @property
    def scored(self) -> list[int]:
        return sorted(set(self.positions))

    @property
    def gradient_batches(self) -> list[slice]:
        """A pass with gradients holds a vector for each receiver too, so it takes fewer prompts."""
        n_prompts, length = self.tokens.shape
        return batches(self.model, n_prompts, length, self.batch_size, cost=3)

    def total_loss(self, batch: slice, logits: Tensor) -> Tensor:
        """The summed loss of a batch, given its logits at `scored`."""
        if self.positions != self.scored:
            logits = logits[:, [self.scored.index(position) for position in self.positions]]
        values = self.loss(logits, torch.arange(batch.start, batch.stop))
        if not isinstance(values, Tensor) or values.shape not in ((len(logits),), (len(logits), 1)):
            found = list(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise MisrankError(
                f"The loss must give a tensor with one value for each of the batch's {len(logits)} "
                f"prompts, not {found}."
            )
        if logits.requires_grad and not values.requires_grad:
            raise MisrankError("The loss has no gradient. Compute it from the logits with torch.")
        if not values.is_meta and not values.isfinite().all():
            raise MisrankError("The loss is not finite. Check it, and the model's weights.")
        return values.sum()

    def by_component(self, by_edge: np.ndarray) -> np.ndarray:
        """[source, receiver] -> [component]. A head gets the sum over its outgoing edges."""
        graph = self.model.graph
        if self.level == "edge":
            return by_edge[graph.is_edge]
        return (by_edge * graph.is_edge).sum(1)[[head.source for head in graph.heads]]


Search = Callable[[Problem, Mapping[str, Any], Generator], Record]


class Budget:
    """Counts steps and seconds. Make it after the set-up, which the paper does not count."""

    def __init__(self, max_steps: int | None = None, max_seconds: float | None = None) -> None:
        self._max_steps, self._max_seconds = max_steps, max_seconds
        self._start = time.monotonic()
        self.steps = 0
        self._stopped_by = "finished"

    def allows_step(self) -> bool:
        """Take a step, or note which limit forbids it."""
        if self._max_steps is not None and self.steps >= self._max_steps:
            self._stopped_by = "max_steps"
        elif self._max_seconds is not None and time.monotonic() - self._start >= self._max_seconds:
            self._stopped_by = "max_seconds"
        else:
            self.steps += 1
        return self._stopped_by == "finished"

    def record(self, kind: str, values: np.ndarray) -> Record:
        return Record(kind, values, self.steps, time.monotonic() - self._start, self._stopped_by)
