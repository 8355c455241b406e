"""How both sides are timed. It runs in the peer's environment too, so it imports only torch."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The best of several runs, since noise only ever adds time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def serve(measure: Callable[[dict], dict]) -> None:
    """Read a workload from the first argument, and write its measurements to the second."""
    torch.set_num_threads(1)
    workload, result = map(Path, sys.argv[1:])
    result.write_text(json.dumps(measure(json.loads(workload.read_text()))))
