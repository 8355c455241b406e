"""The transformer's layers and its forward pass, on [row, width] tensors. All is differentiable."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional

from misrank.engine.linear import Linear, full_precision, products
from misrank.engine.rows import Span
from misrank.models.architecture import PACKED_PARAMETERS, Activation, Architecture
from misrank.models.model import Model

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
        self.kind = architecture.norm if present else "none"
        self.eps = architecture.eps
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
        unit = x * inverse_scale
        v = vectors * self.weight if transposed else vectors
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


Pick = Callable[[Tensor], Tensor]  # from all heads' or receivers' weights to those that are wanted


def _all(weights: Tensor) -> Tensor:
    return weights


def capped(x: Tensor, cap: float) -> Tensor:
    return (x / cap).tanh() * cap if cap else x


class Attention:
    def __init__(self, a: Architecture, weights: Weights, layer: int, pack: bool) -> None:
        self._architecture, self.n_heads = a, a.n_heads
        self._weight = weights[f"{layer}.qkv.weight"].flatten(0, 1)  # [3·head, d_head, d]
        self._bias = weights[f"{layer}.qkv.bias"].flatten(0, 1)
        self._out_weight, self.out_bias = (weights[f"{layer}.o.{x}"] for x in ("weight", "bias"))
        self.norm = Norm(a, weights, f"{layer}.attention_norm")
        self.post_norm = Norm(a, weights, f"{layer}.attention_post_norm", a.post_norm)
        self._q_norm, self._k_norm = (
            Norm(a, weights, f"{layer}.{x}_norm", a.qk_norm) for x in "qk"
        )
        self.qkv = Linear(self._weight.flatten(0, 1).T, self._bias.flatten(), pack)
        self._out = Linear(self._out_weight.flatten(0, 1), self.out_bias, pack)
        self._scale = a.score_scale or a.d_head**-0.5
        if a.score_scale_by_layer:
            self._scale /= layer + 1
        self._window = a.window if layer in a.windowed else 0
        self._rotary_base = (a.local_rotary_base if self._window else 0) or a.rotary_base
        is_local = self._window and a.local_rotary_base
        self._frequencies = None if is_local else weights.get("rotary_frequencies")

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, queries: Span, padding: Tensor | None = None
    ) -> Tensor:
        """z [..., query, d_head]. `k` and `v` hold every position, and `q` those of the span."""
        return self.pattern(q, k, queries, padding) @ v

    def pattern(self, q: Tensor, k: Tensor, queries: Span, padding: Tensor | None = None) -> Tensor:
        """[..., query, key]. `padding` is added to the scores."""
        a, length = self._architecture, k.shape[-2]
        q, k = self._q_norm(q), self._k_norm(k)
        if a.rotary_dim:
            key = "turns", self._rotary_base, self._frequencies is None
            of_q, of_k = queries.table(key, lambda: self._turns(queries.positions, length, q.dtype))
            q, k = _rotate(q, *of_q), _rotate(k, *of_k)
        scores, scale = q @ k.mT, self._scale  # [..., query, key]
        if a.score_cap:
            scores = capped(scores, a.score_cap / scale)
        hidden = queries.table(("hidden", self._window), lambda: self._hidden(queries, scores))
        scores = torch.add(hidden if padding is None else hidden + padding, scores, alpha=scale)
        if scores.is_cpu and length < 16:  # along a short last axis, torch's softmax is slow
            return scores.flatten(0, -2).T.softmax(0).T.view_as(scores)
        return scores.softmax(-1)

    def each_qkv(self, x: Tensor, pick: Pick = _all) -> Tensor:
        """From each receiver's own normed input, [receiver, row, d], to [receiver, row, d_head]."""
        return products(x, pick(self._weight).mT).add_(pick(self._bias)[:, None])

    def each_out(self, z: Tensor, pick: Pick = _all, out: Tensor | None = None) -> Tensor:
        """From [head, row, d_head] to each head's output, without b_O, which belongs to none."""
        return products(z, pick(self._out_weight), out)

    def summed(self, z: Tensor) -> Tensor:
        """From [row, head, d_head] to the layer's output, before any norm."""
        return self._out(z.flatten(1))

    def folded(self, heads: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Of some heads: their receivers' weights and constants behind the norm, and W_O."""
        receivers = torch.cat([heads + part * self.n_heads for part in range(3)])
        weight = self._behind_norm(self._weight[receivers]).to(self._weight.dtype)
        return weight, self._constant[receivers], self._out_weight[heads]

    def start_input_gradients(
        self, total: Tensor, x: Tensor, qkv: Tensor, at_qkv: Tensor
    ) -> Tensor:
        """Begin to add each receiver's gradient, before the norm, to `total` [3·head, row, d].

        All of them read the same `x` and made `qkv`. With unit = (x − mean) / scale, a receiver is
        `unit @ W + constant`, and its gradient is `(g @ Wᵀ − unit·⟨g, unit @ W⟩ / d) / scale`, once
        W is centred. That spares a backward pass through the norm for each receiver.
        It returns `g / scale`, which may be summed over runs before `finish_input_gradients`.
        """
        constant = self._constant
        g = at_qkv.unflatten(1, constant.shape).transpose(0, 1)  # [3·head, row, d_head]
        if self.norm.kind != "none":
            centred = x - x.mean(-1, keepdim=True) if self.norm.kind == "layer" else x
            inverse_scale = (centred.square().mean(-1, keepdim=True) + self.norm.eps).rsqrt()
            g = g * inverse_scale
            projected = (qkv.unflatten(1, constant.shape) - constant).transpose(0, 1)
            along = (g * projected).sum(-1, keepdim=True) / x.shape[-1]
            total.addcmul_(along, centred * inverse_scale, value=-1)
        return g

    def finish_input_gradients(self, total: Tensor, scaled: Tensor) -> None:
        total.baddbmm_(scaled, self._behind_norm(self._weight))

    def _behind_norm(self, weight: Tensor) -> Tensor:
        """[receiver, d_head, d]: what reads `x / scale`, with the rest of the norm folded in."""
        weight = weight.to(self._bias.dtype)
        if self.norm.weight is not None:
            weight = weight * self.norm.weight
        return weight - weight.mean(-1, keepdim=True) if self.norm.kind == "layer" else weight

    @cached_property
    def _constant(self) -> Tensor:
        """[3·head, d_head]: what a receiver makes of a normed input of zero."""
        if self.norm.bias is None:
            return self._bias
        return self._bias + self._weight.to(self._bias.dtype) @ self.norm.bias

    def _hidden(self, queries: Span, like: Tensor) -> Tensor:
        """[query, key]: −∞ where the key is out of sight, and otherwise 0."""
        back = queries.positions[:, None] - torch.arange(like.shape[-1], device=like.device)
        hidden = like.new_zeros(back.shape)
        if self._architecture.causal:
            hidden.masked_fill_(back < 0, -math.inf)
        return hidden.masked_fill_(back >= self._window, -math.inf) if self._window else hidden

    def _turns(self, queries: Tensor, length: int, dtype: torch.dtype) -> list[list[Tensor]]:
        """For the queries and the keys, the cosines and sines of [position, pair]."""
        width, device = self._architecture.rotary_dim, queries.device
        if (frequencies := self._frequencies) is None:
            exponents = torch.arange(0, width, 2, dtype=torch.float64, device=device) / width
            frequencies = self._rotary_base**-exponents
        angles = torch.arange(length, device=device)[:, None] * frequencies.double()
        return [
            [angle.cos().to(dtype), angle.sin().to(dtype)] for angle in (angles[queries], angles)
        ]


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    half = cos.shape[-1]
    first, second, rest = x[..., :half], x[..., half : 2 * half], x[..., 2 * half :]
    return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], dim=-1)


