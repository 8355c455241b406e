"""Where the engine's time goes, and what the matrix products alone would take."""

import time
from collections import Counter
from collections.abc import Callable
from unittest.mock import patch

import torch

from misrank import Circuit
from misrank.core.edits import edit, swap_count
from misrank.engine.execute import Executor
from misrank.engine.layers import Network
from misrank.engine.linear import Linear

BANDS = ("one", 0.05, 0.1, 0.2, 0.5, 0.75)
_PARTS = {"RunMlp": "MLPs", "Stream": "sums over edges"}


def shard(reference: Circuit) -> list[Circuit]:
    """The reference, and two candidates from each band."""
    counts = [swap_count(band, len(reference)) for band in BANDS]
    return [reference, *(edit(reference, swaps, seed) for swaps in counts for seed in (810, 811))]


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def best_of(repeats: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(repeats):
        start = now()
        work()
        times.append(now() - start)
    return min(times)


def matrix_rate(device: str = "cpu") -> float:
    """FLOP/s of one large product: a GPT-2 MLP's first layer on 2,048 rows."""
    linear, x = Linear(torch.randn(768, 3072, device=device)), torch.randn(2048, 768, device=device)
    return 2 * 2048 * 768 * 3072 / best_of(10, lambda: linear(x))


def profile(work: Callable[[], object]) -> tuple[float, Counter[str]]:
    """The FLOP in the weight products that `work` really does, and its seconds by part."""
    flop, seconds = [], Counter[str]()
    multiply, compute, unembed = Linear.__call__, Executor._compute, Network.logits

    def counted(linear: Linear, x: torch.Tensor) -> torch.Tensor:
        flop.append(2 * len(x) * linear.weight.numel())
        return multiply(linear, x)

    def clocked(function: Callable, part: str = "") -> Callable:
        def run(owner: object, first: object, *more: object) -> torch.Tensor:
            start = now()
            result = function(owner, first, *more)
            seconds[part or _PARTS.get(type(first).__name__, "heads")] += now() - start
            return result

        return run

    with (
        patch.object(Linear, "__call__", counted),
        patch.object(Executor, "_compute", clocked(compute)),
        patch.object(Network, "logits", clocked(unembed, "unembedding")),
    ):
        start = now()
        work()
        seconds["the rest"] = now() - start - seconds.total()
    return sum(flop), seconds
