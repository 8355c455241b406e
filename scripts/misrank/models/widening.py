"""Run a model in a higher precision than that of its weights, without a copy of them all."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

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