class Network:
    def __init__(self, a: Architecture, weights: Weights, pack: bool) -> None:
        layers = range(a.n_layers)
        self.architecture = a
        self.attention = [Attention(a, weights, layer, pack) for layer in layers]
        self.mlps = [Mlp(a, weights, layer, pack) for layer in layers if a.d_mlp]
        self._embed, self._positions = weights["embed"], weights.get("positions")
        self._final_norm = Norm(a, weights, "final_norm")
        unembed = weights.get("unembed.weight", self._embed)
        self._unembed = Linear(unembed.T, weights["unembed.bias"], pack)

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """The source `input`."""
        x, scale = functional.embedding(tokens, self._embed), self.architecture.embed_scale
        x = x if scale == 1 else x * scale
        return x if self._positions is None else x + self._positions[positions]

    def logits(self, x: Tensor) -> Tensor:
        """From the input of the receiver `logits`, [..., d], to [..., vocab]."""
        with full_precision():
            logits = self._unembed(self._final_norm(x.flatten(0, -2)))
        return capped(logits, self.architecture.logit_cap).unflatten(0, x.shape[:-1])

    def centred_logit(self, x: Tensor, tokens: Tensor) -> Tensor:
        """[...]: each token's logit less the vocabulary's mean, without any bias or soft cap."""
        return (self._final_norm(x) * (self._unembed.weight.T[tokens] - self._mean_unembed)).sum(-1)

    @cached_property
    def _mean_unembed(self) -> Tensor:
        return self._unembed.weight.mean(1)


