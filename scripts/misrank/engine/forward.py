"""The whole model's forward pass on rows, with everything that caches and gradients need."""

from dataclasses import dataclass

from torch import Tensor

from misrank.engine.attention import Attention
from misrank.engine.network import Network
from misrank.engine.rows import Span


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
