"""The whole model on one batch, with the outputs of some nodes taken from the donors' run.

A patched run computes only the layers and the positions that the patch can reach.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from misrank.core.graph import Node
from misrank.core.padding import lengths
from misrank.engine.donors import PADDING_KEY, AlignedDonors
from misrank.engine.linear import full_precision
from misrank.engine.rows import spans
from misrank.engine.transformer import attend_all, forward, network_of
from misrank.models.model import Model


class Patching:
    """The prompts may be padded, if the model is causal. `positions` count from each one's end."""

    @torch.inference_mode(False)
    @torch.no_grad()
    @full_precision()
    def __init__(
        self, model: Model, tokens: Tensor, donors: Tensor, positions: Sequence[int]
    ) -> None:
        self._model, self._network = model, network_of(model)
        self._is_causal = model.architecture.causal
        length_of = lengths(tokens.numpy())
        tokens = tokens[:, : length_of.max()]
        aligned, ids = AlignedDonors.of(tokens, donors), tokens.clamp(min=0)
        rows, _ = spans([ids, aligned.keys], range(ids.shape[1]), self._is_causal, model.device)
        self._rows, self._replacements = rows, aligned.replacements(model, rows)
        embedded = self._network.embed(rows.gather(ids.to(model.device)), rows.position_of)
        self._intact = forward(self._network, embedded, rows)
        scored = torch.from_numpy(np.array(positions) % length_of[:, None]).to(model.device)
        self._scored = rows.row_of.gather(1, scored)  # [prompt, scored position]: rows

        # [prompt, position]. Before the first token that differs, the donor's run is the prompt's.
        self.can_change = (aligned.keys != PADDING_KEY).numpy()
        if self._is_causal:
            self.can_change &= (aligned.keys != ids).numpy().cumsum(1) > 0
        self._changeable = rows.gather(torch.from_numpy(self.can_change).to(model.device))

    @torch.no_grad()
    @full_precision()
    def logits(self, nodes: Sequence[Node] = (), position: int | None = None) -> Tensor:
        """[prompt, scored position, vocab], with these nodes patched at one position or at all."""
        state, is_reached = self._intact.stream[-1], self._changeable
        if position is not None and self._is_causal:
            is_reached = is_reached & (self._rows.position_of >= position)
        if nodes and len(reached := is_reached.nonzero()[:, 0]):
            state = state.index_copy(0, reached, self._patched(nodes, position, reached))
        return self._network.logits(state[self._scored])

    def _patched(self, nodes: Sequence[Node], position: int | None, reached: Tensor) -> Tensor:
        """[reached row, d_model]: the input to `logits`."""
        a, intact, donors = self._model.architecture, self._intact, self._replacements
        is_hit = torch.ones_like(reached, dtype=torch.bool)
        if position is not None:
            is_hit = self._rows.position_of[reached] == position
        hit, first = reached[is_hit], min(node.layer for node in nodes)
        x = intact.stream[a.graph.heads[first * a.n_heads].point][reached]
        for layer, attention in list(enumerate(self._network.attention))[first:]:
            z = intact.z[layer]
            if layer > first:
                qkv = intact.qkv[layer].index_copy(0, reached, attention.qkv(attention.norm(x)))
                z = attend_all(attention, qkv.unflatten(-1, (3, a.n_heads, -1)), self._rows)
            z = z[reached]
            patched = [node.head for node in nodes if node.layer == layer]
            for head in (head for head in patched if head is not None):
                z[is_hit, head] = donors.z[layer][hit, head]
            before, x = x, x + attention.post_norm(attention.summed(z))
            if a.d_mlp:
                output = self._network.mlps[layer](before if a.parallel else x)
                if None in patched:
                    output[is_hit] = donors.mlp_out[layer][hit]
                x = x + output
        return x

    @torch.inference_mode(False)
    @torch.no_grad()
    @full_precision()
    def estimates(self, loss: Callable[[Tensor], Tensor]) -> Tensor:
        """[node, position]: to first order, what that patch adds to the total that `loss` gives."""
        a, rows, donors = self._model.architecture, self._rows, self._replacements
        with torch.enable_grad():
            run = forward(self._network, self._intact.stream[0].clone().requires_grad_(), rows)
            total = loss(self._network.logits(run.stream[-1][self._scored]))
        gradients = torch.autograd.grad(total, [*run.z, *run.mlp_out])
        by_row = []  # [row, node], a stage at a time
        for stage in a.graph.stages:
            layer = stage.layer
            if stage.is_mlp:
                change = donors.mlp_out[layer] - run.mlp_out[layer]
                by_row.append((change * gradients[a.n_layers + layer]).sum(-1, keepdim=True))
            else:
                by_row.append(((donors.z[layer] - run.z[layer]) * gradients[layer]).sum(-1))
        values = torch.cat(by_row, 1) * self._changeable[:, None]
        # A product, since a GPU's index_add rounds differently from run to run.
        return values.T @ (rows.position_of[:, None] == rows.positions).to(values.dtype)

    @torch.no_grad()
    @full_precision()
    def attention(self, head: Node, position: int) -> Tensor:
        """[prompt, key position]: the intact model's, from one position."""
        attention = self._network.attention[head.layer]
        qkv = self._intact.qkv[head.layer].unflatten(-1, (3, attention.n_heads, -1))
        q, k, _ = self._rows.spread(qkv[:, :, head.head]).unbind(2)
        return attention.pattern(q, k, self._rows)[:, position]

    @torch.no_grad()
    @full_precision()
    def direct_effect(self, node: Node, answers: Tensor) -> Tensor:
        """[prompt]: how far the answers' logits fall if only its edge to `logits` is patched.

        `answers` is [prompt, scored position].
        """
        intact, donors, at = self._intact, self._replacements, self._scored.flatten()
        if node.head is None:
            change = donors.mlp_out[node.layer][at] - intact.mlp_out[node.layer][at]
        else:
            attention, z = self._network.attention[node.layer], intact.z[node.layer][at]
            own = attention.post_norm(attention.summed(z))
            z[:, node.head] = donors.z[node.layer][at, node.head]
            change = attention.post_norm(attention.summed(z)) - own
        state, logit = intact.stream[-1][at], self._network.centred_logit
        fall = logit(state, answers.flatten()) - logit(state + change, answers.flatten())
        return fall.view(answers.shape).mean(-1)
