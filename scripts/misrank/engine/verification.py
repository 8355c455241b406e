"""The check that every imported model must pass."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from misrank.core.errors import MisrankError
from misrank.engine.linear import full_precision
from misrank.engine.rows import spans
from misrank.engine.transformer import Network, forward
from misrank.models.families import USE_ANOTHER
from misrank.models.model import Model
from misrank.models.original import Original

aten = torch.ops.aten
_AT_ONCE = 2**21  # of a matrix's numbers


class Widened(TorchDispatchMode):
    """Each operation widens its own operands to `dtype`, and no cast narrows them again."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func.is_view or func._schema.is_mutable:
            return func(*args, **kwargs)
        if func is aten.embedding.default:
            return self._wide(func(*args, **kwargs))
        if func in (aten.mm.default, aten.addmm.default):
            *bias, x, weight = args
            x, blocks = self._wide(x), weight.split(max(1, _AT_ONCE // len(weight)), dim=1)
            product = torch.cat([x @ self._wide(block) for block in blocks], dim=1)
            return product.mul_(kwargs.get("alpha", 1)).add_(sum(bias), alpha=kwargs.get("beta", 1))
        if getattr(kwargs.get("dtype"), "is_floating_point", False):
            kwargs["dtype"] = torch.promote_types(kwargs["dtype"], self._dtype)
        return func(*tree_map_only(Tensor, self._wide, args), **kwargs)

    def _wide(self, x: Tensor) -> Tensor:
        return x.to(torch.promote_types(x.dtype, self._dtype)) if x.is_floating_point() else x


TOLERANCE = 1e-3  # in log-probability


@torch.no_grad()
@full_precision()
def verified(original: Original) -> tuple[Model, float]:
    """Our form of a model, and the largest gap between its log-probabilities and the original's."""
    model = original.model
    architecture = model.architecture
    generator = torch.Generator().manual_seed(0)
    shape = (2, min(32, architecture.n_ctx))
    tokens = torch.randint(architecture.d_vocab, shape, generator=generator)
    # Some models (Pythia) magnify rounding past the tolerance. A missing feature fails in both.
    for dtype in dict.fromkeys([torch.promote_types(model.dtype, torch.float32), torch.float64]):
        with Widened(dtype):
            ours, theirs = _logits(model, tokens), original.logits(tokens)
        both = zip(ours.flatten(0, 1), theirs.flatten(0, 1), strict=True)
        gaps = [(a.log_softmax(-1) - b.log_softmax(-1)).abs().max() for a, b in both]
        if (gap := float(torch.stack(gaps).max())) <= TOLERANCE:
            return model, gap
    if not theirs.isfinite().all():
        raise MisrankError(
            f"The model {original.name!r} gives logits that are not finite, even in float64. "
            "Its weights are damaged: use another checkpoint."
        )
    cause = f"It has a feature that the engine lacks. {USE_ANOTHER}"
    parts = list(original.module.modules())
    if any(part._forward_hooks or part._forward_pre_hooks for part in parts):
        cause = "It has hooks, which misrank can't run. Remove them, or change its weights instead."
    if any(hasattr(part, "base_layer") for part in parts):
        cause = "It has an adapter. Merge that into its weights, as with `merge_and_unload`."
    if hasattr(original.module, "original_model"):
        cause = (
            "The bridge has hooks, or does not follow the model's own config. Give the model's "
            "name or folder instead."
        )
    raise MisrankError(
        f"The engine does not reproduce the model {original.name!r}: log-probabilities differ from "
        f"{original.library}'s by {gap:.3g}, and at most {TOLERANCE} is allowed. {cause}"
    )


def _logits(model: Model, tokens: Tensor) -> Tensor:
    a = model.architecture
    gains = {name: w.float() for name, w in model.weights.items() if w.ndim == 1 and w.itemsize < 4}
    network = Network(a, model.weights | gains, pack=False)
    rows, _ = spans([tokens], range(tokens.shape[1]), a.causal, model.device)
    x = network.embed(rows.gather(tokens), rows.position_of)
    return network.logits(rows.spread(forward(network, x, rows).stream[-1]))
