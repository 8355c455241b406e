"""The matrix product, which is nearly all of the engine's time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

# The plain product runs about a quarter faster on a vocabulary if it takes these many columns at
# a time, which then stay in the processor's cache.
_COLUMNS = 512
_WIDE = 16_384


def uses_onednn() -> bool:
    """Whether float32 products on the CPU go through oneDNN. MISRANK_ONEDNN=0 or 1 overrides.

    torch's BLAS leaves AVX-512 unused on AMD processors, and oneDNN does not; elsewhere it gains
    nothing. The choice is a rule and not a timing, so that a machine always gives the same bits.
    """
    if not (
        torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    ):
        return False
    if (choice := os.environ.get("MISRANK_ONEDNN")) in ("0", "1"):
        return choice == "1"
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


class Linear:
    """`x @ weight + bias` with fixed weights."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight = weight  # [in, out], with any strides
        self.bias = bias
        self._onednn = weight.is_cpu and weight.dtype == torch.float32 and uses_onednn()

    def __call__(self, x: Tensor) -> Tensor:
        """[row, in] -> [row, out], always a new tensor."""
        if x.requires_grad and torch.is_grad_enabled():
            return _Frozen.apply(x, self)
        if self._onednn:
            x = x.contiguous()
            return torch.ops.mkldnn._linear_pointwise(x, self._packed, self.bias, "none", [], "")
        if x.is_cpu and self.weight.shape[1] >= _WIDE:
            return self._by_columns(x)
        return x @ self.weight if self.bias is None else torch.addmm(self.bias, x, self.weight)

    @cached_property
    def transposed(self) -> "Linear":
        return Linear(self.weight.T)

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.T.contiguous(), 512)

    def _by_columns(self, x: Tensor) -> Tensor:
        out = x.new_empty(len(x), self.weight.shape[1])
        for start in range(0, out.shape[1], _COLUMNS):
            columns = slice(start, start + _COLUMNS)
            block = x @ self.weight[:, columns]
            torch.add(block, 0 if self.bias is None else self.bias[columns], out=out[:, columns])
        return out


class _Frozen(torch.autograd.Function):
    """The weights take no gradient, so the backward pass is one more fast product."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, linear: Linear) -> Tensor:
        ctx.linear = linear
        return linear(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.linear.transposed(gradients[0]), None


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn TF32 and its kin off for a while, whatever the calling program has chosen."""
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    lowered = [(b, b.fp32_precision) for b in backends if b.fp32_precision not in ("none", "ieee")]
    for backend, _ in lowered:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in lowered:
            backend.fp32_precision = precision
