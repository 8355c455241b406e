"""A run in which each edge mixes its live signal with the donor's, and the gates' gradient.

It runs only the nodes that a candidate edge can reach, a layer at a time. Autograd sees one MLP or
one layer's attention. The sums over edges are done here, in three buffers, since autograd would
copy every earlier source for each layer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from misrank.core.graph import INPUT, Mask
from misrank.core.levels import EDGE
from misrank.engine.activations import Scratch
from misrank.engine.linear import full_precision, products
from misrank.engine.suffixes import Frame, Suffix, centred, frame
from misrank.engine.transformer import Attention, Mlp, network_of
from misrank.models.model import Model

Backward = Callable[[Tensor], None]  # from the gradient at some sources, to their receivers'


@dataclass(frozen=True)
class _Layer:
    """Its nodes that run. The slices count only the sources and receivers of such nodes."""

    index: int
    heads: Tensor  # [head], counted within the layer
    head_sources: slice
    head_receivers: slice
    mlp_sources: slice  # one or none
    mlp_receivers: slice
    points: tuple[int, int]  # at which the heads and the MLP read
    attention: Attention
    mlp: Mlp | None
    qkv: Tensor  # [3·head, d_head, d], with the norm folded in
    qkv_constant: Tensor  # [3·head, 1, d_head]
    out: Tensor  # [head, d_head, d]

    @property
    def sources(self) -> slice:
        return slice(self.head_sources.start, self.mlp_sources.stop)

    @property
    def receivers(self) -> slice:
        return slice(self.head_receivers.start, self.mlp_receivers.stop)


class GatedNetwork:
    """`candidates` is [source, receiver]: the edges whose gates may be above zero."""

    def __init__(self, model: Model, candidates: Mask) -> None:
        graph, network = model.graph, network_of(model)
        live_edges = EDGE.on_edges(graph, EDGE.live(graph, candidates[graph.is_edge]))
        is_live = np.asarray(live_edges.any(1))  # [source]
        self.model, self.scratch = model, Scratch(model.weights["embed"])
        self.layers: list[_Layer] = []
        sources, receivers = [INPUT], list[int]()

        def extend(places: list[int], more: list[int]) -> slice:
            places += more
            return slice(len(places) - len(more), len(places))

        for index, attention in enumerate(network.attention):
            nodes = [node for node in graph.nodes if node.layer == index]
            heads = [node for node in nodes if node.head is not None and is_live[node.source]]
            mlps = [node for node in nodes if node.head is None and is_live[node.source]]
            chosen = torch.tensor([node.head for node in heads], dtype=torch.int64).to(model.device)
            qkv, constant, out = attention.folded(chosen)
            layer = _Layer(
                index=index,
                heads=chosen,
                head_sources=extend(sources, [node.source for node in heads]),
                head_receivers=extend(receivers, [n.receivers[j] for j in range(3) for n in heads]),
                mlp_sources=extend(sources, [node.source for node in mlps]),
                mlp_receivers=extend(receivers, [node.receivers[0] for node in mlps]),
                points=(nodes[0].point, nodes[-1].point),
                attention=attention,
                mlp=network.mlps[index] if mlps else None,
                qkv=qkv,
                qkv_constant=constant[:, None],
                out=centred(model, out),
            )
            if heads or mlps:
                self.layers.append(layer)
        self._cells = np.ix_(sources, [*receivers, len(graph.receivers) - 1])
        self._placed_cells = tuple(torch.from_numpy(each).to(model.device) for each in self._cells)

    @torch.inference_mode(False)
    @torch.no_grad()
    @full_precision()
    def gradient(
        self, prompts: Sequence[Suffix], gates: np.ndarray, loss: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The loss of one batch, and its gradient with respect to `gates`, [source, receiver].

        The gradient is 0 at nodes that don't run, and arbitrary in cells that are no edge.

        `loss` takes [prompt, scored position, vocab] logits, and gives their total.
        """
        run = self._run(prompts, gates)
        state = run.forward().requires_grad_()
        with torch.enable_grad():
            total = loss(network_of(self.model).logits(state))
        gradient = state.new_zeros(gates.shape)
        gradient[self._placed_cells] = run.backward(torch.autograd.grad(total, state)[0])
        return total.detach(), gradient

    @torch.no_grad()
    @full_precision()
    def logits(self, prompts: Sequence[Suffix], gates: np.ndarray) -> Tensor:
        """[prompt, scored position, vocab]"""
        return network_of(self.model).logits(self._run(prompts, gates).forward(taped=False))

    def _run(self, prompts: Sequence[Suffix], gates: np.ndarray) -> "_Run":
        placed = torch.from_numpy(gates[self._cells]).to(self.model.device, self.model.dtype)
        return _Run(self, frame(prompts), placed)


