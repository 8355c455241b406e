"""Give each job a GPU of its own. Outside a cluster, Snakemake assigns none."""

import fcntl
import os
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch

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


def claim(locks: Sequence[Path]) -> int:
    """Wait until one is free, and hold it until this process ends, in whatever way."""
    files = [os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600) for path in locks]
    while True:
        for index, file in enumerate(files):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            return index
        time.sleep(0.2)
