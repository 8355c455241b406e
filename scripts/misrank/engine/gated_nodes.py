"""The gated run when all of a node's outgoing edges share one gate.

Every receiver at a point then reads the same stream, so it is a plain pass with no sums over edges.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from misrank.core.graph import Mask
from misrank.engine.linear import full_precision
from misrank.engine.suffixes import Frame, Suffix, frame
from misrank.engine.transformer import network_of
from misrank.models.model import Model


class GatedNodes:
    """As `GatedNetwork`. A node's edge to `logits` stands for all its edges, in both directions."""

    def __init__(self, model: Model, candidates: Mask) -> None:
        self._model, self._may_run = model, candidates[:, -1]  # [source]

    @torch.inference_mode(False)
    @torch.enable_grad()
    @full_precision()
    def gradient(
        self, prompts: Sequence[Suffix], gates: np.ndarray, loss: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        by_source = self._placed(gates).requires_grad_()
        total = loss(self._logits(frame(prompts), by_source))
        gradient = by_source.new_zeros(gates.shape)
        gradient[:, -1] = torch.autograd.grad(total, by_source)[0]
        return total.detach(), gradient

    @torch.no_grad()
    @full_precision()
    def logits(self, prompts: Sequence[Suffix], gates: np.ndarray) -> Tensor:
        return self._logits(frame(prompts), self._placed(gates))

    def _placed(self, gates: np.ndarray) -> Tensor:
        return torch.tensor(gates[:, -1], device=self._model.device, dtype=self._model.dtype)

    def _logits(self, batch: Frame, gates: Tensor) -> Tensor:
        graph, network = self._model.graph, network_of(self._model)
        x, scored = batch.stream[0] + batch.change, batch.scored  # x: [row, d]
        at_point: dict[int, Tensor] = {}
        for stage in graph.stages:
            read, sources = at_point.setdefault(stage.point, x), stage.sources
            runs, attention = self._may_run[sources].any(), network.attention[stage.layer]
            if stage.is_mlp:
                out = batch.mlp[stage.layer]
                if stage is graph.stages[-1]:  # nothing reads its other rows
                    x, read, out = (each[scored.flatten()] for each in (x, read, out))
                    scored = torch.arange(len(x), device=x.device).view_as(scored)
                x = x + (out.lerp(network.mlps[stage.layer](read), gates[sources]) if runs else out)
                continue
            z = batch.z.unflatten(0, (graph.n_layers, -1))[stage.layer]  # [head, row, d_head]
            if runs:
                qkv = attention.qkv(attention.norm(read)).unflatten(1, (3 * len(z), -1))
                live = batch.attend(attention, batch.before[stage.layer], qkv.transpose(0, 1))
                z = z.lerp(live, gates[sources, None, None])
            x = x + attention.post_norm(attention.summed(z.transpose(0, 1)))
        return network.logits(x[scored])
