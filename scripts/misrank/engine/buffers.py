"""Large scratch tensors."""

import numpy as np
import torch
from torch import Tensor


def empty(like: Tensor, *shape: int) -> Tensor:
    """As `like.new_empty`. On the CPU the memory is NumPy's, which asks Linux for huge pages.

    torch's own comes in small ones, and faulting those in can take a fifth of a gradient pass.
    """
    if not like.is_cpu:
        return like.new_empty(shape)
    return torch.from_numpy(np.empty(shape, str(like.dtype).removeprefix("torch.")))
