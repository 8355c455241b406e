"""A plan's indices and 0/1 matrices, on the device. Each upload would be a wait, so it has two."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from misrank.engine.plan import Indices, Plan, Term
from misrank.engine.wiring import members

_ALIGN = 64  # a library may choose its kernel, and so the rounding, by an operand's address


def as_slice(indices: Indices) -> slice | None:
    """If they follow one another."""
    start, stop = indices[0], indices[0] + len(indices)
    return slice(start, stop) if indices == tuple(range(start, stop)) else None


class Operands:
    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self._dtype, self._device = dtype, device
        self.index: dict[Indices, Tensor] = {}
        self.shares: dict[Term, Tensor] = {}  # [input, slot]

    def load(self, plan: Plan) -> None:
        """Those of the plan before stay, as far as this one has them too."""
        steps = (*plan.constants, *plan.steps)
        sums = [plan.logits, *(own for step in steps for own in step.sums)]
        terms = dict.fromkeys(term for own in sums for term in own.terms)
        indices = dict.fromkeys(chain(*(step.indices for step in steps), (t.slots for t in terms)))
        if new := [own for own in indices if own not in self.index]:
            self.index.update(zip(new, self._upload(map(np.array, new), np.int64), strict=True))
        if fresh := [term for term in terms if term not in self.shares]:
            kind = np.float64 if self._dtype == torch.float64 else np.float32
            self.shares.update(zip(fresh, self._upload(map(_shares, fresh), kind), strict=True))
        self.index = {own: self.index[own] for own in indices}
        self.shares = {term: self.shares[term] for term in terms}

    def pick(self, x: Tensor, indices: Indices, out: Tensor | None = None) -> Tensor:
        """`x[indices]`, which is a view where it can be."""
        if run := as_slice(indices):
            return x if len(indices) == len(x) else x[run]
        if len(set(indices)) == 1:
            return x[indices[0]].expand(len(indices), *x.shape[1:])
        return torch.index_select(x, 0, self.index[indices], out=out)

    def _upload(self, given: Iterable[np.ndarray], dtype: type) -> list[Tensor]:
        arrays, starts = list(given), [0]
        for array in arrays:
            starts.append(starts[-1] + array.size + -array.size % _ALIGN)
        flat: np.ndarray = np.zeros(starts.pop(), dtype)
        for start, array in zip(starts, arrays, strict=True):
            flat[start : start + array.size] = array.ravel()
        placed = torch.from_numpy(flat).to(self._device, non_blocking=True, copy=True)
        return [placed[s : s + a.size].view(a.shape) for s, a in zip(starts, arrays, strict=True)]


def _shares(term: Term) -> np.ndarray:
    size = term.sources.bit_length() // 8 + 1
    data = b"".join(parents.to_bytes(size, "little") for parents in term.parents)
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    return bits.reshape(len(term.parents), -1).take(members(term.sources), axis=1)
