"""Large scratch tensors."""

import math

import numpy as np
import torch
from torch import Tensor


def empty(like: Tensor, *shape: int) -> Tensor:
    """As `like.new_empty`. On the CPU the memory is NumPy's, which asks Linux for huge pages.

    torch's own comes in small ones, and faulting those in can take a fifth of a gradient pass.
    """
    if not like.is_cpu:
        return like.new_empty(shape)
    size = math.prod(shape) * like.itemsize
    memory = np.empty(size + 64, np.uint8)
    aligned = memory[-memory.ctypes.data % 64 :][:size]  # or the rounding could vary between runs
    return torch.from_numpy(aligned.view(str(like.dtype).removeprefix("torch.")).reshape(shape))


class Scratch:
    """Room that is used again and again. What was put under a name lasts until its next use."""

    def __init__(self, like: Tensor) -> None:
        self._like = like
        self._held: dict[str, Tensor] = {}

    def __call__(self, name: str, *shape: int) -> Tensor:
        size = math.prod(shape)
        if name not in self._held or self._held[name].numel() < size:
            self._held[name] = empty(self._like, size)
        return self._held[name][:size].view(shape)
