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
        most = max(len(split.sequences) for split in job.prompts().splits.values())
        if (size := job.batch_size or most) == 1:  # no automatic batch is larger than a split
            raise MisrankError(
                "The GPU's memory is too small even for one prompt at a time. Use a larger GPU, "
                "or set `compute.device` to cpu."
            )
        logger.warning(f"out of GPU memory; starting again with batches of {size // 2}")
        gc.collect()  # the failed attempt's tensors
        job = replace(job, batch_size=size // 2)
