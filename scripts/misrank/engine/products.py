"""Every edge's product of a source's vector and a receiver's."""

from torch import Tensor

from misrank.core.graph import Graph


def edge_products(graph: Graph, sources: Tensor, receivers: Tensor) -> Tensor:
    """[source, receiver]: the inner products of [source, row, d] and [receiver, row, d].

    There is one matrix product a layer. Cells that are no edge hold arbitrary finite values.
    """
    out = sources.new_zeros(len(sources), len(receivers))
    starts = [stage for stage in graph.stages if not stage.is_mlp]
    ends = [*(stage.receivers.start for stage in starts[1:]), len(receivers)]
    for stage, end in zip(starts, ends, strict=True):
        earlier, block = stage.sources.stop + graph.has_mlps, slice(stage.receivers.start, end)
        out[:earlier, block] = (receivers[block].flatten(1) @ sources[:earlier].flatten(1).T).T
    return out
