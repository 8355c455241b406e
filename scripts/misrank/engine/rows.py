"""Which (prompt, position) cells of a batch must be computed.

In a causal model, cells with the same tokens up to their position have the same activations, so
they share one row. The engine works on [row, width] tensors and spreads them out only to attend.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from misrank.models.memory import LARGEST_BATCH

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Span:
    """The rows that cover some positions of every prompt."""

    positions: Tensor  # [slot]
    row_of: Tensor  # [prompt, slot]
    prompt_of: Tensor  # [row]: one of the prompts that share the row
    slot_of: Tensor  # [row]
    position_of: Tensor  # [row]
    _tables: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.prompt_of)

    def table(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something that depends on these rows alone, and so is made only once."""
        if key not in self._tables:
            self._tables[key] = make()
        return self._tables[key]

    def rows_in(self, single: "Span") -> Tensor:
        """[row]: its place in the span of a single prompt's same positions."""
        return self.table("single", lambda: single.row_of[0].index_select(0, self.slot_of))

    def spread(self, x: Tensor, axis: int = 0) -> Tensor:
        """From an axis of rows to those of prompts and slots."""
        if x.requires_grad and not x.is_cpu:
            # On a GPU, index_select's gradient adds a row's cells in an order that varies.
            return x[(slice(None),) * axis + (self.row_of,)]
        return x.index_select(axis, self.row_of.flatten()).unflatten(axis, self.row_of.shape)

    def gather(self, x: Tensor, axis: int = 0) -> Tensor:
        """The other way."""
        cells = self.table(
            "cells", lambda: self.slot_of.add(self.prompt_of, alpha=x.shape[axis + 1])
        )
        return x.flatten(axis, axis + 1).index_select(axis, cells)


def spans(
    tokens: Sequence[Tensor], scored: Sequence[int], causal: bool, device: torch.device
) -> tuple[Span, Span]:
    """The rows of all positions that matter, and of the scored ones, which are the last of those.

    `tokens` holds each [prompt, position] tensor on which the activations depend: the prompts, and
    their donors if there are any. `scored` is sorted and distinct.
    """
    cells = np.stack([ids.numpy() for ids in tokens], axis=-1)  # [prompt, position, tensor]
    n_prompts = len(cells)
    LARGEST_BATCH.set(max(LARGEST_BATCH.get(), n_prompts))  # every pass begins here
    length = scored[-1] + 1 if causal else cells.shape[1]

    # At each position: the first prompt of each group that shares a row, and each prompt's group.
    groups = []
    group_of = np.zeros(n_prompts, dtype=np.int64)
    first = np.arange(n_prompts)
    for position in range(length):
        if not causal:
            group_of = first
        elif position == 0 or len(first) < n_prompts:
            keys = np.column_stack([group_of, cells[:, position]])
            _, first, group_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        groups.append((first, group_of))

    def span(positions: Sequence[int], order: Sequence[int]) -> Span:
        row_of = np.empty((n_prompts, len(positions)), dtype=np.int64)
        prompt_of: list[int] = []
        slot_of: list[int] = []
        for slot in order:
            first, group_of = groups[positions[slot]]
            row_of[:, slot] = len(prompt_of) + group_of
            prompt_of += first.tolist()
            slot_of += [slot] * len(first)
        fields = positions, row_of, prompt_of, slot_of, np.asarray(positions)[slot_of]
        return Span(*(torch.as_tensor(np.asarray(indices), device=device) for indices in fields))

    scored_last = sorted(range(length), key=lambda position: position in scored)
    return span(range(length), scored_last), span(scored, range(len(scored)))