_networks: WeakKeyDictionary[Model, Network] = WeakKeyDictionary()


def network_of(model: Model) -> Network:
    """One network a model, so that its weights are packed only once."""
    if model not in _networks:
        a = model.architecture
        _networks[model] = Network(a, model.weights, a.parameters <= PACKED_PARAMETERS)
    return _networks[model]


@dataclass(frozen=True)
class Trace:
    stream: list[Tensor]  # [point][row, d_model]
    qkv: list[Tensor]  # [layer][row, 3·head·d_head]
    z: list[Tensor]  # [layer][row, head, d_head]
    summed: list[Tensor]  # [layer][row, d_model]: all heads' output, before any norm
    mlp_in: list[Tensor]  # [layer][row, d_model], each read by its MLP alone
    mlp_out: list[Tensor]


def forward(network: Network, x: Tensor, rows: Span, scored: int = 0) -> Trace:
    """`x` is the output of `input`, [row, d_model].

    If only the last `scored` rows give logits, then the last MLP and what follows take only those.
    """
    a = network.architecture
    trace = Trace([], [], [], [], [], [])
    for layer, attention in enumerate(network.attention):
        trace.stream.append(x)
        trace.qkv.append(attention.qkv(attention.norm(x)))
        trace.z.append(attend_all(attention, trace.qkv[-1].unflatten(-1, (3, a.n_heads, -1)), rows))
        trace.summed.append(attention.summed(trace.z[-1]))
        before, x = x, x + attention.post_norm(trace.summed[-1])
        if a.d_mlp:
            if scored and layer == a.n_layers - 1:
                before, x = before[-scored:], x[-scored:]
            if not a.parallel:
                trace.stream.append(x)
            # A view of its own, whose gradient is this receiver's and not the whole stream's.
            trace.mlp_in.append((before if a.parallel else x).view_as(x))
            trace.mlp_out.append(network.mlps[layer](trace.mlp_in[-1]))
            x = x + trace.mlp_out[-1]
    trace.stream.append(x)
    return trace


def attend_all(attention: Attention, qkv: Tensor, rows: Span) -> Tensor:
    """[row, 3, head, d_head] -> z [row, head, d_head]"""
    q, k, v = rows.spread(qkv).permute(2, 0, 3, 1, 4)
    return rows.gather(attention.attend(q, k, v, rows).transpose(1, 2))
