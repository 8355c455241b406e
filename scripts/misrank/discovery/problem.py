"""What every method is given."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Concatenate, TypedDict

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.core.levels import EDGE, Level
from misrank.discovery.record import Record
from misrank.engine.batching import Batch, donor_batches
from misrank.models.model import Model

# From one batch's [prompt, position, vocab] logits and its prompts' indices, a value for each.
Loss = Callable[[Tensor, Tensor], Tensor]
State = Mapping[str, np.ndarray]  # all that a search needs to go on from where it was


def finite(result: Tensor) -> np.ndarray:
    """Read a run's result from the device, once the run is over."""
    if not np.isfinite(values := result.cpu().numpy()).all():
        raise MisrankError("The loss is not finite. Check it, and the model's weights.")
    return values


@dataclass(frozen=True)
class Problem:
    model: Model
    tokens: Tensor  # [prompt, position]; if lengths are mixed, padded and sorted by length
    donors: Tensor  # likewise padded, and of any lengths
    positions: list[int]  # the scored ones
    loss: Loss
    level: Level = EDGE
    batch_size: int | None = None
    report: Callable[[float], None] = lambda share: None  # is told the share of the work done
    saved: State = field(default_factory=dict)  # by the same search, before it was killed
    save: Callable[[State], None] = lambda state: None  # is offered each state that would do

    def batches(self, gradients: bool) -> list[Batch]:
        """A pass with gradients holds a vector for each receiver too, so it takes fewer prompts."""
        cost = 3 if gradients else 1
        return donor_batches(
            self.model, self.tokens, self.donors, self.positions, self.batch_size, cost
        )

    def total_loss(self, batch: Batch, logits: Tensor, rows: Tensor | None = None) -> Tensor:
        """The summed loss of a batch, or of other `rows`, given the logits at `batch.scored`."""
        if batch.positions != batch.scored:
            logits = logits[:, [batch.scored.index(position) for position in batch.positions]]
        rows = torch.arange(batch.rows.start, batch.rows.stop) if rows is None else rows
        values = self.loss(logits, rows)
        if not isinstance(values, Tensor) or values.shape not in ((len(logits),), (len(logits), 1)):
            shape = list(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise MisrankError(
                f"The loss must give a tensor with one value for each of the batch's {len(logits)} "
                f"prompts, not {shape or 'a single number'}."
            )
        if logits.requires_grad and not values.requires_grad:
            raise MisrankError("The loss has no gradient. Compute it from the logits with torch.")
        return values.sum()

    def by_component(self, by_edge: np.ndarray) -> np.ndarray:
        """[source, receiver] -> [component]"""
        return self.level.sum_edges(self.model.graph, by_edge)


Search = Callable[Concatenate[Problem, Generator, ...], Record]  # and the method's settings


class Limits(TypedDict):
    max_steps: int | None
    max_seconds: float | None


class Budget:
    """Counts steps and seconds. Make it after the set-up, which the paper does not count."""

    def __init__(
        self,
        max_steps: int | None = None,
        max_seconds: float | None = None,
        saved: State | None = None,
    ) -> None:
        self._max_steps, self._max_seconds = max_steps, max_seconds
        self._start = time.monotonic() - (float(saved["seconds"]) if saved else 0)
        self.steps = int(saved["steps"]) if saved else 0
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

    @property
    def spent(self) -> float:
        """The share that is used of the nearer limit, or 0 if there is none."""
        by_steps = self.steps / (self._max_steps or math.inf)
        return max(by_steps, (time.monotonic() - self._start) / (self._max_seconds or math.inf))

    def state(self, **arrays: ArrayLike) -> State:
        arrays |= {"steps": self.steps, "seconds": time.monotonic() - self._start}
        return {key: np.array(value) for key, value in arrays.items()}

    def record(self, kind: str, values: np.ndarray) -> Record:
        return Record(kind, values, self.steps, time.monotonic() - self._start, self._stopped_by)