class _Run:
    def __init__(self, network: GatedNetwork, batch: Frame, gates: Tensor) -> None:
        self._model, self._layers, self._batch = network.model, network.layers, batch
        self._gates, self._plain = gates, gates.clone()  # the second: where no norm lies on an edge
        # [source, row, d]: live minus donor.
        self._deltas = network.scratch("deltas", len(gates), *batch.change.shape)
        # [receiver, row, d]: each one's input, until its gradient takes that place.
        self._reads = network.scratch("reads", gates.shape[1], *batch.change.shape)
        self._scratch = network.scratch
        self._tape: list[tuple[Backward | None, Backward | None]] = []
        # Where a norm follows a layer's heads: their sum in the donors' run, by layer.
        self._donor_sums: dict[int, Tensor] = {}
        for layer in self._layers if self._model.architecture.post_norm else ():
            every_head = self._of_layer(batch.z, layer).transpose(0, 1)
            self._donor_sums[layer.index] = layer.attention.summed(every_head)
            self._plain[layer.head_sources] = 0

    def forward(self, taped: bool = True) -> Tensor:
        """[prompt, scored position, d]: the input to `logits`."""
        stream, reads = self._batch.stream, self._reads
        self._deltas[INPUT] = self._batch.change
        for layer in self._layers:
            reads[layer.head_receivers], reads[layer.mlp_receivers] = (
                stream[point] for point in layer.points
            )
            self._add(layer.receivers, slice(0, layer.sources.start))
            through_heads = self._heads(layer, taped) if len(layer.heads) else None
            self._add(layer.mlp_receivers, layer.head_sources)
            through_mlp = self._mlp(layer, taped) if layer.mlp else None
            if taped:  # these refer to the run, so on an unread tape they would keep it alive
                self._tape.append((through_heads, through_mlp))
        reads[-1] = stream[-1]
        self._add(slice(len(reads) - 1, len(reads)), slice(0, len(self._deltas)))
        return reads[-1, self._batch.scored]

    def backward(self, at_state: Tensor) -> Tensor:
        """[source, receiver]: the gates' gradient. Cells that are no edge hold any finite value."""
        deltas, gradients = self._deltas.flatten(1), self._reads.flatten(1)
        self._reads[-1].zero_()[self._batch.scored] = at_state
        by_cell, through_norms = torch.zeros_like(self._gates), torch.zeros_like(self._gates)
        by_cell[:, -1] = deltas @ gradients[-1]
        # [source, row · d]. Each layer adds its share, so that its gradients are read only once.
        at_sources = self._scratch("at_sources", *deltas.shape)
        torch.outer(self._plain[:, -1], gradients[-1], out=at_sources)
        for layer in reversed(self._layers):
            through_heads, through_mlp = self._tape.pop()
            at_output = at_sources[layer.sources]
            at_heads = at_output[: len(layer.heads)]
            if through_mlp:
                through_mlp(at_output[-1].view_as(self._batch.change))
                shares = self._plain[layer.head_sources, layer.mlp_receivers]
                at_heads.addcmul_(shares, gradients[layer.mlp_receivers])
            if through_heads:
                if layer.index in self._donor_sums:
                    self._back_through_norm(layer, at_heads, through_norms)
                through_heads(at_heads.view(-1, *self._batch.change.shape))
            at_reads, read = gradients[layer.receivers], slice(0, layer.head_sources.stop)
            by_cell[read, layer.receivers] = (at_reads @ deltas[read].T).T
            earlier = slice(INPUT + 1, layer.sources.start)
            at_sources[earlier].addmm_(self._plain[earlier, layer.receivers], at_reads)
        for layer in self._layers if self._donor_sums else ():
            by_cell[layer.head_sources] = through_norms[layer.head_sources]
        return by_cell

    def _add(self, receivers: slice, sources: slice) -> None:
        reads, shares = self._reads[receivers], self._plain[sources, receivers].T
        reads.flatten(1).addmm_(shares, self._deltas[sources].flatten(1))
        for layer in self._layers if self._donor_sums else ():
            if sources.start <= layer.head_sources.start < layer.head_sources.stop <= sources.stop:
                norm, donor = layer.attention.post_norm, self._donor_sums[layer.index]
                reads += norm(self._own_sums(layer, receivers)).sub_(norm(donor))

    def _own_sums(self, layer: _Layer, receivers: slice) -> Tensor:
        """[receiver, row, d]: each one's own sum of a layer's heads."""
        donor, shares = self._donor_sums[layer.index], self._gates[layer.head_sources, receivers].T
        sums = torch.addmm(donor.view(1, -1), shares, self._deltas[layer.head_sources].flatten(1))
        return sums.view(len(sums), *donor.shape)

    def _back_through_norm(self, layer: _Layer, at_heads: Tensor, by_cell: Tensor) -> None:
        sources, step = layer.head_sources, 3 * self._model.graph.n_heads  # to bound memory
        for start in range(layer.head_receivers.stop, len(self._reads), step):
            some = slice(start, start + step)
            sums, at_reads = self._own_sums(layer, some), self._reads[some]
            at_sums = layer.attention.post_norm.jacobian(sums, at_reads, transposed=True).flatten(1)
            at_heads.addmm_(self._gates[sources, some], at_sums)
            by_cell[sources, some] = self._deltas[sources].flatten(1) @ at_sums.T

    def _heads(self, layer: _Layer, taped: bool) -> Backward:
        batch, norm = self._batch, layer.attention.norm
        x = self._reads[layer.head_receivers]  # [3·head, row, d]
        projected, inverse_scale = products(x, layer.qkv.mT), x.new_ones(())
        if norm.kind != "none":
            squares = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_()
            inverse_scale = squares.div_(x.shape[-1]).add_(norm.eps).rsqrt_()
        qkv = torch.addcmul(layer.qkv_constant, projected, inverse_scale).requires_grad_(taped)
        before = batch.before[layer.index].index_select(1, layer.heads)
        with torch.enable_grad():
            z = batch.attend(layer.attention, before, qkv)
        donor = self._of_layer(batch.z, layer).index_select(0, layer.heads)
        products(z - donor, layer.out, out=self._deltas[layer.head_sources])

        def backward(at_output: Tensor) -> None:
            (at_qkv,) = torch.autograd.grad(z, qkv, products(at_output, layer.out.mT))
            at_projected = at_qkv * inverse_scale
            if norm.kind == "none":
                products(at_projected, layer.qkv, out=x)
                return
            # An input also acts through the norm's scale, and that part lies along the input.
            along = (at_projected * projected).sum(-1, keepdim=True).mul_(inverse_scale.square())
            x.mul_(along.div_(-x.shape[-1]))
            if x.dtype == layer.qkv.dtype:
                x.baddbmm_(at_projected, layer.qkv)
            else:
                x.add_(products(at_projected, layer.qkv))

        return backward

    def _mlp(self, layer: _Layer, taped: bool) -> Backward:
        assert layer.mlp is not None
        x = self._reads[layer.mlp_receivers.start].clone().requires_grad_(taped)
        with torch.enable_grad():
            output = layer.mlp(x)
        self._deltas[layer.mlp_sources] = centred(
            self._model, output - self._batch.mlp[layer.index]
        )

        def backward(at_output: Tensor) -> None:
            self._reads[layer.mlp_receivers] = torch.autograd.grad(output, x, at_output)[0]

        return backward

    def _of_layer(self, z: Tensor, layer: _Layer) -> Tensor:
        return z.unflatten(0, (self._model.graph.n_layers, -1))[layer.index]
