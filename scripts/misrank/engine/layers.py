"""The layer functions. They take [row, width] tensors, and all are differentiable."""

import math
from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional

from misrank.engine.linear import Linear, full_precision
from misrank.models.architecture import Activation, Architecture
from misrank.models.model import Model

Weights = dict[str, Tensor]


def _gelu_tanh(x: Tensor) -> Tensor:
    """GPT-2's GELU. It may overwrite `x`."""
    if x.requires_grad or not x.is_cpu:
        return functional.gelu(x, approximate="tanh")
    # x/2·(1 + tanh u) = x·sigmoid(2u), which is twice as fast on blocks that fit the cache.
    scale = math.sqrt(8 / math.pi)
    constant = x.new_tensor(scale)
    for block in x.view(-1).split(2**17):
        block *= (
            torch.addcmul(constant, block, block, value=0.044715 * scale).mul_(block).sigmoid_()
        )
    return x


_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_tanh": _gelu_tanh,
    "relu": functional.relu,
    "silu": functional.silu,
}


class Norm:
    def __init__(self, architecture: Architecture, weights: Weights, name: str) -> None:
        self.kind, self.eps = architecture.norm, architecture.eps
        self.weight, self.bias = weights.get(f"{name}.weight"), weights.get(f"{name}.bias")

    def __call__(self, x: Tensor) -> Tensor:
        if self.kind == "layer":
            return functional.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.eps)
        if self.kind == "rms":
            return functional.rms_norm(x, x.shape[-1:], self.weight, self.eps)
        return x


class Mlp:
    def __init__(self, architecture: Architecture, weights: Weights, layer: int) -> None:
        def linear(name: str) -> Linear:
            return Linear(weights[f"{layer}.{name}.weight"], weights.get(f"{layer}.{name}.bias"))

        self.norm = Norm(architecture, weights, f"{layer}.mlp_norm")
        self.up, self.down = linear("mlp_in"), linear("mlp_out")
        self.gate = linear("mlp_gate") if architecture.gated_mlp else None
        self.activation = _ACTIVATIONS[architecture.activation]

    def __call__(self, x: Tensor) -> Tensor:
        """From the receiver's input, before its norm, to the source's output."""
        x = self.norm(x)
        if self.gate is None:
            return self.down(self.activation(self.up(x)))
        return self.down(self.activation(self.gate(x)) * self.up(x))


