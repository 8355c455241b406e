"""What a job does when the GPU is full."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from misrank.core.errors import MisrankError
from misrank.runtime.job import Job, logger


def with_halving(step: Callable[[Job], None], job: Job) -> None:
    """Run a step, and start it again with half the batch whenever the GPU's memory runs out."""
    # Most steps don't import torch.
    out_of_memory = [sys.modules["torch"].OutOfMemoryError] if "torch" in sys.modules else []
    while True:
        with suppress(*out_of_memory):
            return step(job)
        if (size := job.batch_size or _most_prompts(job)) == 1:
            raise MisrankError(
                "The GPU's memory is too small even for one prompt at a time. Use a larger GPU, "
                "or set `compute.device` to cpu."
            )
        logger.warning(f"out of GPU memory; starting again with batches of {size // 2}")
        gc.collect()  # the failed attempt's tensors
        job = replace(job, batch_size=size // 2)


def _most_prompts(job: Job) -> int:
    """No automatic batch is larger."""
    from misrank.storage.prompts import read_prompts

    return max(len(split.sequences) for split in read_prompts(job.input("prompts")).splits.values())
