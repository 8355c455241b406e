"""The matrix product, which is nearly all of the engine's time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

# The plain product with a vocabulary is half again as fast if it takes these many columns at a
# time, which then stay in the processor's cache.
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
    """`x @ weight + bias` with fixed weights. If they are bfloat16, so is the product alone.

    With `pack`, oneDNN may hold a second copy of the weights, in the order in which it reads them.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None, pack: bool = True) -> None:
        self.weight = weight  # [in, out], with any strides
        self.bias, self._pack = bias, pack
        self._onednn = weight.is_cpu and weight.dtype == torch.float32 and uses_onednn()
        self._onednn &= pack or weight.T.is_contiguous()

    def __call__(self, x: Tensor) -> Tensor:
        """[row, in] -> [row, out], always a new tensor."""
        if x.requires_grad and torch.is_grad_enabled():
            return _Frozen.apply(x, self)
        if x.dtype != self.weight.dtype:
            out = (x.to(self.weight.dtype) @ self.weight).to(x.dtype)
            return out if self.bias is None else out.add_(self.bias)
        if self._onednn:
            x = x.contiguous()
            return torch.ops.mkldnn._linear_pointwise(x, self._packed, self.bias, "none", [], "")
        if x.is_cpu and self.weight.shape[1] >= _WIDE:
            return self._by_columns(x)
        return x @ self.weight if self.bias is None else torch.addmm(self.bias, x, self.weight)

    @cached_property
    def transposed(self) -> "Linear":
        return Linear(self.weight.T, None, self._pack)

    @cached_property
    def _packed(self) -> Tensor:
        weight = self.weight.T.contiguous()
        return torch.ops.mkldnn._reorder_linear_weight(weight, 512) if self._pack else weight

    def _by_columns(self, x: Tensor) -> Tensor:
        out = x.new_empty(len(x), self.weight.shape[1])
        count = out.shape[1] // _COLUMNS
        weights, outs = (m.unfold(1, _COLUMNS, _COLUMNS).movedim(1, 0) for m in (self.weight, out))
        torch.bmm(x.expand(count, -1, -1), weights, out=outs)
        torch.mm(x, self.weight[:, count * _COLUMNS :], out=out[:, count * _COLUMNS :])
        return out if self.bias is None else out.add_(self.bias)


def products(x: Tensor, weights: Tensor, out: Tensor | None = None) -> Tensor:
    """`x[i] @ weights[i]` for each i, in the precision of the weights."""
    if x.dtype == weights.dtype:
        return torch.bmm(x, weights, out=out)
    product = torch.bmm(x.to(weights.dtype), weights)
    return product.to(x.dtype) if out is None else out.copy_(product)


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
    """Turn TF32 and autocast off for a while, whatever the calling program has chosen."""
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    lowered = [(b, b.fp32_precision) for b in backends if b.fp32_precision not in ("none", "ieee")]
    for backend, _ in lowered:
        backend.fp32_precision = "ieee"
    try:
        with ExitStack() as uncast:
            for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                uncast.enter_context(torch.autocast(device, enabled=False))
            yield
    finally:
        for backend, precision in lowered:
            backend.fp32_precision = precision