class Attention:
    """One layer's projections, for all heads at once and for each alone."""

    def __init__(self, architecture: Architecture, weights: Weights, layer: int) -> None:
        self._weight, self._bias = weights[f"{layer}.qkv.weight"], weights[f"{layer}.qkv.bias"]
        self._out_weight = weights[f"{layer}.o.weight"]
        self.out_bias = weights[f"{layer}.o.bias"]
        self.norm = Norm(architecture, weights, f"{layer}.attention_norm")
        self.qkv = Linear(self._weight.flatten(0, 2).T, self._bias.flatten())
        self.out = Linear(self._out_weight.flatten(0, 1), self.out_bias)

    @cached_property
    def head_qkv(self) -> list[list[Linear]]:
        """[q, k or v][head]"""
        return [
            [Linear(weight.T, bias) for weight, bias in zip(weights, biases, strict=True)]
            for weights, biases in zip(self._weight, self._bias, strict=True)
        ]

    @cached_property
    def head_out(self) -> list[Linear]:
        """[head], without b_O, which belongs to no head."""
        return [Linear(weight) for weight in self._out_weight]

    def each_qkv(self, x: Tensor) -> Tensor:
        """From each receiver's own normed input, [3·head, row, d], to [row, 3, head, d_head]."""
        weight, bias = self._weight.flatten(0, 1), self._bias.flatten(0, 1)
        return torch.baddbmm(bias[:, None], x, weight.mT).transpose(0, 1).unflatten(1, (3, -1))

    def each_out(self, z: Tensor) -> Tensor:
        """From [row, head, d_head] to each head's output, [head, row, d]."""
        return torch.bmm(z.transpose(0, 1), self._out_weight)

    def z_gradient(self, at_output: Tensor) -> Tensor:
        """The backward pass of `each_out`."""
        return torch.bmm(at_output, self._out_weight.mT).transpose(0, 1)

    def add_input_gradients(self, total: Tensor, x: Tensor, qkv: Tensor, at_qkv: Tensor) -> None:
        """Add each receiver's gradient, before the norm, to `total` [3·head, row, d].

        All of them read the same `x` and made `qkv`. With unit = (x − mean) / scale, a receiver is
        `unit @ W + constant`, and its gradient is `(g @ Wᵀ − unit·⟨g, unit @ W⟩ / d) / scale`, once
        W is centred. That spares a backward pass through the norm for each receiver.
        """
        weight, constant = self._folded
        g = at_qkv.unflatten(1, constant.shape).transpose(0, 1)  # [3·head, row, d_head]
        if self.norm.kind != "none":
            centred = x - x.mean(-1, keepdim=True) if self.norm.kind == "layer" else x
            inverse_scale = (centred.square().mean(-1, keepdim=True) + self.norm.eps).rsqrt()
            g = g * inverse_scale
            projected = (qkv.unflatten(1, constant.shape) - constant).transpose(0, 1)
            along = (g * projected).sum(-1, keepdim=True) / x.shape[-1]
            total.addcmul_(along, centred * inverse_scale, value=-1)
        total.baddbmm_(g, weight)

    @cached_property
    def _folded(self) -> tuple[Tensor, Tensor]:
        """The weights with the norm folded in, [3·head, d_head, d], and the constant they add."""
        weight, constant = self._weight.flatten(0, 1), self._bias.flatten(0, 1)
        if self.norm.bias is not None:
            constant = constant + weight @ self.norm.bias
        if self.norm.weight is not None:
            weight = weight * self.norm.weight
        if self.norm.kind == "layer":
            weight = weight - weight.mean(-1, keepdim=True)
        return weight, constant


class Network:
    """A model's weights, bound to the functions that use them."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        layers = range(architecture.n_layers)
        self.architecture = architecture
        self.attention = [Attention(architecture, weights, layer) for layer in layers]
        self.mlps = [Mlp(architecture, weights, layer) for layer in layers if architecture.d_mlp]
        self._embed, self._positions = weights["embed"], weights.get("positions")
        self._frequencies = weights.get("rotary_frequencies")
        self._final_norm = Norm(architecture, weights, "final_norm")
        self._unembed = Linear(
            weights.get("unembed.weight", self._embed).T, weights["unembed.bias"]
        )

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """The source `input`."""
        x = functional.embedding(tokens, self._embed)
        return x if self._positions is None else x + self._positions[positions]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, query_positions: Tensor) -> Tensor:
        """z [prompt, head, query, d_head]. `k` and `v` hold every position, and `q` only some."""
        a = self.architecture
        key_positions = torch.arange(k.shape[-2], device=k.device)
        if a.rotary_dim:
            q, k = self._rotate(q, query_positions), self._rotate(k, key_positions)
        scores = (q @ k.mT) / math.sqrt(a.d_head)  # [prompt, head, query, key]
        if a.causal:
            scores = scores.masked_fill(key_positions > query_positions[:, None], -math.inf)
        return scores.softmax(-1) @ v

    def logits(self, x: Tensor) -> Tensor:
        """From the input of the receiver `logits`, [..., d], to [..., vocab]."""
        with full_precision():
            return self._unembed(self._final_norm(x.flatten(0, -2))).unflatten(0, x.shape[:-1])

    def _rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        width = self.architecture.rotary_dim
        if (frequencies := self._frequencies) is None:
            exponents = torch.arange(0, width, 2, dtype=torch.float64, device=x.device) / width
            frequencies = self.architecture.rotary_base**-exponents
        angles = positions[:, None] * frequencies.double()  # [position, pair]
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        first, second, rest = x[..., : width // 2], x[..., width // 2 : width], x[..., width:]
        return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], dim=-1)


_networks: WeakKeyDictionary[Model, Network] = WeakKeyDictionary()


def network_of(model: Model) -> Network:
    """One network a model, so that its weights are packed only once."""
    if model not in _networks:
        _networks[model] = Network(model.architecture, model.weights)
    return _networks[model]
