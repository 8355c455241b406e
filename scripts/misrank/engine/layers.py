"""Norms and MLPs. They take [row, width] tensors, and are differentiable."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from misrank.engine.linear import Linear
from misrank.models.architecture import Activation, Architecture

Weights = dict[str, Tensor]
_SCALE = torch.tensor(math.sqrt(8 / math.pi), dtype=torch.float64)


def _gelu_tanh(x: Tensor) -> Tensor:
    """GPT-2's GELU. It may overwrite `x`."""
    if x.requires_grad or not x.is_cpu:
        return functional.gelu(x, approximate="tanh")
    # x/2·(1 + tanh u) = x·sigmoid(2u), which is twice as fast.
    twice_u = torch.addcmul(_SCALE, x, x, value=0.044715 * math.sqrt(8 / math.pi)).mul_(x)
    return x.mul_(twice_u.sigmoid_())


_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_tanh": _gelu_tanh,
    "relu": functional.relu,
    "silu": functional.silu,
}


class Norm:
    def __init__(
        self, architecture: Architecture, weights: Weights, name: str, present: bool = True
    ) -> None:
        self.kind, self.eps = architecture.norm if present else "none", architecture.eps
        self.weight, self.bias = weights.get(f"{name}.weight"), weights.get(f"{name}.bias")

    def __call__(self, x: Tensor) -> Tensor:
        if self.kind == "layer":
            return functional.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.eps)
        if self.kind == "rms":
            return functional.rms_norm(x, x.shape[-1:], self.weight, self.eps)
        return x

    def jacobian(self, x: Tensor, vectors: Tensor, transposed: bool = False) -> Tensor:
        """An RMS norm's Jacobian at `x` times each vector, or its transpose's."""
        assert self.kind == "rms"
        assert self.weight is not None
        inverse_scale = (x.square().mean(-1, keepdim=True) + self.eps).rsqrt()
        unit, v = x * inverse_scale, vectors * self.weight if transposed else vectors
        v = torch.addcmul(v, unit, (unit * v).mean(-1, keepdim=True), value=-1).mul_(inverse_scale)
        return v if transposed else v.mul_(self.weight)


class Mlp:
    def __init__(
        self, architecture: Architecture, weights: Weights, layer: int, pack: bool
    ) -> None:
        def linear(name: str) -> Linear:
            weight, bias = weights[f"{layer}.{name}.weight"], weights.get(f"{layer}.{name}.bias")
            return Linear(weight, bias, pack)

        self.norm = Norm(architecture, weights, f"{layer}.mlp_norm")
        self.post_norm = Norm(
            architecture, weights, f"{layer}.mlp_post_norm", architecture.post_norm
        )
        self.up, self.down = linear("mlp_in"), linear("mlp_out")
        self.gate = linear("mlp_gate") if architecture.gated_mlp else None
        self.activation = _ACTIVATIONS[architecture.activation]

    def __call__(self, x: Tensor) -> Tensor:
        """From the receiver's input, before its norm, to the source's output."""
        x = self.norm(x)
        hidden = self.activation((self.gate or self.up)(x))
        return self.post_norm(self.down(hidden * self.up(x) if self.gate else hidden))
