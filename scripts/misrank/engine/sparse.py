"""Add up a few edges' deltas one by one, for which a CPU takes less time than for a product."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from misrank.engine.operands import as_slice
from misrank.engine.plan import Term

_FEW = 6  # edges for each delta and input, up to which moving those costs more than adding them


def is_sparse(term: Term) -> bool:
    if len(term.parents) == 1:  # a product with one vector only reads the deltas, and in order
        return not as_slice(term.slots)
    return sum(map(int.bit_count, term.parents)) <= _FEW * (len(term.slots) + len(term.parents))


def sums_by_edge(pool: Tensor, term: Term, shares: Tensor, rows: int) -> Tensor:
    """[input, row, d], for the pool's last rows. It goes by rows, whose deltas fit the cache."""
    inputs, parents = shares.numpy().nonzero()
    row, (_, stride, width) = np.arange(rows)[:, None], pool.shape
    cells = (np.take(term.slots, parents) + 1) * stride - rows + row  # [row, edge]
    starts = inputs.searchsorted(np.arange(len(shares))) + row * len(inputs)  # [row, input]
    indices, offsets = (torch.from_numpy(own.ravel()) for own in (cells, starts))
    sums = functional.embedding_bag(indices, pool.view(-1, width), offsets, mode="sum")
    return sums.view(rows, -1, width).transpose(0, 1)
