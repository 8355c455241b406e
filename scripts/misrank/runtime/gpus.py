"""Give each job a GPU of its own. Outside a cluster, Snakemake assigns none."""

import atexit
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from misrank.models.placement import choose_device


@cache  # a job that starts again with a smaller batch keeps its card
def own_device(wanted: str) -> torch.device:
    # A node can show its GPUs to a job that was given none of them.
    if wanted == "auto" and "SLURM_JOB_ID" in os.environ:
        wanted = "auto" if os.environ.get("CUDA_VISIBLE_DEVICES") else "cpu"
    if (device := choose_device(wanted)).type != "cuda":
        return device
    cards = [torch.cuda.get_device_properties(i).uuid for i in range(torch.cuda.device_count())]
    folder = Path(tempfile.gettempdir())
    index = claim([folder / f"misrank-{os.getuid()}-{card}.lock" for card in cards])
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def claim(paths: Sequence[Path]) -> int:
    """Wait until one is free, and hold it until this process ends, in whatever way."""
    locks = [FileLock(path, mode=0o600, blocking=False) for path in paths]
    while True:
        for index, lock in enumerate(locks):
            with suppress(Timeout):
                atexit.register(lock.acquire().lock.release)  # which also keeps it alive
                return index
        time.sleep(0.2)
